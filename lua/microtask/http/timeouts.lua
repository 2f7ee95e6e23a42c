-- Looking at a connection on each tick, for a client that is too slow or has gone unnoticed.

require("microtask.lowlevel").hideFrames()

-- How long a client has to read its last response, and to stop sending.
local CLOSING_MS = 2000

--- A write is done only when the system has all of it, but the client may be taking bytes slowly.
---@param connection microtask.Connection
---@return boolean
local function hasStoppedReading(connection)
  local service, job = connection.service, connection.writer and connection.writer.current
  local write = connection.watchedWrite
  local unacknowledged = job and connection.transport:countUnacknowledged()
  if write and write.job == job and write.unacknowledged == unacknowledged then
    return service:msSince(write.since) >= service.limits.idleTimeoutMs
  end
  connection.watchedWrite = job
    and { job = job, unacknowledged = unacknowledged, since = service.tick }
  return false
end

--- While input is paused, its end is not read. A request that ends within a tick is left alone.
---@param connection microtask.Connection
---@param exchange microtask.ServerExchange
---@return boolean
local function hasLeftUnseen(connection, exchange)
  local isQuick = connection.watchedRequest ~= exchange.request
  connection.watchedRequest = not connection.isFlowing and exchange.request
  return not (connection.isFlowing or isQuick or exchange.isEnding)
    and connection.transport:findHangUp() ~= nil
end

---@param connection microtask.Connection
local function watchExchange(connection)
  local service, body, exchange = connection.service, connection.body, connection.exchange
  if not (body and body:isAwaited()) then
    connection.since = service.tick
  elseif service:msSince(connection.since) >= service.limits.idleTimeoutMs then
    return connection:abandon "the client has stopped sending the request's body"
  end
  if hasStoppedReading(connection) then
    connection:abandon "the client has stopped reading the response"
  elseif exchange and hasLeftUnseen(connection, exchange) then
    connection:abandon()
  end
end

---@param connection microtask.Connection
return function(connection)
  local phase, limits = connection.phase, connection.service.limits
  local waitedMs = connection.service:msSince(connection.since)
  if connection:hasUnread() then
    return
  elseif phase == "busy" then
    watchExchange(connection)
  elseif phase == "upgraded" then
    connection.link:lookForReset()
  elseif (phase == "new" or phase == "head") and waitedMs >= limits.headerTimeoutMs then
    connection:refuse(408)
  elseif (phase == "new" or phase == "idle") and waitedMs >= limits.idleTimeoutMs then
    connection:close()
  elseif phase == "closing" and waitedMs >= CLOSING_MS then
    connection:close()
  end
end
