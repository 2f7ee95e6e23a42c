-- What makes the command stop a script: a signal, a failure, or the script's own `process.exit`.

local command = require("microtask.core").command
local exit = require "microtask.base.exit"
local microtask = require "microtask"
local modules = require("microtask.core").modules
local quit = require "microtask.base.quit"

local SIGNALS = {
  SIGHUP = { status = 129, message = "stopped by SIGHUP", limitedAs = "signal" },
  SIGINT = { status = 130, message = "interrupted by Ctrl-C", isInterruption = true },
  SIGPIPE = { status = 141, message = "the output is closed", limitedAs = "signal" },
  SIGTERM = { status = 143, message = "stopped by SIGTERM", limitedAs = "signal" },
}

---@class microtask.Stop
---@field status integer the exit status that it calls for
---@field reason microtask.Error what it raises in the code that it stops
---@field isInterruption boolean? it is Ctrl-C, which the REPL survives
---@field limitedAs "signal"|"exit"|nil it has a time limit, since nobody may be there to end it

local stops = { CLOSED_OUTPUT = SIGNALS.SIGPIPE.status }

--- Only the first stop counts. Later ones raise the same reason.
---@param onStop fun(stop: microtask.Stop)
---@return fun(request: {status: integer, message: string}): microtask.Error stop
function stops.listen(onStop)
  local first
  ---@param request table a stop, with a `message` in the place of its reason
  local function stop(request)
    if not first then
      first = {
        status = request.status,
        isInterruption = request.isInterruption,
        limitedAs = request.limitedAs,
      }
      first.reason = microtask.newError("AbortError", request.message)
      onStop(first)
    end
    return first.reason
  end
  function modules.shared.exit(status)
    local mayRaise = command.beginExit()
    exit.isRequested = true
    local message = "the script exits with status " .. status
    local reason = stop { status = status, message = message, limitedAs = "exit" }
    if mayRaise then
      error(reason, 0)
    end
  end
  command.onSignal(function(signal)
    if signal == "SIGQUIT" then
      return quit.printDumps()
    elseif signal == "SIGPIPE" and first then
      -- Clean-up that prints must not be cut short by each line.
      return nil
    end
    return stop(SIGNALS[signal])
  end)
  return stop
end

return stops
