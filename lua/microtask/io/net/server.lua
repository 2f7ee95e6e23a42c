-- Servers: accepting connections, and running a handler for each.

require "microtask.claim"()
local address = require "microtask.io.net.address"
local check = require "microtask.check"
local driver = require("microtask.core").driver
local errors = require "microtask.io.errors"
local handles = require "microtask.io.backend.handles"
local microtask = require "microtask"
local poller = require "microtask.poller"
local socket = require "microtask.io.backend.socket"
local streams = require "microtask.io.stream"

local await, uv = microtask.await, poller.uv

-- The system lowers this to its own limit.
local BACKLOG = 65535

---@class microtask.Server: microtask.Wait
---@field port integer?
---@field host string?
---@field path string?
---@field package handle any
---@field package leaveScope fun()?
local Server = {}
local serverMeta = { __name = "Server", __index = Server }

--- Stops accepting. Handlers that are running go on.
function Server:close()
  check.self("close", self, serverMeta)
  handles.close(self.handle)
  poller.endWait(self)
  return self.leaveScope and self.leaveScope()
end

serverMeta.__close = Server.close

--- Writes that the handler did not await still reach the client.
---@param handler function
---@param stream microtask.Stream
local function serve(handler, stream)
  local _ <close> = stream
  await(microtask.spawn(handler, stream))
  await(streams.flushed(stream))
end

---@param handler function
---@param stream microtask.Stream
local function startHandler(handler, stream)
  if microtask.isCancelled() then
    stream:close()
    return
  end
  local served = microtask.spawn(serve, handler, stream)
  served:catch(driver.essential(function(reason)
    local isCancelled, cancellation = microtask.isCancelled()
    if not (isCancelled and rawequal(reason, cancellation)) then
      microtask.reportSuppressed(served)
    end
  end))
end

--- Out of descriptors, libuv itself drops the connections that it cannot take, and goes on.
---@param self microtask.Server
---@return microtask.Stream?
local function accept(self)
  local client = handles.adopt(self.path and uv.new_pipe() or uv.new_tcp())
  if not self.handle:accept(client) then
    return handles.close(client)
  end
  local peer = not self.path and client:nodelay(true) and client:getpeername()
  local name = peer and address.name(peer.ip, peer.port) or self.path or "a client that has left"
  return socket.stream(client, "rw", name, self.site)
end

---@param self microtask.Server
---@param ok any
---@param message string?
---@return any ok
local function succeed(self, ok, message)
  if not ok then
    handles.close(self.handle)
    error(errors.fromLuv(self.what, message or ""))
  end
  return ok
end

---@param self microtask.Server
---@param host string
---@param port integer
local function bindPort(self, host, port)
  self.what = "listen " .. address.name(host, port)
  self.handle = handles.adopt(uv.new_tcp())
  local found = succeed(self, uv.getaddrinfo(host, nil, address.HINTS))
  succeed(self, self.handle:bind(found[1].addr, port))
  local bound = succeed(self, self.handle:getsockname())
  self.host, self.port = bound.ip, bound.port
  self.what = "listen " .. address.name(bound.ip, bound.port)
end

---@param self microtask.Server
---@param path string
local function bindPath(self, path)
  self.what, self.path = "listen " .. path, path
  address.checkSocketPath(self.what, path)
  self.handle = handles.adopt(uv.new_pipe())
  succeed(self, self.handle:bind(path))
end

--- The server is an operation of the current scope for as long as it is open.
---@param self microtask.Server
local function joinScope(self)
  microtask.cancellable(function(resolve)
    self.leaveScope = resolve
    poller.beginWait(self)
    return function()
      self:close()
    end
  end)
  if not self.leaveScope then
    self:close()
  end
end

---@param where microtask.Address
---@param handler fun(stream: microtask.Stream)
---@return microtask.Server
return function(where, handler)
  local self = setmetatable({ site = driver.callerSource() }, serverMeta)
  if where.path then
    bindPath(self, where.path)
  else
    bindPort(self, where.host or address.DEFAULT_HOST, math.tointeger(where.port) or 0)
  end
  local callInContext = driver.captureContext()
  local function onConnection(message)
    local stream = not message and accept(self)
    return stream and driver.queueCompletion(callInContext, startHandler, handler, stream)
  end
  succeed(self, self.handle:listen(BACKLOG, onConnection))
  joinScope(self)
  return self
end
