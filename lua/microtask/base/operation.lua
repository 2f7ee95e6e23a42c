-- The one way to wait for the system. An operation is a `cancellable` promise that keeps the loop
-- alive, that a callback may settle, and that is stopped when the state ends.

local check = require "microtask.base.check"
local driver = require("microtask.core").driver
local exit = require "microtask.base.exit"
local microtask = require("microtask.core").public
local waits = require "microtask.base.waits"

---@class microtask.OperationOptions
---@field discard fun(...)? releases a result that the caller will not get
---@field finishesAtExit boolean? an exit does not stop it, and `process.exit` waits for it

---@alias microtask.StopWork fun(reason: any): boolean?
---@alias microtask.Start fun(resolve: fun(...), reject: fun(reason: any)): microtask.StopWork?

---@class (private) microtask.Operation: microtask.Wait
---@field options microtask.OperationOptions
---@field resolve function of its promise
---@field reject function
---@field stop microtask.StopWork|false
---@field hasOutcome boolean the driver has called one of its two functions
---@field undelivered table? the result, if that must be discarded should the state end first
---@field cancellation {reason: any}?
---@field isOver boolean it is no longer waited for

local OPTIONS = { discard = check.rules.callable, finishesAtExit = check.rules.type "boolean" }
local NO_OPTIONS = {}

--- A driver gives the same table each time, which is then checked only once.
local checkedOptions = setmetatable({}, { __mode = "k" })

--- Of the operations that have `finishesAtExit`.
local unfinishedCount = 0
---@type fun()?
local onAllFinished

---@param self microtask.Operation
local function finish(self)
  if self.isOver then
    return
  end
  self.isOver = true
  waits.finish(self)
  if self.options.finishesAtExit then
    unfinishedCount = unfinishedCount - 1
    if unfinishedCount == 0 and onAllFinished then
      onAllFinished()
    end
  end
end

--- An effect that has happened, and that cannot be taken back, is a success even if a cancellation
--- came too late to stop it.
---@param self microtask.Operation
---@param isFulfilled boolean
---@param ... any
local function deliver(self, isFulfilled, ...)
  local discard = isFulfilled and self.options.discard
  local isUnwanted = self.isOver or self.cancellation and (discard or not isFulfilled)
  finish(self)
  if not isUnwanted then
    return (isFulfilled and self.resolve or self.reject)(...)
  elseif self.cancellation then
    self.reject(self.cancellation.reason)
  end
  if discard then
    discard(...)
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
  elseif isFulfilled and self.options.discard then
    self.undelivered = table.pack(...)
  end
  driver.queueCompletion(deliver, self, isFulfilled, ...)
  self.hasOutcome = true
end

---@param self microtask.Operation
---@param reason any
---@return boolean willSettle the promise waits for the driver's outcome
local function cancel(self, reason)
  if self.isOver then
    return false
  elseif exit.isRequested and self.options.finishesAtExit then
    return true
  end
  self.cancellation = { reason = reason }
  local ok, willSettle = true, self.hasOutcome
  if self.stop and not self.hasOutcome then
    ok, willSettle = pcall(self.stop, reason)
  end
  if ok and willSettle == true then
    return true
  end
  finish(self)
  if not ok then
    error(willSettle, 0)
  end
  return false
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
  unfinishedCount = unfinishedCount + (self.options.finishesAtExit and 1 or 0)
  local ok, result = pcall(start, resolve, reject)
  exit.renewGuard()
  if not ok then
    finish(self)
    error(result, 0)
  end
  self.stop = result ~= nil and check.isCallable(result) and result
  return function(reason)
    return cancel(self, reason)
  end
end

local operations = {}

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
  if exit.isRequested and options.finishesAtExit and microtask.isCancelled() then
    -- This is the clean-up of a program that is exiting, and what it writes is wanted too.
    return driver.callOutside(operations.start, what, start, options)
  end
  local self = {
    what = what,
    site = driver.callerSource(),
    promise = false,
    options = options,
    resolve = error,
    reject = error,
    stop = false,
    hasOutcome = false,
    isOver = false,
  }
  local promise = microtask.cancellable(function(resolve, reject)
    self.resolve, self.reject = resolve, reject
    return begin(self, start)
  end)
  self.promise = promise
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

--- After `process.exit`, awaits the end of the operations that have `finishesAtExit`.
function operations.finishBeforeExit()
  while exit.isRequested and unfinishedCount > 0 do
    microtask.await(microtask.Promise.new(function(resolve)
      onAllFinished = resolve
    end))
  end
end

--- The promise is left pending, since no job will run again.
---@param self microtask.Operation
---@param reason microtask.Error
local function abandon(self, reason)
  local result = self.undelivered
  finish(self)
  if result then
    self.options.discard(table.unpack(result, 1, result.n))
  elseif
    self.stop and not (self.hasOutcome or self.cancellation or self.options.finishesAtExit)
  then
    self.stop(reason)
  end
end

exit.add("stop", function()
  local reason = microtask.newError("AbortError", "the Lua state is closing")
  -- Stopping one may begin or end another, so they are listed first.
  for _, wait in ipairs(waits.list()) do
    local operation = wait --[[@as microtask.Operation]]
    if operation.isOver == false then
      exit.try(abandon, operation, reason)
    end
  end
end)

return operations
