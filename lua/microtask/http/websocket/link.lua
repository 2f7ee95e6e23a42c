-- An open WebSocket, on either side. Frames are read as they arrive, whatever the program is doing,
-- until too many messages wait.
--
-- What every message goes through is the link's flow, in csrc/http/websocket/. That calls the
-- methods here for the rest. Most WebSockets are idle for most of their lives, so a link makes its
-- `output` and its `ending` only when it first needs them.

local Ending = require "microtask.http.websocket.ending"
local Output = require "microtask.http.websocket.output"
local closing = require "microtask.http.websocket.closing"
local errors = require("microtask.io.transport").errors
local hasHeadroom = require("microtask.io.transport").hasHeadroom
local heartbeat = require "microtask.http.websocket.heartbeat"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local pings = require "microtask.http.websocket.pings"
local wire = require "microtask.http.wire"

local WEAK_VALUES = { __mode = "v" }

---@class microtask.Link: microtask.Receiver, microtask.Successor, microtask.Wait
---@field flow microtask.Flow which is also its item 0
---@field transport microtask.Connected
---@field onPeerGone fun()|false|nil called from a completion
---@field hasToldEnd boolean? a message has been asked for after the last
---@field pings microtask.LinkPings?
---@field package timer microtask.Handle? a client's, for its heartbeat
---@field package socket microtask.WebSocket? a server's, which lasts as long as its handler anyway
---@field package weakSocket microtask.WebSocket[]? holds a client's, so that it can be collected
---@field package output microtask.LinkOutput?
---@field package ending microtask.LinkEnding?
---@field package lastFailure microtask.Error? what `receive` rejects with after the last message
---@field package hasHungUp boolean?
local Link = {
  receive = wire.readFrames,
  onCancel = wire.putBack,
  onRejoin = wire.rejoin,
  onPong = pings.takePong,
}
local linkMeta = { __index = Link }

---@param transport microtask.Connected which nothing else reads or writes from now on
---@param isClient boolean
---@param maxMessageBytes number
---@param pingIntervalMs number
---@param site string?
---@return microtask.Link
function Link.new(transport, isClient, maxMessageBytes, pingIntervalMs, site)
  local self = setmetatable({
    what = "receive from the WebSocket " .. transport.name,
    site = site,
    transport = transport,
    isFlowing = false,
  }, linkMeta)
  local inbox = lowlevel.newInbox(self)
  self.flow = wire.newFlow(maxMessageBytes, pingIntervalMs, isClient, self, transport, inbox)
  self[0], self.flow.descriptor =
    self.flow, transport.shareDescriptor and transport:shareDescriptor()
  return self
end

---@return microtask.LinkOutput
function Link:getOutput()
  self.output = self.output or Output.new(self)
  return self.output
end

---@return microtask.LinkEnding
function Link:getEnding()
  self.ending = self.ending or Ending.new(self)
  return self.ending
end

--- Whether either side has sent its close, or the connection is lost.
---@return boolean
function Link:isClosing()
  return self.flow.isPeerGone or self.output ~= nil and self.output.refusal ~= false
end

---@param self microtask.Link
---@return boolean
local function isPaused(self)
  return not (self.isFlowing or self.ending and self.ending.isCut)
end

---@param self microtask.Link
local function readOn(self)
  if isPaused(self) and not self.flow.isFull then
    self.transport:resume(self)
  end
end

---@param input string what has come already
function Link:start(input)
  if self.flow.isClient then
    self.timer = heartbeat.startTimer(self)
  end
  self:receive(input)
  readOn(self)
end

--- Has the socket's `closeCode` and `closeReason` follow ours.
---@param socket microtask.WebSocket
function Link:publishTo(socket)
  if self.flow.isClient then
    self.weakSocket = setmetatable({ socket }, WEAK_VALUES)
  else
    self.socket = socket
  end
  if self.ending then
    socket.closeCode, socket.closeReason = self.ending.code, self.ending.reason
  end
end

-- Messages

--- Whether the program has yet to be given some. The inbox may hold one, for a moment.
---@return boolean
function Link:hasMessages()
  return not self.flow.isEmpty or self.flow.hasPosted and self.flow.inbox:peek() ~= nil
end

