-- The object that `net.listen` and `http.serve` give.

local Acceptor = require "microtask.io.transport.acceptor"
local afterHandshake = require "microtask.io.transport.handshake"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local tlsOptions = require "microtask.io.transport.tls.options"

local check = lowlevel.check

---@class microtask.Server
---@field port integer?
---@field host string?
---@field path string?
---@field package acceptor microtask.Acceptor
local Server = {}
local serverMeta = { __name = "Server", __index = Server }

--- Stops accepting. Handlers that are running go on.
function Server:close(...)
  check.self("close", self, serverMeta)
  check.noOptions("close", 1, ...)
  self.acceptor:stop "closed"
end

---@param self microtask.Server
function serverMeta.__close(self)
  self:close()
end

--- Stops accepting. Cancelling it cancels the handlers, and it still waits for them to end.
---@return microtask.Promise ended fulfilled when the last handler has
function Server:shutdown(...)
  check.self("shutdown", self, serverMeta)
  check.noOptions("shutdown", 1, ...)
  return lowlevel.noteSite(microtask.spawn(Acceptor.drain, self.acceptor))
end

---@param options microtask.ListenOptions
---@param protocol microtask.Protocol
---@return microtask.Server
return function(options, protocol)
  if options.tls then
    protocol = afterHandshake(tlsOptions.load(options.tls, true), protocol)
  end
  local acceptor = Acceptor.new(options, protocol)
  local bound = acceptor.listener.bound
  local self = { host = bound.host, port = bound.port, path = bound.path, acceptor = acceptor }
  return setmetatable(self, serverMeta)
end
