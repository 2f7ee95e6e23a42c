-- What the author of a driver needs beyond `cancellable`. The workers and the I/O and HTTP rocks
-- are built on this and on the public calls alone. docs/drivers.md describes it.

-- The core comes first, since it marks as the library's only the modules that load after it.
local driver = require("microtask.core").driver

local Fifo = require "microtask.base.fifo"
local budget = require "microtask.base.budget"
local check = require "microtask.base.check"
local exit = require "microtask.base.exit"
local microtask = require "microtask"
local modules = require("microtask.core").modules
local operations = require "microtask.base.operation"
local ownership = require "microtask.base.ownership"
local profiler = require("microtask.core").profiler
local waits = require "microtask.base.waits"

---@class microtask.lowlevel
local lowlevel = {
  --- A driver's module calls this, to keep its functions out of users' tracebacks.
  hideFrames = modules.claim,
  check = {
    that = check.that,
    type = check.type,
    optional = check.optional,
    callable = check.callable,
    cString = check.cString,
    count = check.count,
    instance = check.instance,
    self = check.self,
    options = check.options,
    rules = check.rules,
    extend = check.extend,
    noOptions = check.noOptions,
    maxBytes = check.maxBytes,
    default = check.default,
    isCallable = check.isCallable,
    isCString = check.isCString,
  },
  listLength = driver.listLength,
  canAwait = driver.canAwait,
  forgetItem = driver.forgetItem,

  -- Waiting for the system, owning what it gives, and ending with the state.
  operation = operations.start,
  protect = operations.protect,
  own = ownership.own,
  close = ownership.close,
  disown = ownership.disown,
  atExit = exit.add,
  finishWrites = operations.finishWrites,
  checkOpen = exit.checkOpen,
  callOutside = driver.callOutside,
  callOnProgramClock = driver.callOnProgramClock,
  programNow = driver.programNow,
  realClock = driver.realClock,
  spendBudget = budget.spend,
  newFifo = Fifo.new,
  setShared = driver.setShared,

  -- The parts of an operation, for a path that runs at a high rate.
  queueCompletion = driver.queueCompletion,
  newCompletion = driver.newCompletion,
  beginWait = waits.begin,
  endWait = waits.finish,
  newInbox = waits.newInbox,

  -- A channel whose messages come from elsewhere, and must not go to a receive that is abandoned.
  offer = driver.offer,
  onRejoin = driver.onRejoin,

  -- A server runs each handler in a scope of its own.
  captureContext = driver.captureContext,
  essential = driver.essential,
  spawnInScope = driver.spawnInScope,
  spawnLast = driver.spawnLast,
  labelScope = driver.labelScope,
  unwrapAsync = driver.unwrapAsync,

  -- A failure that has none of the user's frames is reported with the line that began the work.
  callSite = driver.callerSource,
  noteSite = driver.noteSite,
  noteFrames = driver.noteFrames,

  -- A state that runs on a thread of its own is sampled with the one that made it.
  profileId = profiler.id,
  joinProfiles = profiler.join,
}

--- Makes a new state like the command's, which says nothing of work that is left when it closes.
---@param folder? string the main script's
---@param title? string under which SIGQUIT prints this state's dump
function lowlevel.prepareState(folder, title)
  check.optional("prepareState", 2, title, "string")
  if title then
    require("microtask.base.quit").join(title)
  end
  require("microtask.base.main_folder").given = folder and folder:gsub("([^/\\])$", "%1/")
  require "microtask.base.prepare"()
  require("microtask.core").command.closeQuietly()
end

---@type table?
local poller

--- Loading luv has the core load the poller, which requires luv itself. So luv must come first.
---@return table poller
local function loadPoller()
  if not poller then
    require "luv"
    poller = require "microtask.base.poller"
  end
  return poller
end

--- Loads luv, and makes it the loop's poller.
---@return any uv
function lowlevel.luv()
  return loadPoller().uv
end

--- Makes a handle of luv's that does not keep the loop alive.
---@param kind string such as "tcp"
---@param ... any
---@return any handle, string? message
function lowlevel.newHandle(kind, ...)
  return loadPoller().newHandle(kind, ...)
end

--- In an async call, raises the cancellation of the current scope, if there is one. It is raised by
--- `await`, so that it keeps the frames of the code that cancelled.
function lowlevel.checkpoint()
  if microtask.isCancelled() then
    microtask.await()
  end
end

--- For a driver that calls a user's function directly, from an async call of its own.
---@param fn function
---@return function fn or an async wrapper, if it has a realm to run in
function lowlevel.inOwnRealm(fn)
  return driver.hasRealm(fn) and microtask.async(fn) or fn
end

--- Has a listener hear what the program writes to standard output and standard error.
---@param listener microtask.OutputListener
---@return fun() remove
function lowlevel.onOutput(listener)
  return require("microtask.base.output").listen(listener)
end

--- For a driver that writes to one of those by itself: tells the listeners of `data:sub(i, j)`.
---@param stream "stdout"|"stderr"
---@param data string
---@param i integer
---@param j integer
function lowlevel.noteOutput(stream, data, i, j)
  local output = package.loaded["microtask.base.output"]
  if output then
    output.note(stream, data:sub(i, j))
  end
end

--- Under the command, gives a function that unwinds the script and ends the process. That raises,
--- except inside a callback of luv's.
---@return fun(status: integer)?
function lowlevel.findExit()
  return modules.shared.exit
end

return lowlevel
