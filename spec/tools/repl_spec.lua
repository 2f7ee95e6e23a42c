local microtask = require "microtask"
local process = require "microtask.process"
local support = require "spec.support.init"

local await = microtask.await

local CTRL_C, CTRL_D, CTRL_R = "\3", "\4", "\18"

-- ASan cannot see inside readline or libc, so glibc is asked to spoil whatever they free.
local SPOIL_FREED_MEMORY = "GLIBC_TUNABLES=glibc.malloc.tcache_count=0:glibc.malloc.perturb=165"

-- readline never frees its tables, nor lua-readline the lines that it reads.
local ALLOW_LEAKS = "ASAN_OPTIONS=detect_leaks=0"

--- Starts the REPL on a pseudo-terminal, and waits for its first prompt.
local function startRepl(directory, hasEditor)
  if not hasEditor then
    directory.write("readline.lua", "error 'absent'")
  end
  local line = ('cd %s && HOME=. LUA_PATH%s="./?.lua;$LUA_PATH%s" %s exec %s'):format(
    directory.path,
    support.versionSuffix,
    support.versionSuffix,
    hasEditor and SPOIL_FREED_MEMORY .. " " .. ALLOW_LEAKS or "",
    support.command
  )
  local child = process.spawn { "script", "-qefc", line, "/dev/null" }
  local screen, position = "", 1

  local function waitFor(text)
    while not screen:find(text, position, true) do
      local more = await(child.stdout:read())
      if not more then
        error(("status %d before %q, after:\n%s"):format(await(child:wait()).code, text, screen))
      end
      screen = screen .. more
    end
    position = select(2, screen:find(text, position, true)) + 1
  end

  local function type(keys, ...)
    await(child.stdin:write(keys))
    for _, expected in ipairs { ... } do
      waitFor(expected)
    end
  end

  local function leave(status)
    type(status and "" or CTRL_D)
    assert.equal(status or 0, await(child:wait()).code)
    await(child:close())
  end

  type("", "Ctrl-D", "> ")
  return type, leave
end

for _, hasEditor in ipairs { true, false } do
  describe("the REPL " .. (hasEditor and "with" or "without") .. " readline", function()
    it("awaits, shows promises, takes several lines, and survives errors", function()
      local directory <close> = support.directory()
      local type, leave = startRepl(directory, hasEditor)
      type("async function twice(x)\n", ">> ")
      type("await sleep(1) return x * 2 end\n", "> ")
      type("await twice(21)\n", "42", "> ")
      type("Promise.resolve('a', 1)\n", 'Promise { <fulfilled> "a", 1 }', "> ")
      type("twice(1)\n", "Promise { <pending> }", "> ")
      type("setTimeout(error, 5, 'la' .. 'ter')\n", "later")
      type("{ a = 6 * 7 }\n", "{ a = 42 }", "> ")
      type("error { code = 6 * 7 }\n", "{ code = 42 }", "> ")
      type("x = = 1\n", "stdin:1:5", "> ")
      type("error('bo' .. 'om')\n", "boom", "> ")
      leave()
      local history = directory.shell("cat .microtask_history").stdout
      assert.equal(hasEditor, history:find "twice" ~= nil)
    end)

    it("reports another call's failure, and lets the entry and other calls go on", function()
      local directory <close> = support.directory()
      local type, leave = startRepl(directory, hasEditor)
      type("held = Promise.new(function(resolve) release = resolve end)\n", "> ")
      type("other = spawn(function() return await(held) * 2 end)\n", "> ")
      type("setTimeout(error, 1, 'bo' .. 'om') print(pcall(await, sleep(20)))\n", "boom", "true")
      type("release(21) print(await other)\n", "42", "> ")
      leave()
    end)

    it("unwinds what earlier entries have left, when one exits", function()
      local directory <close> = support.directory()
      local type, leave = startRepl(directory, hasEditor)
      type("guard = setmetatable({}, { __close = function() print('clo' .. 'sed') end })\n", "> ")
      type("spawn(function() local _ <close> = guard await sleep(1e9) end)\n", "<pending>", "> ")
      type("require('microtask.process').exit(3)\n", "closed")
      leave(3)
    end)

    it("drops what is running or half typed at Ctrl-C, and goes on", function()
      local directory <close> = support.directory()
      local type, leave = startRepl(directory, hasEditor)
      local function interruptAndGoOn(...)
        type(CTRL_C, ...)
        type("await 50 * 2\n", "100", "> ")
      end
      interruptAndGoOn("\n", "> ")
      type("print(6 * 7) await sleep(1e9)\n", "42\r")
      interruptAndGoOn("interrupted", "> ")
      type("setTimeout(function() print(6 * 7) while true do end end)\n", "42\r")
      interruptAndGoOn("interrupted by Ctrl-C", "> ")
      type("half(", "half(")
      interruptAndGoOn("\n", "> ")
      type("if true then\n", ">> ")
      interruptAndGoOn("\n", "> ")
      if hasEditor then
        type(CTRL_R, "search")
        interruptAndGoOn("\n", "> ")
      end
      leave()
    end)
  end)
end

describe("the REPL shows", function()
  local show = require "microtask.cli.show"

  it("a short table on one line, and a long one on many", function()
    assert.equal(
      '{ 1, "two", deep = { {} }, yes = true }',
      show { 1, "two", deep = { {} }, yes = true }
    )
    assert.equal(('{\n  "%s"\n}'):format(("x"):rep(80)), show { ("x"):rep(80) })
  end)

  it("a list in order, then the other keys sorted, and a short inner table on one line", function()
    local mixed = { [2] = "b", [1] = "a", z = 1.0, ["end"] = 2, [4] = false, ["1st"] = 3 }
    assert.equal('{ "a", "b", ["1st"] = 3, ["end"] = 2, [4] = false, z = 1.0 }', show(mixed))
    local long = ("x"):rep(80)
    assert.equal(
      ('{\n  a = { 1 },\n  b = {\n    "%s"\n  }\n}'):format(long),
      show { b = { long }, a = { 1 } }
    )
  end)

  it("promises and errors, also inside tables", function()
    local failure = microtask.newError("IOError", "no such file")
    local rejected = microtask.Promise.reject(failure)
    rejected:catch(type)
    assert.equal("IOError: no such file", show(failure))
    assert.equal("{ Promise { <rejected> IOError: no such file } }", show { rejected })
    assert.equal("Promise { <fulfilled> { 1 }, nil }", show(microtask.Promise.resolve({ 1 }, nil)))
  end)

  it("keys as they are, and an object by its name", function()
    assert.equal('{ [true] = { ["a\\nb"] = 1 } }', show { [true] = { ["a\nb"] = 1 } })
    assert.matches("^{ Channel: 0x%x+ }$", show { microtask.Channel.new() })
    assert.equal("{ <its __tostring fails> }", show { setmetatable({}, { __tostring = error }) })
  end)

  it("only so much of a cycle, or of what is huge", function()
    local cycle, shared = {}, {}
    cycle.self = cycle
    for _ = 1, 100 do
      shared = { shared, shared, shared, shared, shared, shared }
    end
    assert.equal("{ self = <cycle> }", show(cycle))
    assert.is_true(#show(shared) < 40000)
    assert.matches("  100,\n  %.%.%.\n}$", show { ("d"):rep(5000):byte(1, -1) })
  end)
end)
