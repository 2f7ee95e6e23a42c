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

---@alias microtask.Start
---| fun(resolve: fun(...), reject: fun(reason: any)): (fun(reason: any): boolean?)?

---@class (private) microtask.Operation: microtask.Wait
---@field options microtask.OperationOptions
---@field resolve function of its promise
---@field reject function
---@field stop (fun(reason: any): boolean?)|false|nil
---@field outcome "fulfilled"|"rejected"|nil what the driver has said
---@field count integer of the values that it gave
---@field value any the only one, or else a list of them
---@field cancellation {reason: any}?
---@field isOver boolean? it takes no outcome any more

local OPTIONS = { discard = check.rules.callable, finishesAtExit = check.rules.type "boolean" }

---@type table<microtask.Operation, true>
local pending = {}

---@type fun()?
local onOperationEnded

---@param self microtask.Operation
local function finish(self)
  self.isOver, pending[self] = true, nil
  waits.finish(self)
  if onOperationEnded then
    onOperationEnded()
  end
end

---@param self microtask.Operation
---@return any ...
local function unpackValues(self)
  if self.count > 1 then
    return table.unpack(self.value, 1, self.count)
  elseif self.count == 1 then
    return self.value
  end
end

---@param self microtask.Operation
local function discardResult(self)
  if self.outcome == "fulfilled" and self.options.discard then
    self.options.discard(unpackValues(self))
  end
end

--- An effect that has happened, and that cannot be taken back, is a success even if a cancellation
--- came too late to stop it.
---@param self microtask.Operation
local function deliver(self)
  if self.isOver then
    return
  end
  finish(self)
  if self.cancellation and (self.outcome == "rejected" or self.options.discard) then
    self.reject(self.cancellation.reason)
    discardResult(self)
  elseif self.outcome == "rejected" then
    self.reject(self.value)
  else
    self.resolve(unpackValues(self))
  end
end

--- Takes the driver's first outcome. If memory runs out here, it may still give another.
---@param self microtask.Operation
---@param outcome "fulfilled"|"rejected"
---@param ... any
local function takeOutcome(self, outcome, ...)
  if self.outcome then
    return
  end
  local count, mustQueue = select("#", ...), waits.isPolling and not self.isOver
  self.count, self.value = count, count > 1 and { ... } or (...)
  if mustQueue then
    driver.queueCompletion(deliver, self)
  end
  self.outcome = outcome
  if self.isOver then
    discardResult(self)
  elseif not mustQueue then
    deliver(self)
  end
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
  if self.outcome then
    return true
  elseif not self.stop then
    finish(self)
    return false
  end
  local ok, willSettle = pcall(self.stop, reason)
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
    takeOutcome(self, "fulfilled", ...)
  end
  local function reject(reason)
    takeOutcome(self, "rejected", reason)
  end
  waits.begin(self)
  pending[self] = true
  local ok, result = pcall(start, resolve, reject)
  exit.renewGuard()
  if not ok then
    finish(self)
    error(result, 0)
  end
  self.stop = check.isCallable(result) and result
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
  check.type("operation", 1, what, "string")
  check.callable("operation", 2, start)
  options = check.options("operation", 3, options, OPTIONS)
  exit.checkOpen()
  if exit.isRequested and options.finishesAtExit and microtask.isCancelled() then
    -- This is the clean-up of a program that is exiting, and what it writes is wanted too.
    return driver.callOutside(operations.start, what, start, options)
  end
  local self = { what = what, site = driver.callerSource(), options = options }
  self.promise = microtask.cancellable(function(resolve, reject)
    self.resolve, self.reject = resolve, reject
    return begin(self, start)
  end)
  return driver.noteSite(self.promise, self.site)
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

---@return boolean
local function mustAnyFinish()
  for operation in pairs(pending) do
    if operation.options.finishesAtExit then
      return true
    end
  end
  return false
end

--- After `process.exit`, awaits the end of the operations that have `finishesAtExit`.
function operations.finishBeforeExit()
  while exit.isRequested and mustAnyFinish() do
    microtask.await(microtask.Promise.new(function(resolve)
      onOperationEnded = resolve
    end))
  end
end

--- The promise is left pending, since no job will run again.
---@param self microtask.Operation
---@param reason microtask.Error
local function abandon(self, reason)
  finish(self)
  if self.outcome then
    discardResult(self)
  elseif self.stop and not (self.cancellation or self.options.finishesAtExit) then
    self.stop(reason)
  end
end

exit.add("stop", function()
  local reason = microtask.newError("AbortError", "the Lua state is closing")
  -- Stopping one may begin or end another, so they are listed first.
  for _, operation in ipairs(waits.list()) do
    if pending[operation] then
      exit.try(abandon, operation, reason)
    end
  end
end)

return operations
