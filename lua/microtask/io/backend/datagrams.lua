-- A UDP socket of luv's.

local connections = require "microtask.io.backend.connections"
local errors = require "microtask.io.errors"
local failures = require "microtask.io.backend.failures"
local handles = require "microtask.io.backend.handles"
local lookups = require "microtask.io.backend.lookups"
local lowlevel = require "microtask.lowlevel"

---@class microtask.Datagrams
---@field bound microtask.Address
---@field isIPv6 boolean
---@field isReceiving boolean
---@field private handle any
local Datagrams = {}
local datagramsMeta = { __index = Datagrams }

---@param where microtask.Address
---@return microtask.Datagrams
function Datagrams.new(where)
  local what = "bind " .. connections.name(where)
  local host, family = lookups.findOwn(what, where.host)
  local handle = failures.check(what, handles.new "udp")
  failures.checkStart(what, handle, handle:bind(host, where.port))
  local name = handle:getsockname()
  local self = { handle = handle, isIPv6 = family == "inet6", isReceiving = false }
  self.bound = { host = name.ip, port = name.port }
  return setmetatable(self, datagramsMeta)
end

--- The socket is not connected, so the system tells it of no peer's failure. A datagram that there
--- is no memory for is dropped, as the system drops one that it has no room for.
---@param onDatagram fun(bytes: string, sender: microtask.Address) called from the poller
function Datagrams:resume(onDatagram)
  self.handle:recv_start(lowlevel.protect(function(_, bytes, sender)
    if bytes and sender then
      onDatagram(bytes, { host = sender.ip, port = sender.port })
    end
  end, errors.ignore))
  self.isReceiving = true
end

function Datagrams:pause()
  self.isReceiving = false
  self.handle:recv_stop()
end

--- Raises an IOError, unless the datagram is sent or merely has to wait.
---@param what string
---@param bytes string
---@param host string in numbers
---@param port integer
---@return boolean isSent
function Datagrams:trySend(what, bytes, host, port)
  local count, message, code = self.handle:try_send(bytes, host, port)
  return code ~= "EAGAIN" and failures.check(what, count, message) ~= nil
end

function Datagrams:close()
  handles.close(self.handle)
end

return Datagrams
