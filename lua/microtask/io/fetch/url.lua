-- The URLs that `fetch` can go to.

require("microtask.lowlevel").hideFrames()
local curl = require "microtask.io.curl"
local errors = require "microtask.io.errors"
local escapeUrl = require "microtask.io.fetch.escape_url"
local openssl = require "microtask.io.openssl"

--- libcurl converts an international name only in some builds, and only in some locales.
---@param text string
---@param base string?
---@return microtask.Url? url, string? problem
local function parse(text, base)
  local url, problem = curl.parseUrl(escapeUrl(text), base)
  if not (url and url.host and url.host:find "[\128-\255]") then
    return url, problem
  end
  local host, cause = openssl.toAscii(url.host)
  if not host then
    return nil, cause
  end
  return curl.parseUrl(escapeUrl(text), base, host)
end

--- Gives the URL, or raises an IOError.
---@param text string
---@param base microtask.Url? that has redirected to it
---@return microtask.Url
return function(text, base)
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
