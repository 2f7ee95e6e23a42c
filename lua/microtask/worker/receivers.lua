-- One state's receivers of a channel between threads.
--
-- Only the core knows whether a receive has been abandoned, as one that lost a race has. So every
-- receive is really that of a local Channel, the gate, and has a ticket in the shared channel's
-- line. A message that is lent to this state is offered to the gate, and goes back if no receiver
-- takes it. A receive that the gate passes over loses its ticket, and gets a new one if the program
-- comes back to it.

local copies = require "microtask.worker.copies"
local functions = require "microtask.worker.functions"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local threads = require "microtask.worker.threads"

local lookUp, take = functions.lookUp, threads.take

local WEAK = { __mode = "kv" }

---@class (private) microtask.Ticket: microtask.FifoEntry
---@field id integer
---@field endWait function

---@class microtask.Receivers
---@field tickets microtask.Fifo of `microtask.Ticket`, in the order of the gate's line
---@field gate microtask.Channel it keeps only the messages that a realm was given and never saw
---@field package port microtask.Port
---@field package links table each ticket's promise, and each promise's ticket, weakly. Its `canary`
--- is gone after a collection
---@field package lastId integer
local Receivers = {}
local receiversMeta = { __index = Receivers }

---@param self microtask.Receivers
---@param ticket microtask.Ticket
local function finish(self, ticket)
  self.tickets:remove(ticket)
  local promise = self.links[ticket]
  if promise then
    self.links[ticket], self.links[promise] = nil, nil
  end
  ticket.endWait()
end

---@param self microtask.Receivers
---@param ticket microtask.Ticket
local function drop(self, ticket)
  threads.unwait(self.port, ticket.id)
  finish(self, ticket)
end

--- Drops the tickets that are older than this one, or else all.
---@param self microtask.Receivers
---@param ticket microtask.Ticket?
local function dropBefore(self, ticket)
  local tickets = self.tickets
  while tickets.count > 0 and tickets.next ~= ticket do
    drop(self, tickets.next --[[@as microtask.Ticket]])
  end
end

--- A quiet channel must not keep a ticket for every race that it has lost. The gate lets go of
--- those receives by itself, so we find them after each cycle of the collector.
---@param self microtask.Receivers
local function dropCollected(self)
  self.links.canary = {}
  local ticket = self.tickets.next ---@type any
  while ticket ~= self.tickets do
    local following = ticket.next
    if not self.links[ticket] then
      drop(self, ticket)
    end
    ticket = following
  end
end

--- The operation only keeps the loop alive, and tells us of a cancellation. A handler of the
--- promise could not do that, since a receive that has one is never abandoned.
---@param self microtask.Receivers
---@param promise microtask.Promise a receive of the gate's
local function addTicket(self, promise)
  if not self.links.canary then
    dropCollected(self)
  end
  lowlevel.operation("receive from a channel between threads", function(resolve)
    self.lastId = self.lastId + 1
    local ticket = { id = self.lastId, endWait = resolve }
    self.links[ticket], self.links[promise] = promise, ticket
    self.tickets:push(ticket)
    threads.wait(self.port, ticket.id)
    return function()
      drop(self, ticket)
    end
  end)
end

--- It still has a ticket if the gate has passed it over only to keep its line short. It is not yet
--- back in that line, so it can be offered no message before the next turn.
---@param self microtask.Receivers
---@param promise microtask.Promise
local function rejoin(self, promise)
  if self.links[promise] then
    drop(self, self.links[promise])
  end
  addTicket(self, promise)
  threads.ring(self.port)
end

---@param port microtask.Port
---@return microtask.Receivers
function Receivers.new(port)
  local self = { port = port, tickets = lowlevel.newFifo(), lastId = 0 }
  self.gate, self.links = microtask.Channel.new(1), setmetatable({}, WEAK)
  lowlevel.onRejoin(self.gate, function(promise)
    rejoin(self, promise)
  end)
  return setmetatable(self, receiversMeta)
end

--- A message that cannot be made in this state, as for lack of a module, fails its receive.
---@param ok boolean
---@param result any the message, or why there is none
---@return any message or a thenable that rejects
local function orFailure(ok, result)
  if ok then
    return result
  end
  return {
    andThen = function(_, _, reject)
      reject(result)
    end,
  }
end

---@param self microtask.Receivers
---@param packed microtask.Packed
local function offer(self, packed)
  local taker = lowlevel.offer(self.gate, orFailure(pcall(copies.unpack, packed, true)))
  local ticket = self.links[taker]
  dropBefore(self, ticket)
  if ticket then
    finish(self, ticket)
  end
  threads.endLoan(self.port, packed, taker ~= nil)
end

--- Hands out the messages that have been lent to this state, and the news of the end.
function Receivers:update()
  local hasMail, hasEnded = threads.look(self.port)
  while hasMail do
    local packed = threads.borrow(self.port)
    if packed then
      offer(self, packed)
    end
    hasMail, hasEnded = threads.look(self.port)
  end
  if hasEnded then
    self.gate:close()
    dropBefore(self, nil)
  end
end

---@return microtask.Promise
---@nodiscard
function Receivers:wait()
  local promise = self.gate:receive()
  addTicket(self, promise)
  return promise
end

--- The message still goes through the gate, which takes it back if a realm never sees it.
---@param mustYield boolean it is to leave the shared channel's messages for a later turn
---@return microtask.Promise? promise nil if it has to wait
function Receivers:receiveAtOnce(mustYield)
  local gate = self.gate
  if #gate > 0 then
    return gate:receive()
  elseif self.tickets.count > 0 or mustYield then
    return nil
  end
  local message = orFailure(pcall(take, self.port, lookUp))
  return message ~= nil and gate:trySend(message) and gate:receive() or nil
end

return Receivers
