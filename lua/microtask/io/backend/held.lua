-- A descriptor or a folder that no transport owns. It is owned from before a thread of libuv's pool
-- opens it, and is released only while no thread is using it.

local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local requests = require "microtask.io.backend.requests"

---@class microtask.Held
---@field value any the result of its first request
---@field package release fun(value: any)
---@field package isInUse boolean?
---@field package isClosed boolean?
local Held = {}
local heldMeta = { __index = Held }

---@param self microtask.Held
local function releaseIfDue(self)
  if self.isClosed and self.value and not self.isInUse then
    self.release(self.value)
    self.value = nil
  end
end

---@param self microtask.Held
local function close(self)
  self.isClosed = true
  releaseIfDue(self)
end

---@param self microtask.Held
function heldMeta.__close(self)
  lowlevel.close(self)
end

---@param release fun(value: any)
---@return microtask.Held
function Held.new(release)
  return lowlevel.own(setmetatable({ release = release }, heldMeta), close)
end

--- A thread has returned, whether or not anybody still waits for it.
---@param result any
function Held:endUse(result)
  self.value, self.isInUse = self.value or result, false
  releaseIfDue(self)
end

function Held:beginUse()
  self.isInUse = true
end

--- Awaits a request that opens it or uses it.
---@param what string
---@param call function of luv's
---@param ... any
---@return any result
function Held:request(what, call, ...)
  local result = microtask.await(requests.use(what, self, call, ...))
  lowlevel.checkpoint()
  return result
end

---@return any value which the caller must release from now on
function Held:take()
  lowlevel.disown(self)
  return self.value
end

return Held
