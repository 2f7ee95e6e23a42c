-- `retry`.

local check = require "microtask.base.check"
local driver = require("microtask.core").driver
local microtask = require("microtask.core").public

local await = microtask.await

local OPTIONS = { attempts = true, delayMs = true, factor = true, maxDelayMs = true, when = true }

---@class microtask.RetryOptions
---@field attempts number?
---@field delayMs number?
---@field factor number?
---@field maxDelayMs number?
---@field when (fun(reason: any): any)? says whether to try again

---@param fn fun(attempt: integer): ...
---@param plan microtask.RetryOptions with its defaults filled in
---@return any ...
local function keepTrying(fn, plan)
  local delayMs = plan.delayMs + 0.0
  for attempt = 1, math.maxinteger do
    local outcome = table.pack(pcall(await, microtask.spawn(fn, attempt)))
    if outcome[1] then
      return table.unpack(outcome, 2, outcome.n)
    end
    local isLast = attempt >= plan.attempts or microtask.isCancelled()
    if isLast or plan.when and not await(microtask.spawn(plan.when, outcome[2])) then
      error(outcome[2], 0)
    end
    -- Even with no delay the loop gets a turn, so that a timeout around this can fire.
    delayMs = math.min(delayMs, plan.maxDelayMs)
    await(microtask.sleep(delayMs))
    delayMs = delayMs > 0 and delayMs * plan.factor or 0
  end
end

---@generic T
---@param fn fun(attempt: integer): microtask.Promise<T>|any
---@param options? microtask.RetryOptions
---@return microtask.Promise<T>
local function retry(fn, options)
  check.callable("retry", 1, fn)
  options = check.options("retry", 2, options, OPTIONS)
  local plan = {
    attempts = check.default(options.attempts, 3),
    delayMs = check.default(options.delayMs, 0),
    factor = check.default(options.factor, 2),
    maxDelayMs = check.default(options.maxDelayMs, math.huge),
    when = options.when,
  }
  check.count("retry", "attempts", plan.attempts, 1)
  check.nonNegative("retry", "delayMs", plan.delayMs)
  check.nonNegative("retry", "factor", plan.factor)
  check.nonNegative("retry", "maxDelayMs", plan.maxDelayMs)
  if plan.when ~= nil then
    check.callable("retry", "when", plan.when)
  end
  return driver.noteSite(microtask.spawn(keepTrying, fn, plan))
end

return retry
