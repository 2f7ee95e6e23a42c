-- How long a script that has failed may take to unwind. After Ctrl-C somebody is there to press it
-- again, but here a loop that swallows its cancellation would keep a broken service alive for ever.

require "microtask.base.claim"()
local command = require("microtask.core").command
local driver = require("microtask.core").driver
local exit = require "microtask.cli.exit"
local runner = require("microtask.core").runner
local waits = require "microtask.base.waits"

local LEAST_MS, MOST_MS, LOOK_MS = 2000, 30000, 100

--- Sets the loop's time limit.
---@return fun(): true onLimit extends it while clean-up is under way, and else ends the process
return function()
  local deadline = driver.realNow() + MOST_MS
  runner.setTimeLimit(LEAST_MS)
  return function()
    if driver.realNow() >= deadline or not (command.hasShields() or waits.any()) then
      runner.setWatcher(nil)
      exit(1, "the script was ended before it had unwound")
    end
    runner.setTimeLimit(LOOK_MS)
    return true
  end
end
