-- A worker's thread as its maker sees it: the calls that it has been given, and its end.

local Outcome = require "microtask.worker.outcome"
local copies = require "microtask.worker.copies"
local coverage = require "microtask.worker.coverage"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local threads = require "microtask.worker.threads"

local clearTimeout, realClock = microtask.clearTimeout, lowlevel.realClock

---@class microtask.WorkerCall: microtask.FifoEntry
---@field id integer
---@field packed microtask.Packed
---@field promise microtask.Promise?
---@field earlyFailure any[]? the reason and the lines of one that came before the promise
---@field resolve function
---@field reject function
---@field dispatcher microtask.Dispatcher what it was given to
---@field thread microtask.Thread? once it has been sent
---@field deadline microtask.Handle? once it has been cancelled, and its thread is to unwind it

--- What takes calls: a thread, or the pool.
---@class microtask.Dispatcher
---@field dispatch fun(self, call: microtask.WorkerCall)
---@field withdraw fun(self, call: microtask.WorkerCall): boolean whether it had not started

---@class microtask.Thread: microtask.Dispatcher
---@field name string
---@field outcome microtask.Outcome
---@field refusal any why it takes no more calls
---@field onIdle fun(thread: microtask.Thread)? hears that a call has ended
---@field onEnded fun(thread: microtask.Thread)? hears that it has ended, or has been given up
---@field onGone fun()? hears that it has ended, which for one that was given up comes later
---@field package id integer
---@field package handle microtask.ThreadHandle
---@field package calls table<integer, microtask.WorkerCall>
---@field package hasAnswered boolean?
---@field package isDropped boolean?
---@field package refusalLines string? of its traceback in the worker
---@field package mustRetire boolean? a call of the pool has left work behind in it
---@field package isStopping boolean?
---@field package timer microtask.Handle? stops it, once it is expected to end
---@field package endWait function? of the operation that waits for that end
---@field package hasEnded boolean?
---@field package ended microtask.Promise
---@field package resolveEnded function
local Thread = {}
local threadMeta = { __index = Thread }

--- Threads and calls, by id.
---@type table<integer, microtask.Thread>, table<integer, microtask.WorkerCall>
local running, sent = {}, {}
local lastId = 0

--- The `onGone` of each thread that has been given up, by id.
---@type table<integer, fun()>
local stuck = {}

local function ignore() end

-- A call has this long to unwind, and a thread to close. Then the thread has this long to stop.
local UNWINDING_MS, STOPPING_MS = 500, 100
-- One that has writes to finish as it closes has this much longer.
local WRITING_MS = 2000
local SIGNAL_EVERY_MS = 25

local stop

-- Calls

---@param call microtask.WorkerCall
local function forget(call)
  sent[call.id] = nil
  if call.deadline then
    call.deadline:cancel()
  end
  if call.thread then
    call.thread.calls[call.id] = nil
  else
    threads.discard(call.packed)
  end
end

--- In a thread that is closing, the call may be waiting for a write, and closing has its own limit.
---@param thread microtask.Thread
local function endLateCall(thread)
  if threads.hasWrites(thread.handle) then
    thread:close()
  else
    stop(thread)
  end
end

--- A call that has not started is simply taken back, and so never puts its thread at risk.
---@param call microtask.WorkerCall
---@param reason any
---@return boolean willSettle
local function cancel(call, reason)
  local thread = call.thread
  if not thread then
    call.dispatcher:withdraw(call)
    forget(call)
    return false
  elseif thread:withdraw(call) then
    forget(call)
    if thread.onIdle then
      thread.onIdle(thread)
    end
    return false
  end
  call.deadline = realClock:setTimeout(endLateCall, UNWINDING_MS, thread)
  local packed = threads.pack(reason)
    or copies.pack("reason", microtask.newError("AbortError", "the call was cancelled"))
  threads.send(thread.handle, "cancel", call.id, packed)
  return true
end

