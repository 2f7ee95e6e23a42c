-- The writing half of a stream. Writes go to the sink one at a time, in the order that they were
-- made, and each is fulfilled once the system has taken all of it.

require "microtask.claim"()
local driver = require("microtask.core").driver
local errors = require "microtask.io.errors"
local microtask = require "microtask"
local poller = require "microtask.poller"
local waitlist = require "microtask.waitlist"

local tryWrite = poller.uv.try_write
local cancellable, isCancelled, queueCompletion =
  microtask.cancellable, microtask.isCancelled, driver.queueCompletion

-- After this many writes that did not have to wait, the loop gets a turn.
local MAX_STREAK = 64

-- A write has no result, so all that need not wait can share one promise.
local WRITTEN = microtask.Promise.resolve()

--- Where bytes go. `write` and `shutdown` return true if they are done, or else call `done` from
--- the poller, with luv's message if they have failed.
---@class microtask.Sink
---@field handle any? a luv stream, which may take bytes at once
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
---@field handle any the sink's, or false
---@field current microtask.Write|false
---@field failure any why no more can be written
---@field isShut boolean
---@field streak integer
---@field onIdle fun()? called once, when the last write has ended
---@field abort fun(stream: microtask.Stream)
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
    self.current = waitlist.take(self.backlog) --[[@as microtask.Write?]] or false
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
---@return function? stop
local function begin(self, write)
  if self.failure or self.isShut and write.data then
    return write.reject(self.failure or errors.new(self.what, "EPIPE", "it has been shut down"))
  end
  self.isShut = write.data == nil
  if self.current then
    waitlist.join(self.backlog, write)
  elseif send(self, write.data) then
    -- The loop gets a turn first. The write is done, so cancelling it only fulfils it sooner.
    queueCompletion(write.resolve)
    return function()
      write.resolve()
    end
  else
    self.current = write
    poller.beginWait(self)
  end
  return function(reason)
    cancel(self, write, reason)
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
  self.handle, self.current, self.failure = sink.handle or false, false, false
  function self.done(message)
    queueCompletion(advance, self, message)
  end
  return self
end

---@param owner microtask.Stream
---@param data string? nil to shut down
---@return microtask.Promise
function Writer:write(owner, data)
  local handle, streak = self.handle, self.streak
  local isIdle = not (self.current or self.failure or self.isShut)
  if data and handle and isIdle and streak < MAX_STREAK and not isCancelled() then
    local written = tryWrite(handle, data)
    if written == #data then
      self.streak = streak + 1
      return WRITTEN
    end
    data = written and data:sub(written + 1) or data
  end
  self.streak = 0
  return driver.noteSite(cancellable(function(resolve, reject)
    return begin(self, { data = data, owner = owner, resolve = resolve, reject = reject })
  end))
end

--- Rejects the writes that have not ended.
function Writer:close()
  self.failure = errors.closed(self.what)
  advance(self)
end

return Writer
