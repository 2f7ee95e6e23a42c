-- The object that `net.listen` and `http.serve` give.

local Acceptor = require "microtask.io.transport.acceptor"
local afterHandshake = require "microtask.io.transport.handshake"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local tlsOptions = require "microtask.io.transport.tls.options"

local check = lowlevel.check

--- How a server speaks TLS now.
---@class (private) microtask.Secured
---@field context microtask.TlsContext
---@field alpn string[]? that it was made with
---@field prepare (fun(alpn: string[]?): problem: string?)? readies its protocol for those

---@class microtask.Server
---@field port integer?
---@field host string?
---@field path string?
---@field package acceptor microtask.Acceptor
---@field package secured microtask.Secured?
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

--- New connections use these options. Each context has its own key for session tickets, so no
--- client can resume its way past the new ones.
---@param options microtask.TlsOptions without `alpn`, it has the one that the server was made with
function Server:setTls(options, ...)
  check.self("setTls", self, serverMeta)
  check.type("setTls", 1, options, "table")
  check.noOptions("setTls", 2, ...)
  options = check.options("setTls", 1, options, tlsOptions.SERVER)
  local secured = self.secured or error("setTls: the server was made without 'tls'", 2)
  if self.acceptor.stage ~= "open" then
    error(microtask.newError("ClosedError", "setTls: the server is closed"))
  end
  options.alpn = options.alpn or secured.alpn
  local problem = secured.prepare and secured.prepare(options.alpn)
  check.that("setTls", 1, not problem, problem or "")
  local old = secured.context
  secured.context = tlsOptions.load(options, true):copy()
  old:close()
end

---@param options microtask.ListenOptions
---@param protocol microtask.Protocol
---@param prepare? fun(alpn: string[]?): problem: string? is asked before each `setTls`
---@return microtask.Server
return function(options, protocol, prepare)
  local tls, secured = options.tls, nil
  if tls then
    secured = { context = tlsOptions.load(tls, true):copy(), alpn = tls.alpn, prepare = prepare }
    protocol = afterHandshake(secured, protocol)
  end
  local acceptor = Acceptor.new(options, protocol)
  local bound = acceptor.listener.bound
  local self = { host = bound.host, port = bound.port, path = bound.path, acceptor = acceptor }
  self.secured = secured
  return setmetatable(self, serverMeta)
end
