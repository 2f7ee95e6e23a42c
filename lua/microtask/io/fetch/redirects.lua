-- Sending a request, and following its redirects by the web's rules. libcurl's own following keeps
-- a PUT or a DELETE across a 303, which the web turns into a GET.

require("microtask.lowlevel").hideFrames()
local Decoding = require "microtask.io.fetch.decoding"
local curl = require "microtask.io.curl"
local errors = require "microtask.io.errors"
local escapeUrl = require "microtask.io.fetch.escape_url"
local exchange = require "microtask.io.fetch.exchange"
local headers = require "microtask.io.fetch.headers"
local microtask = require "microtask"
local newResponse = require "microtask.io.fetch.response"

local MAX_REDIRECTS = 20
local REDIRECTS = { [301] = true, [302] = true, [303] = true, [307] = true, [308] = true }
local SAFE_METHODS = { GET = true, HEAD = true, OPTIONS = true }
local ORIGIN_HEADERS = { "authorization", "proxy-authorization", "cookie", "host" }
local BODY_HEADERS =
  { "content-type", "content-length", "content-encoding", "content-language", "content-location" }

--- A request that is on its way through redirects.
---@class microtask.Plan
---@field method string
---@field headers table<string, string>
---@field body any
---@field followsRedirects boolean
---@field proxy string?
---@field caFile string?
---@field certFile string?
---@field keyFile string?
---@field site string?

---@param text string
---@param base microtask.Url?
---@return microtask.Url
local function parseUrl(text, base)
  local url, problem = curl.parseUrl(escapeUrl(text), base and base.full)
  local what = base and ("fetch %s, redirected to %s"):format(base.shown, text) or "fetch " .. text
  if not url then
    error(errors.new(what, "EINVAL", "not a URL: " .. problem))
  elseif url.scheme ~= "http" and url.scheme ~= "https" then
    error(errors.new(what, "EPROTONOSUPPORT", "only http and https are supported"))
  end
  return url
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

---@param url microtask.Url
---@return boolean
local function isLoopback(url)
  local host = (url.host or ""):lower()
  return host == "[::1]"
    or (host:find "^127%.[%d.]+$" or ("." .. host):find "%.localhost%.?$") ~= nil
end

--- As in a browser, the environment's proxy is never used to reach this machine, and a range is
--- asked for uncompressed, since part of a compressed body cannot be decoded. We have no decoder
--- for zstd, so a program that asks for that gets libcurl's.
---@param plan microtask.Plan
---@param url microtask.Url
---@return microtask.Request
local function requestFor(plan, url)
  local accepted = plan.headers["accept-encoding"]
    or plan.headers.range and "identity"
    or Decoding.ACCEPTED
  plan.headers["accept-encoding"] = accepted
  return {
    url = url.full,
    shown = url.shown,
    method = plan.method,
    lines = headers.toLines(plan.headers),
    body = plan.body,
    bodySize = bodySize(plan),
    mayRepeat = SAFE_METHODS[plan.method] and not plan.body or false,
    encodings = accepted:lower():find "zstd" and "" or nil,
    proxy = plan.proxy or isLoopback(url) and "" or nil,
    caFile = plan.caFile,
    certFile = plan.certFile,
    keyFile = plan.keyFile,
    site = plan.site,
  }
end

---@param plan microtask.Plan
---@param names string[]
local function dropHeaders(plan, names)
  for _, name in ipairs(names) do
    plan.headers[name] = nil
  end
end

---@param plan microtask.Plan
---@param from microtask.Url
---@param head microtask.Head
---@return microtask.Url to
local function redirect(plan, from, head)
  local status, locations = head.status, head.values.location
  for _, location in ipairs(locations) do
    if location ~= locations[1] then
      error(errors.new("fetch " .. from.shown, "EPROTO", "a redirect has locations that differ"))
    end
  end
  local to = parseUrl(locations[1], from)
  if status == 303 and plan.method ~= "HEAD" or status <= 302 and plan.method == "POST" then
    plan.method, plan.body = "GET", nil
    dropHeaders(plan, BODY_HEADERS)
  elseif plan.body and type(plan.body) ~= "string" then
    error(errors.new("fetch " .. from.shown, "ESPIPE", "a redirect cannot resend a streamed body"))
  end
  if from.scheme ~= to.scheme or from.port ~= to.port or from.host:lower() ~= to.host:lower() then
    dropHeaders(plan, ORIGIN_HEADERS)
    plan.certFile, plan.keyFile = nil, nil
  end
  return to
end

---@param text string
---@param plan microtask.Plan
---@return microtask.Response
return function(text, plan)
  local url = parseUrl(text)
  local first = url.shown
  for redirects = 0, MAX_REDIRECTS do
    local head = microtask.await(exchange(requestFor(plan, url)))
    if not (plan.followsRedirects and REDIRECTS[head.status] and head.values.location) then
      return newResponse(head, url.shown, redirects > 0)
    end
    head.body:close()
    url = redirect(plan, url, head)
  end
  error(errors.new("fetch " .. first, "ELOOP", ("more than %d redirects"):format(MAX_REDIRECTS)))
end
