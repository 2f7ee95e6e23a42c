-- One state's receivers of a channel between threads.
--
-- Only the core knows whether a receive has been abandoned, as one that lost a race has. So every
-- receive is really that of a local Channel, the gate, and has a ticket in the shared channel's
-- line. A message that is lent to this state is offered to the gate, and goes back if no receiver
-- takes it.
--
-- The gate sets abandoned receives aside, and we drop their tickets. To hear when the program comes
-- back to one, we leave the bell in the gate while there is no ticket. It is a thenable, so the
-- receive that takes it calls it, and then follows a new receive.

local copies = require "microtask.worker.copies"
local functions = require "microtask.worker.functions"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local threads = require "microtask.worker.threads"

local lookUp, take = functions.lookUp, threads.take

local WEAK_VALUES = { __mode = "v" }

---@class (private) microtask.Ticket: microtask.FifoEntry
---@field id integer
---@field endWait function

---@class microtask.Receivers
---@field tickets microtask.Fifo of `microtask.Ticket`
---@field strays any[] messages that a realm was given and never saw, which come before all others
---@field package port microtask.Port
---@field package gate microtask.Channel
---@field package bell table
---@field package needsBell boolean? a receive may have been set aside
---@field package promises table each ticket's, weakly. Its `canary` is gone after a collection
---@field package lastId integer
local Receivers = {}
local receiversMeta = { __index = Receivers }

---@param port microtask.Port
---@param receive fun(): microtask.Promise
---@return microtask.Receivers
function Receivers.new(port, receive)
  local self = { port = port, tickets = lowlevel.newFifo(), strays = {}, lastId = 0, bell = {} }
  self.gate, self.promises = microtask.Channel.new(1), setmetatable({}, WEAK_VALUES)
  -- The new receive has no scope. If the one that follows it is cancelled, it is abandoned.
  function self.bell.andThen(_, resolve)
    resolve(lowlevel.callOutside(receive))
  end
  return setmetatable(self, receiversMeta)
end

--- A receive that came back while others waited has no ticket, and takes the bell at once.
---@param self microtask.Receivers
local function leaveBell(self)
  local gate = self.gate
  local isNeeded = self.needsBell and self.tickets.count == 0
  while isNeeded and #gate == 0 do
    isNeeded = gate:trySend(self.bell)
  end
end

--- Takes out the bell, and any message that the core has put back because it dropped a job.
---@param self microtask.Receivers
local function clearGate(self)
  local gate = self.gate
  while #gate > 0 do
    local message = gate:tryReceive()
    if not rawequal(message, self.bell) then
      self.strays[#self.strays + 1] = message
    end
  end
end

---@param self microtask.Receivers
---@return microtask.Ticket[]
local function listTickets(self)
  local list, ticket = {}, self.tickets.next
  while ticket ~= self.tickets do
    ---@cast ticket -?
    list[#list + 1], ticket = ticket, ticket.next
  end
  return list
end

---@param self microtask.Receivers
---@param ticket microtask.Ticket
local function finish(self, ticket)
  self.tickets:remove(ticket)
  self.promises[ticket] = nil
  ticket.endWait()
end

---@param self microtask.Receivers
---@param ticket microtask.Ticket
local function drop(self, ticket)
  self.needsBell = true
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
  self.promises.canary = {}
  for _, ticket in ipairs(listTickets(self)) do
    if not self.promises[ticket] then
      drop(self, ticket)
    end
  end
end

---@param self microtask.Receivers
local function dropRejected(self)
  for _, ticket in ipairs(listTickets(self)) do
    local promise = self.promises[ticket]
    if promise and promise:status() == "rejected" then
      drop(self, ticket)
    end
  end
end

--- A message that cannot be made in this state, as for lack of a module, fails its receive.
---@param self microtask.Receivers
---@param reason any
---@return table thenable for the gate
local function newFailure(self, reason)
  return {
    andThen = function(_, _, reject)
      reject(reason)
      dropRejected(self)
      leaveBell(self)
    end,
  }
end

--- The gate has given a message to its oldest receive that is not abandoned.
---@param self microtask.Receivers
local function noteDelivery(self)
  local ticket = self.tickets.next --[[@as microtask.Ticket]]
  while ticket ~= self.tickets do
    local promise = self.promises[ticket]
    if promise and promise:status() == "fulfilled" then
      dropBefore(self, ticket)
      return finish(self, ticket)
    end
    ticket = ticket.next --[[@as microtask.Ticket]]
  end
  -- It went to one with no ticket, and so has used another's. They all join the line anew.
  local tickets = listTickets(self)
  for _, each in ipairs(tickets) do
    threads.unwait(self.port, each.id)
  end
  for _, each in ipairs(tickets) do
    threads.wait(self.port, each.id)
  end
end

---@param self microtask.Receivers
---@param packed microtask.Packed
local function offer(self, packed)
  local ok, message = pcall(copies.unpack, packed, true)
  if not ok then
    message = newFailure(self, message)
  end
  clearGate(self)
  local isTaken = self.gate:trySend(message) and self.gate:tryReceive() == nil
  if isTaken then
    noteDelivery(self)
  else
    dropBefore(self, nil)
  end
  threads.endLoan(self.port, packed, isTaken)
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
    clearGate(self)
    self.gate:close()
    dropBefore(self, nil)
  end
  leaveBell(self)
end

--- The operation only keeps the loop alive, and tells us of a cancellation. A handler of the
--- promise could not do that, since a receive that has one is never abandoned.
---@return microtask.Promise
function Receivers:wait()
  if not self.promises.canary then
    dropCollected(self)
  end
  self.lastId = self.lastId + 1
  local ticket = { id = self.lastId }
  threads.wait(self.port, ticket.id)
  clearGate(self)
  local promise = self.gate:receive()
  lowlevel.operation("receive from a channel between threads", function(resolve)
    ticket.endWait, self.promises[ticket] = resolve, promise
    self.tickets:push(ticket)
    return function()
      drop(self, ticket)
      leaveBell(self)
    end
  end)
  if not ticket.endWait then
    -- Its scope or its realm had ended, so the operation never began.
    threads.unwait(self.port, ticket.id)
    leaveBell(self)
  end
  return promise
end

---@return integer
function Receivers:countStrays()
  clearGate(self)
  leaveBell(self)
  return #self.strays
end

--- The message still goes through the gate, which takes it back if a realm never sees it.
---@param mustYield boolean it is to leave the shared channel's messages for a later turn
---@return microtask.Promise? promise nil if it has to wait
function Receivers:receiveAtOnce(mustYield)
  local gate, promise = self.gate, nil
  if #gate > 0 then
    clearGate(self)
  end
  if self.strays[1] ~= nil then
    promise = microtask.cancellable(function(resolve)
      resolve(table.remove(self.strays, 1))
    end)
  elseif self.tickets.count == 0 and not mustYield then
    local ok, message = pcall(take, self.port, lookUp)
    if not ok then
      message = newFailure(self, message)
    end
    promise = message ~= nil and gate:trySend(message) and gate:receive() or nil
  end
  if self.needsBell then
    leaveBell(self)
  end
  return promise
end

return Receivers
