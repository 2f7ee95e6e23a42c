-- TLS for a request. libcurl carries the bytes, but the certificates are judged by the contexts
-- that `net` uses.

local errors = require "microtask.io.errors"
local tlsOptions = require "microtask.io.transport.tls.options"

---@class microtask.Security
---@field context microtask.TlsContext
---@field serverName string

local security = {}

--- Reads the files at once, or raises an IOError.
---@param given microtask.TlsOptions
---@param url microtask.Url
---@return microtask.Security
function security.load(given, url)
  local serverName = tlsOptions.findServerName(given, url.host:match "^%[(.*)%]$" or url.host)
  if not serverName then
    error(errors.new("fetch " .. url.shown, "EINVAL", "no certificate can have that name"))
  end
  return { context = tlsOptions.load(given, false), serverName = serverName }
end

--- A proxy needs one of the system's authorities, and is shown no certificate. libcurl checks its
--- name, which we do not know if it comes from the environment.
---@param ofOrigin microtask.Security?
---@param foreign lightuserdata libcurl's SSL_CTX
function security.impose(ofOrigin, foreign)
  if ofOrigin and not ofOrigin.context:isForProxy(foreign) then
    ofOrigin.context:imposeOn(foreign, ofOrigin.serverName)
  else
    tlsOptions.load({}, false):imposeOn(foreign)
  end
end

return security