--- The call is sent first, so that its promise is made while the worker is at work.
---@param what string
---@param packed microtask.Packed
---@param dispatcher microtask.Dispatcher
---@return microtask.Promise
function Thread.newCall(what, packed, dispatcher)
  lastId = lastId + 1
  local call =
    { id = lastId, packed = packed, dispatcher = dispatcher, resolve = ignore, reject = ignore }
  if not microtask.isCancelled() then
    dispatcher:dispatch(call)
  end
  local hasBegun = false
  call.promise = lowlevel.operation(what, function(resolve, reject)
    hasBegun, call.resolve, call.reject = true, resolve, reject
    return function(reason)
      return cancel(call, reason)
    end
  end)
  if call.earlyFailure then
    Thread.fail(call, table.unpack(call.earlyFailure, 1, 2))
  elseif not hasBegun then
    -- Its scope or its realm had ended, so the operation never began.
    cancel(call)
  end
  return call.promise
end

--- Calls a function of the thread's module, and fulfils with nothing if there is none.
---@param name string
---@return microtask.Promise
function Thread:callIfDefined(name)
  local packed = copies.pack("argument", { ifDefined = name })
  return Thread.newCall("call " .. name .. " in " .. self.name, packed, self)
end

--- One that has been cancelled rejects with the reason of that.
---@param call microtask.WorkerCall
---@param reason any
---@param lines string?
function Thread.fail(call, reason, lines)
  forget(call)
  if call.promise then
    copies.reject(call.promise, call.reject, reason, lines)
  else
    call.earlyFailure = { reason, lines }
  end
end

function Thread:dispatch(call)
  if self.refusal ~= nil then
    self.outcome:noteHeard()
    return Thread.fail(call, self.refusal, self.refusalLines)
  end
  call.thread, self.calls[call.id], sent[call.id] = self, call, call
  threads.send(self.handle, "call", call.id, call.packed)
end

function Thread:withdraw(call)
  local packed = threads.withdraw(self.handle, call.id)
  if packed then
    call.packed, call.thread, self.calls[call.id], sent[call.id] = packed, nil, nil, nil
  end
  return packed ~= nil
end

---@param call microtask.WorkerCall
---@param ok boolean
---@param ... any
local function settle(call, ok, ...)
  (ok and call.resolve or call.reject)(...)
end

---@param call microtask.WorkerCall
---@param kind "fulfilled"|"rejected"|"cancel"
---@param packed microtask.Packed
local function onReply(call, kind, packed)
  local thread = call.thread --[[@as microtask.Thread]]
  thread.hasAnswered = true
  if kind == "fulfilled" then
    forget(call)
    settle(call, pcall(copies.unpack, packed))
  elseif kind == "rejected" then
    Thread.fail(call, copies.unpackFailure(packed))
  elseif thread.isDropped and thread.refusal == nil then
    local why = "%s was dropped, and ended since it had nothing left to do"
    Thread.fail(call, microtask.newError("ClosedError", why:format(thread.name)))
  else
    Thread.fail(
      call,
      thread.refusal or microtask.newError("AbortError", "the call cancelled itself")
    )
  end
  if thread.mustRetire then
    thread:close()
  elseif thread.onIdle then
    thread.onIdle(thread)
  end
end

-- Threads

---@param moduleName? string none for the pool's
---@return microtask.Thread
function Thread.new(moduleName)
  lastId = lastId + 1
  local name = moduleName and ("the worker '%s'"):format(moduleName) or "a worker of the pool"
  local self = { id = lastId, name = name, calls = {}, outcome = Outcome.new(name, not moduleName) }
  self.handle =
    threads.start(self.id, package.path, package.cpath, moduleName or "", coverage.isOn())
  self.ended, self.resolveEnded = lowlevel.callOutside(microtask.Promise.withResolvers)
  running[self.id] = setmetatable(self, threadMeta)
  return self
end

---@param self microtask.Thread
---@param why string
local function refuseCalls(self, why)
  if self.refusal == nil then
    self.refusal = microtask.newError("ClosedError", ("%s %s"):format(self.name, why))
  end
end

---@param self microtask.Thread
local function stopAfterWrites(self)
  local ms = threads.hasWrites(self.handle) and WRITING_MS or 0
  self.timer = realClock:setTimeout(stop, ms, self)
end

--- Keeps the loop alive until the thread has ended, and stops one that takes too long.
---@param self microtask.Thread
local function expectEnd(self)
  if not self.timer then
    self.timer = realClock:setTimeout(stopAfterWrites, UNWINDING_MS, self)
    lowlevel.callOutside(lowlevel.operation, "close " .. self.name, function(resolve)
      self.endWait = resolve
    end)
  end
end

