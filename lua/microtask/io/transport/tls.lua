-- TLS, as a transport over another. To the one below, it is the reader. This file has the
-- handshake, reading and closing, and `sender.lua` has the writing.

local Sender = require "microtask.io.transport.tls.sender"
local errors = require "microtask.io.errors"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"

local await, realClock = microtask.await, lowlevel.realClock

local SERVER_HANDSHAKE_MS = 10000
-- How long a close waits until OpenSSL can produce the closing message.
local CLOSING_MS = 5000
-- Writes wait for the rest of a message of the handshake, so we read on, but not past this much.
local MAX_UNREAD_BYTES = 256 * 1024
local ENDS_WITH_STATE = { endsWith = "state" }

---@class (private) microtask.Tls: microtask.Connected, microtask.Receiver
---@field lower microtask.Connected
---@field session microtask.TlsSession
---@field sender microtask.TlsSender
---@field isSecure boolean the handshake has ended well
---@field isHandshaking boolean it is so at first, and whenever a later message of the handshake,
--- such as a session ticket, has arrived in part
---@field handshake {resolve: function, reject: function}? of the operation that waits for it
---@field reader microtask.Receiver|false while it wants bytes
---@field unread string what was decrypted while it did not
---@field hasEnded boolean no more will be decrypted
---@field failure any and why, unless the peer sent its closing message
---@field isClosed boolean
---@field lastData string? as `closeAfter` was given it
local Tls = { isReadable = true, isWritable = true }
local tlsMeta = { __index = Tls }

-- The handshake

--- `receive` does the work, as the peer's messages arrive.
---@param self microtask.Tls
---@param isServer boolean
---@return microtask.Promise
local function exchangeMessages(self, isServer)
  return lowlevel.operation(self.what, function(resolve, reject)
    self.handshake = { resolve = resolve, reject = reject }
    if not isServer then
      self:receive ""
    end
    self.lower:resume(self)
  end)
end

--- Awaits the end of the handshake. If it raises, the caller must close the transport.
---@param isServer boolean
function Tls:shakeHands(isServer)
  if not isServer then
    return await(exchangeMessages(self, false))
  end
  local ok, failure =
    pcall(await, realClock:timeout(SERVER_HANDSHAKE_MS, exchangeMessages, self, true))
  if not ok then
    local isLate = not microtask.isCancelled() and failure.name == "TimeoutError"
    error(isLate and errors.new(self.what, "ETIMEDOUT") or failure, 0)
  end
end

-- Reading

---@param self microtask.Tls
---@param failure any nil at the peer's closing message
local function endInput(self, failure)
  if self.hasEnded then
    return
  end
  self.hasEnded, self.failure = true, failure
  self.lower:pause(self)
  if self.handshake then
    self.handshake.reject(failure)
  end
  if failure and self.isHandshaking then
    self.sender:fail(failure)
  end
  if self.reader then
    self.reader:finish(failure)
  end
end

---@param self microtask.Tls
local function noteIfSecure(self)
  self.isSecure, self.alpn = self.session:isSecure()
  if self.isSecure then
    self.handshake.resolve()
    self.handshake, self.what = nil, "read " .. self.name
  end
end

---@param self microtask.Tls
---@param stop string why the session has stopped decrypting
---@param description string
---@return microtask.Error?
local function findFailure(self, stop, description)
  if stop == "end" and not self.isSecure then
    return errors.new(self.what, "ECONNRESET")
  elseif stop ~= "end" and stop ~= "handshake" then
    return errors.new(self.what, stop, description)
  end
end

---@param self microtask.Tls
local function pauseLower(self)
  if not self.isHandshaking or #self.unread > MAX_UNREAD_BYTES then
    self.lower:pause(self)
  end
end

