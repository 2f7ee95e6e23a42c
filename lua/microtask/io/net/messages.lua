-- Messages that have arrived and wait for `receive`. One stays here until the moment that a
-- `receive` is fulfilled with it, which is why a cancelled one loses none.
--
-- Usually each message is received before the next arrives. So the oldest has fields of its own,
-- and only those behind it pay for a place in a queue.

local lowlevel = require "microtask.lowlevel"

-- About what a message takes beside its bytes, so that empty ones count too.
local OVERHEAD_BYTES = 128

---@class microtask.Messages: microtask.Wait
---@field weight integer about how much memory the messages take
---@field hasEnded boolean
---@field package failure any
---@field package inbox microtask.Inbox
---@field package bytes string|false of the oldest message
---@field package detail any
---@field package later microtask.Fifo? of tables with `bytes` and `detail`
---@field package queueDelivery fun()
local Messages = {}
local messagesMeta = { __index = Messages }

function Messages.onCancel() end

--- Gives the `receive` that waits a message, or else the end.
---@param self microtask.Messages
local function settle(self)
  local inbox, bytes, detail = self.inbox, self.bytes, self.detail
  local promise = (bytes or self.hasEnded) and inbox:peek()
  if not promise then
    return
  elseif bytes then
    self.bytes, self.weight = false, self.weight - #bytes - OVERHEAD_BYTES
    if self.weight > 0 then
      local following = self.later:take()
      self.bytes, self.detail = following.bytes, following.detail
    end
    inbox:resolve(bytes, detail)
  elseif self.failure then
    lowlevel.noteSite(promise, self.site)
    inbox:reject(self.failure)
  else
    inbox:resolve(nil)
  end
end

---@param what string
---@param site string?
---@return microtask.Messages
function Messages.new(what, site)
  local self = { what = what, site = site, bytes = false, detail = false, weight = 0 }
  self.hasEnded, self.queueDelivery = false, lowlevel.newCompletion(settle, self)
  self.inbox = lowlevel.newInbox(setmetatable(self, messagesMeta))
  return self
end

---@param bytes string
---@param detail any what `receive` gives second
function Messages:add(bytes, detail)
  if self.bytes then
    self.later = self.later or lowlevel.newFifo()
    self.later:push { bytes = bytes, detail = detail, previous = false, next = false }
  else
    self.bytes, self.detail = bytes, detail
  end
  self.weight = self.weight + #bytes + OVERHEAD_BYTES
  self.queueDelivery()
end

--- After the messages so far, `receive` gives nil, or rejects with the failure.
---@param failure? any
function Messages:finish(failure)
  if not self.hasEnded then
    self.hasEnded, self.failure = true, failure
    self.queueDelivery()
  end
end

--- Drops the messages. A `receive` that nobody awaits has lost nothing, and so is not reported.
---@param failure any
function Messages:close(failure)
  local promise = self.inbox:peek()
  if promise then
    promise:catch(function() end)
  end
  self.bytes, self.later, self.weight = false, nil, 0
  self.hasEnded, self.failure = true, failure
  self.inbox:reject(failure)
end

--- Raises for the caller of its caller if another is waiting.
---@param owner table kept from being collected while it waits
---@return microtask.Promise
---@nodiscard
function Messages:receive(owner)
  local promise = self.inbox:expect(owner)
  if not promise then
    error(self.what .. ": another receive is waiting; a socket has one reader at a time", 3)
  elseif self.bytes or self.hasEnded then
    settle(self)
  end
  return promise
end

return Messages
