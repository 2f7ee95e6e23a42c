-- What every server does, whatever it speaks: accepting, counting its connections, and stopping.

local Listener = require "microtask.io.backend.listener"
local errors = require "microtask.io.errors"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"

--- How far a server has come in stopping. Each stage follows the one before.
---@alias microtask.Stage "open"|"closed"|"draining"|"cancelled"

--- What an acceptor needs of a connection, which calls `Acceptor:remove` once it has ended.
---@class microtask.Accepted
---@field start fun(self)
---@field stop fun(self, stage: microtask.Stage, reason: any) hears of each later stage

--- A connection that would run several handlers at once. Each but the first takes a client's room.
---@class microtask.Borrower: microtask.FifoEntry
---@field useLoan fun(self) it has been lent the room that it asked for

---@alias microtask.Protocol
---| fun(acceptor: microtask.Acceptor, transport: microtask.Connected): microtask.Accepted

local await = microtask.await

local RANKS = { open = 1, closed = 2, draining = 3, cancelled = 4 }

--- The acceptor whose handler has led to the running code.
local serving = microtask.AsyncLocal.new()

---@class microtask.Acceptor
---@field what string
---@field site string? the "file:line" that made the server
---@field listener microtask.Listener
---@field stage microtask.Stage
---@field callInContext fun(fn: function, ...): any calls as if from where the server was made
---@field onEnded fun()? called once it has stopped, and has no client left
---@field package protocol microtask.Protocol
---@field package reason any why it is cancelled
---@field connections table<microtask.Accepted, true> which only the acceptor changes
---@field package count integer of those
---@field package choreCount integer
---@field package maxConnections number
---@field package lentCount integer how much of that room is lent
---@field package borrowers microtask.Fifo that wait for some
---@field package waiting microtask.Fifo of the clients that are accepted, and not yet started
---@field package queueStart fun() has `startWaiting` called in a completion
---@field package ended microtask.Promise fulfilled once it has stopped, and has no client left
---@field package resolveEnded fun()
local Acceptor = {}
local acceptorMeta = { __index = Acceptor }

---@param self microtask.Acceptor
---@return boolean
local function hasRoom(self)
  return self.count + self.lentCount + self.waiting.count < self.maxConnections
end

---@param self microtask.Acceptor
---@return boolean
local function mayStartWaiting(self)
  return self.waiting.count > 0 and self.count + self.lentCount < self.maxConnections
end

--- A new client goes first, since a borrower has room for one handler anyway.
---@param self microtask.Acceptor
local function lendRoom(self)
  if hasRoom(self) and self:isCrowded() then
    self.listener:acceptSome()
  end
  while self.borrowers.count > 0 and hasRoom(self) do
    self.lentCount = self.lentCount + 1
    self.borrowers:take():useLoan()
  end
end

--- Follows each change in the number of clients, or in the stage.
---@param self microtask.Acceptor
local function update(self)
  if self.borrowers.count > 0 then
    lendRoom(self)
  end
  if mayStartWaiting(self) then
    self.queueStart()
  end
  if self.stage ~= "open" then
    local choreCount = self.stage == "cancelled" and 0 or self.choreCount
    if self.count + self.waiting.count + choreCount == 0 then
      lowlevel.disown(self)
      self.resolveEnded()
      if self.onEnded then
        self.onEnded()
      end
    end
  elseif hasRoom(self) then
    self.listener:resume()
  else
    self.listener:pause()
  end
end

---@param self microtask.Acceptor
local function startWaiting(self)
  while mayStartWaiting(self) do
    self:add(self.protocol, self.waiting:take().transport)
  end
  update(self)
end

---@param self microtask.Acceptor
---@param reason any
local function cancel(self, reason)
  self:stop("cancelled", reason)
end

--- No client may end the process, so a rejection that a handler leaves unhandled is contained.
---@param options microtask.ListenOptions
---@param protocol microtask.Protocol
---@return microtask.Acceptor
function Acceptor.new(options, protocol)
  local self = setmetatable({
    protocol = protocol,
    stage = "open",
    connections = {},
    count = 0,
    choreCount = 0,
    maxConnections = options.maxConnections or math.huge,
    lentCount = 0,
    borrowers = lowlevel.newFifo(),
    waiting = lowlevel.newFifo(),
    site = lowlevel.callSite(),
  }, acceptorMeta)
  self.callInContext = serving:run(self, lowlevel.captureContext, true)
  self.queueStart = lowlevel.callOutside(lowlevel.newCompletion, startWaiting, self)
  self.ended, self.resolveEnded = lowlevel.callOutside(microtask.Promise.withResolvers)
  self.listener = Listener.new(options, function(transport)
    self.waiting:push { transport = transport, previous = false, next = false }
    update(self)
  end)
  self.what = self.listener.what
  self.listener:resume()
  return lowlevel.own(self, cancel, { endsWith = "scope" })
end

--- A signal that stops the program raises its reason in whatever code has been running for long.
--- That may be ours, or that of a client whose scope was cancelled before, for another reason.
---@param self microtask.Acceptor
---@param reason any
---@return boolean
local function isOwnCancellation(self, reason)
  return self.stage == "cancelled" and reason ~= nil and rawequal(reason, self.reason)
