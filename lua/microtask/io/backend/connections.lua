-- Connecting to one address.

local errors = require "microtask.io.errors"
local failures = require "microtask.io.backend.failures"
local handles = require "microtask.io.backend.handles"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local socket = require "microtask.io.backend.socket"

-- libuv cuts a longer path short, and says nothing. The smallest `sun_path` has 104 bytes.
local MAX_SOCKET_PATH = 103

local connections = {
  --- After this much silence the system probes the peer, which may have vanished without a word.
  KEEPALIVE_SECONDS = 60,
}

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
  handle:nodelay(true)
  handle:keepalive(true, connections.KEEPALIVE_SECONDS)
  return handle:connect(where.host, where.port, callback)
end

---@param name string
---@param where microtask.Address whose host is in numbers
---@param own fun(transport: microtask.Transport): any makes what will close it
---@return microtask.Promise owner
function connections.connect(name, where, own)
  local wait = { what = "connect " .. name, site = lowlevel.callSite() }
  wait.promise = microtask.cancellable(function(resolve, reject)
    local handle = where.path and connections.newPipe(wait.what, where.path) or handles.new "tcp"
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
      resolve(own(socket.new(handle, name, where)))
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

return connections
