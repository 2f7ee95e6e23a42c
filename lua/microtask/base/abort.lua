-- Abort signals, and their bridges to and from cancellation scopes.

local Fifo = require "microtask.base.fifo"
local check = require "microtask.base.check"
local driver = require("microtask.core").driver
local microtask = require("microtask.core").public

--- What a signal tells of: a scope, or a controller's stand-in for one.
---@class (private) microtask.AbortSource
---@field isCancelled fun(self): boolean, any
---@field onCancel fun(self, listener: fun(reason: any)): fun()

---@class microtask.AbortSignal
---@field aborted boolean
---@field reason any
---@field package source microtask.AbortSource|microtask.CancelScope
local Signal = {}
local signalMeta = { __name = "AbortSignal" }

---@param signal microtask.AbortSignal
---@param key any
---@return any
function signalMeta.__index(signal, key)
  if key == "aborted" then
    return (signal.source:isCancelled())
  elseif key == "reason" then
    return (select(2, signal.source:isCancelled()))
  end
  return Signal[key]
end

--- If the signal is already aborted, the listener is called in a microtask.
---@param listener fun(reason: any)
---@return fun() remove
function Signal:onAbort(listener, ...)
  check.self("onAbort", self, signalMeta)
  check.callable("onAbort", 1, listener)
  check.noOptions("onAbort", 2, ...)
  if not self.aborted then
    return self.source:onCancel(listener)
  end
  local isRemoved, inOwnRealm = false, driver.asListener(listener)
  microtask.queueMicrotask(function()
    return isRemoved or inOwnRealm(self.reason)
  end)
  return function()
    isRemoved = true
  end
end

---@class (private) microtask.Trigger: microtask.AbortSource
---@field reason any
---@field listeners microtask.Fifo
local Trigger = {}
local triggerMeta = { __index = Trigger }

function Trigger:isCancelled()
  return self.reason ~= nil, self.reason
end

--- A listener's error becomes an unhandled rejection of the realm that added it, and does not keep
--- the others from running.
function Trigger:onCancel(listener)
  local inOwnRealm = driver.asListener(listener)
  local waiter = {
    tell = driver.asListener(function(reason)
      local _ = microtask.Promise.try(inOwnRealm, reason)
    end),
  }
  local listeners = self.listeners
  local function leave()
    listeners:remove(waiter)
  end
  listeners:push(waiter)
  driver.closeWithRealm(waiter, leave, listener)
  return leave
end

---@class microtask.AbortController
---@field signal microtask.AbortSignal
---@field package trigger microtask.Trigger
local Controller = {}
local controllerMeta = { __name = "AbortController", __index = Controller }

---@return microtask.AbortController
local function newController()
  local trigger = setmetatable({ listeners = Fifo.new() }, triggerMeta)
  local signal = setmetatable({ source = trigger }, signalMeta)
  return setmetatable({ signal = signal, trigger = trigger }, controllerMeta)
end

-- A listener may abort another controller, and so on. Past this depth a job goes on, to spare the
-- C stack.
local MAX_DEPTH = 40
local depth = 0

local leaveLevel = setmetatable({}, {
  __close = function()
    depth = depth - 1
  end,
})

---@param trigger microtask.Trigger
local function tellListeners(trigger)
  if depth >= MAX_DEPTH then
    return microtask.queueMicrotask(driver.essential(function()
      tellListeners(trigger)
    end))
  end
  depth = depth + 1
  local _ <close> = leaveLevel
  for waiter in Fifo.take, trigger.listeners do
    waiter.tell(trigger.reason)
  end
end

---@param reason? any an AbortError if absent
function Controller:abort(reason)
  check.self("abort", self, controllerMeta)
  local trigger = self.trigger
  if trigger.reason ~= nil then
    return
  end
  trigger.reason =
    check.default(reason, microtask.newError("AbortError", "the operation was aborted"))
  tellListeners(trigger)
end

---@generic T
---@param signal microtask.AbortSignal
---@param fn fun(...): microtask.Promise<T>|any
---@param ... any
---@return microtask.Promise<T>
---@nodiscard
local function withSignal(signal, fn, ...)
  check.instance("withSignal", 1, signal, signalMeta)
  check.callable("withSignal", 2, fn)
  local scope, promise = microtask.CancelScope.new()
  local stopListening
  if signal.aborted then
    scope:cancel(signal.reason)
  else
    local source = signal.source --[[@as any]]
    local listen = getmetatable(source) == triggerMeta and source.onCancel
      or driver.listenUntilRemoved
    stopListening = listen(source, function(reason)
      scope:cancel(reason)
    end)
  end
  -- Calls may be nested too deep for one more, and the scope must end even then.
  local ok, result = pcall(scope.spawn, scope, fn, ...)
  result = ok and result or microtask.Promise.reject(result)
  local onEnded = driver.essential(function()
    return stopListening and stopListening()
  end)
  result:andThen(onEnded, onEnded)
  scope:finish(result)
  return driver.noteSite(promise)
end

local signalsByScope = setmetatable({}, { __mode = "k" })

---@return microtask.AbortSignal? signal nil outside every scope
local function currentSignal()
  local scope = microtask.CancelScope.current()
  if not scope then
    return nil
  end
  if not signalsByScope[scope] then
    driver.setShared(signalsByScope, scope, setmetatable({ source = scope }, signalMeta))
  end
  return signalsByScope[scope]
end

---@param err any
---@return boolean
local function isCancellation(err)
  local isCancelled, reason = microtask.isCancelled()
  return isCancelled and rawequal(err, reason)
end

return {
  AbortController = { new = newController },
  withSignal = withSignal,
  currentSignal = currentSignal,
  isCancellation = isCancellation,
}
