-- The one way to wait for the system. An operation is a `cancellable` promise that keeps the loop
-- alive, that a callback may settle, and that is stopped when the state ends.
--
-- It is over once the driver's outcome has been delivered, or once it has been stopped without a
-- promise of one. An outcome may still come after that, and is then discarded.

local attempt = require "microtask.base.attempt"
local check = require "microtask.base.check"
local driver = require("microtask.core").driver
local exit = require "microtask.base.exit"
local microtask = require("microtask.core").public
local observer = require("microtask.core").observer
local waits = require "microtask.base.waits"

---@class microtask.OperationOptions
---@field discard fun(...)? releases a result that the caller will not get
---@field finishesAtExit true|fun()|nil `process.exit` waits for it, and does not stop it. If the
--- state ends first, a function is called in the place of `stop`, and may block

---@alias microtask.StopWork fun(reason: any): boolean?
---@alias microtask.Start
---| fun(resolve: fun(...), reject: fun(reason: any), stopAtExit: fun()): microtask.StopWork?

---@class (private) microtask.Operation: microtask.Wait
---@field discard fun(...)?
---@field finishesAtExit true|fun()|nil
---@field resolve function of its promise
---@field reject function
---@field stop microtask.StopWork?
---@field hasOutcome boolean the driver has called one of its two functions
---@field undelivered table? the result, if that must be discarded should the state end first
---@field cancellation {reason: any}? that it has been stopped for
---@field putOff {reason: any}? the cancellation by `process.exit` that it has been spared
---@field isOver boolean

local OPTIONS = { discard = check.rules.callable, finishesAtExit = true }
local NO_OPTIONS = {}

--- A driver gives the same table each time, which is then checked only once.
local checkedOptions = setmetatable({}, { __mode = "k" })

---@param self microtask.Operation
local function finish(self)
  self.isOver = true
  waits.finish(self)
end

--- An effect that has happened, and that cannot be taken back, is a success even if a cancellation
--- came too late to stop it.
---@param self microtask.Operation
---@param isFulfilled boolean
---@param ... any
local function deliver(self, isFulfilled, ...)
  local wasOver = self.isOver
  finish(self)
  if isFulfilled and self.discard and (wasOver or self.cancellation) then
    attempt(driver.asCleanUp(self.discard), ...)
  elseif isFulfilled and not wasOver then
    return self.resolve(...)
  end
  if self.cancellation then
    self.reject(self.cancellation.reason)
  elseif not wasOver then
    self.reject(...)
  end
end

--- Takes the driver's first outcome. If memory runs out here, it may still give another.
---@param self microtask.Operation
---@param isFulfilled boolean
---@param ... any
local function takeOutcome(self, isFulfilled, ...)
  if self.hasOutcome then
    return
  elseif self.isOver or not waits.isPolling then
    self.hasOutcome = true
    return deliver(self, isFulfilled, ...)
  elseif isFulfilled and self.discard then
    self.undelivered = table.pack(...)
  end
  driver.queueCompletionFor(self.promise, deliver, self, isFulfilled, ...)
  self.hasOutcome = true
end

--- The promise may yet be rejected from outside, when a closed realm gives up on what it has left.
---@param self microtask.Operation
local function endWithPromise(self)
  local function onSettled()
    finish(self)
  end
  self.promise:andThen(onSettled, onSettled)
end

---@param self microtask.Operation
---@param reason any
---@return boolean willSettle the promise waits for the driver's outcome
local function cancel(self, reason)
  if self.isOver then
    return false
  elseif exit.isRequested and self.finishesAtExit then
    self.putOff = { reason = reason }
    return true
  end
  self.cancellation = { reason = reason }
  local ok, willSettle = true, self.hasOutcome ---@type boolean, any
  if self.stop and not self.hasOutcome then
    ok, willSettle = pcall(driver.asCleanUp(self.stop), reason)
  end
  if ok and willSettle == true and self.promise then
    driver.callOutside(endWithPromise, self)
    return true
  end
  finish(self)
  if not ok then
    error(willSettle, 0)
  end
  return false
end

--- For a driver that has found that its work may never end.
---@param self microtask.Operation
local function stopAtExit(self)
  local putOff = self.putOff
  self.finishesAtExit, self.putOff = nil, nil
  if putOff and not cancel(self, putOff.reason) then
    self.reject(putOff.reason)
  end
end

