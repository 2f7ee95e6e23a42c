-- Datagrams that have arrived and wait for `receive`. One stays here until the moment that a
-- `receive` is fulfilled with it, which is why one that is cancelled or abandoned loses none.

local errors = require "microtask.io.errors"
local lowlevel = require "microtask.lowlevel"

-- About what a message takes beside its bytes, so that empty ones count too.
local OVERHEAD_BYTES = 128

---@class microtask.Messages: microtask.Wait
---@field weight integer about how much memory the messages take
---@field failure microtask.Error? once it is closed
---@field package inbox microtask.Inbox
---@field package queue microtask.Fifo of tables with `bytes` and `sender`
---@field package queueDelivery fun()
local Messages = { onCancel = errors.ignore }
local messagesMeta = { __index = Messages }

--- Gives the `receive` that waits the oldest message, if there are both.
---@param self microtask.Messages
local function deliver(self)
  if self.queue.count > 0 and self.inbox:isWanted() then
    local message = self.queue:take()
    self.weight = self.weight - #message.bytes - OVERHEAD_BYTES
    self.inbox:resolve(message.bytes, message.sender)
  end
end

---@param what string
---@param site string?
---@return microtask.Messages
function Messages.new(what, site)
  local self = { what = what, site = site, queue = lowlevel.newFifo(), weight = 0 }
  self.queueDelivery = lowlevel.newCompletion(deliver, self)
  self.inbox = lowlevel.newInbox(setmetatable(self, messagesMeta))
  return self
end

---@param bytes string
---@param sender microtask.Address
function Messages:add(bytes, sender)
  self.queue:push { bytes = bytes, sender = sender, previous = false, next = false }
  self.weight = self.weight + #bytes + OVERHEAD_BYTES
  self.queueDelivery()
end

--- Drops the messages. A `receive` that nobody awaits has lost nothing, and so is not reported.
---@param failure microtask.Error
function Messages:close(failure)
  local promise = self.inbox:peek()
  if promise then
    promise:catch(errors.ignore)
  end
  self.queue, self.weight, self.failure = lowlevel.newFifo(), 0, failure
  self.inbox:reject(failure)
end

--- Serves a `receive` that has just begun, or begun again.
function Messages:onRejoin()
  local promise = self.failure and self.inbox:peek()
  if promise then
    lowlevel.noteSite(promise, self.site)
    self.inbox:reject(self.failure)
  else
    deliver(self)
  end
end

--- Raises for the caller of its caller if another is waiting.
---@param owner table kept from being collected while it waits
---@return microtask.Promise
---@nodiscard
function Messages:receive(owner)
  local promise = self.inbox:expect(owner)
  if not promise then
    error(self.what .. ": another receive is waiting; a socket has one reader at a time", 3)
  end
  self:onRejoin()
  return promise
end

return Messages
