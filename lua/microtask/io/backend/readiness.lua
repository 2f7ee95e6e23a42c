-- Hearing that a descriptor of our own is readable.

local failures = require "microtask.io.backend.failures"
local handles = require "microtask.io.backend.handles"
local lowlevel = require "microtask.lowlevel"

---@class microtask.Readiness
---@field private handle any
local Readiness = {}
local readinessMeta = { __index = Readiness }

---@param what string
---@param descriptor integer which must stay open until this is closed
---@return microtask.Readiness
function Readiness.new(what, descriptor)
  return setmetatable(
    { handle = failures.check(what, handles.new("poll", descriptor)) },
    readinessMeta
  )
end

---@param onReadable fun() called from the poller, on each turn while the descriptor is readable
---@param onError fun(raised: any) called if that raises
function Readiness:start(onReadable, onError)
  self.handle:start("r", lowlevel.protect(onReadable, onError))
end

function Readiness:stop()
  self.handle:stop()
end

function Readiness:close()
  handles.close(self.handle)
end

return Readiness
