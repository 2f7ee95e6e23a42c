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

local LOADERS = {
  stripped = "return load(string.dump(assert(load(text)), true))",
  ["under other names"] = 'return load(text, "=" .. name:reverse())',
  ["as functions of a bundle"] = 'return load("return function(...) " .. text .. " end", "=all")()',
}

for way, loader in pairs(LOADERS) do
  local before = ([[
    table.insert(package.searchers, 1, function(name)
      local path = name:find "^microtask" and package.searchpath(name, package.path)
      if path then
        local text = io.open(path):read "a"
        %s
      end
    end)
  ]]):format(loader)

  describe("with its modules loaded " .. way, function()
    it("a closed realm's groups unwind at once", function()
      local source = [[
        require("microtask.testing").virtualClock()
        local realm, start = microtask.Realm.new { globals = { mt = microtask } }, microtask.now()
        local work = realm:eval [=[
          local signal = mt.AbortController.new().signal
          return mt.withSignal(signal, mt.timeout, 1e4, mt.map, { 1e5, 1e5 }, sleep)
        ]=]
        realm:close()
        print(select(2, pcall(microtask.await, work)).name, microtask.now() - start < 10)
      ]]
      assert.equal("AbortError\ttrue\n", outputAfter(before, source))
    end)

    it("a time limit stops stripped code", function()
      local source = [[
        local spin = load(string.dump(function()
          while true do pcall(function() while true do end end) end
        end, true))
        local realm = microtask.Realm.new { timeLimitMs = 20 }
        print(select(2, pcall(realm.call, realm, spin)).name)
      ]]
      assert.equal("TimeoutError\n", outputAfter(before, source))
    end)

    it("a traceback has the program's frames and none of the library's", function()
      local source = [[
        local failed = microtask.retry(function() error "no" end, { attempts = 1 })
        pcall(microtask.await, failed)
        print((failed:traceback():gsub("\n\tscript.lua[^\n]*", ""):gsub("^[^\n]*\n", "")))
      ]]
      assert.equal("stack traceback:\n\t[C]: in function 'error'\n", outputAfter(before, source))
    end)
  end)
end
