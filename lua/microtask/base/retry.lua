-- `retry`.

local check = require "microtask.base.check"
local driver = require("microtask.core").driver
local microtask = require("microtask.core").public

local await, rules = microtask.await, check.rules

local OPTIONS = {
  attempts = { rules.count(1), default = 3 },
  delayMs = { rules.nonNegative, default = 0 },
  factor = { rules.nonNegative, default = 2 },
  maxDelayMs = { rules.nonNegative, default = math.huge },
  when = rules.callable,
}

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
---@nodiscard
local function retry(fn, options)
  check.callable("retry", 1, fn)
  local plan = check.options("retry", 2, options, OPTIONS)
  return driver.noteSite(microtask.spawn(keepTrying, fn, plan))
end

return retry
