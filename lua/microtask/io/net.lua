-- TCP and Unix sockets.

require("microtask.lowlevel").hideFrames()
local address = require "microtask.io.net.address"
local connections = require "microtask.io.backend.connections"
local handledBy = require "microtask.io.net.handled"
local listenOptions = require "microtask.io.net.listen_options"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local newServer = require "microtask.io.net.server"
local newSocketStream = require "microtask.io.net.socket_stream"
local start = require "microtask.io.start"

local await, check = microtask.await, lowlevel.check

--- Tries each of a host's addresses in turn.
---@param where microtask.Address
---@return microtask.Stream
local function connect(where)
  local name, site = connections.name(where), lowlevel.callSite()
  local function own(transport)
    return newSocketStream(transport, site)
  end
  if where.path then
    return await(connections.connect(name, where, own))
  end
  local ok, result
  for _, host in ipairs(connections.lookup("connect " .. name, where.host)) do
    ok, result = pcall(await, connections.connect(name, { host = host, port = where.port }, own))
    if ok or microtask.isCancelled() then
      break
    end
  end
  if not ok then
    error(result, 0)
  end
  return result --[[@as microtask.Stream]]
end

local net = {}

---@param where microtask.Address
---@return microtask.Promise stream
function net.connect(where)
  check.type("connect", 1, where, "table")
  local problem = address.findProblem(check.options("connect", 1, where, address.KEYS))
  check.that("connect", 1, not problem, problem or "")
  return start(connect, address.complete(where))
end

---@param options microtask.ListenOptions port 0 picks a free one
---@param handler fun(stream: microtask.SocketStream)
---@return microtask.Server
function net.listen(options, handler)
  check.type("listen", 1, options, "table")
  local problem = listenOptions.findProblem(check.options("listen", 1, options, listenOptions.KEYS))
  check.that("listen", 1, not problem, problem or "")
  check.callable("listen", 2, handler)
  return newServer(listenOptions.complete(options), handledBy(handler))
end

---@param host string
---@return microtask.Promise addresses a list of strings
function net.lookup(host)
  check.cString("lookup", 1, host)
  return start(connections.lookup, "lookup " .. host, host)
end

return net
