-- The threads that `worker.run` shares. Each runs one call at a time, and is started when needed.

require("microtask.lowlevel").hideFrames()
local Thread = require "microtask.worker.thread"
local threads = require "microtask.worker.threads"

---@class microtask.Pool: microtask.Dispatcher
local pool = { SIZE = threads.countCores() }

---@type microtask.Thread[]
local idle = {}
local threadCount = 0

--- The calls that wait for a thread. A cancelled one stays until its turn.
---@type table<integer, microtask.WorkerCall>
local backlog = {}
local first, last = 1, 0

local advance

---@param thread microtask.Thread
local function onIdle(thread)
  idle[#idle + 1] = thread
  advance()
end

local function onEnded()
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
  if threadCount < pool.SIZE then
    local thread = Thread.new()
    threadCount, thread.onIdle, thread.onEnded = threadCount + 1, onIdle, onEnded
    return thread
  end
end

function advance()
  while first <= last do
    local call = backlog[first]
    local ok, thread = true, nil
    if not call.isCancelled then
      ok, thread = pcall(takeThread)
      if ok and not thread then
        return
      end
    end
    backlog[first], first = nil, first + 1
    if not ok then
      Thread.fail(call, thread)
    elseif thread then
      thread:dispatch(call)
    end
  end
end

function pool.dispatch(_, call)
  last = last + 1
  backlog[last] = call
  advance()
end

return pool
