-- What stands for a connection once another protocol has its transport. That may last for days, so
-- it keeps nothing that only HTTP needs. It carries the request that asked for the upgrade, whose
-- scope lasts as long as the transport.

local heads = require "microtask.http.h1.head"

---@class microtask.H1Upgraded: microtask.Carrier, microtask.Served
---@field package exchange microtask.ServerExchange
---@field package successor microtask.Successor
local Upgraded = { readHeaders = heads.readHeaders, readVersion = heads.readVersion }
local upgradedMeta = { __index = Upgraded }

--- Takes the connection's place, for its server, its exchange and its request.
---@param exchange microtask.ServerExchange
---@param successor microtask.Successor
function Upgraded.replace(exchange, successor)
  local connection = exchange.carrier
  local self = setmetatable({
    service = connection.service,
    transport = connection.transport,
    exchange = exchange,
    successor = successor,
  }, upgradedMeta)
  self.service.acceptor:replace(connection --[[@as microtask.H1Connection]], self)
  exchange.carrier, exchange.request._carrier = self, self
end

function Upgraded.mayAnswer()
  return false
end

function Upgraded.rankIfSpare() end

function Upgraded:look(elapsedMs)
  self.successor:look(elapsedMs, self.service.limits.idleTimeoutMs)
end

--- The server goes on counting it until its request's scope has ended.
---@param reason? any
function Upgraded:close(reason)
  self.exchange:cancel(reason)
  self.successor:cut()
end

Upgraded.abort = Upgraded.close

function Upgraded:release()
  self.service.acceptor:remove(self)
  self.successor:cut()
end

function Upgraded:fail(raised)
  self.service:closeFailed(self, raised)
end

function Upgraded:stop(stage, reason)
  if stage ~= "closed" then
    self.successor:goAway()
  end
  if stage == "cancelled" then
    self:close(reason)
  end
end

return Upgraded
