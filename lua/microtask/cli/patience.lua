-- How long a script that has been stopped may take to unwind. After Ctrl-C somebody is there to
-- press it again, but otherwise a loop that swallows its cancellation would go on for ever.

local command = require("microtask.core").command
local driver = require("microtask.core").driver
local exit = require "microtask.cli.exit"
local operations = require "microtask.base.operation"
local runner = require("microtask.core").runner
local waits = require "microtask.base.waits"

local LEAST_MS, MOST_MS, LOOK_MS = 2000, 30000, 100

--- Each makes a function that says, at each look, whether the script may go on.
---@type table<"failure"|"signal"|"exit", fun(): fun(): boolean>
local RULES = {}

function RULES.failure()
  local deadline = driver.realClock:now() + MOST_MS
  return function()
    return driver.realClock:now() < deadline and (command.hasShields() or waits.any())
  end
end

function RULES.signal()
  local isCleaningUp = RULES.failure()
  return function()
    return command.hasShields() or isCleaningUp()
  end
end

--- Nobody has asked for haste. Looks are counted, so time spent in a blocking call costs only one.
function RULES.exit()
  local looksLeft, written = (MOST_MS - LEAST_MS) // LOOK_MS, nil
  return function()
    looksLeft = looksLeft - 1
    if looksLeft >= 0 or command.hasShields() then
      return true
    end
    written = written or operations.finishWrites()
    return written:status() == "pending"
  end
end

--- Sets the loop's time limit.
---@param status integer to exit with
---@param cause "failure"|"signal"|"exit"
---@return fun(): true onLimit extends it while clean-up is under way, and else ends the process
return function(status, cause)
  local mayGoOn = RULES[cause]()
  runner.setTimeLimit(LEAST_MS)
  return function()
    if not mayGoOn() then
      runner.setWatcher(nil)
      exit(status == 0 and 1 or status, "the script was ended before it had unwound")
    end
    runner.setTimeLimit(LOOK_MS)
    return true
  end
end
