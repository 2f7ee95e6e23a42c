-- A server's connection during its TLS handshake. One that fails is dropped in silence, since any
-- stranger can cause that.

local Tls = require "microtask.io.tls.transport"
local lowlevel = require "microtask.lowlevel"
local timers = require "microtask.io.backend.timers"

-- How long a client whose certificate was refused has to hear why.
local REFUSED_MS = 1000
-- How long a shutdown waits for a handshake to end.
local DRAINING_MS = 1000

local function ignore() end

---@class microtask.Handshake: microtask.Accepted
---@field private acceptor microtask.Acceptor
---@field private transport microtask.Connected
---@field private timer microtask.RealTimer?
---@field private tls microtask.Tls
---@field private protocol microtask.Protocol what follows the handshake
local Handshake = {}
local handshakeMeta = { __index = Handshake }

---@private
---@param failure microtask.Error?
function Handshake:onEnded(failure)
  local isWanted = self.acceptor.connections[self]
  if isWanted and failure and failure.code == "ECERT" then
    return self:waitForClient()
  elseif failure or not isWanted then
    return self:drop()
  end
  self.acceptor:replace(self, self.protocol(self.acceptor, self.tls))
end

--- In TLS 1.3 the client is writing already. Closing would reset the connection, and that write
--- would fail before the client had read the refusal.
---@private
function Handshake:waitForClient()
  local function finish()
    lowlevel.queueCompletion(self.acceptor.callInContext, self.drop, self)
  end
  self.timer = timers.new(true)
  self.timer:start(REFUSED_MS, finish)
  local sink = { what = self.tls.what, isFlowing = false, receive = ignore, finish = finish }
  self.transport:resume(sink)
end

---@private
function Handshake:drop()
  if self.timer then
    self.timer:close()
  end
  self.tls:close()
  self.acceptor:remove(self)
end

function Handshake:start()
  self.tls:shakeHands(true, function(failure)
    lowlevel.queueCompletion(self.acceptor.callInContext, self.onEnded, self, failure)
  end)
end

--- The client's request comes after the handshake, so a shutdown gives that a moment to end.
function Handshake:stop(stage)
  if stage == "cancelled" then
    self:drop()
  elseif stage == "draining" then
    self.tls:limitHandshake(DRAINING_MS)
  end
end

---@param shared microtask.TlsContext
---@param protocol microtask.Protocol
---@return microtask.Protocol
return function(shared, protocol)
  local context = shared:copy()
  return function(acceptor, transport)
    local self = { acceptor = acceptor, transport = transport, protocol = protocol }
    self.tls = Tls.new(transport, context)
    return setmetatable(self, handshakeMeta)
  end
end
