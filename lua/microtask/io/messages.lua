-- Messages that have arrived and wait for `receive`. One stays here until the moment that a
-- `receive` is fulfilled with it, which is why a cancelled one loses none.

local lowlevel = require "microtask.lowlevel"

-- About what a message takes beside its bytes, so that empty ones count too.
local OVERHEAD_BYTES = 128

---@class microtask.Messages: microtask.Wait
---@field weight integer about how much memory the messages take
---@field count integer
---@field hasEnded boolean
---@field package failure any
---@field package inbox microtask.Inbox
---@field package items table<integer, any> each message's bytes, and then its detail
---@field package first integer
---@field package queueDelivery fun()
local Messages = {}
local messagesMeta = { __index = Messages }

function Messages.onCancel() end

---@param self microtask.Messages
local function settle(self)
  local inbox, items, first = self.inbox, self.items, self.first
  local promise = (self.count > 0 or self.hasEnded) and inbox:peek()
  if not promise then
    return
  elseif self.count > 0 then
    local bytes, detail = items[first], items[first + 1]
    items[first], items[first + 1], self.count = nil, nil, self.count - 1
    self.first = self.count > 0 and first + 2 or 1
    self.weight = self.weight - #bytes - OVERHEAD_BYTES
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
  local self = { what = what, site = site, items = {}, first = 1, count = 0, weight = 0 }
  self.hasEnded, self.queueDelivery = false, lowlevel.newCompletion(settle, self)
  self.inbox = lowlevel.newInbox(setmetatable(self, messagesMeta))
  return self
end

---@param bytes string
---@param detail any what `receive` gives second
function Messages:add(bytes, detail)
  local place = self.first + 2 * self.count
  self.items[place], self.items[place + 1] = bytes, detail
  self.count, self.weight = self.count + 1, self.weight + #bytes + OVERHEAD_BYTES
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
  self.items, self.count, self.weight, self.hasEnded, self.failure = {}, 0, 0, true, failure
  self.inbox:reject(failure)
end

--- Raises for the caller of its caller if another is waiting.
---@param owner table kept from being collected while it waits
---@return microtask.Promise
function Messages:receive(owner)
  local promise = self.inbox:expect(owner)
  if not promise then
    error(self.what .. ": another receive is waiting; a socket has one reader at a time", 3)
  elseif self.count > 0 or self.hasEnded then
    settle(self)
  end
  return promise
end

return Messages
