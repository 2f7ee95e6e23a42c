-- What SIGQUIT prints: the dump of the command's own state, and then that of each worker.

local command = require("microtask.core").command
local dump = require "microtask.base.dump"
local microtask = require("microtask.core").public
local observer = require("microtask.core").observer

local quit = {}

---@param heading string
---@return string
local function describeState(heading)
  local name = observer.nameOf()
  return heading .. (name and "\nduring " .. name or "") .. "\n" .. dump()
end

function quit.printDumps()
  -- Once the main chunk has ended, the loop waits with none of the script's frames.
  local heading = microtask.traceback("microtask: SIGQUIT"):gsub("\nstack traceback:%s*$", "")
  io.stderr:write(describeState(heading))
  command.takeRollCall()
end

--- Has this state's dump follow the command's.
---@param title string
function quit.join(title)
  local heading = "microtask: SIGQUIT, in " .. title
  local ifSilent = heading .. ": no answer, so it is stuck in a C function, or has had no CPU\n"
  command.joinRollCall(ifSilent, function(traceback)
    return describeState(traceback and heading .. ", which is running\n" .. traceback or heading)
  end)
end

return quit
