-- A listening socket. While it does not accept, new connections wait in the system's backlog.

local Readiness = require "microtask.io.backend.readiness"
local connections = require "microtask.io.backend.connections"
local failures = require "microtask.io.backend.failures"
local handles = require "microtask.io.backend.handles"
local lookups = require "microtask.io.backend.lookups"
local posix = require "microtask.io.posix"
local socket = require "microtask.io.backend.socket"
local timers = require "microtask.io.backend.timers"

-- The system lowers this to its own limit.
local BACKLOG = 65535
local MOST_ACCEPTED_AT_ONCE = 128
-- Nothing announces that a descriptor has become free, so accepting is tried again after this.
local RETRY_MS = 50

---@class microtask.Listener
---@field bound microtask.Address
---@field private handle any
---@field private readiness microtask.Readiness
---@field private retry microtask.RealTimer
---@field private onAccepted fun(transport: microtask.Connected)
---@field private isAccepting boolean
local Listener = {}
local listenerMeta = { __index = Listener }

---@param what string
---@param where microtask.ListenOptions
---@return any handle, string subject what to bind it to
local function newHandle(what, where)
  if where.path then
    return connections.newPipe(what, where.path), where.path
  end
  local host, family = lookups.findOwn(what, where.host)
  return failures.check(what, handles.new("tcp", family)), host
end

---@param what string
---@param isDone boolean?
---@param errno integer
local function checkErrno(what, isDone, errno)
  return isDone or error(failures.fromErrno(what, errno))
end

---@param what string
---@param handle any
---@param subject string
---@param where microtask.ListenOptions
---@return microtask.Address bound, microtask.Readiness
local function bind(what, handle, subject, where)
  if where.reusePort then
    checkErrno(what, posix.reusePort(handle:fileno()))
  elseif where.path and posix.isDeadSocket(subject) then
    -- A server that is killed leaves its file behind.
    handles.uv.fs_unlink(subject)
  end
  failures.check(what, handle:bind(subject, where.port))
  if not where.path then
    handle:keepalive(true, connections.KEEPALIVE_SECONDS)
  end
  local name = not where.path and failures.check(what, handle:getsockname())
  checkErrno(what, posix.listen(handle:fileno(), BACKLOG))
  local bound = name and { host = name.ip, port = name.port } or { path = where.path }
  return bound, Readiness.new(what, handle:fileno())
end

---@param where microtask.ListenOptions
---@param onAccepted fun(transport: microtask.Connected) called from the poller
---@return microtask.Listener listener which does not accept yet
function Listener.new(where, onAccepted)
  local what = "listen " .. connections.name(where)
  local handle, subject = newHandle(what, where)
  local ok, result, readiness = pcall(bind, what, handle, subject, where)
  if not ok then
    handles.close(handle)
    error(result, 0)
  end
  return setmetatable({
    bound = result,
    handle = handle,
    readiness = readiness,
    retry = timers.new(),
    onAccepted = onAccepted,
    isAccepting = false,
  }, listenerMeta)
end

---@param descriptor integer
---@param peer microtask.Address
---@return microtask.Connected
local function adopt(descriptor, peer)
  local client = handles.new(peer.path and "pipe" or "tcp")
  client:open(descriptor)
  if not peer.path then
    client:nodelay(true)
  end
  return socket.new(client, connections.name(peer), peer)
end

---@private
---@return microtask.Connected? transport
---@return boolean? hasFailed
function Listener:accept()
  local descriptor, hostOrErrno, port = posix.accept(self.handle:fileno())
  if not descriptor then
    return nil, hostOrErrno ~= nil
  end
  local peer = port and { host = hostOrErrno, port = port } or { path = self.bound.path }
  return (adopt(descriptor, peer))
end

function Listener:acceptSome()
  for _ = 1, MOST_ACCEPTED_AT_ONCE do
    local transport, hasFailed = self:accept()
    if not transport then
      return hasFailed and self:rest()
    end
    self.onAccepted(transport)
    if not self.isAccepting then
      return
    end
  end
end

--- Whether a client waits while accepting is paused, or descriptors are lacking.
---@return boolean
function Listener:isHoldingBack()
  return not self.isAccepting and posix.isReadable(self.handle:fileno())
end

--- Clients may come as fast as they are taken, so it stops at as many as can have been waiting.
---@return microtask.Connected[] waiting the oldest first
function Listener:takeBacklog()
  local waiting = {}
  for transport in self.accept, self do
    waiting[#waiting + 1] = transport
    if #waiting == BACKLOG then
      break
    end
  end
  return waiting
end

--- The socket stays readable while descriptors or memory are lacking, and would make the loop spin.
---@private
function Listener:rest()
  self:pause()
  self.retry:start(RETRY_MS, function()
    self:resume()
  end)
end

function Listener:resume()
  if not self.isAccepting then
    self.isAccepting = true
    self.retry:stop()
    self.readiness:start(function()
      self:acceptSome()
    end)
  end
end

function Listener:pause()
  self.isAccepting = false
  self.readiness:stop()
end

function Listener:close()
  self.isAccepting = false
  self.retry:close()
  self.readiness:close()
  handles.close(self.handle)
end

return Listener
