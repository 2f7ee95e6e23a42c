-- The server's side of a WebSocket: the response that opens it, and the life of its handler.

require("microtask.lowlevel").hideFrames()
local Link = require "microtask.http.websocket.link"
local closing = require "microtask.http.websocket.closing"
local headers = require "microtask.http.headers"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local newSocket = require "microtask.http.websocket.socket"
local responses = require "microtask.http.responses"
local sending = require "microtask.http.sending"
local timers = require "microtask.io.backend.timers"
local wire = require "microtask.http.wire"

local await = microtask.await

-- How long a handler may go on after the client's close, before it is cancelled.
local GRACE_MS = 500
local VERSION = "13"
local KEY = "^" .. ("[A-Za-z0-9+/]"):rep(22) .. "==$"

---@class microtask.Upgrade: microtask.WebSocketOptions
---@field headers table sent with the 101, so that a wrapping handler can add to any response
local upgradeMeta = { __name = "WebSocket response" }

local upgrade = {
  --- The key of the handler in such a response, by which one is known.
  HANDLER = {},
}

---@param handler fun(socket: microtask.WebSocket)
---@param options microtask.WebSocketOptions
---@return microtask.Upgrade
function upgrade.new(handler, options)
  return setmetatable({
    [upgrade.HANDLER] = handler,
    headers = {},
    protocols = { table.unpack(options.protocols or {}) },
    maxMessageBytes = options.maxMessageBytes,
  }, upgradeMeta)
end

---@param exchange microtask.ServerExchange
---@param asked table<string, string> the request's headers
---@return microtask.HttpResponse? refusal
local function findRefusal(exchange, asked)
  if not headers.upgradeToWebSocket(asked) or asked["sec-websocket-version"] ~= VERSION then
    return responses.forStatus(426, { upgrade = "websocket", ["sec-websocket-version"] = VERSION })
  end
  local isPlainGet = exchange.request._head:find "^GET [^ ]+ HTTP/1%.1"
    and not asked["transfer-encoding"]
    and not (asked["content-length"] or ""):find "[^0]"
  if not (isPlainGet and (asked["sec-websocket-key"] or ""):find(KEY)) then
    return responses.forStatus(400)
  end
end

---@param response microtask.Upgrade
---@param asked table<string, string>
---@return table headers, string? protocol
local function answer(response, asked)
  local given = {}
  for name, value in pairs(response.headers or {}) do
    given[name] = value
  end
  given.upgrade, given["sec-websocket-accept"] =
    "websocket", wire.answerKey(asked["sec-websocket-key"])
  for _, protocol in ipairs(response.protocols) do
    if headers.lists(asked["sec-websocket-protocol"], protocol) then
      given["sec-websocket-protocol"] = protocol
      return given, protocol
    end
  end
  return given
end

--- A handler that only sends would never learn that the client has closed, so it is cancelled. But
--- one that is working through the messages from before the close is given time for each.
---@param exchange microtask.ServerExchange
---@param link microtask.Link
---@param timer microtask.RealTimer
local function cancelAfterGrace(exchange, link, timer)
  local messages, patienceMs = link.messages, exchange.connection.service.limits.idleTimeoutMs
  local isBehind, seen, waitedMs =
    link.receiveCount > 0 and messages.count > 0, link.receiveCount, 0
  local function look()
    if link.receiveCount ~= seen and not link.hasToldEnd or isBehind and link.hasToldEnd then
      isBehind, seen, waitedMs = not link.hasToldEnd, link.receiveCount, -GRACE_MS
    end
    waitedMs = waitedMs + GRACE_MS
    if waitedMs < (isBehind and patienceMs or GRACE_MS) then
      return timer:start(GRACE_MS, look)
    end
    local reason = microtask.newError("AbortError", "the client has closed the WebSocket")
    lowlevel.queueCompletion(exchange.cancel, exchange, reason)
  end
  timer:start(GRACE_MS, look)
end

--- A send that fails because the socket has ended is the client's doing, and is not reported.
---@param link microtask.Link
---@param reason any
---@return boolean
local function isOwnFailure(link, reason)
  return reason ~= nil
    and (reason == link.refusal or reason == link.failure or reason == link.writer.failure)
end

---@param exchange microtask.ServerExchange
---@param link microtask.Link
---@param handler function
---@param socket microtask.WebSocket
local function runHandler(exchange, link, handler, socket)
  local timer <close> = timers.new()
  local result = microtask.spawn(handler, socket)
  local function onPeerGone()
    if result:status() ~= "pending" then
      return
    elseif link.failure then
      return exchange:cancel(link.failure)
    end
    cancelAfterGrace(exchange, link, timer)
  end
  link.onPeerGone = onPeerGone
  local ok, reason = pcall(await, result)
  link.onPeerGone = nil
  local hasFailed = not ok and not isOwnFailure(link, reason)
  link:close(hasFailed and closing.HANDLER_FAILED or closing.NORMAL)
  if hasFailed and result:status() == "rejected" then
    exchange:report(result)
  end
end

--- Runs in the request's scope, until the connection has ended.
---@param exchange microtask.ServerExchange
---@param response microtask.Upgrade
function upgrade.serve(exchange, response)
  local connection, asked = exchange.connection, headers.parse(exchange.request._head)
  local refusal = findRefusal(exchange, asked)
  if refusal then
    return sending.sendString(exchange, refusal, "table")
  end
  local given, protocol = answer(response, asked)
  sending.write(exchange, responses.formatUpgrade(connection.parser, exchange.request, given))
  local service = connection.service
  local maxMessageBytes = response.maxMessageBytes or service.limits.maxMessageBytes
  local link = Link.new(connection.transport, false, maxMessageBytes, service.site)
  link:start(connection:handOver(link))
  if service.acceptor.stage == "draining" then
    link:goAway()
  end
  runHandler(exchange, link, response[upgrade.HANDLER], newSocket(link, protocol))
  await(microtask.shield(await, link.ended))
  connection:close()
end

return upgrade
