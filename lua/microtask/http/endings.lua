-- The ways in which a client's connection ends.

local errors = require "microtask.io.errors"
local microtask = require "microtask"
local responses = require "microtask.http.responses"

local endings = {}

local function ignore() end

---@param connection microtask.Connection
---@param phase "closing"|"closed"
---@param reason any for a handler that is still at work
local function dropRequest(connection, phase, reason)
  local exchange, body = connection.exchange, connection.body
  connection.phase, connection.since = phase, connection.service.tick
  connection.input, connection.offset, connection.body, connection.isLast = "", 0, false, true
  if exchange then
    exchange:cancel(reason)
  end
  if body then
    body:fail(reason)
  end
end

--- The server goes on counting the connection until its request's scope has ended.
---@param connection microtask.Connection
---@param reason? any
function endings.close(connection, reason)
  if connection.phase == "closed" then
    return
  end
  local exchange, writer = connection.exchange, connection.writer
  dropRequest(connection, "closed", reason)
  if writer then
    writer:close()
  end
  if connection.link then
    connection.link:cut()
  elseif exchange and exchange.needsReset then
    connection.transport:cut()
  else
    connection.transport:close()
  end
  if not connection.exchange then
    connection.service:remove(connection)
  end
end

---@param connection microtask.Connection
---@param why? string
function endings.abandon(connection, why)
  why = why or "the client has gone away"
  endings.close(connection, connection.exchange and microtask.newError("AbortError", why) or nil)
end

--- Input that reaches a closed socket causes a reset, which may destroy the response before the
--- client has read it. So we end our side first, and discard input for a while.
---@param connection microtask.Connection
---@param reason? any
function endings.closeInStages(connection, reason)
  if connection.hasInputEnded or connection.service.acceptor.stage ~= "open" then
    return endings.close(connection, reason)
  end
  dropRequest(connection, "closing", reason)
  if connection.phase == "closing" then
    connection.transport:shutdown(ignore)
    connection.transport:resume(connection)
  end
end

---@param status integer
---@return microtask.Error reason for the handler of a body that has gone wrong
local function describeFault(status)
  if status == 413 then
    return errors.new("read the request's body", "EFBIG", "it is larger than maxBodyBytes")
  end
  return errors.new("read the request's body", "EPROTO", "its chunks or trailers are malformed")
end

--- Answers a request that breaks the protocol or a limit. Nothing after it can be trusted.
---@param connection microtask.Connection
---@param status integer
function endings.refuse(connection, status)
  local exchange, body, writer = connection.exchange, connection.body, connection.writer
  local reason = body and describeFault(status) or nil
  if exchange and (exchange.hasBegun or writer and writer.current) then
    return endings.close(connection, reason)
  elseif exchange or not (body and body.isDiscarded) then
    local bytes = responses.formatRefusal(connection.parser, status)
    if connection.transport:tryWrite(bytes) < #bytes then
      return endings.close(connection, reason)
    end
  end
  endings.closeInStages(connection, reason)
end

return endings
