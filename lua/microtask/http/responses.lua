-- What a handler may return, and its parts.

local bodies = require("microtask.io.message").bodies
local json = require "microtask.json"
local microtask = require "microtask"
local relay = require("microtask.io.message").relay
local wire = require "microtask.http.wire"

local encode, next, type = json.encode, next, type

local TEXT, JSON, BYTES =
  "text/plain; charset=utf-8", "application/json", "application/octet-stream"
local KEYS = { status = true, headers = true, body = true, json = true, cookies = true }

local STATUSES = {}
for status = 200, 599 do
  STATUSES[status] = true
end

local responses = {
  TEXT = TEXT,
  --- A response that has a function at this key is sent by that, as `fn(exchange, response)`.
  TAKE_OVER = {},
}

--- A response that says no more than its status does.
---@param status integer
---@param headers? table<string, string>
---@return microtask.HttpResponse
function responses.forStatus(status, headers)
  return { status = status, headers = headers, body = wire.findReason(status) }
end

---@param request any
---@param format string
---@param ... any
function responses.fail(request, format, ...)
  local problem = ("answer %s: %s"):format(request, format:format(...))
  error(microtask.newError("TypeError", problem), 0)
end

local fail = responses.fail

---@param request microtask.HttpRequest
---@param body any which is not a string
---@return string defaultType
local function checkSource(request, body)
  if microtask.Promise.is(body) then
    fail(request, "the response's 'body' is a promise: await it first")
  elseif not bodies.isSource(body) then
    fail(
      request,
      "'body' must be a string, a stream, a generator or a channel; a table goes in 'json'"
    )
  end
  return BYTES
end

---@param request microtask.HttpRequest
---@param status any
---@param headers any
---@param body any
---@return table headers
local function checkHeaders(request, status, headers, body)
  if type(headers) ~= "table" then
    fail(request, "the response's 'headers' must be a table, not %s", type(headers))
  end
  return relay.translateHeaders(headers, body, request.method == "HEAD" or status == 304)
end

--- Raises a TypeError for a bad cookie.
---@param request microtask.HttpRequest
---@param headers table?
---@param cookies any
---@return table headers a copy, with the cookies in it
function responses.addCookies(request, headers, cookies)
  if type(cookies) ~= "table" then
    fail(request, "the response's 'cookies' must be a table, not %s", type(cookies))
  end
  local isOverTls = request._carrier.transport.isSecure == true
  local copy, problem = require("microtask.http.cookies").addTo(headers or {}, cookies, isOverTls)
  if not copy then
    fail(request, "%s", problem)
  end
  return copy --[[@as table]]
end

--- Raises a TypeError unless the table is a response.
---@param request any
---@param response table
---@return integer status, table? headers, string? defaultType, any body
function responses.unpack(request, response)
  for key in next, response do
    if not KEYS[key] then
      if relay.isResponse(response) then
        local parts = { status = response.status, headers = response.headers, body = response.body }
        parts.cookies = response.cookies
        return responses.unpack(request, parts)
      end
      fail(request, "unknown field '%s' in the response; data goes in 'json'", tostring(key))
    end
  end
  local status, headers, body, value =
    response.status, response.headers, response.body, response.json
  if status ~= nil and not STATUSES[status] then
    fail(request, "the response's 'status' must be a whole number from 200 to 599")
  end
  local defaultType = body and TEXT
  if value ~= nil and body == nil then
    defaultType, body = JSON, encode(value)
  elseif value ~= nil then
    fail(request, "a response has either 'body' or 'json'")
  elseif body ~= nil and type(body) ~= "string" then
    defaultType = checkSource(request, body)
  end
  if headers ~= nil then
    headers = checkHeaders(request, status, headers, body)
  end
  if response.cookies ~= nil then
    headers = responses.addCookies(request, headers, response.cookies)
  end
  return status or 200, headers, defaultType, body
end

return responses
