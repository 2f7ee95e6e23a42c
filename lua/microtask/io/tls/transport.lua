-- TLS, as a transport over another. To the one below, it is the reader.

local Outlet = require "microtask.io.tls.outlet"
local errors = require "microtask.io.errors"
local handles = require "microtask.io.backend.handles"
local lowlevel = require "microtask.lowlevel"
local timers = require "microtask.io.backend.timers"

-- Data is encrypted only as fast as the system takes it, this much at a time.
local SLICE_BYTES = 64 * 1024
-- After this many slices that did not have to wait, the loop gets a turn.
local MAX_STREAK = 16
local SERVER_HANDSHAKE_MS = 10000
-- How long the closing message waits for room in the socket's buffer.
local CLOSING_MS, CLOSING_RETRY_MS = 5000, 10
-- A write that waits for the peer's message makes us read on, but not past this much.
local MAX_UNREAD_BYTES = 256 * 1024

---@class microtask.Tls: microtask.Connected, microtask.Receiver
---@field isSecure boolean the handshake has ended well
---@field package lower microtask.Connected
---@field private outlet microtask.Outlet
---@field private session microtask.TlsSession
---@field private onHandshake fun(failure: microtask.Error?)|false until it has been called
---@field private handshakeTimer microtask.RealTimer?
---@field private isHandshaking boolean OpenSSL cannot write. It is so at first, and whenever a
--- later message of the handshake, such as a session ticket, has arrived in part
---@field private heldWrite function? a write or a shutdown that waits for the end of that
---@field private reader microtask.Receiver|false while it wants bytes
---@field private unread string what was decrypted while it did not
---@field private hasEnded boolean no more will be decrypted
---@field private failure microtask.Error? and why, unless the peer sent its closing message
---@field private ahead integer bytes of a write that are encrypted, and that `tryWrite` disowned
---@field private isWriting boolean
---@field private isClosed boolean
---@field private lastBytes string? what is left to send of the closing message
local Tls = { isReadable = true, isWritable = true }
local tlsMeta = { __index = Tls }

--- The transports that have a session. This also keeps a dropped stream's session from being
--- finalized before the stream has had it send the closing message.
---@type table<microtask.Tls, true>
local open = {}

---@param lower microtask.Connected which nothing else reads or writes from now on
---@param context microtask.TlsContext
---@param serverName string?
---@return microtask.Tls
function Tls.new(lower, context, serverName)
  local self = setmetatable({
    lower = lower,
    name = lower.name,
    peer = lower.peer,
    what = "TLS handshake with " .. lower.name,
    outlet = Outlet.new(lower),
    session = handles.guard(context:newSession(serverName)),
    isSecure = false,
    isHandshaking = true,
    onHandshake = false,
    isFlowing = false,
    reader = false,
    unread = "",
    hasEnded = false,
    ahead = 0,
    isWriting = false,
    isClosed = false,
  }, tlsMeta)
  open[self] = true
  return self
end

-- The handshake

---@param isServer boolean
---@param onHandshake fun(failure: microtask.Error?) called once: at once, or from the poller
function Tls:shakeHands(isServer, onHandshake)
  self.onHandshake = onHandshake
  if isServer then
    self.handshakeTimer = timers.new(true)
    self:limitHandshake(SERVER_HANDSHAKE_MS)
  else
    self:receive ""
  end
  self.lower:resume(self)
end

--- Gives a server's handshake that long from now, unless it has ended.
---@param ms integer
function Tls:limitHandshake(ms)
  if self.handshakeTimer then
    self.handshakeTimer:start(ms, function()
      self:finish(errors.new(self.what, "ETIMEDOUT"))
    end)
  end
end

---@private
---@param failure microtask.Error?
function Tls:endHandshake(failure)
  local onHandshake = self.onHandshake --[[@as function]]
  self.onHandshake, self.what = false, "read " .. self.name
  self.outlet.failure = failure or self.outlet.failure
  if self.handshakeTimer then
    self.handshakeTimer:close()
    self.handshakeTimer = nil
  end
  onHandshake(failure)
end

---@private
function Tls:releaseHeldWrite()
  local heldWrite = self.heldWrite
  self.heldWrite = nil
  return heldWrite and heldWrite()
end

-- Reading

---@private
function Tls:pauseLower()
  if not self.heldWrite or #self.unread > MAX_UNREAD_BYTES then
    self.lower:pause(self)
  end
end

---@param chunk string
function Tls:receive(chunk)
  if self.hasEnded then
    return
  end
  local plain, reply, stop, description = self.session:decrypt(chunk)
  -- A finalizer may have closed the stream meanwhile.
  if self.hasEnded then
    return
  elseif reply then
    self.outlet:send(reply)
  end
  self.isHandshaking = stop == "handshake"
  if not self.isSecure then
    self.isSecure, self.alpn = self.session:isSecure()
    if self.isSecure then
      self:endHandshake()
    end
  end
  if plain ~= "" and self.reader then
    self.reader:receive(plain)
  elseif plain ~= "" and not self.isClosed then
    self.unread = self.unread .. plain
    self:pauseLower()
  end
  if stop == "end" and self.isSecure then
    self:endInput()
  elseif stop and stop ~= "handshake" then
    local failure = errors.new(self.what, stop == "end" and "ECONNRESET" or stop, description)
    self.outlet.failure = failure
    self:endInput(failure)
  elseif self.heldWrite and not stop then
    self:releaseHeldWrite()
  end
end

--- Anyone on the way can end the connection, so only the peer's closing message is a clean end.
---@param failure microtask.Error?
function Tls:finish(failure)
  self:endInput(
    failure
      or errors.new(self.what, "ECONNRESET", "the connection was cut without TLS's closing message")
  )
