-- What a handler may return, and the bytes that it becomes.

require("microtask.lowlevel").hideFrames()
local bodies = require "microtask.io.bodies"
local json = require "microtask.io.json"
local microtask = require "microtask"
local wire = require "microtask.http.wire"

local encode, formatResponse, type = json.encode, wire.formatResponse, type

local TEXT, JSON, BYTES =
  "text/plain; charset=utf-8", "application/json", "application/octet-stream"
local KEYS = { status = true, headers = true, body = true, json = true }

local responses = {}

--- A response that says no more than its status does.
---@param status integer
---@param headers? table<string, string>
---@return microtask.HttpResponse
function responses.forStatus(status, headers)
  return { status = status, headers = headers, body = wire.findReason(status) }
end

---@param format string
---@param ... any
function responses.refuse(format, ...)
  error(microtask.newError("TypeError", format:format(...)), 0)
end

local refuse = responses.refuse

---@param response any
---@return integer status
local function checkShape(response)
  if type(response) ~= "table" then
    refuse("a handler must return a string or a table, not %s", type(response))
  end
  for key in next, response do
    if not KEYS[key] then
      refuse("unknown field '%s' in the response; data goes in 'json'", tostring(key))
    end
  end
  local status, headers = response.status, response.headers
  if headers ~= nil and type(headers) ~= "table" then
    refuse("the response's 'headers' must be a table, not %s", type(headers))
  elseif status == nil then
    return 200
  elseif not (math.type(status) and status >= 200 and status <= 599 and status % 1 == 0) then
    refuse("the response's 'status' must be a whole number from 200 to 599")
  end
  return status
end

---@param response microtask.HttpResponse
---@return any body, string? defaultType
local function findBody(response)
  local body, value = response.body, response.json
  if value ~= nil and body ~= nil then
    refuse "a response has either 'body' or 'json'"
  elseif value ~= nil then
    return encode(value), JSON
  elseif body == nil then
    return nil
  elseif type(body) == "string" then
    return body, TEXT
  elseif not bodies.isSource(body) then
    refuse "'body' must be a string, a stream, a generator or a channel; a table goes in 'json'"
  end
  return body, BYTES
end

--- What is left to send after the first bytes.
---@class microtask.LaterBody
---@field source any a long string, or a source
---@field framing "length"|"chunked"|"close"
---@field length integer

---@param body any
---@param bytes string?
---@param closesOrProblem any
---@param framingOrName any
---@param length integer
---@return string bytes, boolean closes, microtask.LaterBody? later
local function checkFormatted(body, bytes, closesOrProblem, framingOrName, length)
  if not bytes then
    refuse(closesOrProblem, tostring(framingOrName))
  end
  local later = framingOrName and { source = body, framing = framingOrName, length = length }
  return bytes, --[[@as string]]
    closesOrProblem,
    later
end

--- Raises a TypeError for a response that cannot be sent.
---@param parser microtask.Parser which has read the request
---@param response any
---@param mustClose boolean
---@return string bytes the head, and the body too if that is a short string
---@return boolean closes no request may follow
---@return microtask.LaterBody? later
function responses.format(parser, response, mustClose)
  if type(response) == "string" then
    return checkFormatted(response, formatResponse(parser, 200, nil, TEXT, response, mustClose))
  end
  local status = checkShape(response)
  local body, kind = findBody(response)
  return checkFormatted(
    body,
    formatResponse(parser, status, response.headers, kind, body, mustClose)
  )
end

---@param parser microtask.Parser
---@param headers table
---@return string bytes
function responses.formatUpgrade(parser, headers)
  return (checkFormatted(nil, formatResponse(parser, 101, headers)))
end

return responses
