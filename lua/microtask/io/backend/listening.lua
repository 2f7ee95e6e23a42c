-- Making a socket that listens, or a copy of one. Nothing here accepts.

local connections = require "microtask.io.backend.connections"
local errors = require "microtask.io.errors"
local failures = require "microtask.io.backend.failures"
local handles = require "microtask.io.backend.handles"
local lookups = require "microtask.io.backend.lookups"
local posix = require "microtask.io.posix"

-- The number of a socket that has been closed may have gone to any other file since.
local CLOSED_HINT = "; if it is from net.bind, keep that open until every server has started"

local listening = {
  -- The system lowers this to its own limit.
  BACKLOG = 65535,
}

--- The handle has no socket yet, since luv leaks one that it fails to make with a socket.
---@param what string
---@param handle any
---@param where microtask.ListenOptions
---@return microtask.Address bound
local function bind(what, handle, where)
  local subject, family = where.path, nil
  if not subject then
    subject, family = lookups.findOwn(what, where.host)
  elseif posix.isDeadSocket(subject) then
    -- A server that is killed leaves its file behind.
    handles.uv.fs_unlink(subject)
  end
  if where.reusePort then
    handle:open(failures.checkErrno(what, posix.newSharingSocket(family == "inet6")))
  end
  failures.check(what, handle:bind(subject, where.port))
  if not where.path then
    -- The sockets that it accepts inherit these.
    connections.setOptions(handle)
  end
  local name = not where.path and failures.check(what, handle:getsockname())
  failures.checkErrno(what, posix.listen(handle:fileno(), listening.BACKLOG))
  return name and { host = name.ip, port = name.port } or { path = where.path }
end

--- libuv removes the file of a Unix socket only for the handle that has bound it.
---@param what string
---@param handle any
---@param descriptor integer
---@param bound microtask.Address
---@return microtask.Address bound
local function copy(what, handle, descriptor, bound)
  local own = failures.checkErrno(what, posix.copyDescriptor(descriptor))
  local isOpen, message = handle:open(own)
  if not isOpen then
    handles.uv.fs_close(own)
    error(failures.fromLuv(what, message))
  elseif bound.port then
    connections.setOptions(handle)
  end
  return bound
end

---@param fill fun(what: string, handle: any, ...): microtask.Address
---@param what string
---@param handle any
---@param ... any
---@return any handle, microtask.Address bound
local function fillOrClose(fill, what, handle, ...)
  local ok, result = pcall(fill, what, handle, ...)
  if not ok then
    handles.close(handle)
    error(result, 0)
  end
  return handle, result
end

--- Raises an IOError. Closing the handle removes the file of a Unix socket.
---@param verb string for messages
---@param where microtask.ListenOptions|microtask.Address
---@return any handle, microtask.Address bound
function listening.bind(verb, where)
  local what = verb .. " " .. connections.name(where)
  local handle = where.path and connections.newPipe(what, where.path) or handles.new "tcp"
  return fillOrClose(bind, what, handle, where)
end

--- Raises an IOError. Closing the handle leaves the socket to its other holders.
---@param descriptor integer
---@return any handle, microtask.Address bound
function listening.copy(descriptor)
  local what = "listen on descriptor " .. descriptor
  local name, portOrErrno = posix.findListeningAddress(descriptor)
  if not name then
    local reason = portOrErrno and failures.fromErrno(what, portOrErrno)
      or errors.new(what, "EINVAL", "it is not a listening socket, of TCP or a Unix stream")
    reason.message = reason.message .. CLOSED_HINT
    error(reason)
  end
  local bound = portOrErrno and { host = name, port = portOrErrno } or { path = name }
  return fillOrClose(copy, what, handles.new(bound.port and "tcp" or "pipe"), descriptor, bound)
end

return listening
