-- Running the user's code in a scope that a signal or `process.exit` cancels.

require "microtask.base.claim"()
local command = require("microtask.core").command
local microtask = require "microtask"
local runner = require("microtask.core").runner
local stops = require "microtask.cli.stops"

local session = {}

---@class microtask.Outcome
---@field status integer the exit status that it calls for
---@field report string? for stderr
---@field reason any that the report is about
---@field stop microtask.Stop? what cut it short

---@param reason any
---@param traceback string
---@return microtask.Outcome
function session.describeFailure(reason, traceback)
  local name = type(reason) == "table" and rawget(reason, "name")
  if name == "UncaughtError" then
    return { status = 1, report = tostring(reason.message), reason = reason.reason }
  elseif name == "DeadlockError" then
    return { status = 13, report = tostring(reason) }
  end
  return { status = 1, report = traceback, reason = reason }
end

--- A drain that plain callbacks keep going is one thing that cancellation would not end.
---@param scope microtask.CancelScope
---@param reason any
---@return fun() undo
local function interrupt(scope, reason)
  command.cancelCallbacks()
  scope:cancel(reason)
  return microtask.on("starvation", function(queue)
    queue:terminate()
  end)
end

---@param reason any
---@param name string
---@return any
local function fieldOf(reason, name)
  return type(reason) == "table" and rawget(reason, name) or nil
end

--- A stop also ends a top-level await that nothing can settle any more, and a blocking read.
---@param reason any
---@param cancellation any
---@return boolean
local function isCausedBy(reason, cancellation)
  reason = fieldOf(reason, "name") == "UncaughtError" and reason.reason or reason
  local inner = fieldOf(reason, "name") == "AggregateError" and reason.errors[1]
  return rawequal(inner or reason, cancellation)
    or fieldOf(reason, "name") == "DeadlockError"
    or type(reason) == "string" and reason:find "Interrupted system call$" ~= nil
end

--- Waits until every call of the scope has unwound. An error on the way does not cut that short.
---@param scope microtask.CancelScope
---@param ended microtask.Promise
---@param stop microtask.Stop
---@param attempt table what `command.protect` gave for the script
---@return microtask.Outcome
local function unwind(scope, ended, stop, attempt)
  local reports = {}
  local function note(ok, reason, traceback)
    if not ok and not isCausedBy(reason, stop.reason) then
      reports[#reports + 1] = session.describeFailure(reason, traceback).report
    end
  end
  local function persist(...)
    repeat
      local ok, reason, traceback = command.protect(...)
      note(ok, reason, traceback)
    until ok or fieldOf(reason, "name") ~= "UncaughtError"
  end
  note(table.unpack(attempt, 1, 3))
  scope:finish(microtask.Promise.resolve())
  persist(microtask.await, ended)
  if stop.finish then
    persist(stop.finish)
  end
  local status = reports[1] and stop.status == 0 and 1 or stop.status
  return { status = status, report = reports[1] and table.concat(reports, "\n"), stop = stop }
end

--- The function stays at the top level, where it may call `await`, `run` and `step`.
---@param fn fun(): microtask.Stop? may return a stop that it has heard of itself
---@param isNested? boolean in another run, which takes over the work that this one leaves
---@return microtask.Outcome
function session.run(fn, isNested)
  local scope, ended = command.newHiddenScope()
  local stop, undo
  local function begin(first)
    stop, undo = first, interrupt(scope, first.reason)
  end
  stops.listen(begin)
  local attempt = table.pack(command.protect(runner.callInScope, scope, fn))
  command.checkSignals()
  if attempt[1] and attempt[2] and not stop then
    begin(attempt[2])
  end
  if stop then
    local outcome = unwind(scope, ended, stop, attempt)
    undo()
    return outcome
  elseif isNested then
    scope:finish(microtask.Promise.resolve())
  end
  return attempt[1] and { status = 0 } or session.describeFailure(attempt[2], attempt[3])
end

return session
