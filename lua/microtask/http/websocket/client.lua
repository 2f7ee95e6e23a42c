-- The client's side of a WebSocket: connecting, and the opening handshake.

local Link = require "microtask.http.websocket.link"
local SOCKET_OPTIONS = require "microtask.http.websocket.options"
local closing = require "microtask.http.websocket.closing"
local errors = require("microtask.io.transport").errors
local handshake = require "microtask.http.websocket.handshake"
local headers = require("microtask.io.message").headers
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local net = require "microtask.net"
local newSocket = require "microtask.http.websocket.socket"
local parse = require("microtask.io.message").parseUrl
local streams = require("microtask.io.transport").streams
local readClientTls = require("microtask.io.transport").readClientTls
local wire = require "microtask.http.wire"

local await, check, rules = microtask.await, lowlevel.check, lowlevel.check.rules

local MAX_HEADER_BYTES = 64 * 1024
local STATUS_LINE, HEADER_LINE = "^HTTP/1%.%d (%d%d%d)%f[%D][^\r]*\r", "^[^%s:]+:.*\r$"
local FILES = { "caFile", "certFile", "keyFile" }
local SCHEMES = { ws = "http", wss = "https", http = "http", https = "https" }
local OWN_HEADERS = { "content-length", "transfer-encoding", "sec-websocket-extensions" }

--- The files are as in `fetch`, and `tls` as in `net.connect`.
---@class microtask.ConnectWebSocketOptions: microtask.WebSocketOptions
---@field headers microtask.Headers?
---@field tls microtask.TlsOptions?
---@field caFile string?
---@field certFile string?
---@field keyFile string?

--- The files may be given inside `tls` or beside it, so it is checked once they are together.
---@type microtask.Rule
local function gatherTls(options)
  local given = {}
  for name, value in pairs(options.tls) do
    given[name] = value
  end
  for _, name in ipairs(FILES) do
    given[name] = check.default(options[name], given[name])
  end
  local problem, tls = readClientTls(given, "tls")
  options.tls = tls
  return problem
end

---@type microtask.Rule
local function gatherHeaders(options)
  local byName, problem = headers.normalize(options.headers)
  if options.protocols and options.protocols[1] then
    byName["sec-websocket-protocol"] = table.concat(options.protocols, ", ")
  end
  options.headers = byName
  return problem
end

local TABLE = rules.mustBe("a table", function(value)
  return type(value) == "table"
end)

local client = {}

client.OPTIONS = check.extend(SOCKET_OPTIONS, {
  maxMessageBytes = { SOCKET_OPTIONS.maxMessageBytes, default = 16 * 1024 * 1024 },
  headers = { TABLE, default = {} },
  tls = { TABLE, default = {} },
  caFile = true,
  certFile = true,
  keyFile = true,
  gatherTls,
  gatherHeaders,
})

--- The options once they are checked.
---@class microtask.WebSocketPlan: microtask.ConnectWebSocketOptions
---@field headers table<string, string>
---@field maxMessageBytes number
---@field pingIntervalMs number
---@field site string?

---@param text string
---@return microtask.Url
local function parseUrl(text)
  local scheme, rest = text:match "^(%a+)(://.*)"
  scheme = SCHEMES[(scheme or ""):lower()]
  if not scheme then
    error(
      errors.new("connect " .. text, "EPROTONOSUPPORT", "the URL must begin with ws:// or wss://")
    )
  end
  local url, problem = parse(scheme .. rest)
  if not url then
    error(errors.new("connect " .. text, "EINVAL", "not a URL: " .. problem))
  elseif url.full ~= url.shown then
    error(
      errors.new(
        "connect " .. url.shown:gsub("^http", "ws"),
        "EINVAL",
        "give credentials in the 'headers' option"
      )
    )
  end
  return url
end

