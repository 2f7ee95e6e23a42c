-- The writing half of a TLS transport: it encrypts, and sends to the transport below. OpenSSL also
-- has replies of its own to send, even in the middle of a write, and nothing that it has produced
-- can be taken back or put in another order.

local errors = require "microtask.io.errors"
local lowlevel = require "microtask.lowlevel"

-- Data is encrypted only as fast as the system takes it, this much at a time.
local SLICE_BYTES = 64 * 1024
-- Only a peer that provokes replies and reads none can make this much wait behind a write.
local MAX_BACKLOG_BYTES = 64 * 1024

---@class microtask.TlsSender
---@field private lower microtask.Connected
---@field private session microtask.TlsSession
---@field private failure any why no more can be sent, or else false
---@field private isBusy boolean the system has yet to take some bytes
---@field private backlog string replies that wait for that
---@field private isHeld boolean OpenSSL cannot encrypt until it has had more from the peer
---@field private isWriting boolean only a part of some data has been written
---@field private queuedBytes integer of that data, already queued but reported as unwritten
---@field private onReady function|false
local Sender = {}
local senderMeta = { __index = Sender }

---@param lower microtask.Connected
---@param session microtask.TlsSession
---@return microtask.TlsSender
function Sender.new(lower, session)
  return setmetatable({
    lower = lower,
    session = session,
    failure = false,
    isBusy = false,
    backlog = "",
    isHeld = true,
    isWriting = false,
    queuedBytes = 0,
    onReady = false,
  }, senderMeta)
end

--- Whether there is nothing to wait for before the next bytes are either sent or refused.
---@return boolean
function Sender:isReady()
  return self.failure ~= false or not (self.isBusy or self.isHeld)
end

---@private
function Sender:notifyIfReady()
  local listener = self.onReady
  if listener and self:isReady() then
    self.onReady = false
    listener()
  end
end

---@param listener fun() called now, or when the sender is ready. It replaces any other
function Sender:whenReady(listener)
  self.onReady = listener
  self:notifyIfReady()
end

---@param isHeld boolean
function Sender:setHeld(isHeld)
  self.isHeld = isHeld
  self:notifyIfReady()
end

---@param failure any
function Sender:fail(failure)
  self.failure = failure
  self:notifyIfReady()
end

---@private
---@param failure any
function Sender:onWritten(failure)
  local backlog = self.backlog
  self.isBusy, self.backlog = false, ""
  if failure and not self.failure then
    self.failure = errors.fromRaised("write " .. self.lower.name, failure)
  elseif backlog ~= "" then
    self:send(backlog)
  end
  self:notifyIfReady()
end

---@param bytes string that OpenSSL has produced
function Sender:send(bytes)
  local lower = self.lower
  if self.failure then
    return
  elseif self.isBusy then
    self.backlog = self.backlog .. bytes
    if #self.backlog > MAX_BACKLOG_BYTES then
      local description = "the peer does not read TLS's replies"
      self:fail(errors.new("write " .. lower.name, "EPROTO", description))
    end
    return
  end
  local offset, failure = lower:tryWrite(bytes)
  if failure then
    self.failure = failure
  elseif offset < #bytes then
    local function done(writeFailure)
      self:onWritten(writeFailure)
    end
    self.isBusy = true
    lowlevel.protect(lower.write, done)(lower, done, bytes, offset)
  end
end

--- A slice that is lost for lack of memory leaves a gap, so nothing may follow it.
---@private
---@param data string
---@param offset integer
---@return integer offset
function Sender:sendSlice(data, offset)
  local session, last = self.session, #data - offset > SLICE_BYTES and offset + SLICE_BYTES or #data
  local ok, result, code, description = pcall(session.encrypt, session, data, offset, last)
  if not ok then
    self.failure = errors.fromRaised("write " .. self.lower.name, result)
  elseif result then
    self:send(result)
  else
    self.failure = errors.new("write " .. self.lower.name, code, description)
  end
  return last
end

--- A slice counts as written only once the system has all of it. The `write` that must follow
--- this, or another try with the same data, skips one that was still on its way.
---@param data string
---@return integer offset, microtask.Error? failure
function Sender:tryWrite(data)
  if self.failure or self.isBusy or self.isHeld or data == "" then
    return 0, self.failure or nil
  end
  local offset = self.queuedBytes > 0 and self.queuedBytes or self:sendSlice(data, 0)
  if self.isBusy or self.failure then
    self.queuedBytes = offset
    return 0, self.failure or nil
  end
  self.isWriting, self.queuedBytes = offset < #data, 0
  return offset
end

---@param done microtask.Done
---@param data string
---@param offset integer
function Sender:write(done, data, offset)
  offset, self.queuedBytes, self.isWriting = offset + self.queuedBytes, 0, true
  local function sendRest()
    while self:isReady() do
      if self.failure or offset == #data then
        self.isWriting = false
        return done(self.failure or nil)
      elseif lowlevel.spendBudget() then
        return lowlevel.queueCompletion(sendRest)
      end
      offset = self:sendSlice(data, offset)
    end
    self:whenReady(sendRest)
  end
  sendRest()
end

---@param done microtask.Done
function Sender:shutdown(done)
  local function endLower()
    if self.failure then
      return done(self.failure)
    end
    self.lower:shutdown(done)
  end
  local function sendClosingMessage()
    local message = not self.failure and self.session:closingMessage()
    if message then
      self:send(message)
    end
    self:whenReady(lowlevel.protect(endLower, done))
  end
  self:whenReady(lowlevel.protect(sendClosingMessage, done))
end

--- After half of a write there must be none, so that the peer can tell that it was cut.
---@return boolean
function Sender:owesClosingMessage()
  return not (self.failure or self.isWriting or self.queuedBytes > 0)
end

---@param lastData string? to encrypt before it
---@return string? bytes for the transport below, unless none is owed or it is not ready
function Sender:makeClosingMessage(lastData)
  if not (self:owesClosingMessage() and self:isReady()) then
    return nil
  end
  local encrypted = lastData and self.session:encrypt(lastData, 0, #lastData)
  local message = self.session:closingMessage()
  return encrypted and encrypted .. (message or "") or message
end

return Sender
