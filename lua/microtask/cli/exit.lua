-- Ending the process.

local command = require("microtask.core").command
local stops = require "microtask.cli.stops"

local EPIPE = 32

--- Output that cannot be written is a failure, even if the script has succeeded.
---@param status integer
---@param message string?
return function(status, message)
  local _, problem, errno = io.stdout:flush()
  if status == 0 and errno == EPIPE then
    status = stops.CLOSED_OUTPUT
  elseif status == 0 and command.outputIsLost() then
    status, message = 1, "cannot write the output" .. (problem and ": " .. problem or "")
  end
  if message then
    io.stderr:write("microtask: ", message, "\n")
  end
  os.exit(status, true)
end
