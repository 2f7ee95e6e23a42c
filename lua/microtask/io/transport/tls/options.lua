-- The options of TLS, and the context that they describe.

local Context = require "microtask.io.transport.tls.context"
local check = require("microtask.lowlevel").check
local openssl = require "microtask.io.openssl"

local rules = check.rules

---@class microtask.TlsOptions
---@field caFile string? the authorities to trust. A server that has it demands a certificate
---@field certFile string? our certificate and its chain, in PEM
---@field keyFile string? its key; by default that is in `certFile` too
---@field alpn string[]? the protocols that we speak, best first
---@field serverName string? a client's: the name or address that the certificate must have
---@field verify boolean? a client's: false accepts any certificate

local MAX_NAME_BYTES = 255

---@param value any
---@return boolean
local function isText(value)
  return check.isCString(value) and value ~= ""
end

--- OpenSSL would take a name with a leading dot to stand for every name below it.
---@param value any
---@return boolean
local function isName(value)
  return isText(value) and #value <= MAX_NAME_BYTES and not value:find "^%."
end

local options = {}

---@type microtask.Rule
function options.findKeyProblem(given)
  if given.keyFile and not given.certFile then
    return "'keyFile' needs a 'certFile'"
  end
end

local FILE = rules.mustBe("a path", isText)
local EITHER_SIDE = {
  caFile = FILE,
  certFile = FILE,
  keyFile = FILE,
  alpn = rules.list("a list of names", isName),
}
options.CLIENT = check.extend(EITHER_SIDE, {
  serverName = rules.mustBe("a host's name or address", isName),
  verify = rules.type "boolean",
  options.findKeyProblem,
})
options.readClient = rules.nested("a TLS client", options.CLIENT)
options.SERVER = check.extend(EITHER_SIDE, {
  function(given)
    return not given.certFile and "a TLS server needs a 'certFile'" or nil
  end,
})

--- The name that a client asks for and checks, as certificates have it. A dot at its end, and the
--- zone of an IPv6 address, are for the resolver alone.
---@param given microtask.TlsOptions
---@param host string? that the client has connected to
---@return string? serverName
---@return string? problem
function options.findServerName(given, host)
  local name, problem = given.serverName or host, nil
  if name and name:find "[\128-\255]" then
    name, problem = openssl.toAscii(name)
  end
  if name and isName(name) then
    return name:match "^(.*:.*)%%" or (name:gsub("%.$", ""))
  elseif given.verify ~= false then
    return nil, "TLS needs a 'serverName' to check" .. (problem and ": " .. problem or "")
  end
end

--- Reads the files at once, or raises an IOError.
---@param given microtask.TlsOptions which has no problem
---@param isServer boolean
---@return microtask.TlsContext
function options.load(given, isServer)
  local protocols = {}
  for index, name in ipairs(given.alpn or {}) do
    protocols[index] = string.pack("s1", name)
  end
  return Context.load {
    isServer = isServer,
    verifies = given.verify ~= false and (not isServer or given.caFile ~= nil),
    protocols = table.concat(protocols),
    caFile = given.caFile,
    certFile = given.certFile,
    keyFile = given.keyFile or given.certFile,
  }
end

return options
