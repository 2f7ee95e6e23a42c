-- A listening socket. While it does not accept, new connections wait in the system's backlog.

local Readiness = require "microtask.io.backend.readiness"
local connections = require "microtask.io.backend.connections"
local failures = require "microtask.io.backend.failures"
local handles = require "microtask.io.backend.handles"
local lookups = require "microtask.io.backend.lookups"
local lowlevel = require "microtask.lowlevel"
local posix = require "microtask.io.posix"
local socket = require "microtask.io.backend.socket"

-- The system lowers this to its own limit.
local BACKLOG = 65535
-- Nothing announces that a descriptor has become free, so accepting is tried again after this.
local RETRY_MS = 50

---@class microtask.Listener
---@field bound microtask.Address
---@field what string
---@field package handle any
---@field package readiness microtask.Readiness
---@field private retry microtask.Handle? the timer of a rest
---@field private onAccepted fun(transport: microtask.Connected)
---@field private isAccepting boolean
local Listener = {}
local listenerMeta = { __index = Listener }

---@generic T
---@param what string
---@param result T?
---@param errno integer
---@return T result
local function checkErrno(what, result, errno)
  return result or error(failures.fromErrno(what, errno))
end

--- The handle has no socket yet, since luv leaks one that it fails to make with a socket.
---@param what string
---@param handle any
---@param where microtask.ListenOptions
---@return microtask.Address bound, microtask.Readiness
local function bind(what, handle, where)
  local subject, family = where.path, nil
  if not subject then
    subject, family = lookups.findOwn(what, where.host)
  elseif posix.isDeadSocket(subject) then
    -- A server that is killed leaves its file behind.
    handles.uv.fs_unlink(subject)
  end
  if where.reusePort then
    handle:open(checkErrno(what, posix.newSharingSocket(family == "inet6")))
  end
  failures.check(what, handle:bind(subject, where.port))
  if not where.path then
    -- The sockets that it accepts inherit these.
    connections.setOptions(handle)
  end
  local name = not where.path and failures.check(what, handle:getsockname())
  checkErrno(what, posix.listen(handle:fileno(), BACKLOG))
  local bound = name and { host = name.ip, port = name.port } or { path = where.path }
  return bound, Readiness.new(what, handle:fileno())
end

---@param self microtask.Listener
local function close(self)
  self:pause()
  self.readiness:close()
  handles.close(self.handle)
end

--- It keeps the loop alive until `lowlevel.close` closes it.
---@param where microtask.ListenOptions
---@param onAccepted fun(transport: microtask.Connected) called from the poller
---@return microtask.Listener listener which does not accept yet
function Listener.new(where, onAccepted)
  local what = "listen " .. connections.name(where)
  local handle = where.path and connections.newPipe(what, where.path) or handles.new "tcp"
  local ok, result, readiness = pcall(bind, what, handle, where)
  if not ok then
    handles.close(handle)
    error(result, 0)
  end
  local self = {
    bound = result,
    what = "listen " .. connections.name(result),
    handle = handle,
    readiness = readiness,
    onAccepted = onAccepted,
    isAccepting = false,
  }
  local options = { what = self.what, endsWith = "state" }
  return lowlevel.own(setmetatable(self, listenerMeta), close, options)
end

---@param client any a new handle
---@param descriptor integer
---@param host string? with the port, unless there is a path
---@param port integer?
---@param path string?
---@return microtask.Connected
local function adopt(client, descriptor, host, port, path)
  client:open(descriptor)
  local peer = port and { host = host, port = port } or { path = path }
  return socket.new(client, connections.name(peer), peer)
end

--- A client that there is no memory for is dropped.
---@private
---@return microtask.Connected? transport
---@return boolean? hasFailed
function Listener:accept()
  local descriptor, hostOrErrno, port = posix.accept(self.handle:fileno())
  if not descriptor then
    return nil, hostOrErrno ~= nil
  end
  local hasHandle, client = pcall(handles.new, port and "tcp" or "pipe")
  if not hasHandle then
    handles.uv.fs_close(descriptor)
    return nil, true
  end
  local isAdopted, transport = pcall(adopt, client, descriptor, hostOrErrno, port, self.bound.path)
  if not isAdopted then
    handles.close(client)
    return nil, true
  end
  return transport
end

function Listener:acceptSome()
  repeat
    local transport, hasFailed = self:accept()
    if not transport then
      return hasFailed and self:rest()
    end
    self.onAccepted(transport)
  until not self.isAccepting or lowlevel.spendBudget()
end

--- Whether a client waits while accepting is paused, or descriptors are lacking.
---@return boolean
function Listener:isHoldingBack()
  return not self.isAccepting and posix.isReadable(self.handle:fileno())
end

--- Clients may come as fast as they are taken, so it stops at as many as can have been waiting.
function Listener:takeBacklog()
  for _ = 1, BACKLOG do
    local transport = self:accept()
    if not transport then
      return
    end
    self.onAccepted(transport)
  end
end

--- The socket stays readable while descriptors or memory are lacking, and would make the loop spin.
---@private
function Listener:rest()
  local retry = lowlevel.realClock:setTimeout(self.resume, RETRY_MS, self)
  self:pause()
  self.retry = retry
  retry:unref()
end

function Listener:resume()
  if not self.isAccepting then
    self.readiness:start(function()
      self:acceptSome()
    end, function()
      self:rest()
    end)
    self.isAccepting = true
  end
end

function Listener:pause()
  self.isAccepting = false
  self.readiness:stop()
  if self.retry then
    self.retry:cancel()
    self.retry = nil
  end
end

return Listener
