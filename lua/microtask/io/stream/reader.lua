-- The reading half of a stream. Bytes stay in the buffer until the moment that a read is fulfilled
-- with them, which is why a read that is cancelled or abandoned loses none.

local Buffer = require "microtask.io.stream.buffer"
local cutLine = require("microtask.io.posix").cutLine
local errors = require "microtask.io.errors"
local hasHeadroom = require "microtask.io.transport.headroom"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local takes = require "microtask.io.stream.takes"

local isCancelled, spendBudget, takeSome = microtask.isCancelled, lowlevel.spendBudget, takes.some

-- The source is paused once this much is waiting to be read.
local HIGH_WATER = 256 * 1024
-- A line of a `for` loop costs far less than a read, so a batch of them counts as a few.
local LINES_PER_BATCH, READS_PER_BATCH = 256, 32

--- A read is settled in one of two ways. Usually `tryToSettle` takes its result from the buffer, at
--- once or in a completion. But a plain `read` on a flowing source with an empty buffer is direct:
--- the next chunk is posted to it. No completion may be due then, or it could take later bytes
--- first.
---
--- Fields that each read tests are false and not nil, which would send Lua on to the metatable.
---@class microtask.Reader: microtask.Wait, microtask.Receiver
---@field source microtask.Transport
---@field buffer microtask.Buffer
---@field inbox microtask.Inbox holds the read that waits
---@field hasEnded boolean
---@field failure any
---@field take microtask.Take the current read's
---@field amount number its count or limit
---@field delimiter string?
---@field mustYield boolean a loop over lines has spent the budget
---@field mayBeWaiting boolean false only if no read waits
---@field isHeld boolean a write or a seek must move the file's position first
---@field isDue boolean a completion has been queued
---@field isDirect boolean the next chunk is the read's result, and can skip the buffer
local Reader = {}
local readerMeta = { __index = Reader }

---@param source microtask.Transport
---@param site string?
---@return microtask.Reader
function Reader.new(source, site)
  local self = setmetatable({
    source = source,
    what = "read " .. source.name,
    site = site,
    buffer = Buffer.new(),
    hasEnded = false,
    take = takeSome,
    amount = 0,
    mustYield = false,
    mayBeWaiting = false,
    isHeld = false,
    isDue = false,
    isFlowing = false,
    isDirect = false,
  }, readerMeta)
  self.inbox = lowlevel.newInbox(self)
  return self
end

---@return boolean
function Reader:isWaiting()
  self.mayBeWaiting = self.mayBeWaiting and self.inbox:peek() ~= nil
  return self.mayBeWaiting
end

--- Whether a read waits that the program has not abandoned. One that it has is set aside.
---@return boolean
function Reader:isWanted()
  self.mayBeWaiting = self.mayBeWaiting and self.inbox:isWanted()
  return self.mayBeWaiting
end

---@param chunk string? what was on its way to the read
---@return table read for `onRejoin`
function Reader:onCancel(chunk)
  self.isDirect = false
  if chunk then
    self.buffer:putBack(chunk)
  end
  return { self.take, self.amount, self.delimiter }
end

--- Memory can run out while a long result is gathered or joined, and its bytes are then lost. What
--- is behind them would make no sense, so every later read fails too.
---@param self microtask.Reader
---@param problem any
---@return microtask.Error reason
local function loseBuffer(self, problem)
  self.buffer = Buffer.new()
  self.source:pause(self)
  self.hasEnded, self.isFlowing = true, false
  self.failure = errors.fromRaised(self.what, problem)
  return self.failure
end

--- Settles the current read if it can, and otherwise asks for more bytes.
---@param self microtask.Reader
local function tryToSettle(self)
  local ok, result, reason = pcall(self.take, self)
  if not ok then
    result, reason = nil, loseBuffer(self, result)
  elseif result == false then
    if not self.isHeld then
      self.source:resume(self)
    end
    return
  end
  self.isDirect, self.mayBeWaiting = false, false
  if reason then
    lowlevel.noteSite(assert(self.inbox:peek()), self.site)
    return self.inbox:reject(reason)
  elseif self.source.mayGrow and not self.failure then
    self.hasEnded = false
  end
  self.inbox:resolve(result)
end

---@param read table
function Reader:onRejoin(read)
  self.take, self.amount, self.delimiter = table.unpack(read, 1, 3)
  self.isDirect, self.mayBeWaiting = false, true
  tryToSettle(self)
end

--- Whether the read that waits has asked for at least so many bytes.
---@param self microtask.Reader
---@param count integer
---@return boolean
local function hasAskedFor(self, count)
  local isCounting = self.take == takes.all or self.take == takes.count
  return isCounting and count <= self.amount and self:isWaiting()
end

--- A read of many bytes goes on gathering them while it is abandoned, since the peer may take
--- nothing more of ours until it has been read.
---@param self microtask.Reader
local function deliver(self)
  self.isDue = false
  if not self.hasEnded and hasAskedFor(self, self.buffer.size + 1) or self:isWanted() then
    tryToSettle(self)
  end
end

---@param self microtask.Reader
local function queueDelivery(self)
  if not self.isDue and self:isWaiting() then
    self.isDue = true
    lowlevel.queueCompletion(deliver, self)
  end
end

---@param owner table kept from being collected while the read waits
---@param take microtask.Take
---@param amount number
---@param delimiter? string
---@return microtask.Promise? promise nil if another read is waiting
function Reader:read(owner, take, amount, delimiter)
  local promise = self.inbox:expect(owner)
  if not promise then
    return nil
  end
  self.take, self.mayBeWaiting = take, true
  if take == takeSome and self.isFlowing and self.buffer.size == 0 and not self.isDue then
    self.isDirect, self.amount = true, 0
    return promise
  end
  self.isDirect, self.amount, self.delimiter = false, amount, delimiter
  if self.mustYield or spendBudget() then
    self.mustYield = false
    queueDelivery(self)
  elseif self.inbox:peek() then
    tryToSettle(self)
  end
  return promise
end

--- A line that has arrived is given without a promise. This repeats `Buffer:cutLine`, since one
--- more call for each line would be a large part of its cost.
---@param maxBytes number
---@param awaitLine fun(): string?
---@return fun(state: table?, last: string?): string? iterator
function Reader:lines(maxBytes, awaitLine)
  local left = LINES_PER_BATCH
  return function(state, last)
    if left == 0 then
      left, self.mustYield = LINES_PER_BATCH, spendBudget(READS_PER_BATCH)
    elseif not (self.mayBeWaiting or isCancelled()) then
      local buffer = self.buffer
      local offset = buffer.offset
      local line, length = cutLine(buffer.chunks[buffer.first] or "", offset, maxBytes)
      if line then
        left, buffer.offset, buffer.size, buffer.sought =
          left - 1, offset + length, buffer.size - length, false
        return line
      end
    end
    lowlevel.forgetItem(state, last)
    return awaitLine()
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
    self.isDirect = false
    if self.inbox:post(chunk) then
      return
    end
  end
  self.buffer:add(chunk)
  if self.buffer.size >= HIGH_WATER then
    if not hasHeadroom(#chunk) then
      loseBuffer(self, "not enough memory")
    elseif not hasAskedFor(self, self.buffer.size) then
      self.source:pause(self)
    end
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
  local promise = self.inbox:peek()
  if promise then
    promise:catch(errors.ignore)
  end
  self.buffer, self.isFlowing, self.isDirect = Buffer.new(), false, false
  self.hasEnded, self.failure = true, errors.closed(self.what, self.source.closedHint)
  self.inbox:reject(self.failure)
end

return Reader
