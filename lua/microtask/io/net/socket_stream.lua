-- What the stream of a connection has beyond other streams: its addresses, and `startTls`.

local Tls = require "microtask.io.transport.tls"
local errors = require "microtask.io.errors"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local start = require "microtask.io.start"
local streams = require "microtask.io.stream"
local tlsOptions = require "microtask.io.transport.tls.options"

local check = lowlevel.check

---@class microtask.SocketStream: microtask.Stream
---@field transport microtask.Connected
---@field reader microtask.Reader
---@field writer microtask.Writer
---@field remoteAddress microtask.Address
---@field localAddress microtask.Address
---@field alpn string? the protocol that TLS has agreed on
---@field package hostName string? as `connect` was given it

---@class microtask.StartTlsOptions: microtask.TlsOptions
---@field server boolean? take the server's part

local socketStream = {}

---@param self microtask.SocketStream
---@param context microtask.TlsContext
---@param isServer boolean
---@param serverName string?
local function switchToTls(self, context, isServer, serverName)
  local tls = Tls.new(self.transport, context, serverName)
  self.transport:pause(self.reader)
  self.transport, self.reader.source, self.writer.sink = tls, tls, tls
  tls:shakeHands(isServer)
  self.alpn = tls.alpn
end

--- Awaits a handshake, after which the stream goes on over TLS. It is closed if that raises.
---@param self microtask.SocketStream
---@param context microtask.TlsContext
---@param isServer boolean
---@param serverName string?
---@return microtask.SocketStream self
function socketStream.secure(self, context, isServer, serverName)
  local ok, failure = pcall(switchToTls, self, context, isServer, serverName)
  if not ok then
    self:close()
    error(errors.fromRaised("TLS handshake with " .. self.name, failure), 0)
  end
  return self
end

--- Bytes that came before the handshake could be anyone's, and must never be read as the peer's.
---@param self microtask.SocketStream
---@return microtask.Error? refusal
local function findRefusal(self)
  local what = "start TLS with " .. self.name
  if self.closing then
    return errors.closed(what)
  elseif self.reader.buffer.size > 0 then
    return errors.new(what, "EPROTO", "plain bytes have arrived that were not read")
  elseif self.reader.hasEnded or self.writer.isShut or self.writer.failure then
    return errors.new(what, "ECONNRESET", "the connection has ended")
  end
end

local AS_CLIENT = check.extend(tlsOptions.CLIENT, { server = check.rules.type "boolean" })
local AS_SERVER = check.extend(tlsOptions.SERVER, { server = true })

---@param self microtask.SocketStream
---@param options? microtask.StartTlsOptions
---@return microtask.Promise self
---@nodiscard
local function startTls(self, options, ...)
  if not (streams.is(self) and self.startTls) then
    error("calling 'startTls' on bad self (a socket expected): call it with a colon", 2)
  end
  check.noOptions("startTls", 2, ...)
  local isServer = type(options) == "table" and options.server == true
  local given = check.options("startTls", 1, options, isServer and AS_SERVER or AS_CLIENT)
  local serverName, problem
  if not isServer then
    serverName, problem = tlsOptions.findServerName(given, self.hostName)
    check.that("startTls", 1, not problem, problem or "")
  end
  if self.reader:isWanted() or self.writer.current then
    error(("start TLS with %s: a read or a write is waiting"):format(self.name), 2)
  end
  local ok, result = pcall(tlsOptions.load, given, isServer)
  local refusal = findRefusal(self) or not ok and result
  if refusal then
    self:close()
    return lowlevel.noteSite(microtask.Promise.reject(refusal))
  end
  return start(socketStream.secure, self, result, isServer, serverName)
end

---@param transport microtask.Connected
---@param site string?
---@param hostName string? as `connect` was given it
---@return microtask.SocketStream
function socketStream.new(transport, site, hostName)
  ---@class microtask.SocketStream
  local self = streams.new(transport, site)
  self.remoteAddress, self.localAddress = transport.peer, transport:findOwnAddress()
  self.alpn, self.hostName, self.startTls = transport.alpn, hostName, startTls
  return self
end

return socketStream
