-- The protocol of an open WebSocket, on either side: messages, pings and the closing handshake.
--
-- Frames are read as they arrive, whatever the program is doing, until too many messages wait.
--
-- Two promises tell of the end. `peerGone` says that the peer will send no more messages: its close
-- has come, it has broken the protocol, or the connection is lost. `ended` says that the transport
-- has been closed. The closing handshake, at the foot of this file, leads from one to the other.

local Messages = require("microtask.io.transport").Messages
local Stall = require("microtask.io.transport").Stall
local Writer = require("microtask.io.transport").Writer
local closing = require "microtask.http.websocket.closing"
local errors = require("microtask.io.transport").errors
local hasHeadroom = require("microtask.io.transport").hasHeadroom
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local utf8 = require "utf8"
local wire = require "microtask.http.wire"

local await, race, realClock = microtask.await, microtask.Promise.race, lowlevel.realClock
local formatFrame, isAscii, readMessage = wire.formatFrame, wire.isAscii, wire.readMessage

local TEXT, BINARY, CLOSE, PING, PONG = 1, 2, 8, 9, 10
local MAX_WAITING_BYTES = 1024 * 1024
-- A chunk of this size may be part of a message that takes all the memory there is.
local LARGE_CHUNK_BYTES = 1024
-- RFC 6455 lets us answer only the newest ping, which bounds what a peer that never reads can cost.
local MAX_WAITING_PONGS = 1024
-- How long the peer may take to answer our close, or to take more of the bytes before it.
local MAX_SILENT_MS = 2000
-- How long our answer to the peer's close waits for the program to reply to what came before that.
local MAX_ANSWER_DELAY_MS = 500
local WEAK_VALUES = { __mode = "v" }

--- Fields that each message tests are false and not nil, which would send Lua on to the metatable.
---@class microtask.Link: microtask.Receiver, microtask.Successor
---@field writer microtask.Writer
---@field failure microtask.Error? why it did not end with a closing handshake
---@field peerGone microtask.Promise
---@field ended microtask.Promise
---@field package transport microtask.Connected
---@field package messages microtask.Messages
---@field package framer microtask.Framer? until it has ended, since it may hold much of a message
---@field package sockets microtask.WebSocket[] holds the one, weakly
---@field package pongs string[]|false those that wait, for as long as any are being sent
---@field package receiveCount integer how often a message has been asked for
---@field package hasToldEnd boolean? and one was asked for after the last
---@field package closeCode integer|false once the peer has gone
---@field package closeReason string?
---@field package refusal microtask.Error|false what sends reject with, once our close has been sent
---@field package isUnwanted boolean? the program has closed it
---@field package stall microtask.Stall? while a write waits
---@field package hasHungUp boolean?
---@field package resolvePeerGone function
---@field package resolveEnded function|false until the transport has been closed
local Link = { TEXT = TEXT, BINARY = BINARY }
local linkMeta = { __index = Link }

local function ignore() end

---@param transport microtask.Connected which nothing else reads or writes from now on
---@param isClient boolean
---@param maxMessageBytes number
---@param site string?
---@return microtask.Link
function Link.new(transport, isClient, maxMessageBytes, site)
  local what = "receive from the WebSocket " .. transport.name
  local self = setmetatable({
    what = what,
    transport = transport,
    framer = wire.newFramer(maxMessageBytes, isClient),
    messages = Messages.new(what, site),
    receiveCount = 0,
    sockets = setmetatable({}, WEAK_VALUES),
    closeCode = false,
    refusal = false,
    isFlowing = false,
  }, linkMeta)
  self.peerGone, self.resolvePeerGone = lowlevel.callOutside(microtask.Promise.withResolvers)
  self.ended, self.resolveEnded = lowlevel.callOutside(microtask.Promise.withResolvers)
  -- A send that is cancelled still finishes its frame, since it may be another client's broadcast.
  self.writer = Writer.new(transport)
  function self.writer.onStalled()
    self:cut(self.writer.failure)
  end
  return self
end

---@param input string what has come already
function Link:start(input)
  self:receive(input)
  self:flow()
end

--- Has the socket's `closeCode` and `closeReason` follow ours.
---@param socket microtask.WebSocket
function Link:publishTo(socket)
  self.sockets[1], socket.closeCode, socket.closeReason =
    socket, self.closeCode or nil, self.closeReason
end

---@private
function Link:flow()
  if self.resolveEnded and not self.isFlowing and self.messages.weight < MAX_WAITING_BYTES then
    self.transport:resume(self)
  end
end

---@param self microtask.Link
---@param fn function
---@return function protected cuts the connection if `fn` raises
local function protect(self, fn)
  return lowlevel.protect(fn, function(raised)
    self:cut(errors.fromRaised(self.what, raised))
  end)
end

