-- The server's side of a WebSocket: the response that opens it, and the opening handshake.

local Link = require "microtask.http.websocket.link"
local handshake = require "microtask.http.websocket.handshake"
local headers = require("microtask.io.message").headers
local microtask = require "microtask"
local newSocket = require "microtask.http.websocket.socket"
local origins = require "microtask.http.websocket.origins"
local responses = require "microtask.http.responses"
local sending = require "microtask.http.sending"
local superviseHandler = require "microtask.http.websocket.handler"
local wire = require "microtask.http.wire"

local VERSION = handshake.VERSION
local NONE = {}
local KEY = "^" .. ("[A-Za-z0-9+/]"):rep(22) .. "==$"

---@class microtask.Upgrade: microtask.WebSocketOptions
---@field headers table sent with the 101, so that a wrapping handler can add to any response
---@field cookies table?
---@field handler fun(socket: microtask.WebSocket)
---@field pingIntervalMs number
---@field origins table<string, true>
local upgradeMeta = { __name = "WebSocket response" }

local upgrade = {}

---@param handler fun(socket: microtask.WebSocket)
---@param options table which fits the schema of `http.websocket`
---@return microtask.Upgrade
function upgrade.new(handler, options)
  return setmetatable({
    [responses.TAKE_OVER] = upgrade.serve,
    handler = handler,
    headers = {},
    protocols = options.protocols and { table.unpack(options.protocols) },
    maxMessageBytes = options.maxMessageBytes,
    pingIntervalMs = options.pingIntervalMs,
    origins = options.origins,
  }, upgradeMeta)
end

---@param exchange microtask.ServerExchange
---@param asked table<string, string> the request's headers
---@param version string
---@param response microtask.Upgrade
---@return microtask.HttpResponse? refusal
local function findRefusal(exchange, asked, version, response)
  if not handshake.upgrades(asked) or asked["sec-websocket-version"] ~= VERSION then
    return responses.forStatus(426, { upgrade = "websocket", ["sec-websocket-version"] = VERSION })
  end
  local isPlainGet = exchange.request.method == "GET"
    and version == "1.1"
    and not asked["transfer-encoding"]
    and not (asked["content-length"] or ""):find "[^0]"
  if not (isPlainGet and (asked["sec-websocket-key"] or ""):find(KEY)) then
    return responses.forStatus(400)
  elseif not origins.allow(response.origins, asked) then
    origins.reportRefusal(exchange, asked)
    return responses.forStatus(403)
  end
end

---@param response microtask.Upgrade
---@param asked table<string, string>
---@return table headers, string? protocol
local function answer(response, asked)
  local given = {}
  for name, value in pairs(response.headers or NONE) do
    given[name] = value
  end
  given.upgrade, given["sec-websocket-accept"] =
    "websocket", wire.answerKey(asked["sec-websocket-key"])
  for _, protocol in ipairs(response.protocols or NONE) do
    if headers.lists(asked["sec-websocket-protocol"], protocol) then
      given["sec-websocket-protocol"] = protocol
      return given, protocol
    end
  end
  return given
end

--- Answers the handshake.
---@param exchange microtask.ServerExchange
---@param response microtask.Upgrade
---@return microtask.Link? link unless the request was refused
---@return string? protocol
local function shakeHands(exchange, response)
  local carrier, request = exchange.carrier, exchange.request --[[@as microtask.HttpRequest]]
  local asked = carrier:readHeaders(request._head, request.url)
  local refusal = findRefusal(exchange, asked, carrier:readVersion(request._head), response)
  if refusal then
    sending.send(exchange, refusal, "table")
    return nil
  end
  local given, protocol = answer(response, asked)
  if response.cookies ~= nil then
    given = responses.addCookies(request, given, response.cookies)
  end
  sending.switchProtocols(exchange, given)
  local service = carrier.service
  local maxMessageBytes = response.maxMessageBytes or service.limits.maxMessageBytes
  local pingIntervalMs = response.pingIntervalMs
  service:tickOftenEnoughFor(pingIntervalMs)
  local link = Link.new(carrier.transport, false, maxMessageBytes, pingIntervalMs, service.site)
  link:start(carrier:upgrade(link))
  if service.acceptor.stage == "draining" then
    link:goAway()
  end
  return link, protocol
end

--- Runs in the request's scope.
---@param exchange microtask.ServerExchange
---@param response microtask.Upgrade
---@return microtask.Promise? ended the connection's end, unless the request was refused
function upgrade.serve(exchange, response)
  local link, protocol = shakeHands(exchange, response)
  if link then
    local result = microtask.spawn(response.handler, newSocket(link, protocol))
    return superviseHandler(exchange, link, result)
  end
end

return upgrade
