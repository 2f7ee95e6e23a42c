-- Sending a request, and following its redirects by the web's rules. libcurl's own following keeps
-- a PUT or a DELETE across a 303, which the web turns into a GET.

local errors = require "microtask.io.errors"
local exchange = require "microtask.io.fetch.exchange"
local microtask = require "microtask"
local newResponse = require "microtask.io.fetch.response"
local parse = require "microtask.io.message.url"
local requestFor = require "microtask.io.fetch.request"

local MAX_REDIRECTS = 20
local REDIRECTS = { [301] = true, [302] = true, [303] = true, [307] = true, [308] = true }
local ORIGIN_HEADERS = { "authorization", "cookie", "host" }
local BODY_HEADERS =
  { "content-type", "content-length", "content-encoding", "content-language", "content-location" }

--- Gives a URL that `fetch` can go to, or raises an IOError.
---@param text string
---@param base microtask.Url? that has redirected to it
---@return microtask.Url
local function parseUrl(text, base)
  -- Such a reference means the same resource, but libcurl 7.88 would drop the end of its path.
  if base and text:match "^[^#]*" == "" then
    return base
  end
  local url, problem = parse(text, base and base.full)
  local what = base and ("fetch %s, redirected to %s"):format(base.shown, text) or "fetch " .. text
  if not url then
    error(errors.new(what, "EINVAL", "not a URL: " .. problem))
  elseif url.scheme ~= "http" and url.scheme ~= "https" then
    error(errors.new(what, "EPROTONOSUPPORT", "only http and https are supported"))
  end
  return url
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
  local status, locations = head.status, head.repeats.location or { head.headers.location }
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
  -- The environment may have another proxy for each scheme.
  if from.scheme ~= to.scheme and not plan.proxy then
    plan.headers["proxy-authorization"] = nil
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
    if not (plan.followsRedirects and REDIRECTS[head.status] and head.headers.location) then
      return newResponse(head, url.shown, redirects > 0)
    end
    head.body:close()
    url = redirect(plan, url, head)
  end
  error(errors.new("fetch " .. first, "ELOOP", ("more than %d redirects"):format(MAX_REDIRECTS)))
end
