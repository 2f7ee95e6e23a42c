-- Parsing a URL as people write it. Only clients do, so a server never loads libcurl.

local openssl = require "microtask.io.openssl"
local percent = require "microtask.io.message.percent"

--- Browsers escape the spaces and the other alphabets in a URL, and libcurl would refuse them.
---@param text string
---@return string
local function escapeUrl(text)
  return percent.encode(text, "[ \128-\255]")
end

--- libcurl converts an international name only in some builds, and only in some locales.
---@param text string
---@param base string?
---@return microtask.Url? url, string? problem
return function(text, base)
  local curl = require "microtask.io.curl"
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
