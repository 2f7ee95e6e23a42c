local Rewriter = require "microtask.syntax.rewriter"
local grammar = require "microtask.syntax.grammar"
local microtask = require "microtask"
local support = require "spec.support.init"
local syntax = require "microtask.syntax"

local await, contains = microtask.await, support.contains

local function run(source, ...)
  return assert(syntax.load(source, "test.alua"))(...)
end

local function errorOf(source)
  local lua, message = syntax.compile(source, "test.alua")
  assert.is_nil(lua)
  return message
end

--- The grammar alone. `compile` would cover for it, since it also asks Lua.
local function parses(source)
  return (pcall(grammar.match, grammar, source, 1, Rewriter.new(source, 1)))
end

describe("the async forms", function()
  it("make async functions of every kind", function()
    local results = run [[
      local a = { b = { x = 1 } }
      async function a.b:c(y) return self.x + y end
      async function a.b:none() return self.x end
      local async function factorial(n) return n == 0 and 1 or n * await factorial(n - 1) end
      local spread = async function(...) return select("#", ...) end
      return { a.b:c(2), a.b:none(), factorial(4), spread(nil, nil) }
    ]]
    assert.same({ 3, 1, 24, 2 }, await(microtask.Promise.all(results)))
  end)

  it("bind await like not, and keep every value", function()
    local source = [[
      local async function pair(x) return x, nil end
      local function box(x) return { y = pair(x) } end
      return await box(2).y + 1, -await pair(3), await 2 ^ 3, await #"ab", await pair(5)
    ]]
    assert.same({ 3, -3, 8, 2, 5, n = 6 }, table.pack(run(source)))
  end)

  it("give generators and for await, and close the source on break", function()
    local log = run [[
      local log, getters = {}, {}
      local async function* count()
        local _ <close> = setmetatable({}, { __close = function() log[#log + 1] = "closed" end })
        for i = 1, 9 do yield i * 10 end
      end
      for await v in count() do
        getters[#getters + 1] = function() return v end
        if v == 20 then break end
      end
      log[#log + 1] = getters[2]()
      return log
    ]]
    assert.same({ "closed", 20 }, log)
  end)

  it("let for await name every value that a receive gives", function()
    assert.equal(
      "ab",
      run [[
      local async = require("microtask").async
      local source = { receive = function() return async(table.unpack) { "a", "b" } end }
      for await message, kind in source do return message .. kind end
    ]]
    )
  end)

  it("leave the words to variables of those names", function()
    local source = [[
      local async, await, yield, _microtask = 1, function(x) return x + 1 end, 3, 4
      local async function f() return await 5 end
      local t = await
      f = f()
      return async, await(1), yield, _microtask, await f, t(0)
    ]]
    assert.same({ 1, 2, 3, 4, 5, 1 }, { run(source) })
    assert.equal(7, run "local async function f() return await(7) end return await f()")
  end)

  it("do not join a statement that begins with a parenthesis to the one before", function()
    assert.equal(1, run "local n = 0\nawait 1\n(function() n = 1 end)()\nreturn n")
    assert.equal(1, run "local n\nlocal async function f() end\n(function() n = 1 end)()\nreturn n")
    assert.equal(
      1,
      run "local n\nlocal f = async function() end\n(function() n = 1 end)()\nreturn n"
    )
  end)

  it("keep every line's number, however the file was saved", function()
    local source =
      "local async function f(\n)\n  await sleep(\n0) --[[\0\255\n]] error 'x' end\nreturn f"
    source = source:gsub("sleep", "tostring")
    local crlf = source:gsub("\n", "\r\n")
    for _, saved in ipairs { source, crlf, "\239\187\191" .. crlf } do
      assert.equal("test.alua:5: x", support.reasonOf(run(saved)()))
    end
    assert.equal("test.alua:6: x", support.reasonOf(run("#!/usr/bin/env microtask\n" .. source)()))
  end)

  it("are found by require", function()
    local directory <close> = support.directory()
    directory.write("sample.alua", "return async function() return await 42 end")
    directory.write("broken.alua", "await x y")
    directory.write(
      "main.lua",
      [[local syntax = require "microtask.syntax" syntax.install() syntax.install()
      print(#package.searchers, require("sample")():status(), pcall(require, "broken"))
      require("microtask").run()]]
    )
    local result = directory.shell(support.lua .. " main.lua")
    contains(result.stdout, "5\tpending\tfalse\terror loading module 'broken'")
    contains(result.stdout, "broken.alua:1:")
  end)
end)

describe("a syntax error", function()
  it("gives the place, what was expected, a caret, and the block that is open", function()
    local message = errorOf "local x = 1\nif x then\n  print(x"
    contains(message, "test.alua:3:10: expected ')'")
    contains(message, "'(' at line 3, column 8 is not closed")
    assert.matches("\n[^\n]*  print%(x\n[^\n]* %^$", message)
    contains(errorOf "async function f()\n\nprint(1)\n", "at line 1, column")
  end)

  it("has a hint for a habit from JavaScript", function()
    contains(errorOf "p.then(print)", "andThen")
    contains(errorOf "local f = (x) => x", "no arrow functions")
    contains(errorOf "if a != b then end", "~=")
    contains(errorOf "if a === b then end", "as ==")
  end)

  it("has a hint for a yield that is read as a call", function()
    contains(errorOf 'async function* g() yield "a" .. b end', 'write yield("a" .. b)')
  end)

  it("names what cannot be seen", function()
    contains(errorOf "local\u{A0}x = await y", "no-break space")
    contains(errorOf "\255\254x\0", "save it as UTF-8")
  end)

  it("covers what only Lua's own checks find", function()
    contains(errorOf "await 1\n  goto nowhere", "test.alua:2:")
    contains(errorOf "await 1\nbreak", "test.alua:2:1")
    contains(errorOf "local x <const> = await 1\nx = 2", "const")
    contains(errorOf "async function f() yield 1 end", "yield")
    contains(errorOf "x = 'open\n", "test.alua:1:")
    contains(errorOf "x = [==[ open ]]", "test.alua:1:5")
  end)

  it("shows only the part of a long line that is near", function()
    assert.is_true(#errorOf("x = {" .. ("'é', "):rep(9999) .. "? " .. ("'é', "):rep(9999)) < 400)
  end)

  it("is raised for a wrong argument", function()
    support.raises("bad argument #1 to 'compile'", syntax.compile, nil)
  end)
end)

describe("ordinary Lua #unix", function()
  local paths = support.lines "find lua spec examples bench -name '*.lua'"
  for _, path in ipairs(support.lines "find -L /usr/share/lua/5.4 -name '*.lua'") do
    paths[#paths + 1] = path
  end

  it("compiles to itself, here and in the installed packages", function()
    assert.is_true(#paths > 200)
    for _, path in ipairs(paths) do
      local source = support.readFile(path)
      if loadfile(path) then
        assert(parses((source:gsub("^#", "--"))), path)
        assert(syntax.compile(source, path) == source, path)
      end
    end
  end)

  it("gets the verdict of load, however it is mutated #large", function()
    local pieces = {}
    for piece in
      ([==[( ) [ ] { } [[ ]] [=[ " ' \ \z \u{ \x -- . .. ... : :: ; , = == ~ < > 0x 1e 9 .5 p # - ^
      end do if then else elseif for in while repeat until function local return not nil
      x <close>]==]):gmatch "%S+"
    do
      pieces[#pieces + 1] = piece
    end
    -- Lua checks these beyond the grammar, and `compile` leaves them to it.
    local beyond = "label|break outside|outside a vararg|const variable|attribute|to-be-closed|goto"
    local seeds, accepted = support.lines "ls lua/microtask/*.lua lua/microtask/base/*.lua", 0
    math.randomseed(7)
    for _ = 1, 3000 do
      local source = support.readFile(seeds[math.random(#seeds)]):gsub("%-%-[^\n]*", "")
      -- Next to these two words, a mutation may make something that only our syntax allows.
      source = source:gsub("await", "wait"):gsub("async", "sync")
      local at, piece = math.random(#source), pieces[math.random(#pieces)]
      piece = ({ piece, " " .. piece .. " ", "" })[math.random(3)]
      source = source:sub(1, at) .. piece .. source:sub(at + math.random(1, 4))
      local chunk, message = load(source)
      local isGrammatical = chunk ~= nil
      for words in beyond:gmatch "[^|]+" do
        isGrammatical = message and message:find(words, 1, true) and "either" or isGrammatical
      end
      assert(isGrammatical == "either" or parses(source) == isGrammatical, message or source)
      assert.equal(chunk ~= nil, syntax.compile(source) ~= nil)
      accepted = accepted + (chunk and 1 or 0)
    end
    assert.is_true(accepted > 500 and accepted < 2500)
  end)
end)

describe("a large source", function()
  it("compiles: 10 MB, 100,000 items, 10,000 branches #large", function()
    local line = "if a then a, b = await f(1, 'some text'), { x = 1 } end -- and a comment\n"
    assert.is_string(syntax.compile(line:rep(10e6 // #line)))
    assert.equal(100000, #run("return {" .. ("await 1,"):rep(100000) .. "}"))
    local branches = "local x = await 0 if x == 1 then " .. ("elseif x == 2 then "):rep(10000)
    assert.equal("last", run(branches .. "else return 'last' end"))
  end)

  it("may nest as deep as Lua allows, and gets a clear error beyond", function()
    for _, form in ipairs {
      { "x = ", "(", "1", ")" },
      { "x = ", "{", "", "}" },
      { "", "do ", "", " end" },
      { "x = ", "function() return ", "", " end" },
      { "x = ", "not ", "1", "" },
    } do
      local function nested(depth)
        return form[1] .. form[2]:rep(depth) .. form[3] .. form[4]:rep(depth)
      end
      local depth = 200
      while not select(2, pcall(load, nested(depth + 5))) do
        depth = depth - 1
      end
      assert.is_true(parses(nested(depth + 5)))
      assert.is_string(syntax.compile("await 1 " .. nested(depth)))
      contains(errorOf(nested(100000)), "nested too deeply")
    end
  end)
end)

describe("what Lua 5.5 adds to the grammar", function()
  local SOURCE = [[global <const> assert, select
    global twice
    global count <const> = 2
    local <const> one, two = 1, 2
    global async function total(first, ...rest) return await first + rest[1] + rest.n end
    global function plain(...all) return all.n end
    local t = {}
    async function t:sum(...all) return await total(all[1], two) end
    do global * twice = await t:sum(one) * count end
    return twice, plain(nil, nil)]]

  it("mixes with the async forms there, and is refused on 5.4", function()
    local chunk, message = syntax.load(SOURCE)
    if not support.isLua55 then
      return support.contains(message, "source:1:")
    end
    debug.setupvalue(assert(chunk, message), 1, { require = require })
    assert.same({ 8, 2 }, { chunk() })
  end)

  it("leaves global an ordinary name where no declaration follows", function()
    local source = "local global = {} global.x = await 1 global = global.x return global"
    assert.equal(1, assert(syntax.load(source))())
  end)
end)
