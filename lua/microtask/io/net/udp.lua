-- UDP sockets.

local Datagrams = require "microtask.io.backend.datagrams"
local Messages = require "microtask.io.net.messages"
local address = require "microtask.io.net.address"
local connections = require "microtask.io.backend.connections"
local errors = require "microtask.io.errors"
local lookups = require "microtask.io.backend.lookups"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local start = require "microtask.io.start"

local await, check = microtask.await, lowlevel.check

-- The system's buffer is full only for as long as the network takes to carry some of it away.
local RETRY_MS = 1

---@class microtask.UdpSocket
---@field host string
---@field port integer
---@field package datagrams microtask.Datagrams
---@field package messages microtask.Messages
local Udp = {}
local udpMeta = { __name = "UdpSocket", __index = Udp }

local udp = {}

---@param what string
---@return microtask.Error
local function newClosedError(what)
  return microtask.newError("ClosedError", what .. ": the socket is closed")
end

--- An IPv6 socket reaches an IPv4 host by its mapped address.
---@param what string
---@param host string
---@param isIPv6 boolean
---@return string address
local function findAddress(what, host, isIPv6)
  local found = lookups.find(what, host)
  for _, candidate in ipairs(found) do
    if (candidate:find ":" ~= nil) == isIPv6 then
      return candidate
    end
  end
  if not isIPv6 then
    error(errors.new(what, "EAFNOSUPPORT", "an IPv4 socket cannot reach an IPv6 host"))
  end
  return "::ffff:" .. found[1]
end

---@param self microtask.UdpSocket
---@param bytes string
---@param to microtask.Address
local function send(self, bytes, to)
  local what = "send " .. connections.name(to)
  local host = findAddress(what, to.host, self.datagrams.isIPv6)
  while true do
    lowlevel.checkpoint()
    if self.messages.failure then
      error(newClosedError(what))
    elseif self.datagrams:trySend(what, bytes, host, to.port) then
      break
    end
    await(lowlevel.realClock:sleep(RETRY_MS))
  end
  if lowlevel.spendBudget() then
    await(microtask.shield(microtask.nextTurn))
  end
end

---@param bytes string
---@param to microtask.Address
---@return microtask.Promise sent fulfilled once the system has the datagram
---@nodiscard
function Udp:send(bytes, to, ...)
  check.self("send", self, udpMeta)
  check.type("send", 1, bytes, "string")
  check.type("send", 2, to, "table")
  check.noOptions("send", 3, ...)
  return start(send, self, bytes, check.options("send", 2, to, address.HOST_AND_PORT))
end

---@return microtask.Promise<string> datagram its bytes, and its sender's address
---@nodiscard
function Udp:receive(...)
  check.self("receive", self, udpMeta)
  check.noOptions("receive", 1, ...)
  return (self.messages:receive(self))
end

function Udp:close(...)
  check.self("close", self, udpMeta)
  check.noOptions("close", 1, ...)
  lowlevel.close(self)
end

---@param self microtask.UdpSocket
function udpMeta.__close(self)
  self:close()
end

---@param self microtask.UdpSocket
local function close(self)
  self.datagrams:close()
  self.messages:close(newClosedError(self.messages.what))
end

---@param where microtask.Address
---@return microtask.UdpSocket
function udp.new(where)
  local datagrams = Datagrams.new(where)
  local bound = datagrams.bound
  local self = { host = bound.host, port = bound.port, datagrams = datagrams }
  self.messages =
    Messages.new(datagrams, "receive " .. connections.name(bound), lowlevel.callSite())
  return lowlevel.own(setmetatable(self, udpMeta), close)
end

return udp
