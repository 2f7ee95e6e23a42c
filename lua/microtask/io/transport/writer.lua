-- The writing half of a stream. Its jobs go to the transport one at a time, in the order that they
-- were made. A write is fulfilled once the system has taken all of it.

local Backlog = require "microtask.io.transport.backlog"
local Stall = require "microtask.io.transport.stall"
local errors = require "microtask.io.errors"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"

local isCancelled, spendBudget = microtask.isCancelled, lowlevel.spendBudget

-- A write has no result, so all that need not wait can share one promise.
local WRITTEN = microtask.Promise.resolve()

---@class microtask.WriterJob
---@field verb "write"|"shutdown"|"seek"|"sync" the transport's method
---@field subject string? its argument: the data, or from where to seek
---@field offset integer? how much of the data has been written, or how far to seek
---@field owner table such as a stream, which is kept from being collected
---@field promise microtask.Promise?
---@field resolve function?
---@field reject function?
---@field done microtask.Done? once it has started
---@field isDone boolean? and a completion will settle it
---@field failure microtask.Error?

---@class microtask.Writer
---@field sink microtask.Transport
---@field current microtask.WriterJob|false
---@field failure any why no more can be written
---@field isShut boolean
---@field onStalled fun(owner: any)? cuts the connection; by default it is `abort`
---@field package abort fun(owner: any)?
---@field package backlog microtask.Backlog? from the first job that has had to wait for another
---@field package stall microtask.Stall? while a write waits, if it is looked at
---@field package newest microtask.WriterJob? until it is idle
---@field package options microtask.OperationOptions? for its jobs
---@field package onIdle fun()[]? each is called once, when the last job has ended
local Writer = { WRITTEN = WRITTEN }
local writerMeta = { __index = Writer }

---@param self microtask.Writer
---@param job microtask.WriterJob
local function perform(self, job)
  local sink, done = self.sink, job.done --[[@as microtask.Done]]
  if job.verb == "shutdown" and self.isShut then
    return done()
  elseif job.verb == "write" and sink.tryWrite and job.offset == 0 and not job.failure then
    job.offset, job.failure = sink:tryWrite(job.subject)
  end
  self.isShut = self.isShut or job.verb == "shutdown"
  if job.failure or job.verb == "write" and job.offset == #job.subject then
    return done(job.failure)
  end
  sink[job.verb](sink, done, job.subject, job.offset)
end

local advance

--- Once a write has failed, what follows it would make no sense, and fails in the same way.
---@param self microtask.Writer
---@param job microtask.WriterJob
---@param result any
local function settle(self, job, result)
  if self.current ~= job then
    return
  elseif job.failure and job.verb == "write" then
    self.failure = self.failure or job.failure
    job.reject(self.failure)
  elseif job.failure then
    job.reject(job.failure)
  elseif result == nil then
    job.resolve()
  else
    job.resolve(result)
  end
  advance(self)
end

--- Starts a job, or rejects it and says so.
---@param self microtask.Writer
---@param job microtask.WriterJob
---@return boolean hasStarted
local function start(self, job)
  if self.failure or self.isShut and job.verb == "write" then
    job.reject(
      self.failure or errors.new("write " .. self.sink.name, "EPIPE", "it has been shut down")
    )
    return false
  end
  self.current = job
  function job.done(failure, result)
    job.isDone, job.failure = true, failure
    lowlevel.queueCompletion(settle, self, job, result)
  end
  local ok, raised = pcall(perform, self, job)
  if not ok then
    job.done(errors.fromRaised(job.verb .. " " .. self.sink.name, raised))
  end
  return true
end

--- Goes on with the backlog, now that the current job has been settled.
---@param self microtask.Writer
function advance(self)
  self.current = false
  local backlog, listeners = self.backlog, self.onIdle
  if backlog then
    for job in backlog.take, backlog do
      if start(self, job) then
        return
      end
    end
  end
  self.newest, self.onIdle = nil, nil
  if listeners then
    for _, listener in ipairs(listeners) do
      listener()
    end
  end
end

--- Half a message cannot be taken back, and what followed it would make no sense to the peer. So
--- stopping a write closes the stream, unless the transport can abandon one. The next job then
--- starts only in a completion, by when the cancellation has reached it too.
---@param self microtask.Writer
---@param job microtask.WriterJob
---@return boolean? isTooLate the promise must wait for the job's own outcome
local function cancel(self, job)
  if job ~= self.current then
    self.backlog:remove(job)
  elseif job.isDone or job.verb ~= "write" or self.sink.isFinishingWrite then
    return not job.failure
  elseif self.sink.abandon then
    job.offset = self.sink:abandon()
    job.done()
  elseif self.abort then
    self.abort(job.owner)
  end
