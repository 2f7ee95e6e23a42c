-- What `--trace` and `--profile` add to a run of the command.

local exit = require "microtask.cli.exit"
local observer = require("microtask.core").observer
local realPath = require("microtask.core").command.realPath

local FAILED = 1

local recording = {}

--- It is better to fail now than after the run.
---@param path string of a file that will be written
---@return string path from the root, since the script may change its folder
local function reserve(path)
  local file <close>, problem = io.open(path, "ab")
  if not file then
    exit(FAILED, problem)
  end
  local folder, name = path:match "^(.-)([^/\\]*)$"
  local realFolder = realPath(folder .. ".")
  return realFolder and realFolder:gsub("[/\\]$", "") .. "/" .. name or path
end

---@param command microtask.Command
---@param source string the script's
---@param name string its chunk's
---@return fun() finish stops recording, and writes the trace
function recording.startTrace(command, source, name)
  local path = type(command.trace) == "string" and reserve(command.trace --[[@as string]])
  local running = require("microtask.trace").start {
    limit = command.trace_limit,
    sources = { [name:sub(2)] = source },
  }
  return function()
    running:stop()
    io.stdout:flush()
    if path then
      running:save(path)
    else
      io.stderr:write(running:text())
    end
  end
end

---@param path string
---@param source string the script's
---@param name string its chunk's
---@return fun() finish stops sampling, and writes the profile
function recording.startProfile(path, source, name)
  path = reserve(path)
  local ok, result =
    pcall(require("microtask.profile").start, { sources = { [name:sub(2)] = source } })
  if not ok then
    exit(FAILED, tostring(result))
  end
  return function()
    result:stop()
    io.stdout:flush()
    result:save(path)
  end
end

--- The trace or profile of an earlier run must not pass for that of a script with bad syntax.
---@param command microtask.Command
---@param source string
---@param name string
---@param message string
function recording.saveSyntaxError(command, source, name, message)
  if type(command.trace) == "string" then
    local finish = recording.startTrace(command, source, name)
    local place = message:match "^[^\n]-:%d+" or "?"
    observer.tell("ended", "failure", ("%s\nstack traceback:\n\t%s: here"):format(message, place))
    finish()
  end
  if command.profile then
    recording.startProfile(command.profile, source, name)()
  end
end

return recording
