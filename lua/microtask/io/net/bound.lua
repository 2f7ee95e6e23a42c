-- What `net.bind` gives: a socket that listens, and leaves its clients for servers to accept.

local handles = require "microtask.io.backend.handles"
local listening = require "microtask.io.backend.listening"
local lowlevel = require "microtask.lowlevel"

local check = lowlevel.check

---@class microtask.BoundSocket: microtask.Address
---@field descriptor integer nil once it is closed
local Bound = {}
local boundMeta = { __name = "BoundSocket", __index = Bound }

--- A program may keep only the descriptor, as in a worker's arguments. If the collector closed the
--- socket, that number would come to name some other file. So this keeps each until it is closed.
---@type table<microtask.BoundSocket, any>
local openHandles = {}

---@param self microtask.BoundSocket
local function close(self)
  handles.close(openHandles[self])
  openHandles[self], self.descriptor = nil, nil
end

--- Servers that have a copy go on, but a Unix socket's file is removed.
function Bound:close(...)
  check.self("close", self, boundMeta)
  check.noOptions("close", 1, ...)
  lowlevel.close(self)
end

---@param self microtask.BoundSocket
function boundMeta.__close(self)
  self:close()
end

---@param where microtask.Address
---@return microtask.BoundSocket
return function(where)
  local handle, bound = listening.bind("bind", where)
  local self = setmetatable(bound, boundMeta) --[[@as microtask.BoundSocket]]
  self.descriptor = handle:fileno()
  lowlevel.setShared(openHandles, self, handle)
  return lowlevel.own(self, close)
end