--- A call that nobody awaits has lost nothing that its maker wanted, and so is not reported.
---@return microtask.Promise ended
function Thread:close()
  refuseCalls(self, "is closed")
  if running[self.id] and not self.outcome.failure then
    for _, call in pairs(self.calls) do
      assert(call.promise):catch(ignore)
    end
    threads.close(self.handle)
    expectEnd(self)
  end
  return self.ended
end

--- Has it end once its own loop is empty. A finalizer may call this.
function Thread:drop()
  if self.refusal == nil then
    self.isDropped = true
    threads.send(self.handle, "dropped", 0, copies.pack "argument")
  end
end

---@param self microtask.Thread
local function failCalls(self)
  local calls = {}
  for _, call in pairs(self.calls) do
    calls[#calls + 1] = call
  end
  table.sort(calls, function(a, b)
    return a.id < b.id
  end)
  for _, call in ipairs(calls) do
    if not call.deadline then
      self.outcome:noteHeard()
    end
    Thread.fail(call, self.refusal, not call.deadline and self.refusalLines or nil)
  end
end

--- A thread that has not ended is given up.
---@param self microtask.Thread
local function finish(self)
  running[self.id] = nil
  clearTimeout(self.timer)
  threads.release(self.handle, not self.hasEnded)
  if self.endWait then
    self.endWait()
  end
  failCalls(self)
  self.outcome:settle()
  self.resolveEnded()
  if self.onEnded then
    self.onEnded(self)
  end
  if not self.hasEnded then
    stuck[self.id] = self.onGone
  elseif self.onGone then
    self.onGone()
  end
end

--- A call of the pool that the thread had not begun has no part in its failure, and gets another.
--- But if this one could not even start, nor would the next.
---@param self microtask.Thread
local function passOnCall(self)
  local _, call = next(self.calls)
  if call and self.hasAnswered and call.dispatcher ~= self and self:withdraw(call) then
    call.dispatcher:dispatch(call)
  end
end

--- Its calls and waits reject with the reason once it has ended. Those of a thread that is closing
--- have their own outcome, which leaves its failure with nowhere to go.
---@param self microtask.Thread
---@param reason any
---@param lines string?
local function noteFailure(self, reason, lines)
  if self.refusal == nil then
    self.refusal, self.refusalLines = reason == nil and "nil" or reason, lines
    self.outcome:fail(self.refusal, lines)
    expectEnd(self)
    passOnCall(self)
  elseif not (self.isStopping or self.outcome.failure) then
    self.outcome:suppress(reason, lines)
  end
end

---@param self microtask.Thread
---@param problem string empty unless it had a failure that it could not send
local function noteEnd(self, problem)
  if problem ~= "" then
    noteFailure(self, ("%s has failed: %s"):format(self.name, problem))
  end
  refuseCalls(self, "is closed")
  self.hasEnded = true
  finish(self)
end

--- The signal is repeated, since it may only interrupt one blocking call of several.
---@param self microtask.Thread
function stop(self)
  if self.isStopping then
    return
  end
  if self.refusal == nil then
    refuseCalls(self, "was stopped, because a cancelled call did not end")
    self.outcome:fail(self.refusal)
    -- That call rejects, so this is not reported a second time.
    self.outcome:noteHeard()
  end
  self.isStopping = true
  threads.stop(self.handle)
  local msLeft = STOPPING_MS
  clearTimeout(self.timer)
  self.timer = realClock:setInterval(function()
    msLeft = msLeft - SIGNAL_EVERY_MS
    if msLeft > 0 then
      threads.stop(self.handle)
    else
      finish(self)
    end
  end, SIGNAL_EVERY_MS)
end

threads.listenAsMaker(function(kind, id, contents)
  local call, thread = sent[id], running[id]
  if kind == "covered" then
    return coverage.add(copies.unpack(contents))
  elseif call and kind == "retiring" then
    call.thread.mustRetire = true
  elseif call and not call.thread.isStopping then
    -- Stopping interrupts a system call, so what a worker says after that is not to be trusted.
    return onReply(call, kind, contents)
  elseif thread and kind == "failed" then
    noteFailure(thread, copies.unpackFailure(contents))
  elseif thread then
    noteEnd(thread, contents)
  elseif kind == "ended" and stuck[id] then
    local onGone = stuck[id]
    stuck[id] = nil
    onGone()
  end
  if kind ~= "ended" then
    threads.discard(contents)
  end
end)

return Thread
