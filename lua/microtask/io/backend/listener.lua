-- A listening socket. While it does not accept, new connections wait in the system's backlog.

local Readiness = require "microtask.io.backend.readiness"
local connections = require "microtask.io.backend.connections"
local handles = require "microtask.io.backend.handles"
local listening = require "microtask.io.backend.listening"
local lowlevel = require "microtask.lowlevel"
local posix = require "microtask.io.posix"
local socket = require "microtask.io.backend.socket"

-- Nothing announces that a descriptor has become free, so accepting is tried again after this.
local RETRY_MS = 50

---@class microtask.Listener
---@field bound microtask.Address
---@field what string
---@field isShared boolean other servers may accept from the same socket, now or later
---@field private share integer how many clients it may take in the next turn, if so
---@field package handle any
---@field package readiness microtask.Readiness
---@field private retry microtask.Handle? the timer of a rest
---@field private onAccepted fun(transport: microtask.Connected)
---@field private isAccepting boolean
local Listener = {}
local listenerMeta = { __index = Listener }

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
  local handle, bound
  if where.descriptor then
    handle, bound = listening.copy(where.descriptor)
  else
    handle, bound = listening.bind("listen", where)
  end
  local what = "listen " .. connections.name(bound)
  local ok, readiness = pcall(Readiness.new, what, handle:fileno())
  if not ok then
    handles.close(handle)
    error(readiness, 0)
  end
  local self = {
    bound = bound,
    what = what,
    isShared = where.descriptor ~= nil,
    share = 1,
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

---@private
---@param most number
function Listener:acceptUpTo(most)
  repeat
    local transport, hasFailed = self:accept()
    if not transport then
      if hasFailed then
        self:rest()
      end
      return
    end
    self.onAccepted(transport)
    most = most - 1
  until most == 0 or not self.isAccepting or lowlevel.spendBudget()
end

--- Each server of a shared socket is woken for a client, and the first would take a whole burst. So
--- it takes one in a turn, and one more in each turn for as long as the others leave some.
---@private
function Listener:acceptShare()
  local descriptor = self.handle:fileno()
  -- Whether the socket blocks is shared too, and another process may have changed that.
  posix.stopBlocking(descriptor)
  self:acceptUpTo(self.share)
  if self.isAccepting and posix.isReadable(descriptor) then
    self.share = self.share + 1
    -- The shortest sleep, of about 50 microseconds, lets a server that waits for this core run.
    handles.uv.sleep(0)
  else
    self.share = 1
  end
end

function Listener:acceptSome()
  if self.isShared then
    return self:acceptShare()
  end
  self:acceptUpTo(math.huge)
end

--- Whether a client waits while accepting is paused, or descriptors are lacking.
---@return boolean
function Listener:isHoldingBack()
  return not self.isAccepting and posix.isReadable(self.handle:fileno())
end

--- Clients may come as fast as they are taken, so it stops at as many as can have been waiting.
function Listener:takeBacklog()
  for _ = 1, listening.BACKLOG do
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
