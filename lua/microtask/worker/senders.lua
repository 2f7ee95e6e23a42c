-- One state's senders that wait at a channel between threads. Their messages wait in the shared
-- channel, where any thread may take them. It takes them in order, so one id tells which have gone.

local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local threads = require "microtask.worker.threads"

---@class (private) microtask.Sender: microtask.FifoEntry
---@field id integer
---@field resolve function
---@field reject function

---@class microtask.Senders
---@field waiting microtask.Fifo of `microtask.Sender`
---@field private port microtask.Port
---@field private lastId integer
local Senders = {}
local sendersMeta = { __index = Senders }

---@param port microtask.Port
---@return microtask.Senders
function Senders.new(port)
  return setmetatable({ port = port, waiting = lowlevel.newFifo(), lastId = 0 }, sendersMeta)
end

---@return microtask.Error
local function newClosedError()
  return microtask.newError("ClosedError", "the channel is closed")
end

--- A cancellation that comes after the message was taken is too late, and the send succeeds.
---@param packed microtask.Packed
---@return microtask.Promise
---@nodiscard
function Senders:wait(packed)
  self.lastId = self.lastId + 1
  local sender = { id = self.lastId }
  local promise = lowlevel.operation("send to a channel between threads", function(resolve, reject)
    if not threads.put(self.port, packed, sender.id) then
      return reject(newClosedError())
    end
    sender.resolve, sender.reject = resolve, reject
    self.waiting:push(sender)
    return function()
      local isWithdrawn = threads.unput(self.port, sender.id)
      if isWithdrawn then
        self.waiting:remove(sender)
      end
      return not isWithdrawn
    end
  end)
  threads.discard(packed)
  return promise
end

--- Settles the sends whose messages have been taken, and after a close the rest.
function Senders:update()
  local _, _, isClosed, sentId = threads.look(self.port)
  local waiting = self.waiting
  while waiting.count > 0 and (isClosed or waiting.next.id <= sentId) do
    local sender = waiting:take()
    if sender.id <= sentId then
      sender.resolve()
    else
      sender.reject(newClosedError())
    end
  end
end

return Senders
