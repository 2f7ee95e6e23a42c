-- What every server does, whatever it speaks: accepting, counting its connections, and stopping.

local Listener = require "microtask.io.backend.listener"
local connections = require "microtask.io.backend.connections"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"

--- How far a server has come in stopping. Each stage follows the one before.
---@alias microtask.Stage "open"|"closed"|"draining"|"cancelled"

--- What an acceptor needs of a connection, which calls `Acceptor:remove` once it has ended.
---@class microtask.Accepted
---@field start fun(self)
---@field stop fun(self, stage: microtask.Stage, reason: any) hears of each later stage

---@alias microtask.Protocol
---| fun(acceptor: microtask.Acceptor, transport: microtask.Connected): microtask.Accepted

local RANKS = { open = 1, closed = 2, draining = 3, cancelled = 4 }

--- The acceptor whose handler has led to the running code.
local serving = microtask.AsyncLocal.new()

---@class microtask.Acceptor: microtask.Wait
---@field listener microtask.Listener
---@field stage microtask.Stage
---@field reason any why it is cancelled
---@field connections table<microtask.Accepted, true>
---@field callInContext fun(fn: function, ...) calls as if from where the server was made
---@field package protocol microtask.Protocol
---@field package count integer of the connections, with those that are only admitted
---@field package maxConnections number
---@field package backlog microtask.Connected[] the clients that a shutdown has yet to find room for
---@field package admitted table<microtask.Accepted, true> those that a completion has yet to start
---@field package onEnded table<function, true>
---@field package leaveScope fun()?
local Acceptor = {}
local acceptorMeta = { __index = Acceptor }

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
    maxConnections = options.maxConnections or math.huge,
    backlog = {},
    admitted = {},
    onEnded = {},
    site = lowlevel.callSite(),
  }, acceptorMeta)
  self.callInContext = serving:run(self, lowlevel.captureContext, true)
  self.listener = Listener.new(options, function(transport)
    self:admit(transport)
    self:recount(0)
  end)
  self.what = "listen " .. connections.name(self.listener.bound)
  self.listener:resume()
  lowlevel.beginWait(self)
  self.leaveScope = lowlevel.joinScope(function(reason)
    self:stop("cancelled", reason)
  end)
  return self
end

---@package
---@param transport microtask.Connected
function Acceptor:admit(transport)
  local connection = self.protocol(self, transport)
  self.count, self.admitted[connection] = self.count + 1, true
  lowlevel.queueCompletion(self.callInContext, self.addAdmitted, self, connection)
end

---@package
---@param connection microtask.Accepted
function Acceptor:addAdmitted(connection)
  if self.admitted[connection] then
    self.admitted[connection] = nil
    self:add(connection)
  end
end

--- It waits for no completion, since a realm that is closing runs none.
---@package
function Acceptor:dropUnstarted()
  while self.backlog[1] do
    table.remove(self.backlog):close()
  end
  for connection in pairs(self.admitted) do
    self:addAdmitted(connection)
  end
end

---@package
---@param change integer
function Acceptor:recount(change)
  self.count = self.count + change
  if self.stage == "open" then
    return self.listener[self.count < self.maxConnections and "resume" or "pause"](self.listener)
  end
  while self.backlog[1] and self.count < self.maxConnections do
    self:admit(table.remove(self.backlog, 1))
  end
  if self.count > 0 then
    return
  elseif self.leaveScope then
    self.leaveScope()
  end
  for listener in pairs(self.onEnded) do
    self.onEnded[listener] = nil
    listener()
  end
end

---@package
---@param connection microtask.Accepted
function Acceptor:add(connection)
  self.connections[connection] = true
  if self.stage ~= "cancelled" then
    connection:start()
  end
  if self.stage ~= "open" and self.connections[connection] then
    connection:stop(self.stage, self.reason)
  end
end

--- Has a connection go on in another protocol.
---@param connection microtask.Accepted
---@param successor microtask.Accepted
function Acceptor:replace(connection, successor)
  self.connections[connection] = nil
  self:add(successor)
end

---@param connection microtask.Accepted
function Acceptor:remove(connection)
  if self.connections[connection] then
    self.connections[connection] = nil
    self:recount(-1)
  end
end

--- Whether a client waits that there is no room for.
---@return boolean
function Acceptor:isCrowded()
  return self.stage == "open" and self.listener:isHoldingBack()
end

--- Closes connections, from the first, for as long as a client waits for their room.
---@param spare {close: fun(self)}[]
function Acceptor:makeRoom(spare)
  for _, connection in ipairs(spare) do
    if not self:isCrowded() then
      return
    end
    connection:close()
    self.listener:acceptSome()
  end
end

---@param stage microtask.Stage one that has been reached already changes nothing
---@param reason? any
function Acceptor:stop(stage, reason)
  if RANKS[stage] <= RANKS[self.stage] then
    return
  elseif stage == "draining" and self.stage == "open" then
    -- To these clients the connection has been made, and they may have sent their requests.
    self.backlog = self.listener:takeBacklog()
  end
  self.stage, self.reason = stage, reason
  self.listener:close()
  lowlevel.endWait(self)
  if stage == "cancelled" then
    self:dropUnstarted()
  end
  for connection in pairs(self.connections) do
    connection:stop(stage, reason)
  end
  self:recount(0)
end

--- Once it is cancelled, a handler that awaits this must not be left waiting for its own end.
---@return microtask.Promise ended
function Acceptor:drain()
  local isInHandler = serving:get() == self
  local isCancelled, cancellation = microtask.isCancelled()
  self:stop(isCancelled and "cancelled" or "draining", cancellation)
  return microtask.cancellable(function(resolve, reject)
    local function onEnded()
      if isCancelled then
        return reject(cancellation)
      end
      resolve()
    end
    self.onEnded[onEnded] = true
    self:recount(0)
    return function(reason)
      isCancelled, cancellation = true, reason
      self:stop("cancelled", reason)
      return not isInHandler
    end
  end)
end

--- Reports a handler's failure, unless that only repeats the cancellation of its scope.
---@param failed microtask.Promise
---@param scope microtask.CancelScope
function Acceptor.report(failed, scope)
  local isCancelled, cancellation = scope:isCancelled()
  if not (isCancelled and rawequal(select(2, failed:status()), cancellation)) then
    microtask.reportSuppressed(failed)
  end
end

return Acceptor
