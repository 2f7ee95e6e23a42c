-- Encrypted bytes on their way to the transport below. OpenSSL speaks when it must, even in the
-- middle of our writes, and nothing that it has said can be taken back or put in another order.

local errors = require "microtask.io.errors"

-- Only a peer that provokes replies and reads none can make this much wait behind a write.
local MAX_BACKLOG_BYTES = 64 * 1024

---@class microtask.Outlet
---@field isBusy boolean the system has yet to take some bytes
---@field failure microtask.Error|false why no more can be sent
---@field private lower microtask.Transport
---@field private backlog string
---@field private onIdle function|false
local Outlet = {}
local outletMeta = { __index = Outlet }

---@param lower microtask.Transport
---@return microtask.Outlet
function Outlet.new(lower)
  return setmetatable(
    { lower = lower, isBusy = false, failure = false, backlog = "", onIdle = false },
    outletMeta
  )
end

---@private
---@param failure microtask.Error?
function Outlet:onWritten(failure)
  local backlog, onIdle = self.backlog, self.onIdle
  self.isBusy, self.backlog, self.failure = false, "", self.failure or failure or false
  if backlog ~= "" then
    self:send(backlog)
  end
  if onIdle and not self.isBusy then
    self.onIdle = false
    onIdle()
  end
end

---@param bytes string
function Outlet:send(bytes)
  if self.failure then
    return
  elseif self.isBusy then
    self.backlog = self.backlog .. bytes
    self.failure = #self.backlog > MAX_BACKLOG_BYTES
      and errors.new("write " .. self.lower.name, "EPROTO", "the peer does not read TLS's replies")
    return
  end
  local offset, failure = self.lower:tryWrite(bytes)
  if failure then
    self.failure = failure
  elseif offset < #bytes then
    self.isBusy = true
    self.lower:write(function(writeFailure)
      self:onWritten(writeFailure)
    end, bytes, offset)
  end
end

---@param listener fun() called now, or when nothing is left to send. It replaces any other
function Outlet:whenIdle(listener)
  if not self.isBusy then
    return listener()
  end
  self.onIdle = listener
end

return Outlet
