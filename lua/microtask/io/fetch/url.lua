-- The URLs that `fetch` can go to.

local errors = require "microtask.io.errors"
local parse = require "microtask.io.fetch.parse_url"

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
