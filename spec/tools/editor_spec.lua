-- What the editor's plug-in makes of a text. scripts/lint tries it in the real server.
local findEdits = require "microtask.editor.edits"
local support = require "spec.support.init"

local function edited(source)
  local pieces, position = {}, 1
  for _, edit in ipairs(findEdits(source) or {}) do
    assert(edit.start >= position and edit.finish >= edit.start - 1, source)
    pieces[#pieces + 1] = source:sub(position, edit.start - 1) .. edit.text
    position = edit.finish + 1
  end
  local text = table.concat(pieces) .. source:sub(position)
  return (text:gsub('require%("microtask[%w.]*"%)', "M"))
end

describe("the editor's plug-in", function()
  it("writes each form as Lua", function()
    for source, expected in pairs {
      ["x = await a.b() + await #t"] = "x = await( a.b()) + await( #t)",
      ["await f() -- why\nawait await g"] = "await( f()) -- why\nawait( await( g))",
      ["for await a, b in s do end"] = "for       a, b in M.each( s) do end",
      ["f(async function() return 1, 2 end)"] = "f(      function() return M.promise( 1), 2 end)",
      ["f(async function*() yield 1 return end)"] = "f(      function () "
        .. "M.yield( 1) return M.generator() end)",
      ["async function a:b() return function() return 1 end end"] = "---@nodiscard\n"
        .. "      function a:b() return M.promise( function() return 1 end) end",
    } do
      assert.equal(expected, edited(source))
    end
  end)

  it("leaves Lua alone, with the words in strings, comments, fields and variables", function()
    assert.is_nil(findEdits [==[
      local t, yield = { await = "await x", [ [[async function]] ] = await(p) } -- await x
      return t.await, t:async(), yield "a" --[[ for await x ]]
    ]==])
  end)

  it("has a declared result be a promise, once", function()
    for declared, expected in pairs {
      ["string name"] = "microtask.Promise< string> name",
      ["{a: T, b: U}[] | nil # why"] = "microtask.Promise< {a: T, b: U}[] | nil> # why",
      ["microtask.Promise<string>"] = "microtask.Promise<string>",
    } do
      local source = "x()\r\n---@return " .. declared .. "\r\nasync function f() return 1 end"
      support.contains(edited(source), "x()\n---@nodiscard\r\n---@return " .. expected .. "\r\n")
    end
  end)

  it("leaves no space at the end of a line, which the server would point out", function()
    assert.is_nil(edited("async function f()\n  g()\n  end"):find " \n")
  end)

  it("keeps a byte order mark and a #! line first", function()
    assert.matches("^\239\187\191%-%-%-@nodiscard\n", edited "\239\187\191async function f() end")
    assert.matches("^#!await x\n%-%-%-@nodiscard\n", edited "#!await x\nasync function f() end")
  end)

  it("goes on after a mistake", function()
    for _, mistake in ipairs {
      "x = 'a",
      "end",
      "f(a,",
      "x = 1e",
      "$",
      "if x",
      "await fs.;",
      "return 1",
    } do
      support.contains(edited(mistake .. "\nlocal y = await z"), "\nlocal y = await( z)")
    end
    support.contains(edited(("("):rep(300) .. "\nawait z"), "await( z)")
  end)

  it("gives Lua for each example, and edits in order wherever its typing stops", function()
    for _, path in ipairs(support.lines "find examples -name '*.alua'") do
      assert(load(edited(support.readFile(path))))
    end
    local source = support.readFile "examples/countdown.alua"
    for length = 1, #source do
      edited(source:sub(1, length))
    end
  end)
end)
