-- The calls of `microtask.http`: checking their arguments.

local Service = require "microtask.http.service"
local client = require "microtask.http.websocket.client"
local listenOptions = require "microtask.io.net.listen_options"
local lowlevel = require "microtask.lowlevel"
local newRouter = require "microtask.http.router"
local newServer = require "microtask.io.net.server"
local origins = require "microtask.http.websocket.origins"
local socketOptions = require "microtask.http.websocket.options"
local start = require "microtask.io.start"
local upgrade = require "microtask.http.websocket.upgrade"

local check = lowlevel.check

local DEFAULTS = {
  maxHeaderBytes = 64 * 1024,
  maxBodyBytes = 128 * 1024 * 1024,
  maxMessageBytes = 2 * 1024 * 1024,
  headerTimeoutMs = 10000,
  idleTimeoutMs = 60000,
}
local SERVE_KEYS = setmetatable({}, {
  __index = function(_, key)
    return DEFAULTS[key] or listenOptions.KEYS[key]
  end,
})
local UPGRADE_KEYS = { protocols = true, maxMessageBytes = true, origins = true }
local ORIGINS_EXPECTED = '"*", or a list such as { "https://app.example" }, with no path, expected'
local ALPN = { "http/1.1", "http/1.0" }

--- Each may be `math.huge`.
---@class microtask.HttpLimits
---@field maxHeaderBytes number?
---@field maxBodyBytes number?
---@field maxMessageBytes number? of a WebSocket that sets no limit of its own
---@field headerTimeoutMs number? for a whole head
---@field idleTimeoutMs number? of waiting for the client to send a request or a body, or to read

---@class microtask.ServeOptions: microtask.ListenOptions, microtask.HttpLimits

---@class microtask.UpgradeOptions: microtask.WebSocketOptions
---@field origins (string[]|"*")? of the other sites whose pages may connect

---@class microtask.HttpResponse
---@field status integer? 200 by default
---@field headers microtask.Headers?
---@field body any a string, a stream, a generator or a channel
---@field json any

---@alias microtask.HttpHandler fun(request: microtask.HttpRequest): any

---@class microtask.http
local http = {}

---@param options microtask.ServeOptions port 0 picks a free one
---@param handler microtask.HttpHandler
---@return microtask.Server
function http.serve(options, handler, ...)
  check.type("serve", 1, options, "table")
  check.noOptions("serve", 3, ...)
  local problem = listenOptions.findProblem(check.options("serve", 1, options, SERVE_KEYS))
  check.that("serve", 1, not problem, problem or "")
  local limits = {}
  for name, default in pairs(DEFAULTS) do
    limits[name] = check.default(options[name], default)
    if name:find "Ms$" then
      local isPositive = math.type(limits[name]) and limits[name] > 0
      check.that("serve", name, isPositive, "positive number expected; math.huge is no limit")
    else
      check.count("serve", name, limits[name], name == "maxHeaderBytes" and 1 or 0)
    end
  end
  check.callable("serve", 2, handler)
  local listening = listenOptions.complete(options)
  if listening.tls and not listening.tls.alpn then
    listening.tls = setmetatable({ alpn = ALPN }, { __index = listening.tls })
  end
  return newServer(listening, Service.newProtocol(lowlevel.inOwnRealm(handler), limits))
end

---@param routes table<string, microtask.HttpHandler> by patterns such as "GET /users/:id"
---@return microtask.HttpHandler
function http.router(routes, ...)
  check.type("router", 1, routes, "table")
  check.noOptions("router", 2, ...)
  local router, problem = newRouter(routes)
  check.that("router", 1, router, problem or "")
  return router --[[@as function]]
end

---@param handler fun(socket: microtask.WebSocket)
---@param options? microtask.UpgradeOptions
---@return microtask.Upgrade response
function http.websocket(handler, options, ...)
  check.noOptions("websocket", 3, ...)
  check.callable("websocket", 1, handler)
  options = check.options("websocket", 2, options, UPGRADE_KEYS)
  local problem = socketOptions.findProblem(options)
  check.that("websocket", 2, not problem, problem or "")
  local allowedOrigins = origins.toSet(check.default(options.origins, {}))
  check.that("websocket", "origins", allowedOrigins, ORIGINS_EXPECTED)
  return upgrade.new(handler, options, allowedOrigins --[[@as table]])
end

---@param url string
---@param options? microtask.ConnectWebSocketOptions
---@return microtask.Promise<microtask.WebSocket> socket a `microtask.WebSocket`
function http.connectWebSocket(url, options, ...)
  check.noOptions("connectWebSocket", 3, ...)
  check.cString("connectWebSocket", 1, url)
  local plan, problem = client.plan(check.options("connectWebSocket", 2, options, client.KEYS))
  check.that("connectWebSocket", 2, plan, problem or "")
  return start(client.connect, url, plan)
end

return http