function Tls:receive(chunk)
  if self.hasEnded then
    return
  end
  local plain, reply, stop, description = self.session:decrypt(chunk)
  -- A finalizer may have closed the stream meanwhile.
  if self.hasEnded then
    return
  elseif reply then
    self.sender:send(reply)
  end
  if not self.isSecure then
    noteIfSecure(self)
  end
  local failure = stop and findFailure(self, stop, description)
  if failure then
    self.sender:fail(failure)
  end
  if self.isHandshaking ~= (stop == "handshake") then
    self.isHandshaking = stop == "handshake"
    self.sender:setHeld(self.isHandshaking)
  end
  if plain ~= "" and self.reader then
    self.reader:receive(plain)
  elseif plain ~= "" and not self.isClosed then
    self.unread = self.unread .. plain
    pauseLower(self)
  end
  if failure or stop == "end" then
    endInput(self, failure)
  end
end

--- Anyone on the way can end the connection, so only the peer's closing message is a clean end.
function Tls:finish(failure)
  local description = "the connection was cut without TLS's closing message"
  endInput(self, failure or errors.new(self.what, "ECONNRESET", description))
end

function Tls:resume(reader)
  if reader.isFlowing then
    return
  end
  local unread = self.unread
  self.reader, self.unread, reader.isFlowing = reader, "", true
  if unread ~= "" then
    reader:receive(unread)
  end
  if self.hasEnded then
    reader:finish(self.failure)
  elseif self.reader then
    self.lower:resume(self)
  end
end

function Tls:pause(reader)
  self.reader, reader.isFlowing = false, false
  pauseLower(self)
end

-- Writing

function Tls:tryWrite(data)
  return self.sender:tryWrite(data)
end

function Tls:write(done, data, offset)
  self.sender:write(done, data, offset)
end

function Tls:shutdown(done)
  self.sender:shutdown(done)
end

-- Closing

---@param self microtask.Tls
local function release(self)
  local failure = errors.closed(self.isSecure and "write " .. self.name or self.what)
  self.isClosed, self.reader = true, false
  self.session:close()
  self.sender:fail(failure)
  endInput(self, failure)
end

--- The transport below delivers the closing message, even if the loop never turns again. If there
--- is no memory for that, the peer sees the connection cut.
---@param self microtask.Tls
local function closeNow(self)
  local isMade, lastBytes = pcall(self.sender.makeClosingMessage, self.sender, self.lastData)
  release(self)
  self.lower:closeAfter(isMade and lastBytes or nil)
end

--- Meanwhile it drops what the peer sends, who may be waiting to write before it reads.
---@param self microtask.Tls
local function closeWhenReady(self)
  local function start(resolve)
    self.sender:whenReady(resolve)
    self.lower:resume(self)
  end
  pcall(await, realClock:timeout(CLOSING_MS, lowlevel.operation, "close " .. self.name, start))
  closeNow(self)
end

---@param self microtask.Tls
local function close(self)
  self.isClosed, self.reader, self.unread = true, false, ""
  if self.isSecure and self.sender:owesClosingMessage() and not self.sender:isReady() then
    microtask.spawn(closeWhenReady, self)
  else
    closeNow(self)
  end
end

function Tls:close()
  lowlevel.close(self)
end

function Tls:closeAfter(bytes)
  self.lastData = bytes
  lowlevel.close(self)
end

function Tls:cut()
  lowlevel.disown(self)
  release(self)
  self.lower:cut()
end

function Tls:countUnacknowledged()
  return self.lower:countUnacknowledged()
end

function Tls:hasInput()
  return self.unread ~= "" or self.lower:hasInput()
end

function Tls:findHangUp()
  return self.lower:findHangUp()
end

function Tls:findOwnAddress()
  return self.lower:findOwnAddress()
end

---@param lower microtask.Connected which nothing else reads or writes from now on
---@param context microtask.TlsContext
---@param serverName string?
---@return microtask.Tls
function Tls.new(lower, context, serverName)
  local session = context:newSession(serverName)
  local self = {
    lower = lower,
    name = lower.name,
    peer = lower.peer,
    what = "TLS handshake with " .. lower.name,
    session = session,
    sender = Sender.new(lower, session),
    isSecure = false,
    isHandshaking = true,
    isFlowing = false,
    reader = false,
    unread = "",
    hasEnded = false,
    isClosed = false,
  }
  return lowlevel.own(setmetatable(self, tlsMeta), close, ENDS_WITH_STATE)
end

return Tls
