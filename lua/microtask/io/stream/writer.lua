-- The writing half of a stream. Its jobs go to the transport one at a time, in the order that they
-- were made. A write is fulfilled once the system has taken all of it.

local errors = require "microtask.io.errors"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local stall = require "microtask.io.stream.stall"

local isCancelled = microtask.isCancelled

-- After this many writes that did not have to wait, the loop gets a turn.
local MAX_STREAK = 64

-- Writes that nobody awaits pile up without end behind a peer that has stopped reading. So a
-- connection is cut once they hold this much, and the peer has taken nothing for this long.
local MAX_WAITING_BYTES, MAX_STALLED_MS = 16 * 1024 * 1024, 5000
local STALLED = "over 16 MiB waits to be sent, and the peer has taken nothing for 5 seconds"
-- A peer that reads, but too slowly, is cut when a write is added to this much after as long.
local MAX_BEHIND_BYTES = 128 * 1024 * 1024
local BEHIND = "over 128 MiB waits to be sent, and the peer has been behind for 5 seconds"
-- The least that a waiting job takes beside its bytes, so that short ones count too.
local OVERHEAD_BYTES = 256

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

---@class microtask.Writer: microtask.Wait
---@field sink microtask.Transport
---@field backlog table<integer, microtask.WriterJob> with a hole for each that was withdrawn
---@field first integer
---@field last integer
---@field weight integer about how much memory the writes of the backlog take
---@field stallTimer microtask.RealTimer|false from when that is too much until the last job ends
---@field onStalled fun(owner: any)? cuts the connection; by default it is `abort`
---@field current microtask.WriterJob|false
---@field failure any why no more can be written
---@field isShut boolean
---@field streak integer
---@field onIdle table<function, true> each is called once, when the last job has ended
---@field abort fun(owner: any)?
local Writer = { WRITTEN = WRITTEN }
local writerMeta = { __index = Writer }

--- The writers that are at work and that an exit waits for.
---@type table<microtask.Writer, true>
local unfinished = {}
local isExiting = false

---@param job microtask.WriterJob|false|nil
---@return integer
local function weigh(job)
  return job and job.verb == "write" and #job.subject + OVERHEAD_BYTES or 0
end

--- One write cannot grow, however long it is, so it may wait alone for as long as it takes.
---@param self microtask.Writer
---@return boolean
local function isOverloaded(self)
  return self.weight > 0 and self.weight + weigh(self.current) > MAX_WAITING_BYTES
end

---@param self microtask.Writer
---@param why string
local function giveUp(self, why)
  local job, cut = self.current, self.onStalled or self.abort
  if job and cut then
    self.failure = self.failure or errors.new(self.what, "ETIMEDOUT", why)
    cut(job.owner)
  end
end

---@param self microtask.Writer
local function watchForStall(self)
  local overloadedMs, lastSeen = 0, self.last
  local function isExcused()
    local isGrowing = self.last > lastSeen and self.weight > MAX_BEHIND_BYTES
    overloadedMs, lastSeen =
      isOverloaded(self) and overloadedMs + stall.MS_BETWEEN_LOOKS or 0, self.last
    if isGrowing and overloadedMs > MAX_STALLED_MS then
      lowlevel.queueCompletion(giveUp, self, BEHIND)
    end
    return overloadedMs == 0
  end
  self.stallTimer = stall.watch(self, MAX_STALLED_MS, isExcused, function()
    giveUp(self, STALLED)
  end)
end

---@param self microtask.Writer
---@param job microtask.WriterJob
local function addToBacklog(self, job)
  self.last, self.weight = self.last + 1, self.weight + weigh(job)
  self.backlog[self.last] = job
  if self.sink.peer and not self.stallTimer and isOverloaded(self) then
    watchForStall(self)
  end
end

---@param self microtask.Writer
---@param place integer
---@return microtask.WriterJob? job unless it has been withdrawn
local function takeFromBacklog(self, place)
  local job = self.backlog[place]
  self.backlog[place], self.weight = nil, self.weight - weigh(job)
  return job
end

---@param self microtask.Writer
---@return microtask.WriterJob?
local function takeNext(self)
  while self.first <= self.last do
    local job = takeFromBacklog(self, self.first)
    self.first = self.first + 1
    if job then
      return job
    end
  end
