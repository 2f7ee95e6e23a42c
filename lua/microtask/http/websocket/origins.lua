-- Which pages may open a WebSocket. A browser lets a page of any site try, and sends the user's
-- cookies along, so only the `origin` header tells our own pages from a stranger's.

local errors = require("microtask.io.transport").errors
local microtask = require "microtask"
local rules = require("microtask.lowlevel").check.rules

local ANY = "*"
local EXPECTED = '"*", or a list such as { "https://app.example" }, with no path, expected'
-- Any client chooses these values, so a report shows only their start.
local MAX_SHOWN_BYTES = 200

local origins = {}

--- A browser sends "null" for a page that has no origin, such as a file.
---@param value any
---@return boolean
local function isOrigin(value)
  return value == ANY
    or value == "null"
    or type(value) == "string" and value:find "^%a[%w+.-]*://[^/*?#%s]+$" ~= nil
end

local findListProblem = rules.list("origins", isOrigin)

--- Converts the `origins` option to a set, in lower case.
---@type microtask.Rule
function origins.read(given)
  local list = given == ANY and { ANY } or given
  if findListProblem(list, "origins") then
    return EXPECTED
  end
  local allowed = {}
  for _, origin in ipairs(list) do
    allowed[origin:lower()] = true
  end
  return nil, allowed
end

--- A client that is no browser sends no origin, and has nobody else's cookies.
---@param allowed table<string, true>
---@param asked table<string, string> the request's headers
---@return boolean
function origins.allow(allowed, asked)
  if not asked.origin or allowed[ANY] then
    return true
  end
  local origin = asked.origin:lower()
  return allowed[origin] or origin:match "://(.*)" == asked.host:lower()
end

--- Behind a proxy that rewrites `host`, every page of our own is refused too, and a browser does
--- not show why. Any stranger can cause a refusal, so only a server's first is reported.
---@param exchange microtask.ServerExchange
---@param asked table<string, string>
function origins.reportRefusal(exchange, asked)
  local service = exchange.carrier.service
  if service.hasReportedOrigin then
    return
  end
  service.hasReportedOrigin = true
  local message = (
    "a WebSocket was refused with 403, since its origin %q is not of the host %q; "
    .. "if that page may connect, list it in the 'origins' option of http.websocket"
  ):format(asked.origin:sub(1, MAX_SHOWN_BYTES), asked.host:sub(1, MAX_SHOWN_BYTES))
  local failed = microtask.Promise.reject(microtask.newError("SecurityError", message))
  failed:catch(errors.ignore)
  exchange:report(failed)
end

return origins
