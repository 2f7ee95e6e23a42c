-- A server's connection during its TLS handshake. One that fails is dropped in silence, since any
-- stranger can cause that.

local Tls = require "microtask.io.transport.tls"
local errors = require "microtask.io.errors"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"

local await, realClock = microtask.await, lowlevel.realClock

-- How long a client whose certificate was refused has to hear why.
local REFUSED_MS = 1000
-- How long a shutdown waits for a handshake to end.
local DRAINING_MS = 1000

---@class (private) microtask.Handshake: microtask.Accepted
---@field acceptor microtask.Acceptor
---@field transport microtask.Connected
---@field tls microtask.Tls
---@field protocol microtask.Protocol what follows the handshake
---@field scope microtask.CancelScope
local Handshake = {}
local handshakeMeta = { __index = Handshake }

---@param transport microtask.Connected
---@return microtask.Promise ended
local function discardInput(transport)
  local what = "read " .. transport.name
  return lowlevel.operation(what, function(resolve)
    transport:resume { what = what, isFlowing = false, receive = errors.ignore, finish = resolve }
  end)
end

---@param self microtask.Handshake
local function run(self)
  self.scope = microtask.CancelScope.current() --[[@as microtask.CancelScope]]
  local acceptor, tls = self.acceptor, self.tls
  local isSecure, failure = pcall(tls.shakeHands, tls, true)
  if isSecure then
    acceptor:add(self.protocol, tls)
  else
    -- In TLS 1.3 a refused client is writing already. Closing would reset the connection, and that
    -- write would fail before the client had read the refusal.
    if failure.code == "ECERT" then
      pcall(await, realClock:timeout(REFUSED_MS, discardInput, self.transport))
    end
    tls:close()
  end
  acceptor:remove(self)
end

function Handshake:start()
  lowlevel.callOutside(lowlevel.spawnInScope, run, self)
end

--- The client's request comes after the handshake, so a shutdown gives that a moment to end.
function Handshake:stop(stage)
  if stage == "cancelled" then
    self.scope:cancel()
  elseif stage == "draining" then
    realClock:setTimeout(self.scope.cancel, DRAINING_MS, self.scope):unref()
  end
end

---@param secured {context: microtask.TlsContext} read for each client, since a renewal changes it
---@param protocol microtask.Protocol
---@return microtask.Protocol
return function(secured, protocol)
  return function(acceptor, transport)
    local self = { acceptor = acceptor, transport = transport, protocol = protocol }
    self.tls = Tls.new(transport, secured.context)
    return setmetatable(self, handshakeMeta)
  end
end
