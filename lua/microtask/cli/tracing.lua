-- What `--trace` adds to a run of the command.

local exit = require "microtask.cli.exit"
local observer = require("microtask.core").observer
local script = require "microtask.cli.script"

local FAILED = 1

---@param command microtask.Command
---@param source string
---@param name string
---@return fun() finish
local function startTrace(command, source, name)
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
  local finished = false
  return function()
    if not finished then
      finished = true
      recording:stop()
      io.stdout:flush()
      if path then
        recording:save(path)
      else
        io.stderr:write(recording:text())
      end
    end
  end
end

--- A script that ends the process itself should still leave its trace.
---@param finish fun()
local function beforeExit(finish)
  local realExit = os.exit
  rawset(os, "exit", function(...)
    if not script.hasEnded and ... ~= nil and ... ~= true and ... ~= 0 then
      observer.tell("ended", "stopped", ("The script called os.exit(%s)."):format(tostring((...))))
    end
    local ok, reason = pcall(finish)
    if not ok then
      io.stderr:write("microtask: ", tostring(reason), "\n")
      realExit(FAILED, true)
    end
    realExit(...)
  end)
end

local tracing = {}

--- Records from now until the process exits.
---@param command microtask.Command
---@param source string the script's
---@param name string its chunk's
function tracing.begin(command, source, name)
  beforeExit(startTrace(command, source, name))
end

--- The trace of an earlier run must not pass for that of a script which does not compile.
---@param command microtask.Command
---@param source string
---@param name string
---@param message string
function tracing.saveSyntaxError(command, source, name, message)
  local finish = startTrace(command, source, name)
  local place = message:match "^[^\n]-:%d+" or "?"
  observer.tell("ended", "failure", ("%s\nstack traceback:\n\t%s: here"):format(message, place))
  finish()
end

return tracing
