-- Connecting to one address.

local errors = require "microtask.io.errors"
local failures = require "microtask.io.backend.failures"
local handles = require "microtask.io.backend.handles"
local lowlevel = require "microtask.lowlevel"
local socket = require "microtask.io.backend.socket"

-- libuv cuts a longer path short, and says nothing. The smallest `sun_path` has 104 bytes.
local MAX_SOCKET_PATH = 103
-- After this much silence the system probes the peer, which may have vanished without a word.
local KEEPALIVE_SECONDS = 60
local CLOSES_UNWANTED = { discard = lowlevel.close }

local connections = {}

---@param handle any of TCP
function connections.setOptions(handle)
  handle:nodelay(true)
  handle:keepalive(true, KEEPALIVE_SECONDS)
end

---@param where microtask.Address
---@return string
function connections.name(where)
  return where.path or (where.host:find ":" and "[%s]:%d" or "%s:%d"):format(where.host, where.port)
end

---@param what string
---@param path string
---@return any handle
function connections.newPipe(what, path)
  if #path > MAX_SOCKET_PATH then
    error(errors.new(what, "ENAMETOOLONG"))
  end
  return (handles.new "pipe")
end

---@param handle any
---@param where microtask.Address
---@param callback fun(message: string?)
---@return any request, string? message
local function beginConnecting(handle, where, callback)
  if where.path then
    return handle:connect(where.path, callback)
  end
  connections.setOptions(handle)
  return handle:connect(where.host, where.port, callback)
end

---@param name string
---@param where microtask.Address whose host is in numbers
---@param wrap fun(transport: microtask.Connected): table makes the resource that will close it
---@return microtask.Promise resource
---@nodiscard
function connections.connect(name, where, wrap)
  local what = "connect " .. name
  return lowlevel.operation(what, function(resolve, reject)
    local handle = where.path and connections.newPipe(what, where.path) or handles.new "tcp"
    local function stop()
      handles.close(handle)
    end
    local function fail(reason)
      stop()
      reject(errors.fromRaised(what, reason))
    end
    local function onEnded(message)
      if message then
        return fail(failures.fromLuv(what, message))
      end
      resolve(wrap(socket.new(handle, name, where)))
    end
    local request, message = beginConnecting(handle, where, lowlevel.protect(onEnded, fail))
    if not request then
      onEnded(message)
    end
    return stop
  end, CLOSES_UNWANTED)
end

return connections
