-- The helper runs every spec inside a root scope. This runs those of the model in two more places.
local microtask = require "microtask"
local runner = require("microtask.core").runner

local SETTINGS = {
  ["outside every scope"] = function(body)
    return runner.callInScope(nil, body)
  end,
  ["inside a scope of the program's"] = function(body)
    local scope, ended = microtask.CancelScope.new()
    local result = runner.callInScope(scope, body)
    scope:finish(microtask.Promise.resolve(result))
    return ended
  end,
}

for setting, run in pairs(SETTINGS) do
  describe(setting .. " #large", function()
    local env = setmetatable({}, { __index = _ENV })
    function env.it(name, body)
      it(name, function()
        return run(body)
      end)
    end
    for _, name in ipairs { "promise", "async", "generator", "ticks" } do
      assert(loadfile(("spec/core/%s_spec.lua"):format(name), "t", env))()
    end
  end)
end
