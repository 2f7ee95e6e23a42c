-- What a WebSocket's flow does not send by itself: bytes that have to wait, pongs, and the close.
-- While any of those is on its way, the flow has no descriptor, so that nothing overtakes them.

local Writer = require("microtask.io.transport").Writer
local aside = require "microtask.http.websocket.aside"
local errors = require("microtask.io.transport").errors
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local wire = require "microtask.http.wire"

local await = microtask.await

local CLOSE, PONG = 8, 10
-- RFC 6455 lets us answer only the newest ping, which bounds what a peer that never reads can cost.
local MAX_WAITING_PONGS = 1024

---@class microtask.LinkOutput
---@field writer microtask.Writer
---@field refusal microtask.Error|false what sends reject with, once our close has been sent
---@field package link microtask.Link
---@field package hasTakenOver boolean the flow may not send
---@field package pongs string[]|false those that wait, for as long as any are being sent
local Output = {}
local outputMeta = { __index = Output }

---@param link microtask.Link
---@return microtask.LinkOutput
function Output.new(link)
  -- A send that is cancelled still finishes its frame, since it may be another client's broadcast.
  local writer = Writer.new(link.transport)
  function writer.onStalled()
    link:cut(writer.failure)
  end
  local hasTakenOver = not link.transport.shareDescriptor
  return setmetatable(
    { link = link, writer = writer, hasTakenOver = hasTakenOver, refusal = false, pongs = false },
    outputMeta
  )
end

---@param self microtask.LinkOutput
local function takeOverUntilIdle(self)
  self.hasTakenOver, self.link.flow.descriptor = true, nil
  self.writer:whenIdle(function()
    if not (self.refusal or self.writer.failure) then
      self.hasTakenOver, self.link.flow.descriptor = false, self.link.transport:shareDescriptor()
    end
  end)
end

--- A send that nobody awaits may fail in silence. Any peer can cause that; `receive` tells of it.
---@param owner table kept from being collected while the write waits
---@param bytes string
---@return microtask.Promise
function Output:write(owner, bytes)
  local sent = self.refusal and lowlevel.noteSite(microtask.Promise.reject(self.refusal))
    or self.writer:write(owner, bytes)
  if sent ~= Writer.WRITTEN then
    if not self.hasTakenOver then
      takeOverUntilIdle(self)
    end
    sent:catch(errors.ignore)
  end
  return sent
end

--- Sends the pongs that wait, until none is left.
---@param self microtask.LinkOutput
local function sendPongs(self)
  while self.pongs[1] and not self.refusal do
    local bytes = table.concat(self.pongs --[[@as string[] ]])
    self.pongs = {}
    pcall(await, self:write(self, bytes))
  end
  self.pongs = false
end

---@param payload string a ping's
function Output:answerPing(payload)
  if not self.pongs then
    self.pongs = {}
    aside.spawnLater(self.link, sendPongs, self)
  end
  local pong = wire.formatFrame(PONG, payload, self.link.flow.isClient)
  self.pongs[math.min(#self.pongs + 1, MAX_WAITING_PONGS)] = pong
end

function Output:refuseSends()
  self.hasTakenOver, self.link.flow.descriptor = true, nil
  self.refusal = self.refusal or errors.closed("send to the WebSocket " .. self.link.transport.name)
end

--- Gives our last bytes: the pongs that wait, and a close.
---@param payload string
---@return string
function Output:formatClose(payload)
  return table.concat(self.pongs or {}) .. wire.formatFrame(CLOSE, payload, self.link.flow.isClient)
end

return Output
