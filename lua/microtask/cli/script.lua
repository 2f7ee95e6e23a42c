-- Running one chunk as the program, to the end of the process.

local command = require("microtask.core").command
local exit = require "microtask.cli.exit"
local exitSteps = require "microtask.base.exit"
local microtask = require "microtask"
local modules = require("microtask.core").modules
local observer = require("microtask.core").observer
local polling = require("microtask.core").polling
local prepare = require "microtask.base.prepare"
local session = require "microtask.cli.session"

local script = {}

local FAILED, DEADLOCK = 1, 13

--- That of the script's first failure.
---@type integer?
local failedStatus

local hasEnded = false

--- Tells a trace how the script has ended. Only the first ending counts.
---@param kind "done"|"failure"|"deadlock"|"stopped"
---@param report string?
local function noteEnding(kind, report)
  if not hasEnded then
    hasEnded = true
    observer.tell("ended", kind, report)
  end
end

---@type fun()[]
local lastSteps = {}

--- Has a function called as the process is about to exit, the newest first. If it raises, the exit
--- is a failure.
---@param step fun()
function script.beforeExit(step)
  lastSteps[#lastSteps + 1] = step
end

---@return boolean ok
local function callBeforeExit()
  local areAllOk = true
  while #lastSteps > 0 do
    local ok, reason = pcall(table.remove(lastSteps))
    if not ok then
      areAllOk = false
      io.stderr:write("microtask: ", tostring(reason), "\n")
    end
  end
  return areAllOk
end

--- `os.exit` leaves the state open unless it is told otherwise, but children must still be stopped,
--- and peers given their bytes. And a script that has caught its failure's stop has still failed.
local function takeOverExit()
  local realExit = os.exit
  rawset(os, "exit", function(code, closesState)
    local message = ("The script called os.exit(%s)."):format(code == nil and "" or code)
    if not hasEnded then
      observer.tell("stopping", microtask.traceback(message))
    end
    if code == nil or code == true or code == 0 then
      code = failedStatus or 0
    else
      noteEnding("stopped", message)
    end
    if not callBeforeExit() then
      code, closesState = FAILED, true
    end
    exitSteps.status = code == false and 1 or math.tointeger(code)
    -- If one of the steps is the caller, the state is closing already.
    exitSteps.keepsState = not closesState or exitSteps.stage ~= nil
    command.closeQuietly()
    if exitSteps.status and exitSteps.keepsState then
      exitSteps.run()
    elseif exitSteps.status then
      polling.beginClosing()
    end
    return realExit(code, not exitSteps.keepsState)
  end)
end

---@param keepsGlobals? boolean those that are there already
function script.prepare(keepsGlobals)
  modules.shared.isCommand = true
  prepare(keepsGlobals)
  takeOverExit()
end

--- Closing the state first closes the variables of the main thread, and this is the outermost.
--- The exit's steps then come before the finalizers of the script's own handles of luv's.
script.exitGuard = setmetatable({}, { __close = exitSteps.run })

--- It is printed at once, since unwinding takes time. A trace ends with the first.
---@param outcome microtask.ScriptOutcome
local function reportFailure(outcome)
  if not hasEnded then
    noteEnding(outcome.status == DEADLOCK and "deadlock" or "failure", outcome.report)
    observer.tell "unwinding"
    failedStatus = outcome.status
  end
  io.stdout:flush()
  io.stderr:write("microtask: ", outcome.report, "\n")
end

--- Runs the function, and then the loop. It never returns.
---@param fn function
function script.run(fn)
  local _ <close> = script.exitGuard
  local status, stop = session.run(function()
    fn()
    microtask.run()
  end, reportFailure)
  local message = status ~= 0 and stop and stop.reason.message or nil
  noteEnding(message and "stopped" or "done", message)
  exit(status)
end

return script
