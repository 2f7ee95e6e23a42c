-- TLS, as a transport over another. To the one below, it is the reader.

require("microtask.lowlevel").hideFrames()
local Outlet = require "microtask.io.tls.outlet"
local errors = require "microtask.io.errors"
local handles = require "microtask.io.backend.handles"
local lowlevel = require "microtask.lowlevel"
local openssl = require "microtask.io.openssl"
local timers = require "microtask.io.backend.timers"

-- Data is encrypted only as fast as the system takes it, this much at a time.
local SLICE_BYTES = 64 * 1024
-- After this many slices that did not have to wait, the loop gets a turn.
local MAX_STREAK = 16
local SERVER_HANDSHAKE_MS = 10000
-- How long the closing message waits for room in the socket's buffer.
local CLOSING_MS = 5000

---@class microtask.Tls: microtask.Connected, microtask.Receiver
---@field isSecure boolean the handshake has ended well
---@field private lower microtask.Connected
---@field private outlet microtask.Outlet
---@field private session microtask.TlsSession
---@field private onHandshake fun(failure: microtask.Error?)|false until it has been called
---@field private handshakeTimer microtask.RealTimer?
---@field private heldWrite function? a write or a shutdown that waits for the handshake
---@field private reader microtask.Receiver|false while it wants bytes
---@field private unread string what was decrypted while it did not
---@field private hasEnded boolean no more will be decrypted
---@field private failure microtask.Error? and why, unless the peer sent its closing message
---@field private ahead integer bytes of a write that are encrypted, and that `tryWrite` disowned
---@field private isWriting boolean
---@field private isClosed boolean
local Tls = { isReadable = true, isWritable = true }
local tlsMeta = { __index = Tls }

---@param lower microtask.Connected which nothing else reads or writes from now on
---@param context microtask.TlsContext
---@param serverName string?
---@return microtask.Tls
function Tls.new(lower, context, serverName)
  return setmetatable({
    lower = lower,
    name = lower.name,
    peer = lower.peer,
    what = "TLS handshake with " .. lower.name,
    outlet = Outlet.new(lower),
    session = openssl.newSession(context, serverName),
    isSecure = false,
    onHandshake = false,
    isFlowing = false,
    reader = false,
    unread = "",
    hasEnded = false,
    ahead = 0,
    isWriting = false,
    isClosed = false,
  }, tlsMeta)
end

-- The handshake

---@param isServer boolean
---@param onHandshake fun(failure: microtask.Error?) called once: at once, or from the poller
function Tls:shakeHands(isServer, onHandshake)
  self.onHandshake = onHandshake
  if isServer then
    self.handshakeTimer = timers.new(true)
    self.handshakeTimer:start(SERVER_HANDSHAKE_MS, function()
      self:finish(errors.new(self.what, "ETIMEDOUT"))
    end)
  else
    self:receive ""
  end
  self.lower:resume(self)
end

---@private
---@param failure microtask.Error?
function Tls:endHandshake(failure)
  local onHandshake = self.onHandshake --[[@as function]]
  local heldWrite = self.heldWrite
  self.onHandshake, self.heldWrite, self.what = false, nil, "read " .. self.name
  self.outlet.failure = failure or self.outlet.failure
  if self.handshakeTimer then
    self.handshakeTimer:close()
    self.handshakeTimer = nil
  end
  onHandshake(failure)
  return heldWrite and heldWrite()
end

-- Reading

---@param chunk string
function Tls:receive(chunk)
  if self.hasEnded then
    return
  end
  local plain, reply, ending, description = self.session:decrypt(chunk)
  if reply then
    self.outlet:send(reply)
  end
  if not self.isSecure then
    self.isSecure, self.alpn = self.session:isSecure()
    if self.isSecure then
      self:endHandshake()
    end
  end
  if plain ~= "" and self.reader then
    self.reader:receive(plain)
  elseif plain ~= "" then
    self.unread = self.unread .. plain
    self.lower:pause(self)
  end
  if ending == "end" and self.isSecure then
    self:endInput()
  elseif ending then
    self:endInput(errors.new(self.what, ending == "end" and "ECONNRESET" or ending, description))
    self.outlet.failure = self.failure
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
  if self.onHandshake then
    self:endHandshake(failure)
  end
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
  self.lower:pause(self)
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
--- this skips one that is still on its way.
function Tls:tryWrite(data)
  local outlet = self.outlet
  if outlet.failure or outlet.isBusy or not self.isSecure or self.ahead > 0 or data == "" then
    return 0, outlet.failure or nil
  end
  local offset = self:sendSlice(data, 0)
  if outlet.isBusy or outlet.failure then
    self.ahead = offset
    return 0, outlet.failure or nil
  end
  self.isWriting = offset < #data
  return offset
end

---@private
---@param step fun() called once the handshake has ended, and the system has all bytes so far
function Tls:whenReady(step)
  if self.onHandshake then
    self.heldWrite = function()
      self.outlet:whenIdle(step)
    end
  else
    self.outlet:whenIdle(step)
  end
end

function Tls:write(done, data, offset)
  local outlet = self.outlet
  offset, self.ahead, self.isWriting = offset + self.ahead, 0, true
  local function step()
    for _ = 1, MAX_STREAK do
      if outlet.isBusy then
        return outlet:whenIdle(step)
      elseif outlet.failure or offset == #data then
        self.isWriting = false
        return done(outlet.failure or nil)
      end
      offset = self:sendSlice(data, offset)
    end
    lowlevel.queueCompletion(step)
  end
  self:whenReady(step)
end

---@private
function Tls:sendClosingMessage()
  local bytes = not (self.outlet.failure or self.isClosed) and self.session:closingMessage()
  return bytes and self.outlet:send(bytes)
end

function Tls:shutdown(done)
  self:whenReady(function()
    self:sendClosingMessage()
    self.outlet:whenIdle(function()
      if self.outlet.failure then
        return done(self.outlet.failure)
      end
      self.lower:shutdown(done)
    end)
  end)
end

-- Closing

---@private
function Tls:release()
  local closed = errors.closed(self.what)
  self.isClosed, self.hasEnded, self.reader = true, true, false
  self.session:close()
  return self.onHandshake and self:endHandshake(closed)
end

--- After half of a write no closing message is sent, so the peer can tell that it was cut.
function Tls:close()
  if self.isClosed then
    return
  end
  local isWhole = self.isSecure and not self.isWriting and self.ahead == 0
  if isWhole and not handles.isStateClosing then
    self:sendClosingMessage()
  end
  local mustWait = isWhole and self.outlet.isBusy and not handles.isStateClosing
  self:release()
  if not mustWait then
    self.outlet.failure = errors.closed("write " .. self.name)
    return self.lower:close()
  end
  local timer = timers.new(true)
  local function closeLower()
    timer:close()
    self.lower:close()
  end
  timer:start(CLOSING_MS, closeLower)
  self.outlet:whenIdle(closeLower)
  self.lower:resume(self)
end

function Tls:cut()
  self.outlet.failure = errors.closed("write " .. self.name)
  self:release()
  self.lower:cut()
end

function Tls:countUnacknowledged()
  return self.lower:countUnacknowledged()
end

function Tls:findHangUp()
  return self.lower:findHangUp()
end

function Tls:findOwnAddress()
  return self.lower:findOwnAddress()
end

return Tls
