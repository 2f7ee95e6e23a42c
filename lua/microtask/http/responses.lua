-- What a handler may return, and the bytes that it becomes.

local bodies = require "microtask.io.message.bodies"
local json = require "microtask.io.json"
local microtask = require "microtask"
local relay = require "microtask.io.message.relay"
local wire = require "microtask.http.wire"

local encode, formatResponse, next, type = json.encode, wire.formatResponse, next, type

local TEXT, JSON, BYTES =
  "text/plain; charset=utf-8", "application/json", "application/octet-stream"
local KEYS = { status = true, headers = true, body = true, json = true }

local STATUSES = {}
for status = 200, 599 do
  STATUSES[status] = true
end

local responses = {}

--- A response that says no more than its status does.
---@param status integer
---@param headers? table<string, string>
---@return microtask.HttpResponse
function responses.forStatus(status, headers)
  return { status = status, headers = headers, body = wire.findReason(status) }
end

---@param request microtask.HttpRequest
---@param format string
---@param ... any
function responses.fail(request, format, ...)
  local problem = ("answer %s %s: %s"):format(request.method, request.url, format:format(...))
  error(microtask.newError("TypeError", problem), 0)
end

local fail = responses.fail

--- Raises a TypeError unless the table is a response.
---@param request microtask.HttpRequest
---@param response table
---@return integer status, table? headers, any body, string? defaultType
local function unpackResponse(request, response)
  for key in next, response do
    if not KEYS[key] then
      if relay.isResponse(response) then
        local parts = { status = response.status, headers = response.headers, body = response.body }
        return unpackResponse(request, parts)
      end
      fail(request, "unknown field '%s' in the response; data goes in 'json'", tostring(key))
    end
  end
  local status, headers, body, value =
    response.status, response.headers, response.body, response.json
  if status ~= nil and not STATUSES[status] then
    fail(request, "the response's 'status' must be a whole number from 200 to 599")
  elseif headers ~= nil and type(headers) ~= "table" then
    fail(request, "the response's 'headers' must be a table, not %s", type(headers))
  elseif value ~= nil and body == nil then
    return status or 200, headers, encode(value), JSON
  elseif value ~= nil then
    fail(request, "a response has either 'body' or 'json'")
  elseif body == nil or type(body) == "string" then
    return status or 200, headers, body, body and TEXT
  elseif microtask.Promise.is(body) then
    fail(request, "the response's 'body' is a promise: await it first")
  elseif not bodies.isSource(body) then
    fail(
      request,
      "'body' must be a string, a stream, a generator or a channel; a table goes in 'json'"
    )
  end
  return status or 200, headers, body, BYTES
end

--- What is left to send after the first bytes.
---@class microtask.LaterBody
---@field source any a long string, or a source
---@field framing "length"|"chunked"|"close"
---@field length integer

--- Formats a response, or raises a TypeError, and notes whether it is the connection's last. A
--- client that still waits for "100 Continue" may or may not send its body, so none can follow.
---@param connection microtask.Connection
---@param request microtask.HttpRequest
---@param response any
---@param kind type the response's
---@return string bytes the head, and the body too if that is a short string
---@return microtask.LaterBody? later
function responses.format(connection, request, response, kind)
  ---@type integer, table?, any, string?
  local status, headers, body, defaultType = 200, nil, response, TEXT
  if kind == "table" then
    status, headers, body, defaultType = unpackResponse(request, response)
    headers = headers
      and relay.translateHeaders(headers, body, request.method == "HEAD" or status == 304)
  elseif kind ~= "string" then
    fail(request, "a handler must return a string or a table, not %s", kind)
  end
  local mustClose = connection.isLast or connection.body and connection.body.owesContinue
  local bytes, closes, framing, length =
    formatResponse(connection.parser, status, headers, defaultType, body, mustClose)
  if not bytes then
    local problem, name = closes, tostring(framing)
    fail(request, problem, name)
  end
  connection.isLast = closes
  ---@cast bytes string
  return bytes, framing and { source = body, framing = framing, length = length }
end

---@param parser microtask.Parser
---@param status integer
---@return string bytes
function responses.formatRefusal(parser, status)
  return (assert(formatResponse(parser, status, nil, TEXT, wire.findReason(status), true)))
end

---@param parser microtask.Parser
---@param request microtask.HttpRequest
---@param headers table
---@return string bytes
function responses.formatUpgrade(parser, request, headers)
  local bytes, problem, name = formatResponse(parser, 101, headers)
  if not bytes then
    fail(request, problem, tostring(name))
  end
  return bytes --[[@as string]]
end

return responses
