-- The life of a server's WebSocket handler, which ends with its client's.

local closing = require "microtask.http.websocket.closing"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"

local await, race = microtask.await, microtask.Promise.race

-- How long a handler may go on after the client's close, before it is cancelled.
local GRACE_MS = 500

--- A handler that is working through the messages from before the close is given time for each.
---@param link microtask.Link
---@param patienceMs number
local function waitOutGrace(link, patienceMs)
  link:waitForReader(patienceMs)
  await(lowlevel.realClock:sleep(GRACE_MS))
end

--- A handler that only sends would never learn that the client has gone, so it is cancelled.
---@param exchange microtask.ServerExchange
---@param link microtask.Link
---@param result microtask.Promise the handler's
local function stopHandler(exchange, link, result)
  local reason = link.failure
  if not reason then
    local patienceMs = exchange.carrier.service.limits.idleTimeoutMs
    pcall(
      await,
      microtask.group(function(group)
        await(race { result, group:spawn(waitOutGrace, link, patienceMs) })
        group:cancel()
      end)
    )
    reason = microtask.newError("AbortError", "the client has closed the WebSocket")
  end
  if result:status() == "pending" then
    exchange:cancel(reason)
  end
end

--- Awaits the end of the handler, and then of the connection. It must run outside the request's
--- scope and realm, since it goes on after those have ended.
---@param exchange microtask.ServerExchange
---@param link microtask.Link
---@param result microtask.Promise the handler's
return function(exchange, link, result)
  pcall(await, race { result, link.peerGone })
  if result:status() == "pending" then
    stopHandler(exchange, link, result)
  end
  local ok, reason = pcall(await, result)
  if ok or link:hasCaused(reason) then
    link:close(closing.NORMAL)
  else
    link:close(closing.HANDLER_FAILED)
    exchange:report(result)
  end
  await(link.ended)
end
