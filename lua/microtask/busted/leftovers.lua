-- Ending the work that a spec has left in its root scope.

local driver = require("microtask.core").driver
local microtask = require "microtask"
local runner = require("microtask.core").runner

local await = microtask.await

local UNWIND_LIMIT_MS, CLOSING_MS = 500, 100

local leftovers = {}

--- If the hooks have closed anything, the far end of its connection takes a moment to notice.
---@param scope microtask.CancelScope
---@param countBefore integer how much was left before the hooks ran
---@return table[] items as `inspect` gives them
function leftovers.listAfterHooks(scope, countBefore)
  local hasChanged = #runner.inspectScope(scope) ~= countBefore
  local deadline = driver.realClock:now() + (hasChanged and CLOSING_MS or 0)
  local function hasIo()
    for _, item in ipairs(runner.inspectScope(scope)) do
      if item.kind == "io" then
        return true
      end
    end
  end
  while driver.realClock:now() < deadline and hasIo() do
    await(microtask.nextTurn())
  end
  return runner.inspectScope(scope)
end

---@param scope microtask.CancelScope
function leftovers.stop(scope)
  scope:cancel(microtask.newError("AbortError", "the spec has ended"))
  runner.cancelTasks(scope)
  runner.setTimeLimit(UNWIND_LIMIT_MS)
  local deadline = driver.realClock:now() + UNWIND_LIMIT_MS
  repeat
    pcall(await, microtask.sleep(1))
  until #runner.inspectScope(scope) == 0 or driver.realClock:now() >= deadline
  if driver.realClock:now() >= deadline then
    microtask.defaultQueue:terminate()
  end
  runner.dropCalls(scope)
  runner.cancelTasks(scope)
end

return leftovers
