-- The life of a server's WebSocket handler, which ends with its client's.

local Stall = require("microtask.io.transport").Stall
local closing = require "microtask.http.websocket.closing"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"

local await, race = microtask.await, microtask.Promise.race

-- How long a handler may go on after the client's close, before it is cancelled.
local GRACE_MS = 500

--- If the handler is behind with its messages, awaits until it has asked for one after the last.
---@param link microtask.Link
---@param patienceMs number how long it may take over each
local function waitForReader(link, patienceMs)
  if link.flow.receiveCount == 0 or not link:hasMessages() then
    return
  end
  local stall = Stall.new(patienceMs)
  while not (link.hasToldEnd or stall:look(Stall.MS_BETWEEN_LOOKS, link.flow.receiveCount)) do
    await(lowlevel.realClock:sleep(Stall.MS_BETWEEN_LOOKS))
  end
end

--- A handler that is working through the messages from before the close is given time for each.
---@param link microtask.Link
---@param patienceMs number
local function waitOutGrace(link, patienceMs)
  waitForReader(link, patienceMs)
  await(lowlevel.realClock:sleep(GRACE_MS))
end

--- A handler that only sends would never learn that the client has gone, so it is cancelled.
---@param exchange microtask.ServerExchange
---@param link microtask.Link
---@param result microtask.Promise the handler's
local function stopHandler(exchange, link, result)
  local reason = link:getEnding().failure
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

--- The handler has ended, or the peer has gone. Awaits the end of both, and of the connection.
---@param exchange microtask.ServerExchange
---@param link microtask.Link
---@param result microtask.Promise the handler's
local function windUp(exchange, link, result)
  if result:status() == "pending" then
    stopHandler(exchange, link, result)
  end
  local ok, reason = pcall(await, result)
  if ok or link:hasCaused(reason) then
    await(link:close(closing.NORMAL))
  else
    local ended = link:close(closing.HANDLER_FAILED)
    exchange:report(result)
    await(ended)
  end
end

--- Winding up follows the handler's end by itself, so a cancelled scope only waits for it.
---@return true
local function waitForEnd()
  return true
end

--- One table holds less, for as long as a socket is idle, than a closure's variables would.
---@class (private) microtask.Supervision
---@field exchange microtask.ServerExchange
---@field link microtask.Link
---@field result microtask.Promise the handler's
---@field resolveEnded function|false

---@param self microtask.Supervision
local function beginWindingUp(self)
  local exchange = self.exchange
  local woundUp = microtask.spawn(windUp, exchange, self.link, self.result)
  local function onWoundUp()
    if woundUp:status() == "rejected" then
      exchange:report(woundUp)
    end
    exchange.carrier:abort()
    if self.resolveEnded then
      self.resolveEnded()
    end
  end
  woundUp:andThen(onWoundUp, onWoundUp)
end

--- Until it is time to wind up, no coroutine waits but the handler's own. Winding up runs outside
--- the request's scope and realm, since it goes on after those have ended.
---@param exchange microtask.ServerExchange
---@param link microtask.Link
---@param result microtask.Promise the handler's
---@return microtask.Promise ended the connection's end, which the request's scope waits for
return function(exchange, link, result)
  local self = { exchange = exchange, link = link, result = result, resolveEnded = false }
  function link.onPeerGone()
    if self.link.onPeerGone then
      self.link.onPeerGone = false
      lowlevel.callOutside(beginWindingUp, self)
    end
  end
  lowlevel.callOutside(result.andThen, result, link.onPeerGone, link.onPeerGone)
  return microtask.cancellable(function(resolve)
    self.resolveEnded = resolve
    return waitForEnd
  end)
end
