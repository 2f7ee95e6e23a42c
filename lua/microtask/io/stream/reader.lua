-- The reading half of a stream. Bytes stay in the buffer until the moment that a read is fulfilled
-- with them, which is why a cancelled read loses none.

require("microtask.lowlevel").hideFrames()
local Buffer = require "microtask.io.stream.buffer"
local errors = require "microtask.io.errors"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local takes = require "microtask.io.stream.takes"

local beginWait, endWait, queueCompletion =
  lowlevel.beginWait, lowlevel.endWait, lowlevel.queueCompletion
local cancellable, isCancelled, takeSome = microtask.cancellable, microtask.isCancelled, takes.some

-- The source is paused once this much is waiting to be read.
local HIGH_WATER = 256 * 1024
-- After this many reads that did not have to wait, the loop gets a turn.
local MAX_STREAK = 32
-- The same for the lines of a `for` loop, which cost far less.
local MAX_LINE_STREAK = 256

--- Fields that each read tests are false and not nil, which would send Lua on to the metatable.
---@class microtask.Reader: microtask.Wait
---@field source microtask.Transport
---@field buffer microtask.Buffer
---@field hasEnded boolean
---@field failure any
---@field take microtask.Take
---@field amount number the current read's count or limit
---@field delimiter string? the current read's
---@field isHeld boolean a write or a seek must move the file's position first
---@field streak integer
---@field isDue boolean a completion has been queued
---@field isFlowing boolean set by a source that needs no `resume` for now
---@field isDirect boolean the next chunk is the read's result, and can skip the buffer
---@field handed string|false that chunk, until the completion runs
---@field owner table|false keeps the stream from being collected while a read waits
---@field promise microtask.Promise|false
---@field resolve function|false
---@field reject function|false
---@field start function
---@field deliver function
local Reader = {}
local readerMeta = { __index = Reader }

---@param self microtask.Reader
local function bufferHandedChunk(self)
  if self.handed then
    self.buffer:add(self.handed --[[@as string]])
    self.handed = false
  end
end

---@param self microtask.Reader
local function forgetRead(self)
  self.resolve, self.reject, self.owner, self.promise = false, false, false, false
  self.isDue, self.isDirect = false, false
  endWait(self)
end

---@param self microtask.Reader
local function queueDelivery(self)
  if self.resolve and not self.isDue then
    self.isDue = true
    queueCompletion(self.deliver)
  end
end

--- Settles the current read if it can, and otherwise asks for more bytes.
---@param self microtask.Reader
local function tryToSettle(self)
  local result, reason = self:take()
  if result == false then
    self.streak = 0
    return self.isHeld or self.source:resume(self)
  end
  if reason and self.promise then
    lowlevel.noteSite(self.promise, self.site)
  elseif not reason and self.source.mayGrow and (result == nil or self.take == takes.all) then
    self.hasEnded = false
  end
  local settle = reason and self.reject or self.resolve --[[@as function]]
  forgetRead(self)
  settle(reason or result)
end

--- These closures are made once, so that a read makes none.
---@param self microtask.Reader
local function addCallbacks(self)
  local function stop()
    bufferHandedChunk(self)
    forgetRead(self)
  end
  function self.start(resolve, reject)
    self.resolve, self.reject = resolve, reject
    if self.take == takeSome and self.isFlowing and self.buffer.size == 0 then
      self.isDirect, self.streak = true, 0
    elseif self.streak < MAX_STREAK then
      self.streak = self.streak + 1
      tryToSettle(self)
    else
      self.streak = 0
      queueDelivery(self)
    end
    return stop
  end
  function self.deliver()
    local chunk, resolve = self.handed, self.resolve
    self.handed, self.isDue = false, false
    if chunk and resolve then
      forgetRead(self)
      return resolve(chunk)
    end
    return resolve and tryToSettle(self)
  end
end

---@param source microtask.Transport
---@param site string?
---@return microtask.Reader
function Reader.new(source, site)
  local self =
    setmetatable({ source = source, what = "read " .. source.name, site = site }, readerMeta)
  self.buffer, self.streak, self.take, self.amount = Buffer.new(), 0, takeSome, 0
  self.hasEnded, self.isFlowing, self.isHeld, self.handed = false, false, false, false
  forgetRead(self)
  addCallbacks(self)
  return self
end

---@param owner table
---@param take microtask.Take
---@param amount number
---@return microtask.Promise
function Reader:read(owner, take, amount)
  self.take, self.amount = take, amount
  local promise = cancellable(self.start)
  if self.resolve then
    self.owner, self.promise = owner, promise
    beginWait(self)
  end
  return promise
end

--- A line that has arrived is given without a promise.
---@param maxBytes number
---@param awaitLine fun(): string?
---@return fun(): string? iterator
function Reader:lines(maxBytes, awaitLine)
  local left, cutLine = MAX_LINE_STREAK, Buffer.cutLine
  return function()
    if left == 0 then
      left, self.streak = MAX_LINE_STREAK, MAX_STREAK
      return awaitLine()
    end
    left = left - 1
    return not (self.resolve or isCancelled()) and cutLine(self.buffer, maxBytes) or awaitLine()
  end
end

--- Forgets what a file has read ahead, and reads no more until `release`. No read may be waiting.
function Reader:hold()
  self.source:giveBack(self.buffer.size)
  self.buffer, self.hasEnded, self.failure, self.isHeld = Buffer.new(), false, nil, true
end

function Reader:release()
  self.isHeld = false
  queueDelivery(self)
end

---@param chunk string
function Reader:receive(chunk)
  if self.isDirect then
    self.handed, self.isDirect, self.isDue = chunk, false, true
    return queueCompletion(self.deliver)
  end
  bufferHandedChunk(self)
  self.buffer:add(chunk)
  local isCounting = self.take == takes.all or self.take == takes.count
  local isWanted = self.resolve and isCounting and self.buffer.size <= self.amount
  if self.buffer.size >= HIGH_WATER and not isWanted then
    self.source:pause(self)
  end
  queueDelivery(self)
end

---@param failure? any
function Reader:finish(failure)
  if not self.hasEnded then
    self.hasEnded, self.failure, self.isFlowing = true, failure, false
    queueDelivery(self)
  end
end

--- A read that nobody awaits has lost nothing by this, so its rejection is not reported.
function Reader:close()
  local reject = self.reject
  if self.promise then
    self.promise:catch(function() end)
  end
  self.buffer, self.handed, self.isFlowing = Buffer.new(), false, false
  self.hasEnded, self.failure = true, errors.closed(self.what)
  forgetRead(self)
  return reject and reject(self.failure)
end

return Reader