end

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
  unfinished[self] = self.sink.finishesWrites
  local function settle(failure, result)
    if self.current == job then
      self.failure = self.failure or job.verb == "write" and failure or false
      if failure then
        job.reject(job.verb == "write" and self.failure or failure)
      else
        job.resolve(table.unpack { result })
      end
      advance(self)
    end
  end
  function job.done(failure, result)
    job.isDone, job.failure = true, failure
    lowlevel.queueCompletion(settle, failure, result)
  end
  perform(self, job)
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
  unfinished[self] = nil
  if self.stallTimer then
    self.stallTimer:close()
    self.stallTimer = false
  end
  for listener in pairs(self.onIdle) do
    self.onIdle[listener] = nil
    listener()
  end
end

--- Half a message cannot be taken back, and what followed it would make no sense to the peer. So
--- stopping a write closes the stream, unless the transport can abandon one. The next job then
--- starts only in a completion, by when the cancellation has reached it too.
---@param self microtask.Writer
---@param job microtask.WriterJob
---@param reason any
---@return boolean? isTooLate it will be settled by its own outcome
local function cancelCurrent(self, job, reason)
  if job.isDone or job.verb ~= "write" or self.sink.isFinishingWrite then
    return not job.failure
  end
  job.reject(reason)
  if self.sink.abandon then
    job.offset = self.sink:abandon()
    job.done()
  elseif self.abort then
    self.abort(job.owner)
  end
end

---@param sink microtask.Transport
---@param site string?
---@param abort? fun(owner: any) without it, a write that has begun goes on when it is cancelled
---@return microtask.Writer
function Writer.new(sink, site, abort)
  local self = setmetatable({ sink = sink, site = site, abort = abort, onIdle = {} }, writerMeta)
  self.backlog, self.first, self.last, self.weight, self.stallTimer = {}, 1, 0, 0, false
  self.current, self.failure, self.isShut, self.streak = false, false, false, 0
  return self
end

---@param job microtask.WriterJob
---@return microtask.Promise
function Writer:add(job)
  if isExiting and self.sink.abandon and isCancelled() then
    return microtask.detach(self.add, self, job)
  end
  job.promise = microtask.cancellable(function(resolve, reject)
    local place = self.last + 1
    job.resolve, job.reject = resolve, reject
    if self.current then
      addToBacklog(self, job)
    else
      start(self, job)
    end
    return function(reason)
      if isExiting and self.sink.finishesWrites then
        return true
      elseif job == self.current then
        return cancelCurrent(self, job, reason)
      end
      takeFromBacklog(self, place)
    end
  end)
  self.promise = self.current and self.current.promise
  return lowlevel.noteSite(job.promise)
end

--- The write is done, so cancelling it only fulfils it sooner.
---@param resolve function
---@return function stop
local function waitForTurn(resolve)
  lowlevel.queueCompletion(resolve)
  return function()
    resolve()
  end
end

---@param owner table
---@param data string
---@return microtask.Promise
function Writer:write(owner, data)
  local sink, offset, failure = self.sink, 0, nil
  if sink.tryWrite and not (self.current or self.failure or self.isShut or isCancelled()) then
    offset, failure = sink:tryWrite(data)
    if offset == #data and not failure then
      local streak = (self.streak + 1) % MAX_STREAK
      self.streak = streak
      return streak > 0 and WRITTEN or microtask.cancellable(waitForTurn)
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
---@return microtask.WriterJob? job unless it has been settled, or was refused
function Writer:findJob(promise)
  local job = self.backlog[self.last] or self.current
  return job and job.promise == promise and job or nil
end

---@param listener fun() called now, or when the jobs so far have ended
function Writer:whenIdle(listener)
  if not self.current then
    return listener()
  end
  self.onIdle[listener] = true
end

--- From now on, cancellation leaves alone what has been written to files and the standard outputs.
--- Those two outputs also take what clean-up writes.
function Writer.beginExit()
  isExiting = true
end

--- Awaits the end of those writes.
function Writer.finishExit()
  while next(unfinished) do
    microtask.await(microtask.Promise.new(function(resolve)
      next(unfinished):whenIdle(resolve)
    end))
  end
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
