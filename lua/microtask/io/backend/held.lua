-- A descriptor or a folder that no transport owns. It is owned from before a thread of libuv's pool
-- opens it, and is released only while no thread is using it.

local failures = require "microtask.io.backend.failures"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local request = require "microtask.io.backend.requests"
local uv = require("microtask.io.backend.handles").uv

---@class microtask.Held
---@field name string for messages
---@field value any the result of its first request
---@field beforeRelease fun(value: any)? called once no thread is using it
---@field package release fun(value: any): boolean?, string?
---@field package isInUse boolean
---@field package isClosed boolean
local Held = {}
local heldMeta = { __index = Held, __close = lowlevel.close }

--- Some file systems report a failed write only now.
---@param self microtask.Held
local function releaseIfDue(self)
  local value = self.value
  if self.isClosed and value and not self.isInUse then
    self.value = nil
    if self.beforeRelease then
      self.beforeRelease(value)
    end
    failures.check("close " .. self.name, self.release(value))
  end
end

---@param self microtask.Held
local function close(self)
  self.isClosed = true
  releaseIfDue(self)
end

---@param name string
---@param release? fun(value: any): boolean?, string? by default it closes a descriptor
---@return microtask.Held
function Held.new(name, release)
  local self = { name = name, release = release or uv.fs_close, isInUse = false, isClosed = false }
  return lowlevel.own(setmetatable(self, heldMeta), close)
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

--- Awaits a request that opens it or uses it. One that has happened succeeds even if cancelled.
---@param what string
---@param call function of luv's
---@param ... any
---@return any result
function Held:request(what, call, ...)
  return microtask.await(request(what, { hasEffect = true, held = self }, call, ...))
end

---@return any value which the caller must release from now on
function Held:take()
  lowlevel.disown(self)
  return self.value
end

return Held
