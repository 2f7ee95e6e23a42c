-- What `--trace` adds to a run of the command.

local exit = require "microtask.cli.exit"
local observer = require("microtask.core").observer

local FAILED = 1

local tracing = {}

---@param command microtask.Command
---@param source string the script's
---@param name string its chunk's
---@return fun() finish stops recording, and writes the trace
function tracing.start(command, source, name)
  local path = type(command.trace) == "string" and command.trace --[[@as string]] or nil
  if path then
    -- Better to fail now than after the run.
    local file <close>, problem = io.open(path, "ab")
    if not file then
      exit(FAILED, problem)
    end
  end
  local recording = require("microtask.trace").start {
    limit = command.trace_limit,
    sources = { [name:sub(2)] = source },
  }
  return function()
    recording:stop()
    io.stdout:flush()
    if path then
      recording:save(path)
    else
      io.stderr:write(recording:text())
    end
  end
end

--- The trace of an earlier run must not pass for that of a script which does not compile.
---@param command microtask.Command
---@param source string
---@param name string
---@param message string
function tracing.saveSyntaxError(command, source, name, message)
  local finish = tracing.start(command, source, name)
  local place = message:match "^[^\n]-:%d+" or "?"
  observer.tell("ended", "failure", ("%s\nstack traceback:\n\t%s: here"):format(message, place))
  finish()
end

return tracing
