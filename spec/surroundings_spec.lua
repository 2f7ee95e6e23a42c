-- The library must act the same however it was loaded, and whatever the program did before.
local support = require "spec.support.init"

--- Runs `before`, then loads the library, then runs `source`. Returns what was printed.
local function outputAfter(before, source)
  local directory <close> = support.directory()
  directory.write("script.lua", before .. ' local microtask = require "microtask" ' .. source)
  local result = directory.shell("timeout 20 " .. support.lua .. " script.lua")
  assert(result.status == 0 and result.stderr == "", result.stdout .. result.stderr)
  return result.stdout
end

local WRAP = [[
  for _, name in ipairs { "pcall", "xpcall" } do
    local original = _G[name]
    _G[name] = function(...)
      local results = table.pack(original(...))
      return table.unpack(results, 1, results.n)
    end
  end
]]

describe("with pcall and xpcall wrapped", function()
  it("a top-level await raises the reason itself", function()
    local source = [[
      local _, reason = pcall(microtask.await, microtask.Promise.reject { code = 42 })
      print(reason.code)
    ]]
    assert.equal("42\n", outputAfter(WRAP, source))
  end)

  it("a time limit stops a message handler that spins", function()
    local source = [[
      local realm = microtask.Realm.new { timeLimitMs = 20 }
      local spin = "local function f() while true do end end xpcall(f, f)"
      print(select(2, pcall(realm.eval, realm, spin)).name)
    ]]
    assert.equal("TimeoutError\n", outputAfter(WRAP, source))
  end)
end)
