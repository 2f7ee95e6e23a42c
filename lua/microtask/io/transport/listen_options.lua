-- The options that every server takes.

local address = require "microtask.io.net.address"
local check = require("microtask.lowlevel").check
local tlsOptions = require "microtask.io.transport.tls.options"

local rules = check.rules

---@class microtask.ListenOptions: microtask.Address
---@field descriptor integer? of a listening socket, in the place of an address
---@field tls microtask.TlsOptions?
---@field reusePort boolean? lets several servers listen on one port, and share its connections
---@field maxConnections number? at this many, accepting pauses

local readTls = rules.nested("a TLS server", tlsOptions.SERVER)

return check.extend(address.OR_DESCRIPTOR, {
  tls = function(given, key)
    if given then
      return readTls(given, key)
    end
  end,
  reusePort = rules.mustBe("a boolean", function(value)
    return type(value) == "boolean"
  end),
  maxConnections = rules.mustBe("a whole number from 1", function(most)
    return math.type(most) and most >= 1 and most == math.floor(most)
  end),
  function(given)
    if given.reusePort and not given.port then
      return "'reusePort' needs a port, not a " .. (given.path and "path" or "descriptor")
    end
  end,
})
