-- `timeout`.

require "microtask.claim"()
local check = require "microtask.check"
local core = require "microtask.core"

local GIVEN_A_PROMISE = "a promise's work began outside the timeout and would go on: "
  .. "pass the function that starts it, or timeout(ms, await, promise) only to stop waiting"

---@param scope microtask.CancelScope
---@param ms number
local function expire(scope, ms)
  scope:cancel(core.newError("TimeoutError", ("timed out after %.14g ms"):format(ms)))
end

---@param ms number
---@param fn function
---@param ... any
---@return microtask.Promise
local function timeout(ms, fn, ...)
  check.nonNegative("timeout", 1, ms)
  check.that("timeout", 2, not core.Promise.is(fn), GIVEN_A_PROMISE)
  check.callable("timeout", 2, fn)
  local scope, promise = core.CancelScope.new()
  -- A timer that can never fire would only hide a deadlock.
  local timer = ms < math.huge and core.setTimeout(expire, ms, scope, ms) or nil
  local result = scope:spawn(fn, ...)
  local stopTimer = core.essential(function()
    core.clearTimeout(timer)
  end)
  result:andThen(stopTimer, stopTimer)
  scope:finish(result)
  return promise
end

return timeout