end

--- The state is ending, and no completion will run again. So this blocks, and settles each job.
---@param self microtask.Writer
local function finishNow(self)
  while self.current do
    local job = self.current --[[@as microtask.WriterJob]]
    if not job.isDone then
      self.sink:finishWrite()
    end
    if not job.isDone then
      return
    end
    settle(self, job)
    if job.failure then
      error(job.failure, 0)
    end
  end
end

---@param sink microtask.Transport
---@param abort? fun(owner: any) without it, a write that has begun goes on when it is cancelled
---@return microtask.Writer
function Writer.new(sink, abort)
  local self = { sink = sink, abort = abort, current = false, failure = false, isShut = false }
  if sink.finishesWrites then
    self.options = {
      finishesAtExit = function()
        finishNow(self)
      end,
    }
  end
  return setmetatable(self, writerMeta)
end

---@param job microtask.WriterJob
---@return microtask.Promise
function Writer:add(job)
  job.promise = lowlevel.operation(job.verb .. " " .. self.sink.name, function(resolve, reject)
    job.resolve, job.reject = resolve, reject
    if self.current then
      self.backlog = self.backlog or Backlog.new()
      self.backlog:add(job, self)
      self.newest = job
    elseif start(self, job) then
      self.newest = job
    end
    return function()
      return cancel(self, job)
    end
  end, self.options)
  return job.promise
end

--- The write is done, so cancelling it only fulfils it sooner.
---@param resolve function
---@return function stop
local function startWaiting(resolve)
  lowlevel.queueCompletion(resolve)
  return function()
    resolve()
  end
end

--- Gives the promise of a write that is done, and has used up the budget.
---@return microtask.Promise
function Writer.waitForTurn()
  return microtask.cancellable(startWaiting)
end

---@param owner table
---@param data string
---@return microtask.Promise
function Writer:write(owner, data)
  local sink, offset, failure = self.sink, 0, nil
  if sink.tryWrite and not (self.current or self.failure or self.isShut or isCancelled()) then
    offset, failure = sink:tryWrite(data)
    if offset == #data and not failure then
      return spendBudget() and Writer.waitForTurn() or WRITTEN
    end
  end
  return self:add {
    verb = "write",
    subject = data,
    offset = offset,
    failure = failure,
    owner = owner,
  }
end

---@param promise microtask.Promise that of the newest job
---@return microtask.WriterJob? job unless it did not have to wait, or was refused
function Writer:findJob(promise)
  local job = self.newest
  return job and job.promise == promise and job or nil
end

--- A write ends only when the system has all of it, so what the peer has yet to acknowledge counts
--- too. The sink must be a connection.
---@return any, any progress for a `microtask.Stall`
function Writer:measureProgress()
  local connection = self.sink --[[@as microtask.Connected]]
  return self.current, connection:countUnacknowledged()
end

--- For a server's tick.
---@param elapsedMs number
---@param limitMs number
---@return boolean hasStalled the peer has taken nothing of a write for that long
function Writer:look(elapsedMs, limitMs)
  if not self.current then
    self.stall = nil
    return false
  end
  self.stall = self.stall or Stall.new(limitMs)
  return self.stall:look(elapsedMs, self:measureProgress())
end

--- Cuts the connection of a peer that does not keep up.
---@param why string
function Writer:giveUp(why)
  local job, cut = self.current, self.onStalled or self.abort
  if job and cut then
    self.failure = self.failure or errors.new("write " .. self.sink.name, "ETIMEDOUT", why)
    cut(job.owner)
  end
end

---@param listener fun() called now, or when the jobs so far have ended
function Writer:whenIdle(listener)
  if not self.current then
    return listener()
  end
  self.onIdle = self.onIdle or {}
  table.insert(self.onIdle, listener)
end

--- Rejects the jobs that have not ended. A write that the system has taken has ended.
function Writer:close()
  local job = self.current
  self.failure = self.failure or errors.closed("write " .. self.sink.name)
  if not (job and job.isDone) then
    if job then
      job.reject(self.failure)
    end
    advance(self)
  end
end

return Writer
