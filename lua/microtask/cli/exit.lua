-- Ending the process.

require "microtask.claim"()
local command = require("microtask.core").command
local stops = require "microtask.cli.stops"

local EPIPE = 32

--- Output that cannot be written is a failure, even if the script has succeeded.
---@param status integer
---@param message string?
return function(status, message)
  local isFlushed, problem, errno = io.stdout:flush()
  if not isFlushed and status == 0 then
    status = errno == EPIPE and stops.CLOSED_OUTPUT or 1
    message = errno ~= EPIPE and "cannot write the output: " .. problem or nil
  end
  if message then
    io.stderr:write("microtask: ", message, "\n")
  end
  command.closeQuietly()
  os.exit(status, true)
end