--- Leaves to a completion what a callback of luv's must not do itself.
---@param self microtask.Link
---@param fn fun(self: microtask.Link, ...)
---@param ... any
local function queue(self, fn, ...)
  lowlevel.queueCompletion(protect(self, fn), self, ...)
end

--- The protocol's own work belongs to no scope and no realm.
---@param self microtask.Link
---@param fn fun(self: microtask.Link, ...)
---@param ... any
local function spawnAside(self, fn, ...)
  lowlevel.callOutside(microtask.spawn, protect(self, fn), self, ...)
end

-- Writing

--- A send that nobody awaits may fail in silence. Any peer can cause that; `receive` tells of it.
---@param owner table kept from being collected while the write waits
---@param opcode integer
---@param payload string
---@return microtask.Promise
function Link:send(owner, opcode, payload)
  local sent = self.refusal and lowlevel.noteSite(microtask.Promise.reject(self.refusal))
    or self.writer:write(owner, formatFrame(self.framer, opcode, payload))
  if sent ~= Writer.WRITTEN then
    sent:catch(ignore)
  end
  return sent
end

--- Sends the pongs that wait, until none is left.
---@param self microtask.Link
local function sendPongs(self)
  while self.pongs[1] and not self.refusal do
    local bytes = table.concat(self.pongs --[[@as string[] ]])
    self.pongs = {}
    pcall(await, self.writer:write(self, bytes))
  end
  self.pongs = false
end

-- Reading

