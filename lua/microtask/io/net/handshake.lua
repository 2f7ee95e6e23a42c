-- A server's connection during its TLS handshake. One that fails is dropped in silence, since any
-- stranger can cause that.

require("microtask.lowlevel").hideFrames()
local Tls = require "microtask.io.tls.transport"
local lowlevel = require "microtask.lowlevel"

---@class microtask.Handshake: microtask.Accepted
---@field private acceptor microtask.Acceptor
---@field private tls microtask.Tls
---@field private protocol microtask.Protocol what follows the handshake
local Handshake = {}
local handshakeMeta = { __index = Handshake }

---@private
---@param failure microtask.Error?
function Handshake:onEnded(failure)
  if failure or not self.acceptor.connections[self] then
    return self:drop()
  end
  self.acceptor:replace(self, self.protocol(self.acceptor, self.tls))
end

---@private
function Handshake:drop()
  self.tls:close()
  self.acceptor:remove(self)
end

function Handshake:start()
  self.tls:shakeHands(true, function(failure)
    lowlevel.queueCompletion(self.acceptor.callInContext, self.onEnded, self, failure)
  end)
end

--- There is no handler yet that a shutdown should wait for.
function Handshake:stop(stage)
  if stage == "cancelled" or stage == "draining" and not self.tls.isSecure then
    self:drop()
  end
end

---@param context microtask.TlsContext
---@param protocol microtask.Protocol
---@return microtask.Protocol
return function(context, protocol)
  return function(acceptor, transport)
    local self = { acceptor = acceptor, tls = Tls.new(transport, context), protocol = protocol }
    return setmetatable(self, handshakeMeta)
  end
end
