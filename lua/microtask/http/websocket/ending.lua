-- How a WebSocket ends: by the closing handshake, by the peer's fault, or by a cut.
--
-- Two promises tell of the end. `peerGone` says that the peer will send no more messages: its close
-- has come, it has broken the protocol, or the connection is lost. `ended` says that the transport
-- has been closed. The closing handshake leads from one to the other.

local Stall = require("microtask.io.transport").Stall
local aside = require "microtask.http.websocket.aside"
local closing = require "microtask.http.websocket.closing"
local errors = require("microtask.io.transport").errors
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local pings = require "microtask.http.websocket.pings"

local await, race, realClock = microtask.await, microtask.Promise.race, lowlevel.realClock

-- How long the peer may take to answer our close, or to take more of the bytes before it.
local MAX_SILENT_MS = 2000
-- How long our answer to the peer's close waits for the program to reply to what came before that.
local MAX_ANSWER_DELAY_MS = 500

---@class microtask.LinkEnding
---@field code integer? once the peer has gone
---@field reason string?
---@field failure microtask.Error? why it did not end with a closing handshake
---@field isCut boolean? the transport has been closed
---@field peerGone microtask.Promise
---@field ended microtask.Promise
---@field package link microtask.Link
---@field package resolvePeerGone function
---@field package resolveEnded function
local Ending = {}
local endingMeta = { __index = Ending }

---@param link microtask.Link
---@return microtask.LinkEnding
function Ending.new(link)
  local self = setmetatable({ link = link }, endingMeta)
  self.peerGone, self.resolvePeerGone = lowlevel.callOutside(microtask.Promise.withResolvers)
  self.ended, self.resolveEnded = lowlevel.callOutside(microtask.Promise.withResolvers)
  return self
end

-- The peer's side

---@param self microtask.LinkEnding
---@param code integer
---@return microtask.Error
local function describe(self, code)
  return errors.new(self.link.what, table.unpack(closing.FAILURES[code]))
end

---@param self microtask.LinkEnding
local function tellPeerGone(self)
  self.resolvePeerGone()
  if self.link.onPeerGone then
    self.link.onPeerGone()
  end
end

--- Only the first end counts.
---@param self microtask.LinkEnding
---@param code integer
---@param reason string
---@param failure microtask.Error?
local function notePeerGone(self, code, reason, failure)
  if not self.code then
    self.code, self.reason, self.failure = code, reason, failure
    self.link:endInput(failure)
    aside.queue(self.link, tellPeerGone, self)
  end
end

--- The peer has broken the protocol. It is told why, and what else it sends is dropped.
---@param code integer
function Ending:onFault(code)
  notePeerGone(self, code, "", describe(self, code))
  aside.queue(self.link, self.sendClose, self)
end

--- The program cuts this wait short when it closes the socket, or has had every message.
---@param self microtask.LinkEnding
local function answerLater(self)
  pcall(await, realClock:timeout(MAX_ANSWER_DELAY_MS, await, self.ended))
  self:sendClose()
end

---@param payload string
function Ending:onClose(payload)
  local code, reason = closing.parse(payload)
  if not reason then
    return self:onFault(code)
  end
  notePeerGone(self, code, reason)
  if self.link:hasMessages() then
    aside.spawnLater(self.link, answerLater, self)
  else
    aside.queue(self.link, self.sendClose, self)
  end
end

--- After the peer's close this is only the peer going first, and it may still read our answer.
---@param failure microtask.Error?
function Ending:onInputEnded(failure)
  notePeerGone(self, closing.CUT, "", failure or describe(self, closing.CUT))
  if self.failure then
    aside.queue(self.link, self.cut, self)
  end
end

-- Our side

--- A write that fails is no cause to stop, since the peer's close may have come, and be unread.
---@param self microtask.LinkEnding
---@param bytes string
local function exchangeCloses(self, bytes)
  pcall(await, self.link:getOutput().writer:write(self, bytes))
  await(self.peerGone)
  if self.failure and not self.isCut then
    -- The peer may still be sending, and to close now would reset it before it had read our close.
    self.link.transport:shutdown(errors.ignore)
    await(self.ended)
  end
end

--- While reading is paused, the peer's close may be behind messages that the program is taking.
---@param link microtask.Link
local function waitForStall(link)
  Stall.wait(MAX_SILENT_MS, function()
    local job, unacknowledged = link:getOutput().writer:measureProgress()
    if link.isFlowing then
      return job, unacknowledged
    end
    return link.flow.receiveCount, unacknowledged
  end)
end

--- The closing handshake. It keeps the loop alive.
---@param self microtask.LinkEnding
---@param payload string
local function closeGracefully(self, payload)
  local link = self.link
  local what = "close the WebSocket " .. link.transport.name
  lowlevel.own(self, self.cut, { what = what, endsWith = "state" })
  local bytes = link:getOutput():formatClose(payload)
  await(microtask.group(function(group)
    await(race { group:spawn(exchangeCloses, self, bytes), group:spawn(waitForStall, link) })
    group:cancel()
  end))
  self:cut()
end

--- Sends our close, after the messages so far, unless that has been done.
---@param code? integer unless the peer's close, or its fault, has decided that
---@param reason? string
function Ending:sendClose(code, reason)
  local output = self.link:getOutput()
  if not output.refusal then
    output:refuseSends()
    pings.refuse(self.link)
    local payload = self.code and closing.format(self.code) or closing.format(code, reason)
    aside.spawn(self.link, closeGracefully, self, payload)
  end
end

--- Closes the transport now. Unless the peer's close has come, that is a failure.
---@param failure? microtask.Error its cause, if that is known
function Ending:cut(failure)
  if self.isCut then
    return
  end
  local output = self.link:getOutput()
  self.isCut = true
  lowlevel.disown(self)
  output:refuseSends()
  notePeerGone(self, closing.CUT, "", failure or describe(self, closing.CUT))
  output.writer:close()
  self.link.transport:close()
  self.resolveEnded()
end

return Ending
