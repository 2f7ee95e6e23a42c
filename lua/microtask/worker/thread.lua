-- A worker's thread as its maker sees it: the calls that it has been given, and its end.

require("microtask.lowlevel").hideFrames()
local copies = require "microtask.worker.copies"
local deadlines = require "microtask.worker.deadlines"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local threads = require "microtask.worker.threads"

---@class microtask.WorkerCall: microtask.Wait
---@field id integer
---@field packed microtask.Packed
---@field hasEnded boolean?
---@field resolve function
---@field reject function
---@field thread microtask.Thread? once it has been sent
---@field isCancelled boolean?
---@field cancellation any

--- What takes calls: a thread, or the pool.
---@class microtask.Dispatcher
---@field dispatch fun(self, call: microtask.WorkerCall)

---@class microtask.Thread: microtask.Dispatcher, microtask.Wait
---@field name string
---@field refusal any why it takes no more calls
---@field onIdle fun(thread: microtask.Thread)? hears that a call has ended
---@field onEnded fun(thread: microtask.Thread)?
---@field package id integer
---@field package handle microtask.ThreadHandle
---@field package calls table<integer, microtask.WorkerCall>
---@field package refusalLines string? of its traceback in the worker
---@field package mustRetire boolean? a call of the pool has left work behind in it
---@field package isStopping boolean?
---@field package hasEnded boolean?
---@field package ended microtask.Promise
---@field package resolveEnded function
local Thread = {}
local threadMeta = { __index = Thread }

--- Threads and calls, by id.
---@type table<integer, microtask.Thread>, table<integer, microtask.WorkerCall>
local running, sent = {}, {}
local lastId = 0

local function ignore() end

-- A call has this long to unwind, and a thread to close. Then the thread has this long to stop.
local UNWINDING_MS, STOPPING_MS = 500, 100

local stop

-- Calls

---@param call microtask.WorkerCall
local function forget(call)
  sent[call.id], call.hasEnded = nil, true
  deadlines.clear(call)
  threads.discard(call.packed)
  lowlevel.endWait(call)
  if call.thread then
    call.thread.calls[call.id] = nil
  end
end

--- A call that has not started is simply taken back, and so never puts its thread at risk.
---@param call microtask.WorkerCall
---@param reason any
---@return boolean willSettle
local function cancel(call, reason)
  local thread = call.thread
  call.isCancelled, call.cancellation = true, reason
  if not thread or threads.withdraw(thread.handle, call.id) then
    forget(call)
    if thread and thread.onIdle then
      thread.onIdle(thread)
    end
    return false
  end
  deadlines.set(call, UNWINDING_MS, function()
    stop(thread)
  end)
  local packed = threads.pack(reason)
    or copies.pack("reason", microtask.newError("AbortError", "the call was cancelled"))
  threads.send(thread.handle, "cancel", call.id, packed)
  return true
end

---@param what string
---@param packed microtask.Packed
---@param dispatcher microtask.Dispatcher
---@return microtask.Promise
function Thread.newCall(what, packed, dispatcher)
  lastId = lastId + 1
  local call = { id = lastId, what = what, packed = packed }
  call.promise = microtask.cancellable(function(resolve, reject)
    call.resolve, call.reject = resolve, reject
    return function(reason)
      return cancel(call, reason)
    end
  end)
  -- The call goes first, so that the rest is done while the worker wakes.
  if call.resolve then
    dispatcher:dispatch(call)
  else
    forget(call)
  end
  call.site = lowlevel.callSite()
  if not call.hasEnded then
    lowlevel.beginWait(call)
  end
  return lowlevel.noteSite(call.promise, call.site)
end

---@param call microtask.WorkerCall
---@param reason any
---@param lines string?
function Thread.fail(call, reason, lines)
  forget(call)
  copies.reject(call.promise --[[@as microtask.Promise]], call.reject, reason, lines)
end

