-- `fetch`: checking a request, and following its redirects by the web's rules. libcurl's own
-- following keeps a PUT or a DELETE across a 303, which the web turns into a GET.

require "microtask.claim"()
local check = require "microtask.check"
local curl = require "microtask.io.curl"
local driver = require("microtask.core").driver
local errors = require "microtask.io.errors"
local exchange = require "microtask.io.fetch.exchange"
local json = require "dkjson"
local microtask = require "microtask"
local newResponse = require "microtask.io.fetch.response"

local MAX_REDIRECTS = 20
local OPTIONS = { method = true, headers = true, body = true, json = true, caFile = true }
local TOKEN = "^[%w!#$%%&'*+.^_`|~-]+$"
local USUAL_METHODS =
  { DELETE = true, GET = true, HEAD = true, OPTIONS = true, PATCH = true, POST = true, PUT = true }
local REDIRECTS = { [301] = true, [302] = true, [303] = true, [307] = true, [308] = true }
local ORIGIN_HEADERS = { "authorization", "proxy-authorization", "cookie", "host" }
local BODY_HEADERS =
  { "content-type", "content-length", "content-encoding", "content-language", "content-location" }

--- A request that is on its way through redirects.
---@class (private) microtask.Plan
---@field url microtask.Url
---@field method string
---@field headers table<string, string>
---@field body any
---@field caFile string?
---@field site string?

---@param text string
---@param base microtask.Url?
---@return microtask.Url
local function parseUrl(text, base)
  local escaped = text:gsub("[ \128-\255]", function(byte)
    return ("%%%02X"):format(byte:byte())
  end)
  local url, problem = curl.parseUrl(escaped, base and base.full)
  local what = base and ("fetch %s, redirected to %s"):format(base.shown, text) or "fetch " .. text
  if not url then
    error(errors.new(what, "EINVAL", "not a URL: " .. problem))
  elseif url.scheme ~= "http" and url.scheme ~= "https" then
    error(errors.new(what, "EPROTONOSUPPORT", "only http and https are supported"))
  end
  return url
end

