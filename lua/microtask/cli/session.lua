-- Running the user's code in a scope that a signal, a failure or `process.exit` cancels.

local command = require("microtask.core").command
local limitUnwinding = require "microtask.cli.patience"
local microtask = require "microtask"
local observer = require("microtask.core").observer
local operations = require "microtask.base.operation"
local runner = require("microtask.core").runner
local stops = require "microtask.cli.stops"

local session = {}

--- The process has one time limit, whichever session has set it.
---@type (fun(): true)?
local onTimeLimit

---@class microtask.ScriptOutcome
---@field status integer the exit status that it calls for
---@field report string for stderr
---@field reason any that the report is about

---@param reason any
---@return any name if it is an error object
local function nameOf(reason)
  return type(reason) == "table" and rawget(reason, "name")
end

---@param reason any
---@param traceback string
---@return microtask.ScriptOutcome
function session.describeFailure(reason, traceback)
  local name = nameOf(reason)
  if name == "UncaughtError" then
    return { status = 1, report = tostring(reason.message), reason = reason.reason }
  elseif name == "DeadlockError" then
    return { status = 13, report = tostring(reason) }
  end
  return { status = 1, report = traceback, reason = reason }
end

--- A stop also ends a top-level await that nothing can settle any more, and a blocking read.
---@param reason any
---@param cancellation any
---@return boolean
local function isCausedBy(reason, cancellation)
  reason = nameOf(reason) == "UncaughtError" and reason.reason or reason
  local inner = nameOf(reason) == "AggregateError" and reason.errors[1]
  return rawequal(inner or reason, cancellation)
    or nameOf(reason) == "DeadlockError"
    or type(reason) == "string" and reason:find "Interrupted system call$" ~= nil
end

--- One run of some code, from its start until its scope has unwound.
---@class (private) microtask.Session
---@field scope microtask.CancelScope
---@field ended microtask.Promise
---@field onFailure fun(outcome: microtask.ScriptOutcome)
---@field isNested boolean?
---@field requestStop fun(request: table): microtask.Error
---@field stop microtask.Stop?
---@field hasFailed boolean?
---@field removeListener fun()?

--- Reports an error, unless it only repeats the stop. A script's first failure stops it.
---@param self microtask.Session
---@param ok boolean
---@param reason any
---@param traceback string
local function note(self, ok, reason, traceback)
  if ok or self.stop and isCausedBy(reason, self.stop.reason) then
    return
  end
  local outcome = session.describeFailure(reason, traceback)
  self.hasFailed = true
  self.onFailure(outcome)
  if not (self.stop or self.isNested) then
    onTimeLimit = limitUnwinding(outcome.status, "failure")
    self.requestStop { status = outcome.status, message = "the script has failed" }
  end
end

--- A drain that plain callbacks keep going is one thing that cancellation would not end.
---@param self microtask.Session
---@param stop microtask.Stop
local function beginStop(self, stop)
  self.stop = stop
  -- A trace is to show what was running and waiting before all of that unwinds.
  observer.tell("stopping", microtask.traceback(stop.reason.message))
  if stop.limitedAs and not onTimeLimit then
    onTimeLimit = limitUnwinding(stop.status, stop.limitedAs)
  end
  self.removeListener = microtask.on("starvation", function(queue)
    queue:terminate()
  end)
  command.cancelCallbacks()
  note(self, command.protect(self.scope.cancel, self.scope, stop.reason))
end

--- An await of the top level goes on after another call's failure, so that what it waits for can
--- clean up first. If that failure has stopped the script, the await then raises.
---@param self microtask.Session
---@param reason any
---@param kind "await"|"timeLimit"
---@return any answer
local function watch(self, reason, kind)
  if kind == "timeLimit" then
    return onTimeLimit and onTimeLimit()
  elseif nameOf(reason) ~= "UncaughtError" then
    return false
  elseif self.stop and isCausedBy(reason, self.stop.reason) then
    return false
  end
  local wasStopped = self.stop ~= nil
  note(self, false, reason, "")
  return not wasStopped and self.stop and self.stop.reason or true
end

--- An error on the way does not cut this short.
---@param self microtask.Session
---@param ... any a function and its arguments
local function persist(self, ...)
  repeat
    local ok, reason, traceback = command.protect(...)
    note(self, ok, reason, traceback)
  until ok or nameOf(reason) ~= "UncaughtError"
end

--- Waits until every call of the scope has unwound.
---@param self microtask.Session
---@param stop microtask.Stop
---@return integer status
local function unwind(self, stop)
  self.scope:finish(microtask.Promise.resolve())
  persist(self, microtask.await, self.ended)
  -- Shields are not among the scope's calls. Inside it, `run` returns once they too have ended.
  if not self.isNested and command.hasShields() then
    persist(self, runner.callInScope, self.scope, microtask.run)
  end
  persist(self, operations.finishBeforeExit)
  -- A rejection is reported only at the end of a drain, which the last await has cut short.
  persist(self, runner.drain, false)
  self.removeListener()
  return self.hasFailed and stop.status == 0 and 1 or stop.status
end

--- The function stays at the top level, where it may call `await`, `run` and `step`.
---@param fn fun(): microtask.Stop? may return a stop that it has heard of itself
---@param onFailure fun(outcome: microtask.ScriptOutcome) hears of each failure as it happens
---@param isNested? boolean in another run, which takes over its work; a failure does not stop it
---@return integer status
---@return microtask.Stop? stop what cut it short
function session.run(fn, onFailure, isNested)
  local self = { onFailure = onFailure, isNested = isNested }
  self.scope, self.ended = command.newHiddenScope()
  self.requestStop = stops.listen(function(stop)
    beginStop(self, stop)
  end)
  runner.setWatcher(function(reason, kind)
    return watch(self, reason, kind)
  end)
  local ok, result, traceback = command.protect(runner.callInScope, self.scope, fn)
  command.checkSignals()
  if ok and result and not self.stop then
    beginStop(self, result)
  end
  note(self, ok, result, traceback)
  if self.stop then
    return unwind(self, self.stop), self.stop
  elseif isNested then
    self.scope:finish(microtask.Promise.resolve())
  end
  return 0
end

return session
