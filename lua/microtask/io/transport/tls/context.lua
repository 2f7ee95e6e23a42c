-- A context: the certificates and settings that connections share, as their files were at one
-- moment. `net`, WebSocket and `fetch` all take theirs from here, and so judge a peer alike.
--
-- A context keeps the text of its files. What OpenSSL has made of that is kept only for the few
-- that were used last, and is made again when it is needed.

local Cache = require "microtask.io.transport.tls.cache"
local errors = require "microtask.io.errors"
local files = require "microtask.io.transport.tls.files"
local lowlevel = require "microtask.lowlevel"
local openssl = require "microtask.io.openssl"
local trust = require "microtask.io.transport.tls.trust"

local MAX_PARSED = 64

---@class microtask.TlsPlan
---@field isServer boolean
---@field verifies boolean the peer must have a certificate that is trusted
---@field protocols string for ALPN: each name follows a byte with its length
---@field caFile string? without it, the system's authorities are trusted
---@field certFile string?
---@field keyFile string? needed with `certFile`

---@class microtask.TlsContext
---@field id integer no context with other settings or other certificates has the same
---@field package plan microtask.TlsPlan
---@field package trusted microtask.Trust?
---@field package chain string?
---@field package key string?
---@field package parsed microtask.TlsParsedContext?
local Context = {}
local contextMeta = { __index = Context }

local lastId = 0
local recent = Cache.new(MAX_PARSED, function(context)
  context.parsed:close()
  context.parsed = nil
end)

---@param plan microtask.TlsPlan
---@return string
local function keyOf(plan)
  local flags = (plan.isServer and 1 or 0) + (plan.verifies and 2 or 0)
  local caFile, certFile, keyFile = plan.caFile or "", plan.certFile or "", plan.keyFile or ""
  return string.pack("Bzzz", flags, caFile, certFile, keyFile) .. plan.protocols
end

---@param plan microtask.TlsPlan
---@param option string
---@return string
local function describeLoad(plan, option)
  return ("load the %s %s"):format(option, plan[option])
end

---@param what string
---@param wanted string
---@param cause string?
local function refuse(what, wanted, cause)
  error(errors.new(what, "ECERT", ("it must hold %s, in PEM: %s"):format(wanted, cause)))
end

---@param self microtask.TlsContext
---@return microtask.TlsParsedContext
local function parse(self)
  local plan, trusted = self.plan, self.trusted
  local settings =
    { server = plan.isServer, protocols = plan.protocols, chain = self.chain, key = self.key }
  if trusted then
    local authorities, cause = trust.parse(trusted)
    settings.authorities = authorities or refuse(trusted.what, "certificates", cause)
  end
  local parsed, option, cause = openssl.newContext(settings)
  if not parsed then
    local wanted = option == "keyFile" and "the certificate's key, unencrypted" or "certificates"
    refuse(describeLoad(plan, option), wanted, cause)
  end
  return parsed --[[@as microtask.TlsParsedContext]]
end

---@param self microtask.TlsContext
---@return microtask.TlsParsedContext parsed which the next call may close
local function borrow(self)
  if not self.parsed then
    self.parsed = parse(self)
    recent:put(keyOf(self.plan), self)
  end
  return self.parsed
end

---@param plan microtask.TlsPlan
---@param option string
---@return string?
local function read(plan, option)
  return plan[option] and files.read(describeLoad(plan, option), plan[option])
end

--- Reads the files at once, or raises an IOError.
---@param plan microtask.TlsPlan
---@return microtask.TlsContext context the same one as before, unless a file has changed
function Context.load(plan)
  local trusted
  if plan.verifies then
    -- The text of the system's authorities is large, and is kept for all realms.
    trusted = plan.caFile and trust.readFile(plan.caFile) or lowlevel.callOutside(trust.readSystem)
  end
  local chain, key = read(plan, "certFile"), read(plan, "keyFile")
  local last = recent:get(keyOf(plan))
  if last and last.chain == chain and last.key == key and trust.isSame(last.trusted, trusted) then
    return last
  end
  lastId = lastId + 1
  local self = { id = lastId, plan = plan, trusted = trusted, chain = chain, key = key }
  borrow(setmetatable(self, contextMeta))
  return self
end

--- For a server, whose key for session tickets must be its own, and last as long as it does.
---@return microtask.TlsContext
function Context:copy()
  return setmetatable({ parsed = parse(self) }, contextMeta)
end

--- Only for a copy. Its sessions go on, and the collector cannot see how much OpenSSL holds for it.
function Context:close()
  self.parsed:close()
end

---@param serverName string? that a client asks for, and checks
---@return microtask.TlsSession
function Context:newSession(serverName)
  return openssl.newSession(borrow(self), serverName)
end

--- Has another library's client judge and show certificates as this context does.
---@param foreign lightuserdata its SSL_CTX
---@param serverName string? to check
function Context:imposeOn(foreign, serverName)
  borrow(self):imposeOn(foreign, serverName)
end

---@param foreign lightuserdata an SSL_CTX of libcurl's
---@return boolean
function Context:isForProxy(foreign)
  return borrow(self):isForProxy(foreign)
end

return Context
