-- `retry`.

require "microtask.claim"()
local check = require "microtask.check"
local driver = require("microtask.core").driver
local microtask = require("microtask.core").public

local await = microtask.await

local OPTIONS = { attempts = true, delayMs = true, factor = true }

---@param fn fun(attempt: integer): ...
---@param attempts number
---@param delayMs number
---@param factor number
---@return any ...
local function keepTrying(fn, attempts, delayMs, factor)
  for attempt = 1, math.maxinteger do
    local outcome = table.pack(pcall(await, microtask.spawn(fn, attempt)))
    if outcome[1] then
      return table.unpack(outcome, 2, outcome.n)
    elseif attempt >= attempts or microtask.isCancelled() then
      error(outcome[2], 0)
    end
    -- Even with no delay the loop gets a turn, so that a timeout around this can fire.
    await(microtask.sleep(delayMs))
    delayMs = delayMs > 0 and delayMs * factor or 0
  end
end

---@param fn fun(attempt: integer): ...
---@param options? {attempts: number?, delayMs: number?, factor: number?}
---@return microtask.Promise
local function retry(fn, options)
  check.callable("retry", 1, fn)
  options = check.options("retry", 2, options, OPTIONS)
  local attempts = check.default(options.attempts, 3)
  local delayMs = check.default(options.delayMs, 0)
  local factor = check.default(options.factor, 2)
  check.count("retry", "attempts", attempts, 1)
  check.nonNegative("retry", "delayMs", delayMs)
  check.nonNegative("retry", "factor", factor)
  return driver.noteSite(microtask.spawn(keepTrying, fn, attempts, delayMs + 0.0, factor))
end

return retry