function Thread:dispatch(call)
  if self.refusal ~= nil then
    return Thread.fail(call, self.refusal, self.refusalLines)
  end
  call.thread, self.calls[call.id], sent[call.id] = self, call, call
  threads.send(self.handle, "call", call.id, call.packed)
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
  if kind == "fulfilled" then
    forget(call)
    settle(call, pcall(copies.unpack, packed))
  elseif kind == "rejected" then
    Thread.fail(call, copies.unpackFailure(packed))
  elseif call.isCancelled then
    Thread.fail(call, call.cancellation)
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
  local self = { id = lastId, name = name, what = "close " .. name, isClosing = true, calls = {} }
  self.site = lowlevel.callSite()
  self.handle = threads.start(self.id, package.path, package.cpath, moduleName or "")
  self.ended, self.resolveEnded = microtask.Promise.withResolvers()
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

--- A call that nobody awaits has lost nothing that its maker wanted, and so is not reported.
---@return microtask.Promise ended
function Thread:close()
  refuseCalls(self, "is closed")
  if running[self.id] then
    for _, call in pairs(self.calls) do
      assert(call.promise):catch(ignore)
    end
    threads.close(self.handle)
    lowlevel.beginWait(self)
    deadlines.set(self, UNWINDING_MS, function()
      stop(self)
    end)
  end
  return self.ended
end

--- A thread that has not ended is given up.
---@param self microtask.Thread
local function finish(self)
  running[self.id] = nil
  deadlines.clear(self)
  threads.release(self.handle, not self.hasEnded)
  lowlevel.endWait(self)
  local calls = {}
  for _, call in pairs(self.calls) do
    calls[#calls + 1] = call
  end
  table.sort(calls, function(a, b)
    return a.id < b.id
  end)
  for _, call in ipairs(calls) do
    if call.isCancelled then
      Thread.fail(call, call.cancellation)
    else
      Thread.fail(call, self.refusal, self.refusalLines)
    end
  end
  self.resolveEnded()
  if self.onEnded then
    self.onEnded(self)
  end
end

--- Its calls reject with the reason. If there is none to do that, it is reported.
---@param self microtask.Thread
---@param reason any
---@param lines string?
local function noteFailure(self, reason, lines)
  if self.refusal ~= nil then
    return
  end
  self.refusal, self.refusalLines = reason == nil and "nil" or reason, lines
  if not next(self.calls) then
    local failed, _, reject = microtask.Promise.withResolvers()
    failed:catch(ignore)
    copies.reject(failed, reject, reason, lines)
    microtask.reportSuppressed(lowlevel.noteSite(failed, self.site))
  end
end

--- The signal is repeated, since it may only interrupt one blocking call of several.
---@param self microtask.Thread
---@param msLeft? integer
function stop(self, msLeft)
  if self.isStopping and not msLeft then
    return
  end
  refuseCalls(self, "was stopped, because a cancelled call did not end")
  self.isStopping, msLeft = true, msLeft or STOPPING_MS
  threads.stop(self.handle)
  deadlines.clear(self)
  deadlines.set(self, deadlines.TICK_MS, function()
    if msLeft > deadlines.TICK_MS then
      stop(self, msLeft - deadlines.TICK_MS)
    else
      finish(self)
    end
  end)
end

threads.listenAsMaker(function(kind, id, contents)
  local call, thread = sent[id], running[id]
  if kind == "tick" then
    deadlines.onTick()
  elseif call and kind == "retiring" then
    call.thread.mustRetire = true
  elseif call and not call.thread.isStopping then
    -- Stopping interrupts a system call, so what a worker says after that is not to be trusted.
    onReply(call, kind, contents)
  elseif thread and kind == "failed" then
    noteFailure(thread, copies.unpackFailure(contents))
  elseif thread then
    noteFailure(thread, ("%s has failed: %s"):format(thread.name, contents))
    thread.hasEnded = true
    finish(thread)
  end
  if kind ~= "ended" then
    threads.discard(contents)
  end
end)

return Thread