end

---@private
---@param failure microtask.Error?
function Tls:endInput(failure)
  if self.hasEnded then
    return
  end
  self.hasEnded, self.failure = true, failure
  self.lower:pause(self)
  if self.isHandshaking then
    self.isHandshaking, self.outlet.failure = false, self.outlet.failure or failure or false
  end
  if self.onHandshake then
    self:endHandshake(failure)
  end
  self:releaseHeldWrite()
  return self.reader and self.reader:finish(failure)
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
  self:pauseLower()
end

-- Writing

--- Encrypts and sends one slice.
---@private
---@param data string
---@param offset integer
---@return integer offset
function Tls:sendSlice(data, offset)
  local last = #data - offset > SLICE_BYTES and offset + SLICE_BYTES or #data
  local bytes, code, description = self.session:encrypt(data, offset, last)
  if bytes then
    self.outlet:send(bytes)
  else
    self.outlet.failure = errors.new("write " .. self.name, code, description)
  end
  return last
end

--- A slice counts as written only once the system has all of it. The `write` that must follow
--- this, or another try with the same data, skips one that was still on its way.
function Tls:tryWrite(data)
  local outlet = self.outlet
  if outlet.failure or outlet.isBusy or self.isHandshaking or data == "" then
    return 0, outlet.failure or nil
  end
  local offset = self.ahead > 0 and self.ahead or self:sendSlice(data, 0)
  if outlet.isBusy or outlet.failure then
    self.ahead = offset
    return 0, outlet.failure or nil
  end
  self.isWriting, self.ahead = offset < #data, 0
  return offset
end

---@private
---@param step fun() called once OpenSSL can write, and the system has all bytes so far
function Tls:whenReady(step)
  self.outlet:whenIdle(function()
    if not self.isHandshaking or self.outlet.failure then
      return step()
    end
    self.heldWrite = function()
      self:whenReady(step)
    end
    self.lower:resume(self)
  end)
end

function Tls:write(done, data, offset)
  local outlet = self.outlet
  offset, self.ahead, self.isWriting = offset + self.ahead, 0, true
  local function step()
    for _ = 1, MAX_STREAK do
      if not outlet.isBusy and (outlet.failure or offset == #data) then
        self.isWriting = false
        return done(outlet.failure or nil)
      elseif outlet.isBusy or self.isHandshaking then
        return self:whenReady(step)
      end
      offset = self:sendSlice(data, offset)
    end
    lowlevel.queueCompletion(step)
  end
  self:whenReady(step)
end

function Tls:shutdown(done)
  self:whenReady(function()
    local bytes = not self.outlet.failure and self.session:closingMessage()
    if bytes then
      self.outlet:send(bytes)
    end
    self.outlet:whenIdle(function()
      if self.outlet.failure then
        return done(self.outlet.failure)
      end
      self.lower:shutdown(done)
    end)
  end)
end

-- Closing

--- After half of a write there must be none, so that the peer can tell that it was cut.
---@private
---@return boolean
function Tls:owesClosingMessage()
  local isWhole = self.isSecure and not self.isWriting and self.ahead == 0
  return isWhole and not self.outlet.failure and self.lastBytes ~= ""
end

--- It is never left with the transport below to send, since the loop may not turn again.
---@private
---@return boolean isOver it is sent, or never will be
function Tls:trySendClosingMessage()
  if self:owesClosingMessage() and not (self.outlet.isBusy or self.isHandshaking) then
    local bytes = self.lastBytes or self.session:closingMessage() or ""
    local count, failure = self.lower:tryWrite(bytes)
    self.lastBytes = failure and "" or bytes:sub(count + 1)
  end
  return not self:owesClosingMessage()
end

---@private
function Tls:release()
  open[self], self.outlet.failure = nil, errors.closed("write " .. self.name)
  self.isClosed, self.hasEnded, self.reader = true, true, false
  self.session:close()
  if self.onHandshake then
    self:endHandshake(errors.closed(self.what))
  end
  self:releaseHeldWrite()
end

--- Meanwhile it drops what the peer sends, who may be waiting to write before it reads.
---@private
function Tls:closeWhenThereIsRoom()
  local timer, deadline = timers.new(true), timers.now() + CLOSING_MS
  local function retry()
    if not self:trySendClosingMessage() and timers.now() < deadline then
      return timer:start(CLOSING_RETRY_MS, retry)
    end
    timer:close()
    self:release()
    self.lower:close()
  end
  timer:start(1, retry)
  self.lower:resume(self)
end

function Tls:close()
  if self.isClosed then
    return
  end
  self.isClosed, self.reader = true, false
  if not (handles.isStateClosing or self:trySendClosingMessage()) then
    return self:closeWhenThereIsRoom()
  end
  self:release()
  return self.lower:close()
end

function Tls:cut()
  self:release()
  self.lower:cut()
end

--- One that carries another says its own last words after that one's.
---@package
---@return integer count of the bytes that are left to send
function Tls:sendLastWords()
  if not self:trySendClosingMessage() then
    return #(self.lastBytes or "")
  end
  local lower = self.lower --[[@as microtask.Tls]]
  return open[lower] and lower:sendLastWords() or 0
end

---@return integer count of the bytes that are left to send
local function sendAllLastWords()
  local carriers, count = {}, 0
  for transport in pairs(open) do
    carriers[transport.lower] = true
  end
  for transport in pairs(open) do
    count = count + (carriers[transport] and 0 or transport:sendLastWords())
  end
  return count
end

handles.sendsAtExit[sendAllLastWords] = true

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

return Tls
