-- Datagrams that have arrived and wait for `receive`. One stays here until the moment that a
-- `receive` is fulfilled with it, which is why one that is cancelled or abandoned loses none.

local errors = require "microtask.io.errors"
local lowlevel = require "microtask.lowlevel"

-- Past this much, datagrams stay with the system, which drops what it has no room for.
local HIGH_WATER = 256 * 1024
-- About what a message takes beside its bytes, so that empty ones count too.
local OVERHEAD_BYTES = 128

---@class microtask.Messages: microtask.Wait
---@field failure microtask.Error? once it is closed
---@field package datagrams microtask.Datagrams
---@field package weight integer about how much memory the messages take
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

---@param datagrams microtask.Datagrams
---@param what string
---@param site string?
---@return microtask.Messages
function Messages.new(datagrams, what, site)
  local self =
    { datagrams = datagrams, what = what, site = site, queue = lowlevel.newFifo(), weight = 0 }
  self.queueDelivery = lowlevel.newCompletion(deliver, self)
  self.inbox = lowlevel.newInbox(setmetatable(self, messagesMeta))
  return self
end

---@param self microtask.Messages
---@param bytes string
---@param sender microtask.Address
local function add(self, bytes, sender)
  self.queue:push { bytes = bytes, sender = sender, previous = false, next = false }
  self.weight = self.weight + #bytes + OVERHEAD_BYTES
  self.queueDelivery()
  if self.weight >= HIGH_WATER then
    self.datagrams:pause()
  end
end

---@param self microtask.Messages
local function readOn(self)
  if not (self.datagrams.isReceiving or self.failure) and self.weight < HIGH_WATER then
    self.datagrams:resume(function(bytes, sender)
      add(self, bytes, sender)
    end)
  end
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
---@param self microtask.Messages
local function serve(self)
  local promise = self.failure and self.inbox:peek()
  if promise then
    lowlevel.noteSite(promise, self.site)
    self.inbox:reject(self.failure)
  else
    deliver(self)
  end
end

function Messages:onRejoin()
  readOn(self)
  serve(self)
end

--- Raises for the caller of its caller if another is waiting.
---@param owner table kept from being collected while it waits
---@return microtask.Promise
---@nodiscard
function Messages:receive(owner)
  readOn(self)
  local promise = self.inbox:expect(owner)
  if not promise then
    error(self.what .. ": another receive is waiting; a socket has one reader at a time", 3)
  end
  serve(self)
  return promise
end

return Messages
