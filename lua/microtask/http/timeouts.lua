-- Looking at a connection on each tick, for a client that is too slow or has gone unnoticed.

local hasMoved = require("microtask.io.stream.stall").hasMoved

-- How long a client has to read its last response, and to stop sending.
local CLOSING_MS = 2000

---@class microtask.ConnectionWatch: microtask.Progress
---@field movedAt integer? the tick at which a waiting write last made progress
---@field request microtask.HttpRequest|false|nil

---@param connection microtask.Connection
---@param writer microtask.Writer|false
---@return boolean
local function hasStoppedReading(connection, writer)
  if not (writer and writer.current) then
    return false
  end
  local service, watch = connection.service, connection.watch or {}
  connection.watch, watch.movedAt = watch, hasMoved(watch, writer) and service.tick or watch.movedAt
  return service:msSince(watch.movedAt) >= service.limits.idleTimeoutMs
end

--- While input is paused, its end is not read. A request that ends within a tick is left alone.
---@param connection microtask.Connection
---@param exchange microtask.ServerExchange
---@return boolean
local function hasLeftUnseen(connection, exchange)
  if connection.isFlowing or exchange.isEnding then
    return false
  end
  local watch = connection.watch or {}
  local isSlow = watch.request == exchange.request
  connection.watch, watch.request = watch, exchange.request
  return isSlow and connection.transport:findHangUp() ~= nil
end

---@param connection microtask.Connection
local function watchExchange(connection)
  local service, body, exchange = connection.service, connection.body, connection.exchange
  if not (body and body:isAwaited()) then
    connection.since = service.tick
  elseif service:msSince(connection.since) >= service.limits.idleTimeoutMs then
    return connection:abandon "the client has stopped sending the request's body"
  end
  if hasStoppedReading(connection, connection.writer) then
    connection:abandon "the client has stopped reading the response"
  elseif exchange and hasLeftUnseen(connection, exchange) then
    connection:abandon()
  end
end

---@param connection microtask.Connection
return function(connection)
  if connection.owedBytes then
    connection:closeIfQuiet()
  end
  local phase, limits = connection.phase, connection.service.limits
  local waitedMs = connection.service:msSince(connection.since)
  if phase == "idle" then
    connection.watch = nil
  end
  if phase == "busy" then
    watchExchange(connection)
  elseif phase == "upgraded" and hasStoppedReading(connection, connection.link.writer) then
    connection.link:cut()
  elseif phase == "upgraded" then
    connection.link:lookForHangUp()
  elseif (phase == "new" or phase == "head") and waitedMs >= limits.headerTimeoutMs then
    connection:refuse(408)
  elseif (phase == "new" or phase == "idle") and waitedMs >= limits.idleTimeoutMs then
    connection:close()
  elseif phase == "closing" and waitedMs >= CLOSING_MS then
    connection:close()
  end
end
