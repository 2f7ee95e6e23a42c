-- A channel between threads, as a program sees it. csrc/worker/threads/channel.h has what the
-- threads share. The object holds only this state's port, since the copier copies its fields.

local Receivers = require "microtask.worker.receivers"
local Senders = require "microtask.worker.senders"
local copies = require "microtask.worker.copies"
local functions = require "microtask.worker.functions"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local threads = require "microtask.worker.threads"

local check, isCancelled, spendBudget = lowlevel.check, microtask.isCancelled, lowlevel.spendBudget

--- Another thread can keep a loop of sends or receives from ever waiting, so they spend from the
--- turn's budget. Each is much cheaper than the system calls that the budget is made for.
local COST = 1 / 16

local MIN_COLLECTION_BYTES = 16 * 1024 * 1024
local NO_NIL = "a channel cannot carry nil"

--- A send has no result, so all that need not wait can share one promise. It is a shield's, so
--- that a cancellation which comes just after cannot make the send look as if it had failed.
local SENT = lowlevel.callOutside(microtask.shield, function() end)

---@class (private) microtask.ChannelEnd
---@field object microtask.WorkerChannel
---@field port microtask.Port
---@field receivers microtask.Receivers
---@field senders microtask.Senders

--- By port, and by object.
---@type table<any, microtask.ChannelEnd>
local ends = setmetatable({}, { __mode = "k" })

---@class microtask.WorkerChannel
---@operator len: integer
local Channel = {}
local channelMeta = {
  __name = "WorkerChannel",
  __index = Channel,
  __restore = { "microtask.worker.channel", "restore" },
}

local fewestBytes = 0

--- The collector does not see queued messages, and would be in no hurry to find the channels that
--- have been dropped. So it is run each time that they have doubled and grown by a whole heap.
local function findDropped()
  local bytes = threads.countQueuedBytes()
  local growth = bytes - 2 * fewestBytes
  if bytes < fewestBytes then
    fewestBytes = bytes
  elseif growth > MIN_COLLECTION_BYTES and collectgarbage "isrunning" then
    if growth > collectgarbage "count" * 1024 then
      collectgarbage()
      fewestBytes = threads.countQueuedBytes()
    end
  end
end

---@param self microtask.ChannelEnd
local function settleWaiters(self)
  if self.receivers.tickets.count > 0 then
    self.receivers:update()
  end
  if self.senders.waiting.count > 0 then
    self.senders:update()
  end
end

--- A port is not rung for what its own calls have done, so each of them ends with this.
---@param self microtask.ChannelEnd
local function update(self)
  if self.receivers.tickets.count > 0 or self.senders.waiting.count > 0 then
    lowlevel.callOutside(settleWaiters, self)
  end
end

threads.listenToPorts(function(port)
  update(ends[port])
end)

---@param self microtask.ChannelEnd
---@param promise microtask.Promise
---@param mustYield boolean it is to settle in a later turn, even if it could now
---@return microtask.Promise promise
local function afterWaiting(self, promise, mustYield)
  findDropped()
  if mustYield then
    threads.ring(self.port)
  else
    update(self)
  end
  return promise
end

--- Raises if the message cannot be copied.
---@param self microtask.ChannelEnd
---@param message any
---@return microtask.Packed? packed unless the channel has taken it
local function tryPut(self, message)
  local isTaken, packed = threads.tryPut(self.port, message)
  if isTaken then
    update(self)
    findDropped()
    return nil
  end
  return packed or copies.pack("message", message)
end

--- Cancelling it withdraws the message, unless that has been taken.
---@param message any
---@return microtask.Promise
---@nodiscard
function Channel:send(message)
  local own = ends[self]
  if not own or message == nil then
    check.self("send", self, channelMeta)
    check.that("send", 1, false, NO_NIL)
  end
  local mustYield = spendBudget(COST)
  local packed = (mustYield or isCancelled()) and copies.pack("message", message)
    or tryPut(own, message)
  return packed and afterWaiting(own, own.senders:wait(packed), mustYield) or SENT
end

---@param message any
---@return boolean isSent false if `send` would wait or reject
function Channel:trySend(message)
  check.self("trySend", self, channelMeta)
  check.that("trySend", 1, message ~= nil, NO_NIL)
  local packed = tryPut(ends[self], message)
  if packed then
    threads.discard(packed)
  end
  return not packed
end

--- Cancelling it takes no message.
---@return microtask.Promise message nil once the channel is closed and empty
---@nodiscard
function Channel:receive(...)
  local own = ends[self]
  if not own or ... then
    check.self("receive", self, channelMeta)
    check.noOptions("receive", 1, ...)
  end
  local mustYield = spendBudget(COST)
  local promise = not isCancelled() and own.receivers:receiveAtOnce(mustYield)
  if promise and own.senders.waiting.count == 0 then
    return promise
  end
  return afterWaiting(own, promise or own.receivers:wait(), mustYield)
end

---@return any message nil if there is none
function Channel:tryReceive()
  check.self("tryReceive", self, channelMeta)
  local own = ends[self]
  update(own)
  if #own.receivers.gate > 0 then
    return own.receivers.gate:tryReceive()
  end
  local ok, result = pcall(threads.take, own.port, functions.lookUp)
  update(own)
  if not ok then
    error(result, 0)
  end
  return result
end

--- Closes it for every thread.
function Channel:close()
  check.self("close", self, channelMeta)
  local own = ends[self]
  threads.closeChannel(own.port)
  update(own)
end

channelMeta.__close = Channel.close

---@param self microtask.WorkerChannel
---@return integer
function channelMeta.__len(self)
  local own = ends[self]
  update(own)
  return select(5, threads.look(own.port)) + #own.receivers.gate
end

local channel = {}

--- Gives the one object that this state has for the port.
---@param copy {port: microtask.Port}
---@return microtask.WorkerChannel
function channel.restore(copy)
  local port = copy.port
  if not ends[port] then
    local object = setmetatable({ port = port }, channelMeta)
    local own = { object = object, port = port }
    own.senders, own.receivers = Senders.new(port), Receivers.new(port)
    ends[object], ends[port] = own, own
    findDropped()
  end
  return ends[port].object
end

---@param capacity number
---@return microtask.WorkerChannel
function channel.new(capacity)
  return channel.restore { port = threads.openChannel(capacity) }
end

return channel