---@private
---@param payload string
function Link:onPing(payload)
  if not self.pongs then
    self.pongs = {}
    queue(self, spawnAside, sendPongs)
  end
  self.pongs[math.min(#self.pongs + 1, MAX_WAITING_PONGS)] = formatFrame(self.framer, PONG, payload)
end

---@private
---@param opcode integer
---@param payload string
function Link:onMessage(opcode, payload)
  local messages = self.messages
  if opcode == TEXT and not (isAscii(payload) or utf8.len(payload)) then
    self:fail(closing.BAD_TEXT)
  elseif messages.weight >= MAX_WAITING_BYTES and self.isUnwanted then
    -- The program has closed it and does not read, and the peer's close is behind these messages.
    messages:finish(errors.closed(self.what))
  elseif not messages.hasEnded then
    messages:add(payload, opcode == TEXT and "text" or "binary")
  end
end

function Link:receive(chunk)
  local offset = 0 ---@type integer?
  while offset and not self.closeCode do
    local opcode, payload
    offset, opcode, payload = readMessage(self.framer, chunk, offset)
    if opcode == TEXT or opcode == BINARY then
      self:onMessage(opcode, payload)
    elseif opcode == PING then
      self:onPing(payload)
    elseif opcode == CLOSE then
      self:onClose(payload)
    elseif opcode and not offset then
      self:fail(opcode)
    end
  end
  if #chunk >= LARGE_CHUNK_BYTES and not hasHeadroom(#chunk) then
    self:finish(errors.fromRaised(self.what, "not enough memory"))
  elseif
    self.messages.weight >= MAX_WAITING_BYTES
    and not (self.isUnwanted or self.closeCode or self.hasHungUp)
  then
    self.transport:pause(self)
  end
end

--- After the peer's close this is only the peer going first, and it may still read our answer.
function Link:finish(failure)
  self.transport:pause(self)
  self:notePeerGone(closing.CUT, "", failure or self:describe(closing.CUT))
  if self.failure then
    queue(self, self.cut)
  end
end

--- A server looks at its WebSockets on each tick.
function Link:look(elapsedMs, idleTimeoutMs)
  self.stall = self.writer.current and (self.stall or Stall.new(idleTimeoutMs)) or nil
  if self.stall and self.stall:look(elapsedMs, self.writer:measureProgress()) then
    self:cut()
  end
  self:lookForHangUp()
end

--- While too many messages wait, nothing is read that could tell of the peer's end. After a FIN no
--- more is left than the system's buffer holds, so that is read.
function Link:lookForHangUp()
  local hangUp = self.resolveEnded and not self.isFlowing and self.transport:findHangUp()
  if hangUp == "reset" then
    self:cut()
  elseif hangUp and not self.closeCode then
    self.hasHungUp = true
    self.transport:resume(self)
  end
end

--- Raises for the caller of its caller if another is waiting.
---@param owner table kept from being collected while it waits
---@return microtask.Promise
function Link:nextMessage(owner)
  local messages = self.messages
  self.receiveCount = self.receiveCount + 1
  if messages.hasEnded and messages.weight == 0 then
    self.hasToldEnd = true
    self:beginClosing()
  elseif not self.isFlowing and not self.closeCode then
    self:flow()
  end
  return messages:receive(owner)
end

--- If the program is behind with its messages, awaits until it has asked for one after the last.
---@param patienceMs number how long it may take over each
function Link:waitForReader(patienceMs)
  if self.receiveCount == 0 or self.messages.weight == 0 then
    return
  end
  local stall = Stall.new(patienceMs)
  while not (self.hasToldEnd or stall:look(Stall.MS_BETWEEN_LOOKS, self.receiveCount)) do
    await(realClock:sleep(Stall.MS_BETWEEN_LOOKS))
  end
end

--- Whether a send or a receive has failed with that reason because the socket has ended.
---@param reason any
---@return boolean
function Link:hasCaused(reason)
  if not reason then
    return false
  end
  return reason == self.refusal or reason == self.failure or reason == self.writer.failure
end

-- Closing

---@private
---@param code integer
---@return microtask.Error
function Link:describe(code)
  return errors.new(self.what, table.unpack(closing.FAILURES[code]))
end

--- Only the first end counts.
---@private
---@param code integer
---@param reason string
---@param failure microtask.Error?
function Link:notePeerGone(code, reason, failure)
  if not self.closeCode then
    self.closeCode, self.closeReason, self.failure = code, reason, failure
    if self.sockets[1] then
      self:publishTo(self.sockets[1])
    end
    self.messages:finish(failure)
    lowlevel.queueCompletion(self.resolvePeerGone)
  end
end

--- The peer has broken the protocol. It is told why, and what else it sends is dropped.
---@private
---@param code integer
function Link:fail(code)
  self:notePeerGone(code, "", self:describe(code))
  queue(self, self.beginClosing)
end

--- The program cuts this wait short when it closes the socket, or has had every message.
---@param self microtask.Link
local function answerLater(self)
  pcall(await, realClock:timeout(MAX_ANSWER_DELAY_MS, await, self.ended))
  self:beginClosing()
end

---@private
---@param payload string
function Link:onClose(payload)
  local code, reason = closing.parse(payload)
  if not reason then
    return self:fail(code)
  end
  self:notePeerGone(code, reason)
  if self.messages.weight > 0 then
    queue(self, spawnAside, answerLater)
  else
    queue(self, self.beginClosing)
  end
end

--- A write that fails is no cause to stop, since the peer's close may have come, and be unread.
---@param self microtask.Link
---@param bytes string
local function exchangeCloses(self, bytes)
  pcall(await, self.writer:write(self, bytes))
  await(self.peerGone)
  if self.failure and self.resolveEnded then
    -- The peer may still be sending, and to close now would reset it before it had read our close.
    self.transport:shutdown(ignore)
    await(self.ended)
  end
end

--- While reading is paused, the peer's close may be behind messages that the program is taking.
---@param self microtask.Link
local function waitForStall(self)
  Stall.wait(MAX_SILENT_MS, function()
    local job, unacknowledged = self.writer:measureProgress()
    if self.isFlowing then
      return job, unacknowledged
    end
    return self.receiveCount, unacknowledged
  end)
end

--- The closing handshake. It keeps the loop alive.
---@param self microtask.Link
---@param payload string
local function closeGracefully(self, payload)
  local what = "close the WebSocket " .. self.transport.name
  lowlevel.own(self, self.cut, { what = what, endsWith = "state" })
  local bytes = table.concat(self.pongs or {}) .. formatFrame(self.framer, CLOSE, payload)
  await(microtask.group(function(group)
    await(race { group:spawn(exchangeCloses, self, bytes), group:spawn(waitForStall, self) })
    group:cancel()
  end))
  self:cut()
end

---@private
function Link:refuseSends()
  self.refusal = self.refusal or errors.closed("send to the WebSocket " .. self.transport.name)
end

--- Sends our close, after the messages so far, unless that has been done.
---@param code? integer unless the peer's close, or its fault, has decided that
---@param reason? string
function Link:beginClosing(code, reason)
  if self.refusal then
    return
  end
  self:refuseSends()
  local peersCode = self.closeCode
  local payload = peersCode and closing.format(peersCode) or closing.format(code, reason)
  spawnAside(self, closeGracefully, payload)
end

--- The same, for a program that may receive no more. So reading goes on, to find the peer's close.
---@param code integer
---@param reason? string
function Link:close(code, reason)
  self.isUnwanted = true
  self:beginClosing(code, reason)
  if not self.closeCode then
    self.transport:resume(self)
  end
end

function Link:goAway()
  self:beginClosing(closing.GOING_AWAY)
end

--- Closes the transport now. Unless the peer's close has come, that is a failure.
---@param failure? microtask.Error its cause, if that is known
function Link:cut(failure)
  local resolveEnded = self.resolveEnded
  if not resolveEnded then
    return
  end
  self.resolveEnded = false
  lowlevel.disown(self)
  self:refuseSends()
  self:notePeerGone(closing.CUT, "", failure or self:describe(closing.CUT))
  self.framer = nil
  self.writer:close()
  self.transport:close()
  resolveEnded()
end

return Link