---@param self microtask.Operation
---@param start microtask.Start
---@return function stop
local function begin(self, start)
  local function resolve(...)
    takeOutcome(self, true, ...)
  end
  local function reject(reason)
    takeOutcome(self, false, reason)
  end
  waits.begin(self)
  local ok, result = pcall(start, resolve, reject, self.finishesAtExit and function()
    stopAtExit(self)
  end)
  exit.renewGuard()
  if not ok then
    finish(self)
    error(result, 0)
  elseif result and check.isCallable(result) then
    self.stop = result
  end
  return function(reason)
    return cancel(self, reason)
  end
end

local operations = {}

--- The listener of `finishWrites`.
local function onWrite() end

--- In a scope that is cancelled already, `start` is not called.
---@param what string a verb and its subject, such as "read 127.0.0.1:80"
---@param start microtask.Start begins the work, and gives the function that stops it
---@param options? microtask.OperationOptions
---@return microtask.Promise
function operations.start(what, start, options)
  if type(what) ~= "string" or type(start) ~= "function" then
    check.type("operation", 1, what, "string")
    check.callable("operation", 2, start)
  end
  if options == nil then
    options = NO_OPTIONS
  elseif not checkedOptions[options] then
    checkedOptions[options] = check.options("operation", 3, options, OPTIONS) and true
  end
  exit.checkOpen()
  if exit.isRequested and options.finishesAtExit then
    if microtask.isCancelled() then
      -- This is the clean-up of a program that is exiting, and what it writes is wanted too.
      return driver.callOutside(operations.start, what, start, options)
    end
    onWrite()
  end
  local self = {
    what = what,
    site = driver.callerSource(),
    promise = false,
    discard = options.discard,
    finishesAtExit = options.finishesAtExit,
    resolve = error,
    reject = error,
    hasOutcome = false,
    isOver = false,
  }
  local promise = microtask.cancellable(function(resolve, reject)
    self.resolve, self.reject = resolve, reject
    return begin(self, start)
  end)
  self.promise = promise
  observer.tell("waits", "io", promise, self)
  return self.site and driver.noteSite(promise, self.site) or promise
end

--- luv ends the process if a callback raises.
---@param fn function
---@param onError fun(reason: any) fails the work that the callback is for
---@return function callback
function operations.protect(fn, onError)
  return function(...)
    local ok, reason = pcall(fn, ...)
    if not ok then
      pcall(onError, reason)
    end
  end
end

--- The other waits are in this list too, and have no `isOver`.
---@return microtask.Operation[]
local function listWaits()
  return waits.list() --[[@as microtask.Operation[] ]]
end

--- After `process.exit`, awaits the end of the operations with `finishesAtExit` that have begun by
--- now. Detached work may go on beginning others for ever.
function operations.finishBeforeExit()
  for _, operation in ipairs(exit.isRequested and listWaits() or {}) do
    while operation.finishesAtExit and not operation.isOver do
      microtask.await(driver.realClock:sleep(1))
    end
  end
end

--- From now on a cancellation spares the operations with `finishesAtExit`, as at `process.exit`.
---@param listener? fun() is called if one is under way, and whenever another begins
---@return microtask.Promise finished once those that have begun by now are over
---@nodiscard
function operations.finishWrites(listener)
  check.optional("finishWrites", 1, listener, "function")
  exit.isRequested, onWrite = true, listener or onWrite
  local finished = driver.callOutside(microtask.spawn, operations.finishBeforeExit)
  if finished:status() == "pending" then
    onWrite()
  end
  return finished
end

--- The promise is left pending, since no job will run again.
---@param self microtask.Operation
---@param reason microtask.Error
local function abandon(self, reason)
  local result, finishesAtExit = self.undelivered, self.finishesAtExit
  finish(self)
  if result then
    driver.asCleanUp(self.discard)(table.unpack(result, 1, result.n))
  elseif self.hasOutcome or self.cancellation then
    return
  elseif type(finishesAtExit) == "function" then
    finishesAtExit()
  elseif self.stop and not finishesAtExit then
    driver.asCleanUp(self.stop)(reason)
  end
end

exit.add("stop", function()
  local reason = microtask.newError("AbortError", "the Lua state is closing")
  for _, operation in ipairs(listWaits()) do
    if operation.isOver == false then
      attempt(abandon, operation, reason)
    end
  end
end)

return operations
