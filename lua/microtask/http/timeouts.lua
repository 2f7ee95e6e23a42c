-- Looking at a connection on each tick, for a client that is too slow or has gone unnoticed.

local Stall = require "microtask.io.transport.stall"

-- How long a client has to read its last response, and to stop sending.
local CLOSING_MS = 2000

--- What the last ticks have seen of a connection that is at work.
---@class (private) microtask.Watch
---@field upload microtask.Stall
---@field download microtask.Stall
---@field request microtask.HttpRequest|false|nil

---@type table<microtask.Connection, microtask.Watch>
local watches = setmetatable({}, { __mode = "k" })

local timeouts = {}

---@param connection microtask.Connection
---@return microtask.Watch
local function getWatch(connection)
  if not watches[connection] then
    local limitMs = connection.service.limits.idleTimeoutMs
    watches[connection] = { upload = Stall.new(limitMs), download = Stall.new(limitMs) }
  end
  return watches[connection]
end

--- Time counts against a client only while we wait for it, so otherwise each tick is progress.
---@param connection microtask.Connection
---@return boolean
local function hasStoppedSending(connection)
  local stall, service, body = getWatch(connection).upload, connection.service, connection.body
  if body and body:isAwaited() then
    return stall:look(service.tickMs, body, connection.since)
  end
  return stall:look(service.tickMs, service.tick)
end

---@param connection microtask.Connection
---@param writer microtask.Writer|false
---@return boolean
local function hasStoppedReading(connection, writer)
  local stall, service = getWatch(connection).download, connection.service
  if writer and writer.current then
    return stall:look(service.tickMs, writer:measureProgress())
  end
  return stall:look(service.tickMs, service.tick)
end

--- While input is paused, its end is not read. A request that ends within a tick is left alone.
---@param connection microtask.Connection
---@return boolean
local function hasLeftUnseen(connection)
  local watch, exchange = getWatch(connection), connection.exchange
  if not exchange or exchange.isEnding or connection.isFlowing then
    return false
  end
  local isSlow = watch.request == exchange.request
  watch.request = exchange.request
  return isSlow and connection.transport:findHangUp() ~= nil
end

---@param connection microtask.Connection
local function checkExchange(connection)
  if hasStoppedSending(connection) then
    connection:abandon "the client has stopped sending the request's body"
  elseif hasStoppedReading(connection, connection.writer) then
    connection:abandon "the client has stopped reading the response"
  elseif hasLeftUnseen(connection) then
    connection:abandon()
  end
end

---@param connection microtask.Connection
local function checkWebSocket(connection)
  local link = connection.link
  if not link.writer.current then
    watches[connection] = nil
  elseif hasStoppedReading(connection, link.writer) then
    link:cut()
  end
  link:lookForHangUp()
end

---@param connection microtask.Connection
function timeouts.check(connection)
  if connection.owedBytes then
    connection:closeIfQuiet()
  end
  local phase, limits = connection.phase, connection.service.limits
  local waitedMs = connection.service:msSince(connection.since)
  if phase == "idle" then
    watches[connection] = nil
  end
  if phase == "busy" then
    checkExchange(connection)
  elseif phase == "upgraded" then
    checkWebSocket(connection)
  elseif (phase == "new" or phase == "head") and waitedMs >= limits.headerTimeoutMs then
    connection:refuse(408)
  elseif (phase == "new" or phase == "idle") and waitedMs >= limits.idleTimeoutMs then
    connection:close()
  elseif phase == "closing" and waitedMs >= CLOSING_MS then
    connection:close()
  end
end

return timeouts
