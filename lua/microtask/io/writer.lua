-- The writing half of a stream. Writes go to the sink one at a time, in the order that they were
-- made, and each is fulfilled once the system has taken all of it.

local core = require "microtask.core"
local errors = require "microtask.io.errors"
local poller = require "microtask.poller"
local waitlist = require "microtask.waitlist"

local cancellable, queueCompletion = core.cancellable, core.queueCompletion

-- After this many writes that did not have to wait, the loop gets a turn.
local MAX_STREAK = 32

--- Where bytes go. Each method returns true if it is done, or else calls `done` from the poller,
--- with luv's message if it has failed.
---@class microtask.Sink
---@field write fun(self, data: string, done: fun(message: string?)): boolean?
---@field shutdown fun(self, done: fun(message: string?)): boolean?

--- A write, or a shutdown if it has no data. It keeps its stream from being collected.
---@class (private) microtask.Write: microtask.Waiter
---@field data string?
---@field owner microtask.Stream
---@field resolve function
---@field reject function

---@class microtask.Writer: microtask.Wait
---@field sink microtask.Sink
---@field backlog microtask.Waitlist
---@field current microtask.Write?
---@field failure any why no more can be written
---@field isShut boolean
---@field streak integer
---@field onIdle fun()? called once, when the last write has ended
---@field data string? for `start`
---@field owner microtask.Stream? for `start`
---@field abort fun(stream: microtask.Stream)
---@field start function
---@field done function
local Writer = {}
local writerMeta = { __index = Writer }

---@param self microtask.Writer
---@param data string?
---@return boolean? isDone
local function send(self, data)
  if data then
    return self.sink:write(data, self.done)
  end
  return self.sink:shutdown(self.done)
end

--- Settles the current write, and goes on with the backlog until a write has to wait.
---@param self microtask.Writer
---@param message string?
local function advance(self, message)
  if message and not self.failure then
    -- Which of the two a closed peer causes is only a matter of timing.
    self.failure = errors.fromLuv(self.what, (message:gsub("^ECONNRESET", "EPIPE")))
  end
  while self.current do
    if self.failure then
      self.current.reject(self.failure)
    else
      self.current.resolve()
    end
    self.current = waitlist.take(self.backlog) --[[@as microtask.Write?]]
    if self.current and not self.failure and not send(self, self.current.data) then
      return
    end
  end
  poller.endWait(self)
  local onIdle = self.onIdle
  self.onIdle = nil
  return onIdle and onIdle()
end

--- Half a message cannot be taken back, and what followed it would make no sense to the peer.
---@param self microtask.Writer
---@param write microtask.Write
---@param reason any
local function cancel(self, write, reason)
  write.reject(reason)
  if write == self.current then
    self.abort(write.owner)
  else
    waitlist.leave(write)
  end
end

---@param self microtask.Writer
---@param write microtask.Write
---@return function stop
local function keepWaiting(self, write)
  if self.current then
    waitlist.join(self.backlog, write)
  else
    self.current, self.streak = write, 0
    poller.beginWait(self)
  end
  return function(reason)
    cancel(self, write, reason)
  end
end

--- Lets the loop turn first. The write is done, so cancelling it only fulfils it sooner.
---@param resolve function
---@return function stop
local function fulfilLater(resolve)
  queueCompletion(resolve)
  return function()
    resolve()
  end
end

--- These closures are made once, so that a write that need not wait makes none.
---@param self microtask.Writer
local function addCallbacks(self)
  function self.done(message)
    queueCompletion(advance, self, message)
  end
  function self.start(resolve, reject)
    local data = self.data
    if self.failure or self.isShut and data then
      return reject(self.failure or errors.new(self.what, "EPIPE", "it has been shut down"))
    end
    self.isShut = data == nil
    if self.current or not send(self, data) then
      return keepWaiting(self, { data = data, owner = self.owner, resolve = resolve, reject = reject })
    end
    self.streak = (self.streak + 1) % MAX_STREAK
    if self.streak == 0 then
      return fulfilLater(resolve)
    end
    resolve()
  end
end

---@param sink microtask.Sink
---@param name string
---@param site string?
---@param abort fun(stream: microtask.Stream)
---@return microtask.Writer
function Writer.new(sink, name, site, abort)
  local self = setmetatable({ sink = sink, what = "write " .. name, site = site }, writerMeta)
  self.backlog, self.isShut, self.streak, self.abort = waitlist.new(), false, 0, abort
  addCallbacks(self)
  return self
end

---@param owner microtask.Stream
---@param data string? nil to shut down
---@return microtask.Promise
function Writer:write(owner, data)
  self.owner, self.data = owner, data
  local promise = cancellable(self.start)
  self.owner, self.data = nil, nil
  return promise
end

--- Rejects the writes that have not ended.
function Writer:close()
  self.failure = errors.closed(self.what)
  advance(self)
end

return Writer
