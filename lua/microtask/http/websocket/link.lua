-- The protocol of an open WebSocket, on either side: messages, pings and the closing handshake.
--
-- Frames are read as they arrive, whatever the program is doing, until too many messages wait.

local Messages = require "microtask.io.messages"
local Writer = require "microtask.io.stream.writer"
local closing = require "microtask.http.websocket.closing"
local errors = require "microtask.io.errors"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local utf8 = require "utf8"
local wire = require "microtask.http.wire"

local formatFrame, isAscii, readMessage = wire.formatFrame, wire.isAscii, wire.readMessage

local TEXT, BINARY, CLOSE, PING, PONG = 1, 2, 8, 9, 10
local MAX_WAITING_BYTES = 1024 * 1024
-- RFC 6455 lets us answer only the newest ping, which bounds what a peer that never reads can cost.
local MAX_WAITING_PONGS = 1024
local WEAK_VALUES = { __mode = "v" }

---@class microtask.Link: microtask.Receiver
---@field transport microtask.Connected
---@field writer microtask.Writer
---@field messages microtask.Messages
---@field closeCode integer|false once the peer's close has come, or the connection has failed
---@field closeReason string?
---@field failure microtask.Error? why it did not end with a closing handshake
---@field refusal microtask.Error|false what sends reject with, once our close has been sent
---@field ended microtask.Promise fulfilled when the transport has been closed
---@field onPeerGone fun()? called once, when `closeCode` has been set
---@field receiveCount integer how often a message has been asked for
---@field hasToldEnd boolean? and one was asked for after the last
---@field closer microtask.WebSocket|false once the program has closed it
---@field private framer microtask.Framer
---@field private sockets microtask.WebSocket[] holds the one, weakly
---@field private pongs string[]
---@field private isPonging boolean
---@field private hasHungUp boolean?
---@field private isAnswerOwed boolean? the peer's close waits until its messages have been read
---@field private deadline microtask.RealTimer?
---@field private resolveEnded function|false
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
    pongs = {},
    isPonging = false,
    closeCode = false,
    refusal = false,
    closer = false,
    isFlowing = false,
  }, linkMeta)
  self.ended, self.resolveEnded = microtask.Promise.withResolvers()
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

-- Writing

--- The protocol's own frames belong to no scope, and their failure shows itself in other ways.
---@private
---@param bytes string
---@param onEnded fun(self: microtask.Link)
function Link:writeAside(bytes, onEnded)
  local function onSettled()
    onEnded(self)
  end
  onSettled = lowlevel.essential(onSettled)
  microtask.detach(function()
    self.writer:write(self, bytes):andThen(onSettled, onSettled)
  end)
end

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

---@private
function Link:sendPongs()
  local pongs = self.pongs
  self.pongs, self.isPonging = {}, #pongs > 0 and not self.refusal
  return self.isPonging and self:writeAside(table.concat(pongs), self.sendPongs)
end

-- Reading

---@private
---@param payload string
function Link:onPing(payload)
  self.pongs[math.min(#self.pongs + 1, MAX_WAITING_PONGS)] = formatFrame(self.framer, PONG, payload)
  if not self.isPonging then
    self.isPonging = true
    lowlevel.queueCompletion(self.sendPongs, self)
  end
end

---@private
---@param opcode integer
---@param payload string
function Link:onMessage(opcode, payload)
  local messages = self.messages
  if opcode == TEXT and not (isAscii(payload) or utf8.len(payload)) then
    self:fail(closing.BAD_TEXT)
  elseif self.closer and messages.weight >= MAX_WAITING_BYTES then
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
  if
    self.messages.weight >= MAX_WAITING_BYTES
    and not (self.closer or self.closeCode or self.hasHungUp)
  then
    self.transport:pause(self)
  end
end

--- After a whole closing handshake, this is only the peer going first.
function Link:finish(failure)
  self.transport:pause(self)
  if self.isAnswerOwed then
    return lowlevel.queueCompletion(self.answerClose, self)
  end
  self:noteEnd(closing.CUT, "", not self.closeCode and failure or self:describe(closing.CUT))
  lowlevel.queueCompletion(self.cut, self)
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
    self:answerClose()
  elseif not self.isFlowing and not self.closeCode then
    self:flow()
  end
  return messages:receive(owner)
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
function Link:noteEnd(code, reason, failure)
  if not self.closeCode then
    self.closeCode, self.closeReason, self.failure = code, reason, failure
    if self.sockets[1] then
      self:publishTo(self.sockets[1])
    end
    self.messages:finish(failure)
    lowlevel.queueCompletion(function()
      return self.onPeerGone and self.onPeerGone()
    end)
  end
end

--- The peer has broken the protocol. It is told why, and what else it sends is dropped.
---@private
---@param code integer
function Link:fail(code)
  self:noteEnd(code, "", self:describe(code))
  lowlevel.queueCompletion(self.close, self)
end

--- The answer waits a little for the messages before it to be read, so that they can be replied to.
---@private
---@param payload string
function Link:onClose(payload)
  local code, reason = closing.parse(payload)
  if not reason then
    return self:fail(code)
  end
  self:noteEnd(code, reason)
  self.isAnswerOwed = true
  if self.messages.weight > 0 and not self.refusal then
    self.deadline = closing.after(closing.MAX_ANSWER_DELAY_MS, self, self.answerClose)
  else
    lowlevel.queueCompletion(self.answerClose, self)
  end
end

---@private
function Link:answerClose()
  if self.isAnswerOwed then
    self.isAnswerOwed = false
    self:close()
    self.writer:whenIdle(function()
      lowlevel.queueCompletion(self.cut, self)
    end)
  end
end

--- Sends our close, after the messages so far, and gives the peer a while to finish.
---@param code? integer unless the peer's close, or its fault, has decided that
---@param reason? string
function Link:close(code, reason)
  if self.refusal then
    return
  end
  if #self.pongs > 0 then
    self:sendPongs()
  end
  self.refusal = errors.closed("send to the WebSocket " .. self.transport.name)
  if self.deadline then
    self.deadline:close()
  end
  self.deadline = closing.whenStalled(self, self.cut)
  local payload = self.closeCode and closing.format(self.closeCode --[[@as integer]])
    or closing.format(code, reason)
  self:writeAside(formatFrame(self.framer, CLOSE, payload), self.onCloseSent)
end

--- The same, for the program's own close. The timer keeps its socket until the handshake has ended.
---@param socket microtask.WebSocket
---@param code integer
---@param reason? string
function Link:closeFor(socket, code, reason)
  self.closer = socket
  self:close(code, reason)
  if self.resolveEnded and not self.closeCode then
    self.transport:resume(self)
  end
end

---@private
function Link:onCloseSent()
  if self.isAnswerOwed then
    self:answerClose()
  elseif self.failure and self.resolveEnded then
    self.transport:shutdown(ignore)
  end
end

function Link:goAway()
  self:close(closing.GOING_AWAY)
end

--- Closes the transport now. Unless the peer's close has come, that is a failure.
---@param failure? microtask.Error its cause, if that is known
function Link:cut(failure)
  local resolveEnded = self.resolveEnded
  if not resolveEnded then
    return
  end
  self.resolveEnded, self.isAnswerOwed = false, false
  self.refusal = self.refusal or errors.closed("send to the WebSocket " .. self.transport.name)
  self:noteEnd(closing.CUT, "", failure or self:describe(closing.CUT))
  if self.deadline then
    self.deadline:close()
  end
  self.writer:close()
  self.transport:close()
  resolveEnded()
end

return Link
