-- Looking up names, connecting and listening.

require("microtask.lowlevel").hideFrames()
local errors = require "microtask.io.errors"
local failures = require "microtask.io.backend.failures"
local handles = require "microtask.io.backend.handles"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local requests = require "microtask.io.backend.requests"
local socket = require "microtask.io.backend.socket"

local uv = handles.uv

-- libuv cuts a longer path short, and says nothing. The smallest `sun_path` has 104 bytes.
local MAX_SOCKET_PATH = 103
-- The system lowers this to its own limit.
local BACKLOG = 65535
local HINTS, NUMBERS_ONLY = { socktype = "stream" }, { socktype = "stream", numerichost = true }

local connections = {}

---@param where microtask.Address
---@return string
function connections.name(where)
  return where.path or (where.host:find ":" and "[%s]:%d" or "%s:%d"):format(where.host, where.port)
end

--- An address in numbers needs no resolver, and so no thread.
---@param what string
---@param host string
---@return string[] addresses
function connections.lookup(what, host)
  local found = uv.getaddrinfo(host, nil, NUMBERS_ONLY)
    or microtask.await(requests.query(what, uv.getaddrinfo, host, nil, HINTS))
  local addresses, seen = {}, {}
  for _, entry in ipairs(found) do
    addresses[#addresses + 1] = not seen[entry.addr] and entry.addr or nil
    seen[entry.addr] = true
  end
  return addresses
end

---@param what string
---@param where microtask.Address
---@return any handle
local function newHandle(what, where)
  if where.path and #where.path > MAX_SOCKET_PATH then
    error(errors.new(what, "ENAMETOOLONG"))
  end
  return (handles.new(where.path and "pipe" or "tcp"))
end

---@param handle any
---@param where microtask.Address
---@param callback fun(message: string?)
---@return any request, string? message
local function beginConnecting(handle, where, callback)
  if where.path then
    return handle:connect(where.path, callback)
  end
  handle:nodelay(true)
  return handle:connect(where.host, where.port, callback)
end

---@param name string
---@param where microtask.Address whose host is in numbers
---@param own fun(transport: microtask.Transport): any makes what will close it
---@return microtask.Promise owner
function connections.connect(name, where, own)
  local wait = { what = "connect " .. name, site = lowlevel.callSite() }
  wait.promise = microtask.cancellable(function(resolve, reject)
    local handle = newHandle(wait.what, where)
    local function stop()
      lowlevel.endWait(wait)
      handles.close(handle)
    end
    local function onEnded(message)
      lowlevel.endWait(wait)
      if message or handle:is_closing() then
        stop()
        return reject(failures.fromLuv(wait.what, message or "ECANCELED"))
      end
      resolve(own(socket.new(handle, name)))
    end
    lowlevel.beginWait(wait)
    local request, message = beginConnecting(handle, where, function(message)
      lowlevel.queueCompletion(onEnded, message)
    end)
    if not handles.guard(request) then
      onEnded(message)
    end
    return stop
  end)
  return wait.promise
end

--- Out of descriptors, libuv itself drops the connections that it cannot take, and goes on.
---@param listener any
---@param path string?
---@return microtask.Transport?
local function accept(listener, path)
  local client = handles.new(path and "pipe" or "tcp")
  if not listener:accept(client) then
    return handles.close(client)
  end
  local peer = not path and client:nodelay(true) and client:getpeername()
  local name = peer and connections.name { host = peer.ip, port = peer.port }
    or path
    or "a client that has left"
  return socket.new(client, name)
end

---@param what string
---@param listener any
---@param where microtask.Address
---@param onConnection fun(message: string?)
---@return microtask.Address bound
local function bind(what, listener, where, onConnection)
  local bound = { path = where.path }
  if where.path then
    failures.check(what, listener:bind(where.path))
  else
    local found = failures.check(what, uv.getaddrinfo(where.host, nil, HINTS))
    failures.check(what, listener:bind(found[1].addr, where.port))
    local name = failures.check(what, listener:getsockname())
    bound.host, bound.port = name.ip, name.port
  end
  failures.check(what, listener:listen(BACKLOG, onConnection))
  return bound
end

---@param where microtask.Address
---@param onAccepted fun(transport: microtask.Transport) called from the poller
---@return microtask.Address bound, fun() stop
function connections.listen(where, onAccepted)
  local what = "listen " .. connections.name(where)
  local listener = newHandle(what, where)
  local function stop()
    handles.close(listener)
  end
  local ok, result = pcall(bind, what, listener, where, function(message)
    local transport = not message and accept(listener, where.path)
    if transport then
      onAccepted(transport)
    end
  end)
  if not ok then
    stop()
    error(result, 0)
  end
  return result, stop
end

return connections