--- After the last message, gives the `receive` that waits nil, or the failure.
---@package
function Link:tellEnd()
  local promise = not self:hasMessages() and self.flow.inbox:peek()
  if promise and self.lastFailure then
    lowlevel.noteSite(promise, self.site)
    self.flow.inbox:reject(self.lastFailure)
  elseif promise then
    self.flow.inbox:resolve(nil)
  end
end

---@param self microtask.Link
---@param failure microtask.Error?
local function endMessages(self, failure)
  if not self.flow.hasEnded then
    self.flow.hasEnded, self.lastFailure = true, failure
    lowlevel.queueCompletion(self.tellEnd, self)
  end
end

--- The peer has gone, and the ending has the code for that.
---@param failure microtask.Error?
function Link:endInput(failure)
  self.flow.isPeerGone = true
  microtask.clearInterval(self.timer)
  local socket = self.socket or self.weakSocket and self.weakSocket[1]
  if socket then
    self:publishTo(socket)
  end
  endMessages(self, failure)
  pings.refuse(self, failure)
end

-- What the flow and the transport call

--- The program asks for a message, while reading is paused or the messages have ended.
---@package
function Link:onDemand()
  if self.flow.hasEnded and not self:hasMessages() then
    self.hasToldEnd = true
    self:getEnding():sendClose()
  elseif not self.flow.isPeerGone then
    readOn(self)
  end
end

--- A large chunk has been read, or too many messages wait.
---@package
---@param chunkBytes integer
function Link:checkRoom(chunkBytes)
  local flow = self.flow
  if not hasHeadroom(chunkBytes) then
    self:finish(errors.fromRaised(self.what, "not enough memory"))
  elseif flow.isFull and not (flow.isUnwanted or flow.isPeerGone or self.hasHungUp) then
    self.transport:pause(self)
  end
end

--- The program has closed it and does not read, and the peer's close is behind more messages.
---@package
function Link:onOverflow()
  endMessages(self, errors.closed(self.what))
end

---@package
---@param owner table
---@param bytes string of a frame, which could not be sent at once
---@return microtask.Promise
function Link:write(owner, bytes)
  return (self.output or self:getOutput()):write(owner, bytes)
end

---@package
---@param payload string
function Link:onPing(payload)
  self:getOutput():answerPing(payload)
end

---@package
---@param payload string
function Link:onClose(payload)
  self:getEnding():onClose(payload)
end

---@package
---@param code integer to close with
function Link:onFault(code)
  self:getEnding():onFault(code)
end

function Link:finish(failure)
  self.transport:pause(self)
  self:getEnding():onInputEnded(failure)
end

-- What the server and the program call

--- While too many messages wait, nothing is read that could tell of the peer's end. After a FIN no
--- more is left than the system's buffer holds, so that is read.
---@param self microtask.Link
local function lookForHangUp(self)
  local hangUp = isPaused(self) and self.transport:findHangUp()
  if hangUp == "reset" then
    self:cut()
  elseif hangUp and not self.flow.isPeerGone then
    self.hasHungUp = true
    self.transport:resume(self)
  end
end

function Link:look(elapsedMs, idleTimeoutMs)
  if self.output and self.output.writer:look(elapsedMs, idleTimeoutMs) then
    self:cut()
  end
  lookForHangUp(self)
  heartbeat.look(self, elapsedMs)
end

--- Whether a send, a receive or a ping has failed with that reason because the socket has ended.
---@param reason any
---@return boolean
function Link:hasCaused(reason)
  if not reason then
    return false
  end
  local output = self:getOutput()
  return reason == output.refusal
    or reason == output.writer.failure
    or reason == self:getEnding().failure
    or self.pings ~= nil and reason == self.pings.failure
end

--- The program may receive no more after this. So reading goes on, to find the peer's close.
---@param code integer
---@param reason? string
---@return microtask.Promise ended
function Link:close(code, reason)
  local ending = self:getEnding()
  self.flow.isUnwanted = true
  ending:sendClose(code, reason)
  if not self.flow.isPeerGone then
    self.transport:resume(self)
  end
  return ending.ended
end

function Link:goAway()
  self:getEnding():sendClose(closing.GOING_AWAY)
end

---@param failure? microtask.Error its cause, if that is known
function Link:cut(failure)
  self:getEnding():cut(failure)
end

return Link
