-- The calls of `microtask.http`: checking their arguments.

local H1Connection = require "microtask.http.h1.connection"
local LISTEN_OPTIONS = require("microtask.io.transport").LISTEN_OPTIONS
local SOCKET_OPTIONS = require "microtask.http.websocket.options"
local Service = require "microtask.http.service"
local client = require "microtask.http.websocket.client"
local lowlevel = require "microtask.lowlevel"
local newRouter = require "microtask.http.router"
local newServer = require("microtask.io.transport").newServer
local origins = require "microtask.http.websocket.origins"
local start = require("microtask.io.transport").start
local upgrade = require "microtask.http.websocket.upgrade"

local check, rules = lowlevel.check, lowlevel.check.rules

local SERVE_OPTIONS = check.extend(LISTEN_OPTIONS, {
  maxHeaderBytes = { rules.count(1), default = 64 * 1024 },
  maxBodyBytes = { rules.count(0), default = 128 * 1024 * 1024 },
  maxMessageBytes = { rules.count(0), default = 2 * 1024 * 1024 },
  headerTimeoutMs = { rules.positive, default = 10000 },
  idleTimeoutMs = { rules.positive, default = 60000 },
  maxStreams = { rules.count(1), default = 100 },
  http2 = rules.type "boolean",
  compress = rules.type "boolean",
  onResponse = rules.callable,
})
local UPGRADE_OPTIONS = check.extend(SOCKET_OPTIONS, { origins = { origins.read, default = {} } })
local FILE_OPTIONS = { attachment = rules.type "string" }
local ALPN, ALPN_WITHOUT_HTTP_2 = { "h2", "http/1.1", "http/1.0" }, { "http/1.1", "http/1.0" }
local FOLDER_EXPECTED = "a folder's path or a table of assets expected"

--- Each may be `math.huge`.
---@class microtask.HttpLimits
---@field maxHeaderBytes number?
---@field maxBodyBytes number?
---@field maxMessageBytes number? of a WebSocket that sets no limit of its own
---@field headerTimeoutMs number? for a whole head
---@field idleTimeoutMs number? of waiting for the client to send a request or a body, or to read
---@field maxStreams number? of one connection of HTTP/2

---@class microtask.ServeOptions: microtask.ListenOptions, microtask.HttpLimits
---@field http2 boolean? false keeps it out of ALPN; true also takes clients that begin with it
---@field compress boolean? text of 1 KB or more, for the clients that accept gzip or br
---@field onResponse fun(info: microtask.ResponseInfo)? hears of each request when it is over

---@class microtask.UpgradeOptions: microtask.WebSocketOptions
---@field origins (string[]|"*")? of the other sites whose pages may connect

---@class microtask.HttpResponse
---@field status integer? 200 by default
---@field headers microtask.Headers?
---@field body any a string, a stream, a generator or a channel
---@field json any
---@field cookies table<string, microtask.Cookie|string|number|false>?

---@alias microtask.HttpHandler fun(request: microtask.HttpRequest): any

---@class microtask.http
local http = {}

---@param alpn string[]?
---@return boolean
local function offersHttp2(alpn)
  for _, name in ipairs(alpn or {}) do
    if name == "h2" then
      return true
    end
  end
  return false
end

local H2Connection

--- Only a server that can need HTTP/2 loads it, and does so before its first client comes.
---@param http2 boolean? the option
---@param alpn string[]?
---@return string? problem
local function prepareHttp2(http2, alpn)
  if http2 == false and offersHttp2(alpn) then
    return "'http2' is false, but 'alpn' has \"h2\""
  elseif http2 or offersHttp2(alpn) then
    H2Connection = require "microtask.http.h2.connection"
  end
end

---@type microtask.Connect
local function connectHttp2(service, transport, input)
  return H2Connection.new(service, transport, input)
end

---@param options microtask.ServeOptions port 0 picks a free one
---@param handler microtask.HttpHandler
---@return microtask.Server
function http.serve(options, handler, ...)
  check.type("serve", 1, options, "table")
  check.noOptions("serve", 3, ...)
  options = check.options("serve", 1, options, SERVE_OPTIONS)
  check.callable("serve", 2, handler)
  if options.tls then
    options.tls.alpn = options.tls.alpn or options.http2 == false and ALPN_WITHOUT_HTTP_2 or ALPN
  end
  local function prepare(alpn)
    return prepareHttp2(options.http2, alpn)
  end
  local problem = prepare(options.tls and options.tls.alpn)
  check.that("serve", 1, not problem, problem or "")
  handler = lowlevel.inOwnRealm(handler)
  if options.compress then
    handler = require "microtask.http.compression.layer"(handler)
  end
  return newServer(
    options,
    Service.newProtocol(handler, options, H1Connection.new, connectHttp2),
    prepare
  )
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

--- Cancelling it closes the file.
---@param request microtask.HttpRequest
---@param path string
---@param options? {attachment: string?} the name that a browser is to save it as
---@return microtask.Promise<microtask.HttpResponse> response
---@nodiscard
function http.file(request, path, options, ...)
  check.type("file", 1, request, "table")
  check.that("file", 1, request.method and request.headers, "request expected")
  check.type("file", 2, path, "string")
  check.noOptions("file", 4, ...)
  -- A number is the second result of a `gsub` that has made the path.
  options = check.options("file", 3, not math.type(options) and options or nil, FILE_OPTIONS)
  return start(require("microtask.http.files.disk").answerPath, request, path, options.attachment)
end

---@param folderOrAssets string|table<string, string> a path, or bytes by their relative paths
---@return microtask.HttpHandler
function http.files(folderOrAssets, ...)
  check.noOptions("files", 2, ...)
  local isFolder = check.isCString(folderOrAssets) and folderOrAssets ~= ""
  check.that("files", 1, isFolder or type(folderOrAssets) == "table", FOLDER_EXPECTED)
  local source = isFolder and require "microtask.http.files.disk"
    or require "microtask.http.files.assets"
  local site, problem = source.newSite(folderOrAssets)
  check.that("files", 1, site, problem or "")
  return require "microtask.http.files.handler"(site --[[@as microtask.Site]])
end

---@param handler fun(socket: microtask.WebSocket)
---@param options? microtask.UpgradeOptions
---@return microtask.Upgrade response
function http.websocket(handler, options, ...)
  check.noOptions("websocket", 3, ...)
  check.callable("websocket", 1, handler)
  return upgrade.new(handler, check.options("websocket", 2, options, UPGRADE_OPTIONS))
end

---@param url string
---@param options? microtask.ConnectWebSocketOptions
---@return microtask.Promise<microtask.WebSocket> socket a `microtask.WebSocket`
---@nodiscard
function http.connectWebSocket(url, options, ...)
  check.noOptions("connectWebSocket", 3, ...)
  check.cString("connectWebSocket", 1, url)
  local plan = check.options("connectWebSocket", 2, check.default(options, {}), client.OPTIONS)
  plan.site = lowlevel.callSite()
  return start(client.connect, url, plan)
end

return http
