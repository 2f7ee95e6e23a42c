-- Helpers for tests: a clock that jumps instead of waiting.

require "microtask.claim"()
require "microtask"
local check = require "microtask.check"
local modules = require("microtask.core").modules
local runner = require("microtask.core").runner

--- Time is virtual while this set has a clock in it. It outlives a reload of the module.
---@type table<microtask.VirtualClock, true>
local openClocks = modules.shared.openClocks or {}
modules.shared.openClocks = openClocks

---@class microtask.VirtualClock
local Clock = {}
local clockMeta = { __name = "VirtualClock", __index = Clock }

--- Runs the loop for that much virtual time.
---@param ms number
function Clock:advance(ms)
  check.self("advance", self, clockMeta)
  check.nonNegative("advance", 1, ms)
  if not openClocks[self] then
    error("cannot advance a virtual clock that is closed", 2)
  end
  return runner.advance(ms)
end

--- Real time goes on from where virtual time stands.
function Clock:close()
  check.self("close", self, clockMeta)
  openClocks[self] = nil
  runner.setVirtualTime(next(openClocks) ~= nil)
end

clockMeta.__close = Clock.close

local testing = {}

---@return microtask.VirtualClock
function testing.virtualClock()
  local clock = setmetatable({}, clockMeta)
  openClocks[clock] = true
  runner.setVirtualTime(true)
  return clock
end

return testing
