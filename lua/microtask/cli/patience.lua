-- How long a script that has been stopped may take to unwind. After Ctrl-C somebody is there to
-- press it again, but otherwise a loop that swallows its cancellation would go on for ever.

local command = require("microtask.core").command
local driver = require("microtask.core").driver
local exit = require "microtask.cli.exit"
local operations = require "microtask.base.operation"
local runner = require("microtask.core").runner
local waits = require "microtask.base.waits"

local LEAST_MS, MOST_MS, LOOK_MS = 2000, 30000, 100

--- Sets the loop's time limit.
---@param status integer to exit with
---@param cause "failure"|"signal"|"exit" only a failure cuts shields short; an exit is in no hurry
---@return fun(): true onLimit extends it while clean-up is under way, and else ends the process
return function(status, cause)
  local deadline = driver.realClock:now() + MOST_MS
  runner.setTimeLimit(cause == "exit" and MOST_MS or LEAST_MS)
  return function()
    local hasShields = command.hasShields()
    local mayGoOn = driver.realClock:now() < deadline and (hasShields or waits.any())
    local mustGoOn = cause ~= "failure" and hasShields
      or cause == "exit" and operations.holdUpExit()
    if not (mayGoOn or mustGoOn) then
      runner.setWatcher(nil)
      exit(status, "the script was ended before it had unwound")
    end
    runner.setTimeLimit(LOOK_MS)
    return true
  end
end