end

--- Reports an error of the server's own code.
---@param reason any
function Acceptor:reportOwn(reason)
  if isOwnCancellation(self, reason) then
    return
  end
  local failed = lowlevel.noteSite(microtask.Promise.reject(reason), self.site)
  failed:catch(errors.ignore)
  microtask.reportSuppressed(failed)
end

--- Serves a client. If that cannot begin, the failure is reported and the client alone is lost.
---@param protocol microtask.Protocol
---@param transport microtask.Connected
function Acceptor:add(protocol, transport)
  if self.stage == "cancelled" then
    return transport:close()
  end
  local connection
  local ok, raised = pcall(self.callInContext, function()
    connection = protocol(self, transport)
    self.connections[connection], self.count = true, self.count + 1
    connection:start()
    if self.stage ~= "open" and self.connections[connection] then
      connection:stop(self.stage, self.reason)
    end
  end)
  if not ok then
    transport:close()
    self:remove(connection)
    self:reportOwn(errors.fromRaised("accept " .. transport.name, raised))
  end
end

---@param connection microtask.Accepted
function Acceptor:remove(connection)
  if self.connections[connection] then
    self.connections[connection], self.count = nil, self.count - 1
    update(self)
  end
end

--- A chore is work that takes no client's room. A shutdown waits for it, unless it is cancelled.
function Acceptor:beginChore()
  self.choreCount = self.choreCount + 1
end

function Acceptor:endChore()
  self.choreCount = self.choreCount - 1
  if self.stage ~= "open" then
    update(self)
  end
end

---@param borrower microtask.Borrower
---@return boolean isLent if not, it waits its turn for `useLoan`
function Acceptor:borrow(borrower)
  if self.maxConnections == math.huge then
    return true
  elseif self.borrowers.count == 0 and hasRoom(self) then
    self.lentCount = self.lentCount + 1
    update(self)
    return true
  elseif not borrower.previous then
    self.borrowers:push(borrower)
  end
  return false
end

---@param borrower microtask.Borrower
function Acceptor:stopAsking(borrower)
  self.borrowers:remove(borrower)
end

function Acceptor:giveBack()
  if self.maxConnections ~= math.huge then
    self.lentCount = self.lentCount - 1
    update(self)
  end
end

--- Whether a client or a borrower waits for room.
---@return boolean
function Acceptor:lacksRoom()
  return self.borrowers.count > 0 or self:isCrowded()
end

--- Has another object stand for the same client.
---@param connection microtask.Accepted
---@param successor microtask.Accepted
function Acceptor:replace(connection, successor)
  self.connections[successor] = true
  self.connections[connection] = nil
end

--- Whether it is draining while the socket stays open for other servers. Its clients then have
--- somewhere to go, and need only time to hear that they must.
---@return boolean
function Acceptor:isHandingOver()
  return self.stage == "draining" and self.listener.isShared
end

--- Whether a client waits that there is no room for.
---@return boolean
function Acceptor:isCrowded()
  return self.stage == "open" and self.listener:isHoldingBack()
end

--- Closes connections, from the first, for as long as their room is wanted.
---@param spare {close: fun(self)}[]
function Acceptor:makeRoom(spare)
  for _, connection in ipairs(spare) do
    if not self:lacksRoom() then
      return
    end
    connection:close()
    if self.stage == "open" and hasRoom(self) then
      self.listener:acceptSome()
    end
  end
end

---@param stage microtask.Stage one that has been reached already changes nothing
---@param reason? any
function Acceptor:stop(stage, reason)
  if RANKS[stage] <= RANKS[self.stage] then
    return
  elseif stage == "draining" and self.stage == "open" and not self.listener.isShared then
    -- To these clients the connection has been made, and they may have sent their requests.
    self.listener:takeBacklog()
  end
  self.stage, self.reason = stage, reason
  lowlevel.close(self.listener)
  while stage == "cancelled" and self.waiting.count > 0 do
    self.waiting:take().transport:close()
  end
  for connection in pairs(self.connections) do
    connection:stop(stage, reason)
  end
  update(self)
end

--- Stops accepting, and awaits the end of the last connection.
function Acceptor:drain()
  self:stop "draining"
  local hasEnded, cancellation = pcall(await, self.ended)
  if not hasEnded then
    self:stop("cancelled", cancellation)
    -- A handler that has called this would be waiting for its own end.
    if serving:get() ~= self then
      await(microtask.shield(await, self.ended))
    end
    error(cancellation, 0)
  end
end

--- Reports a handler's failure, unless that only repeats the cancellation of its scope or server.
---@param failed microtask.Promise
---@param scope microtask.CancelScope
function Acceptor:report(failed, scope)
  local _, reason = failed:status()
  local isCancelled, cancellation = scope:isCancelled()
  if not (isCancelled and rawequal(reason, cancellation) or isOwnCancellation(self, reason)) then
    microtask.reportSuppressed(failed)
  end
end

return Acceptor