---@param url microtask.Url
---@param byName table<string, string> which it adds to
---@return string
local function formatRequest(url, byName)
  local authority, target = url.full:match "^%a+://([^/]*)(.*)"
  byName.host, byName.connection, byName.upgrade = byName.host or authority, "Upgrade", "websocket"
  byName["sec-websocket-key"], byName["sec-websocket-version"] = wire.newKey(), handshake.VERSION
  for _, name in ipairs(OWN_HEADERS) do
    byName[name] = nil
  end
  local lines = { ("GET %s HTTP/1.1"):format(target) }
  for name, value in pairs(byName) do
    table.insert(lines, name == "host" and 2 or #lines + 1, name .. ": " .. value)
  end
  return table.concat(lines, "\r\n") .. "\r\n\r\n"
end

--- Gives "" for a line that is too long.
---@param what string
---@param stream microtask.Stream
---@param room integer
---@return string line with its carriage return
local function readLine(what, stream, room)
  local ok, line = pcall(await, stream:readUntil("\n", { maxBytes = room }))
  if not ok and type(line) == "table" and line.code == "EFBIG" then
    return ""
  elseif not ok then
    error(line, 0)
  elseif not (line and line:find "\r$") and stream.reader.hasEnded then
    error(errors.new(what, "ECONNRESET", "the server closed the connection without an answer"))
  end
  return line --[[@as string]]
end

--- Each line is judged as it comes, since a peer that speaks something else may send no more.
---@param what string
---@param stream microtask.Stream
---@return string head
local function readHead(what, stream)
  local lines, room = {}, MAX_HEADER_BYTES
  repeat
    local line = readLine(what, stream, room)
    local isEnd = #lines > 0 and line == "\r"
    if not (isEnd or line:find(#lines == 0 and STATUS_LINE or HEADER_LINE)) then
      error(errors.new(what, "EPROTO", "the answer is not HTTP, or its head is too large"))
    end
    lines[#lines + 1], room = line, math.max(room - #line - #"\n", 0)
  until isEnd
  return table.concat(lines, "\n")
end

--- It skips interim answers, such as a 103.
---@param what string
---@param stream microtask.Stream
---@return integer status, table<string, string> headers
local function readAnswer(what, stream)
  local head = readHead(what, stream)
  local status = assert(tonumber(head:match(STATUS_LINE)))
  if status ~= 101 and status < 200 then
    return readAnswer(what, stream)
  end
  return status, (headers.parse(head))
end

---@param status integer
---@param answered table<string, string>
---@param asked table<string, string>
---@return string? problem
local function findProblem(status, answered, asked)
  local protocol = answered["sec-websocket-protocol"]
  if status ~= 101 then
    return ("the server answered %d, and not 101"):format(status)
  elseif not handshake.upgrades(answered) then
    return "the server has not switched to WebSocket"
  elseif answered["sec-websocket-accept"] ~= wire.answerKey(asked["sec-websocket-key"]) then
    return "the server's sec-websocket-accept is wrong"
  elseif answered["sec-websocket-extensions"] then
    return "the server has chosen an extension that was not offered"
  elseif protocol and not headers.lists(asked["sec-websocket-protocol"], protocol) then
    return "the server has chosen a protocol that was not offered"
  end
end

--- As a browser does for a page that is left.
---@param socket microtask.WebSocket
local function goAway(socket)
  socket.link:close(closing.GOING_AWAY)
end

---@param stream microtask.SocketStream
---@param url microtask.Url
---@param plan microtask.WebSocketPlan
---@return microtask.WebSocket
local function shakeHands(stream, url, plan)
  local what = "connect " .. url.shown:gsub("^http", "ws")
  await(stream:write(formatRequest(url, plan.headers)))
  local status, answered = readAnswer(what, stream)
  local problem = findProblem(status, answered, plan.headers)
  if problem then
    local reason = errors.new(what, "EPROTO", problem)
    reason.status = status
    error(reason)
  end
  local link =
    Link.new(stream.transport, true, plan.maxMessageBytes, plan.pingIntervalMs, plan.site)
  link:start(streams.handOver(stream))
  return lowlevel.own(newSocket(link, answered["sec-websocket-protocol"]), goAway)
end

---@param text string
---@param plan microtask.WebSocketPlan
---@return microtask.WebSocket
function client.connect(text, plan)
  local url = parseUrl(text)
  local stream = await(net.connect {
    host = assert(url.host):match "^%[(.*)%]$" or url.host,
    port = tonumber(url.port),
    tls = url.scheme == "https" and plan.tls,
  })
  local ok, result = pcall(shakeHands, stream, url, plan)
  if not ok then
    stream:close()
    error(result, 0)
  end
  return result
end

return client
