-- The life of a server's WebSocket handler, which ends with its client's.

local closing = require "microtask.http.websocket.closing"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local timers = require "microtask.io.backend.timers"

local await = microtask.await

-- How long a handler may go on after the client's close, before it is cancelled.
local GRACE_MS = 500

--- A handler that only sends would never learn that the client has closed, so it is cancelled. But
--- one that is working through the messages from before the close is given time for each.
---@param exchange microtask.ServerExchange
---@param link microtask.Link
---@param timer microtask.RealTimer
local function cancelAfterGrace(exchange, link, timer)
  local patienceMs = exchange.connection.service.limits.idleTimeoutMs
  local receiveCount, stalledMs = link.receiveCount, 0
  local function cancel()
    local reason = microtask.newError("AbortError", "the client has closed the WebSocket")
    lowlevel.queueCompletion(exchange.cancel, exchange, reason)
  end
  local function waitForReader()
    stalledMs = link.receiveCount == receiveCount and stalledMs + GRACE_MS or 0
    receiveCount = link.receiveCount
    timer:start(GRACE_MS, (link.hasToldEnd or stalledMs >= patienceMs) and cancel or waitForReader)
  end
  local isBehind = receiveCount > 0 and link.messages.weight > 0
  timer:start(GRACE_MS, isBehind and waitForReader or cancel)
end

--- A send that fails because the socket has ended is the client's doing, and is not reported.
---@param link microtask.Link
---@param reason any
---@return boolean
local function isOwnFailure(link, reason)
  return reason ~= nil
    and (reason == link.refusal or reason == link.failure or reason == link.writer.failure)
end

--- Awaits the handler's end even in a cancelled scope, and then closes its socket.
---@param exchange microtask.ServerExchange
---@param link microtask.Link
---@param handler function
---@param socket microtask.WebSocket
return function(exchange, link, handler, socket)
  local timer <close> = timers.new()
  local result = microtask.spawn(handler, socket)
  function link.onPeerGone()
    if link.failure then
      exchange:cancel(link.failure)
      return
    end
    cancelAfterGrace(exchange, link, timer)
  end
  pcall(await, microtask.shield(await, result))
  link.onPeerGone = nil
  local state, reason = result:status()
  local hasFailed = state == "rejected" and not isOwnFailure(link, reason)
  link:closeFor(socket, hasFailed and closing.HANDLER_FAILED or closing.NORMAL)
  if hasFailed then
    exchange:report(result)
  end
end
