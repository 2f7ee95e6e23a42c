-- The threads that `worker.run` shares. Each runs one call at a time, and is started when needed.

local Thread = require "microtask.worker.thread"
local lowlevel = require "microtask.lowlevel"
local threads = require "microtask.worker.threads"

---@class microtask.Pool: microtask.Dispatcher
local pool = { SIZE = threads.countCores() }

---@type microtask.Thread[]
local idle = {}

--- A thread that is stuck in C is replaced, but it keeps its memory until C returns.
local MAX_THREADS = 2 * pool.SIZE
local usableCount, threadCount = 0, 0

--- The calls that wait for a thread.
local backlog = lowlevel.newFifo()

local advance

---@param thread microtask.Thread
local function onIdle(thread)
  idle[#idle + 1] = thread
  advance()
end

---@param thread microtask.Thread
local function onEnded(thread)
  lowlevel.disown(thread)
  usableCount = usableCount - 1
  advance()
end

local function onGone()
  threadCount = threadCount - 1
  advance()
end

--- A thread that has failed or is being stopped is dropped here, and is replaced once it has ended.
---@return microtask.Thread?
local function takeThread()
  while idle[1] do
    local thread = table.remove(idle)
    if thread.refusal == nil then
      return thread
    end
  end
  if usableCount < pool.SIZE and threadCount < MAX_THREADS then
    local thread = Thread.new()
    usableCount, threadCount = usableCount + 1, threadCount + 1
    thread.onIdle, thread.onEnded, thread.onGone = onIdle, onEnded, onGone
    return lowlevel.own(thread, Thread.close, { endsWith = "state" })
  end
end

function advance()
  while backlog.count > 0 do
    local ok, result = pcall(takeThread)
    if not ok then
      Thread.fail(backlog:take(), result)
    elseif result then
      result:dispatch(backlog:take())
    else
      return
    end
  end
end

function pool.dispatch(_, call)
  backlog:push(call)
  advance()
end

function pool.withdraw(_, call)
  return backlog:remove(call)
end

return pool
