-- TCP, TLS, UDP and Unix sockets.

local LISTEN_OPTIONS = require "microtask.io.transport.listen_options"
local address = require "microtask.io.net.address"
local connect = require "microtask.io.net.connect"
local descriptors = require "microtask.io.backend.descriptors"
local handledBy = require "microtask.io.net.handled"
local lookups = require "microtask.io.backend.lookups"
local lowlevel = require "microtask.lowlevel"
local newBound = require "microtask.io.net.bound"
local newServer = require "microtask.io.transport.server"
local socketStream = require "microtask.io.net.socket_stream"
local start = require "microtask.io.start"
local tlsOptions = require "microtask.io.transport.tls.options"
local udp = require "microtask.io.net.udp"

local check = lowlevel.check

local CONNECT_OPTIONS = check.extend(address.PORT_OR_PATH, {
  tls = function(given, key)
    if type(given) == "table" then
      return tlsOptions.readClient(given, key)
    elseif type(given) ~= "boolean" then
      return "'tls' must be a boolean or a table"
    end
    return nil, given and {}
  end,
})
local MAX_DESCRIPTOR = address.MAX_DESCRIPTOR

---@class microtask.ConnectOptions: microtask.Address
---@field tls (boolean|microtask.TlsOptions)?

---@param where table
---@param site string?
---@param serverName string?
---@return microtask.SocketStream
local function connectSecurely(where, site, serverName)
  local context = tlsOptions.load(where.tls, false)
  return socketStream.secure(connect(where, site), context, false, serverName)
end

---@class microtask.net
local net = {}

---@param options microtask.ConnectOptions
---@return microtask.Promise<microtask.SocketStream> stream
---@nodiscard
function net.connect(options, ...)
  check.type("connect", 1, options, "table")
  check.noOptions("connect", 2, ...)
  local where = check.options("connect", 1, options, CONNECT_OPTIONS)
  if not where.tls then
    return start(connect, where, lowlevel.callSite())
  end
  local serverName, lack = tlsOptions.findServerName(where.tls, where.host)
  check.that("connect", 1, not lack, lack or "")
  return start(connectSecurely, where, lowlevel.callSite(), serverName)
end

---@param options microtask.ListenOptions port 0 picks a free one
---@param handler fun(stream: microtask.SocketStream)
---@return microtask.Server
function net.listen(options, handler, ...)
  check.type("listen", 1, options, "table")
  check.noOptions("listen", 3, ...)
  options = check.options("listen", 1, options, LISTEN_OPTIONS)
  check.callable("listen", 2, handler)
  return newServer(options, handledBy(handler))
end

--- A listening socket that accepts nothing. Servers take its `descriptor`.
---@param options microtask.Address port 0 picks a free one
---@return microtask.BoundSocket
function net.bind(options, ...)
  check.type("bind", 1, options, "table")
  check.noOptions("bind", 2, ...)
  return newBound(check.options("bind", 1, options, address.PORT_OR_PATH))
end

---@param host string
---@return microtask.Promise<string[]> addresses
---@nodiscard
function net.lookup(host, ...)
  check.cString("lookup", 1, host)
  check.noOptions("lookup", 2, ...)
  return start(lookups.find, "lookup " .. host, host)
end

---@param options? microtask.Address without a port, it picks a free one
---@return microtask.UdpSocket
function net.udp(options, ...)
  check.noOptions("udp", 2, ...)
  return udp.new(check.options("udp", 1, options, address.HOST_AND_ANY_PORT))
end

---@param name string
---@param verb "read"|"write"
local function newWaiter(name, verb)
  ---@type table<integer, microtask.Promise>
  local latest = setmetatable({}, { __mode = "v" })
  ---@param descriptor integer
  ---@return microtask.Promise
  ---@nodiscard
  return function(descriptor, ...)
    check.count(name, 1, descriptor, 0)
    check.noOptions(name, 2, ...)
    check.that(name, 1, descriptor <= MAX_DESCRIPTOR, "it is too large for a descriptor")
    local what = ("wait to %s descriptor %d"):format(verb, descriptor)
    if latest[descriptor] and latest[descriptor]:status() == "pending" then
      error(what .. ": another call is waiting for that", 2)
    end
    local ready = descriptors.wait(what, math.floor(descriptor), verb == "write")
    lowlevel.setShared(latest, descriptor, ready)
    return ready
  end
end

net.waitReadable = newWaiter("waitReadable", "read")
net.waitWritable = newWaiter("waitWritable", "write")

return net
