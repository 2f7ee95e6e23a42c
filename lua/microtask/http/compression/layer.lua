-- The option `compress`, as a handler around the server's own.

local Compressor = require "microtask.http.compression.compressor"
local codings = require "microtask.http.compression.codings"
local etags = require "microtask.http.compression.etags"
local microtask = require "microtask"
local plan = require "microtask.http.compression.plan"
local responses = require "microtask.http.responses"
local sending = require "microtask.http.sending"

local TAKE_OVER = responses.TAKE_OVER

---@param exchange microtask.ServerExchange
---@param wrapped {response: string|table, wishes: microtask.Wishes}
local function send(exchange, wrapped)
  local compressor <close> = Compressor.new(exchange.carrier, wrapped.wishes)
  local standIn = { request = exchange.request, carrier = compressor }
  sending.send(standIn --[[@as any]], wrapped.response, type(wrapped.response))
end

--- A date is the same for every coding, so it cannot show that the client's first bytes are plain.
---@param asked table<string, string>
---@param weights microtask.Weights
---@return boolean
local function mayResumeCompressed(asked, weights)
  local version = asked["if-range"] or asked["if-match"] or asked["if-unmodified-since"]
  return version ~= nil and not version:find '"' and codings.choose(weights, false) ~= nil
end

--- Such a range is hidden from the handler. Only a file's answer can tell beforehand that it is
--- never compressed, and it then gets the range back.
---@param request microtask.HttpRequest
---@param wishes microtask.Wishes
local function guardRange(request, wishes)
  local asked = request.headers
  local hidden = asked.range and mayResumeCompressed(asked, wishes.weights) and asked.range
  if hidden then
    asked.range = nil
  end
  function request._noteFile(contentType, size)
    wishes.fileCoding = plan.findFileCoding(wishes, contentType, size)
    if hidden and not wishes.fileCoding then
      asked.range = hidden
    end
  end
end

---@param handler microtask.HttpHandler
---@return microtask.HttpHandler
return function(handler)
  return function(request)
    local asked = request.headers
    local wishes = {
      weights = codings.read(asked["accept-encoding"]),
      held = asked["if-none-match"],
      isForRange = asked.range ~= nil,
      isForHead = request.method == "HEAD",
    }
    etags.unmark(asked, wishes.weights)
    guardRange(request, wishes)
    -- A bad response is reported with the line of this handler.
    request._handler = handler
    local response = handler(request)
    if type(response) == "userdata" or type(response) == "table" and response.andThen then
      response = microtask.await(response)
    end
    local isLong = type(response) == "string" and #response >= plan.MIN_BYTES
    if isLong or type(response) == "table" and not response[TAKE_OVER] then
      return { [TAKE_OVER] = send, response = response, wishes = wishes }
    end
    return response
  end
end
