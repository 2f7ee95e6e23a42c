-- The writing half of a stream. Its jobs go to the transport one at a time, in the order that they
-- were made. A write is fulfilled once the system has taken all of it.

require("microtask.lowlevel").hideFrames()
local errors = require "microtask.io.errors"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"

local isCancelled = microtask.isCancelled

-- After this many writes that did not have to wait, the loop gets a turn.
local MAX_STREAK = 64

-- A write has no result, so all that need not wait can share one promise.
local WRITTEN = microtask.Promise.resolve()

---@class microtask.WriterJob
---@field verb "write"|"shutdown"|"seek"|"sync" the transport's method
---@field data string? what to write, or from where to seek
---@field offset integer? how much has been written, or how far to seek
---@field owner microtask.Stream kept from being collected
---@field promise microtask.Promise?
---@field resolve function?
---@field reject function?
---@field isDone boolean? and a completion will settle it
---@field failure microtask.Error?

---@class microtask.Writer: microtask.Wait
---@field sink microtask.Transport
---@field backlog table<integer, microtask.WriterJob> with a hole for each that was withdrawn
---@field first integer
---@field last integer
---@field current microtask.WriterJob|false
---@field failure any why no more can be written
---@field isShut boolean
---@field streak integer
---@field onIdle table<function, true> each is called once, when the last job has ended
---@field abort fun(stream: microtask.Stream)
local Writer = {}
local writerMeta = { __index = Writer }

---@param self microtask.Writer
---@return microtask.WriterJob?
local function takeNext(self)
  while self.first <= self.last do
    local job = self.backlog[self.first]
    self.backlog[self.first], self.first = nil, self.first + 1
    if job then
      return job
    end
  end
end

---@param self microtask.Writer
---@param job microtask.WriterJob
---@param done microtask.Done
local function perform(self, job, done)
  local sink = self.sink
  if job.verb == "shutdown" and self.isShut then
    return done()
  elseif job.verb == "write" and sink.tryWrite and job.offset == 0 and not job.failure then
    job.offset, job.failure = sink:tryWrite(job.data)
  end
  self.isShut = self.isShut or job.verb == "shutdown"
  if job.failure or job.verb == "write" and job.offset == #job.data then
    return done(job.failure)
  end
  sink[job.verb](sink, done, job.data, job.offset)
end

local advance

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
  self.current, self.promise, self.what = job, job.promise, job.verb .. " " .. self.sink.name
  lowlevel.beginWait(self)
  local function settle(failure, result)
    if self.current == job then
      self.failure = self.failure or job.verb == "write" and failure or false
      if failure then
        job.reject(failure)
      else
        job.resolve(table.unpack { result })
      end
      advance(self)
    end
  end
  perform(self, job, function(failure, result)
    job.isDone, job.failure = true, failure
    lowlevel.queueCompletion(settle, failure, result)
  end)
  return true
end

--- Goes on with the backlog, now that the current job has been settled.
---@param self microtask.Writer
function advance(self)
  self.current, self.promise = false, false
  for job in takeNext, self do
    if start(self, job) then
      return
    end
  end
  lowlevel.endWait(self)
  for listener in pairs(self.onIdle) do
    self.onIdle[listener] = nil
    listener()
  end
end

--- Half a message cannot be taken back, and what followed it would make no sense to the peer.
---@param self microtask.Writer
---@param job microtask.WriterJob
---@param reason any
---@return boolean? willSettle it is too late to stop it
local function cancelCurrent(self, job, reason)
  if job.isDone or job.verb ~= "write" then
    return not job.failure
  end
  job.reject(reason)
  if not self.sink.abandon then
    return self.abort(job.owner)
  end
  self.sink:abandon()
  advance(self)
end

---@param sink microtask.Transport
---@param site string?
---@param abort fun(stream: microtask.Stream)
---@return microtask.Writer
function Writer.new(sink, site, abort)
  local self = setmetatable({ sink = sink, site = site, abort = abort, onIdle = {} }, writerMeta)
  self.backlog, self.first, self.last = {}, 1, 0
  self.current, self.failure, self.isShut, self.streak = false, false, false, 0
  return self
end

---@param job microtask.WriterJob
---@return microtask.Promise
function Writer:add(job)
  job.promise = microtask.cancellable(function(resolve, reject)
    local place = self.last + 1
    job.resolve, job.reject = resolve, reject
    if self.current then
      self.backlog[place], self.last = job, place
    else
      start(self, job)
    end
    return function(reason)
      if self.sink.ignoresCancellation then
        return true
      elseif job == self.current then
        return cancelCurrent(self, job, reason)
      end
      self.backlog[place] = nil
    end
  end)
  self.promise = self.current and self.current.promise
  return lowlevel.noteSite(job.promise)
end

---@param owner microtask.Stream
---@param data string
---@return microtask.Promise
function Writer:write(owner, data)
  local sink, streak, offset, failure = self.sink, self.streak, 0, nil
  local isIdle = not (self.current or self.failure or self.isShut)
  if isIdle and streak < MAX_STREAK and sink.tryWrite and not isCancelled() then
    offset, failure = sink:tryWrite(data)
    if offset == #data and not failure then
      self.streak = streak + 1
      return WRITTEN
    end
  end
  self.streak = 0
  return self:add { verb = "write", data = data, offset = offset, failure = failure, owner = owner }
end

---@param listener fun() called now, or when the jobs so far have ended
function Writer:whenIdle(listener)
  if not self.current then
    return listener()
  end
  self.onIdle[listener] = true
end

--- Rejects the jobs that have not ended. A write that the system has taken has ended.
function Writer:close()
  local job = self.current
  self.failure = errors.closed("write " .. self.sink.name)
  if not (job and job.isDone) then
    if job then
      job.reject(self.failure)
    end
    advance(self)
  end
end

return Writer
