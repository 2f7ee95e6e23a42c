-- TCP and Unix sockets.

require "microtask.claim"()
local address = require "microtask.io.net.address"
local check = require "microtask.check"
local driver = require("microtask.core").driver
local errors = require "microtask.io.errors"
local handles = require "microtask.io.backend.handles"
local microtask = require "microtask"
local newServer = require "microtask.io.net.server"
local poller = require "microtask.poller"
local request = require "microtask.io.backend.requests"
local socket = require "microtask.io.backend.socket"

local await, uv = microtask.await, poller.uv

---@param what string
---@param host string
---@return string[] addresses
local function lookup(what, host)
  local found = address.parse(host)
    or await(request.query(what, uv.getaddrinfo, host, nil, address.HINTS))
  local addresses, seen = {}, {}
  for _, entry in ipairs(found) do
    addresses[#addresses + 1] = not seen[entry.addr] and entry.addr or nil
    seen[entry.addr] = true
  end
  return addresses
end

---@param name string
---@param site string?
---@param newHandle function
---@param begin fun(handle: any, callback: function): any, string?
---@return microtask.Promise stream
local function attempt(name, site, newHandle, begin)
  return microtask.cancellable(function(resolve, reject)
    local wait, handle = { what = "connect " .. name, site = site }, handles.adopt(newHandle())
    local function stop()
      poller.endWait(wait)
      handles.close(handle)
    end
    local function onEnded(message)
      poller.endWait(wait)
      if message or handle:is_closing() then
        stop()
        return reject(errors.fromLuv(wait.what, message or "ECANCELED"))
      end
      resolve(socket.stream(handle, "rw", name, site))
    end
    poller.beginWait(wait)
    local pending, message = begin(handle, function(message)
      driver.queueCompletion(onEnded, message)
    end)
    return pending and stop or onEnded(message)
  end)
end

---@param path string
---@return microtask.Stream
local function connectToPath(path)
  address.checkSocketPath("connect " .. path, path)
  return await(attempt(path, driver.callerSource(), uv.new_pipe, function(pipe, callback)
    return pipe:connect(path, callback)
  end))
end

--- Tries each of the host's addresses in turn.
---@param host string
---@param port integer
---@return microtask.Stream
local function connectToPort(host, port)
  local name, site = address.name(host, port), driver.callerSource()
  local addresses = lookup("connect " .. name, host)
  local function connectTo(index)
    local ok, result = pcall(
      await,
      attempt(name, site, uv.new_tcp, function(tcp, callback)
        tcp:nodelay(true)
        return tcp:connect(addresses[index], port, callback)
      end)
    )
    if not ok and (index == #addresses or microtask.isCancelled()) then
      error(result, 0)
    end
    return ok and result or connectTo(index + 1)
  end
  return connectTo(1)
end

local net = {}

---@param where microtask.Address
---@return microtask.Promise stream
function net.connect(where)
  check.type("connect", 1, where, "table")
  local problem = address.findProblem(check.options("connect", 1, where, address.KEYS))
  check.that("connect", 1, not problem, problem or "")
  if where.path then
    return driver.noteSite(microtask.spawn(connectToPath, where.path))
  end
  local host = where.host or address.DEFAULT_HOST
  return driver.noteSite(microtask.spawn(connectToPort, host, math.tointeger(where.port)))
end

---@param where microtask.Address port 0 picks a free one
---@param handler fun(stream: microtask.Stream)
---@return microtask.Server
function net.listen(where, handler)
  check.type("listen", 1, where, "table")
  local problem = address.findProblem(check.options("listen", 1, where, address.KEYS))
  check.that("listen", 1, not problem, problem or "")
  check.callable("listen", 2, handler)
  return newServer(where, handler)
end

---@param host string
---@return microtask.Promise addresses a list of strings
function net.lookup(host)
  check.cString("lookup", 1, host)
  return driver.noteSite(microtask.spawn(lookup, "lookup " .. host, host))
end

return net
