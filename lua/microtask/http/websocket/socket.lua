-- The WebSocket that a program holds. A client's link refers to it weakly, so it can be collected.

local Writer = require("microtask.io.transport").Writer
local check = require("microtask.lowlevel").check
local closing = require "microtask.http.websocket.closing"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local pings = require "microtask.http.websocket.pings"
local utf8 = require "utf8"
local wire = require "microtask.http.wire"

local TEXT, BINARY = 1, 2
local ONE_MESSAGE = "a message is one string, so join the pieces"
local ONE_READER = ": another receive is waiting; a socket has one reader at a time"

---@param opcode integer
---@return fun(socket: any, payload: any): microtask.Promise?
local function newSender(opcode)
  local isCancelled, spendBudget = microtask.isCancelled, lowlevel.spendBudget
  return wire.newSender(opcode, isCancelled, spendBudget, Writer.waitForTurn, Writer.WRITTEN)
end

local sendText, sendBytes, takeMessage = newSender(TEXT), newSender(BINARY), wire.takeMessage

---@class microtask.WebSocket
---@field protocol string? the subprotocol that was agreed on
---@field closeCode integer? once it has ended: the peer's, 1005 if that gave none, or 1006 if cut
---@field closeReason string?
---@field link microtask.Link whose flow is the socket's item 0
local WebSocket = {}
local socketMeta = { __name = "WebSocket", __index = WebSocket }

---@param text string in UTF-8
---@param extra? string such as the kind that `receive` gives, which changes nothing
---@return microtask.Promise sent fulfilled once the system has it
function WebSocket:send(text, extra)
  if extra and extra ~= "text" then
    check.noOptions("send", 2, extra)
    check.that("send", 2, type(extra) ~= "string" or extra == "binary", ONE_MESSAGE)
  end
  local sent = sendText(self, text)
  if not sent then
    check.self("send", self, socketMeta)
    check.type("send", 1, text, "string")
    check.that("send", 1, false, "it is not UTF-8; sendBinary takes any bytes")
  end
  return sent --[[@as microtask.Promise]]
end

---@param bytes string
---@param extra? string as for `send`
---@return microtask.Promise sent
function WebSocket:sendBinary(bytes, extra)
  if extra and extra ~= "binary" then
    check.self("sendBinary", self, socketMeta)
    check.noOptions("sendBinary", 2, extra)
    check.that("sendBinary", 2, type(extra) ~= "string" or extra == "text", ONE_MESSAGE)
  end
  local sent = sendBytes(self, bytes)
  if not sent then
    check.self("sendBinary", self, socketMeta)
    check.type("sendBinary", 1, bytes, "string")
  end
  return sent --[[@as microtask.Promise]]
end

---@param extra? nil
---@return microtask.Promise<string?> message and "text" or "binary"; nil after a closing handshake
---@nodiscard
function WebSocket:receive(extra)
  if extra then
    check.self("receive", self, socketMeta)
    check.noOptions("receive", 1, extra)
  end
  local message = takeMessage(self)
  if not message then
    check.self("receive", self, socketMeta)
    error(self.link.what .. ONE_READER, 2)
  end
  return message
end

---@return microtask.Promise answered fulfilled when the peer's pong has come
---@nodiscard
function WebSocket:ping(...)
  check.self("ping", self, socketMeta)
  check.noOptions("ping", 1, ...)
  check.that("ping", 1, ... == nil, "a ping takes no data, since its own number finds its pong")
  return (pings.ask(self.link, self))
end

---@param code? integer 1000 by default
---@param reason? string
---@return microtask.Promise closed fulfilled when the connection has ended, in whatever way
function WebSocket:close(code, reason, ...)
  check.self("close", self, socketMeta)
  check.noOptions("close", 3, ...)
  code, reason = check.default(code, closing.NORMAL), check.default(reason, "")
  check.that(
    "close",
    1,
    closing.isCode(code),
    "1000 to 1003, 1007 to 1014, or 3000 to 4999 expected"
  )
  check.type("close", 2, reason, "string")
  local fits = #reason <= closing.MAX_REASON_BYTES and utf8.len(reason)
  check.that("close", 2, fits, "at most 123 bytes of UTF-8 expected")
  return (self.link:close(code, reason))
end

--- It does not wait, so it works where `await` does not. The handshake keeps the loop alive.
---@param self microtask.WebSocket
function socketMeta.__close(self)
  self:close()
end

---@param link microtask.Link
---@param protocol string?
---@return microtask.WebSocket
return function(link, protocol)
  local self = { [0] = link.flow, link = link }
  self.protocol = protocol
  link:publishTo(setmetatable(self, socketMeta))
  return self
end