--- In libcurl's notation "name;" is a header with no value, and "name:" turns one of its own off.
---@param headers table<string, string>
---@return string[]
local function headerLines(headers)
  local lines = { not headers.expect and "expect:" or nil }
  for name, value in pairs(headers) do
    if name ~= "content-length" then
      lines[#lines + 1] = value:find "[^ \t]" and name .. ": " .. value or name .. ";"
    end
  end
  table.sort(lines)
  return lines
end

---@param plan microtask.Plan
---@return integer? size -1 if it is not known
local function bodySize(plan)
  if type(plan.body) == "string" then
    return #plan.body
  elseif plan.body then
    return math.tointeger(tonumber(plan.headers["content-length"] or -1))
  end
  return (plan.method == "POST" or plan.method == "PUT") and 0 or nil
end

--- As in a browser, the environment's proxy is never used to reach this machine.
---@param plan microtask.Plan
---@return microtask.Request
local function requestFor(plan)
  local host = plan.url.host or ""
  local isLocal = host == "localhost" or host == "[::1]" or host:find "^127%.[%d.]+$"
  return {
    url = plan.url.full,
    shown = plan.url.shown,
    method = plan.method,
    lines = headerLines(plan.headers),
    body = plan.body,
    bodySize = bodySize(plan),
    caFile = plan.caFile,
    proxy = isLocal and "" or nil,
    site = plan.site,
  }
end

---@param headers table<string, string>
---@param names string[]
local function dropHeaders(headers, names)
  for _, name in ipairs(names) do
    headers[name] = nil
  end
end

---@param plan microtask.Plan
---@param response microtask.Response
local function redirect(plan, response)
  local status, from, to = response.status, plan.url, parseUrl(response.headers.location, plan.url)
  if status == 303 and plan.method ~= "HEAD" or status <= 302 and plan.method == "POST" then
    plan.method, plan.body = "GET", nil
    dropHeaders(plan.headers, BODY_HEADERS)
  elseif plan.body and type(plan.body) ~= "string" then
    error(errors.new("fetch " .. from.shown, "ESPIPE", "a redirect cannot resend a streamed body"))
  end
  if from.scheme ~= to.scheme or from.port ~= to.port or from.host:lower() ~= to.host:lower() then
    dropHeaders(plan.headers, ORIGIN_HEADERS)
  end
  plan.url = to
end

---@param text string
---@param plan microtask.Plan
---@return microtask.Response
local function follow(text, plan)
  plan.url = parseUrl(text)
  local first = plan.url.shown
  for redirects = 0, MAX_REDIRECTS do
    local response =
      newResponse(microtask.await(exchange(requestFor(plan))), plan.url.shown, redirects > 0)
    if not (REDIRECTS[response.status] and response.headers.location) then
      return response
    end
    response.body:close()
    redirect(plan, response)
  end
  error(errors.new("fetch " .. first, "ELOOP", ("more than %d redirects"):format(MAX_REDIRECTS)))
end

---@param given table
---@return table<string, string> headers by lower-case name
---@return string? problem
local function normalizeHeaders(given)
  local headers = {}
  for name, value in pairs(given) do
    if type(name) ~= "string" or not name:find(TOKEN) then
      return headers, ("%q is not a header's name"):format(tostring(name))
    elseif not math.type(value) and (type(value) ~= "string" or value:find "[\r\n\0]") then
      return headers, ("the value of '%s' must be text with no line break or NUL"):format(name)
    elseif name:lower() == "content-length" and not tostring(value):find "^%d+$" then
      return headers, "the value of 'content-length' must be a whole number"
    end
    local earlier = headers[name:lower()]
    headers[name:lower()] = (earlier and earlier .. ", " or "") .. value
  end
  headers["user-agent"] = headers["user-agent"] or ("microtask/" .. microtask.version)
  return headers
end

---@param options table
---@param method string
---@return any body, string? problem
local function bodyOf(options, method)
  local body, kind = options.body, type(options.body)
  if body ~= nil and options.json ~= nil then
    return nil, "give either 'body' or 'json'"
  elseif (body ~= nil or options.json ~= nil) and (method == "GET" or method == "HEAD") then
    return nil, ("a %s has no body: give a 'method'"):format(method)
  elseif options.json ~= nil then
    local ok, text = pcall(json.encode, options.json)
    return text, not ok and "'json' cannot be encoded: " .. tostring(text) or nil
  elseif body == nil or kind == "string" then
    return body
  elseif (kind == "table" or kind == "userdata") and not microtask.Promise.is(body) then
    local isSource = kind == "table" and body.read or body.next or body.receive
    if isSource then
      return body
    end
  end
  return nil, "'body' must be a string, a stream, a generator or a channel; a table goes in 'json'"
end

---@param url string
---@param options? {method: string?, headers: table?, body: any, json: any, caFile: string?}
---@return microtask.Promise response a `microtask.Response`
local function fetch(url, options)
  check.cString("fetch", 1, url)
  options = check.options("fetch", 2, options, OPTIONS)
  local method = check.default(options.method, "GET")
  check.that("fetch", "method", type(method) == "string" and method:find(TOKEN), "a word expected")
  method = USUAL_METHODS[method:upper()] and method:upper() or method
  check.optional("fetch", "headers", options.headers, "table")
  check.cString("fetch", "caFile", check.default(options.caFile, ""))
  local headers, headerProblem = normalizeHeaders(options.headers or {})
  check.that("fetch", "headers", not headerProblem, headerProblem or "")
  local body, bodyProblem = bodyOf(options, method)
  check.that("fetch", 2, not bodyProblem, bodyProblem or "")
  if options.json ~= nil then
    headers["content-type"] = headers["content-type"] or "application/json"
  end
  local plan = { method = method, headers = headers, body = body, caFile = options.caFile }
  plan.site = driver.callerSource()
  return driver.noteSite(microtask.spawn(follow, url, plan), plan.site)
end

return fetch
