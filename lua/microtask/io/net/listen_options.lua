-- Checking the options that every server takes.

local address = require "microtask.io.net.address"
local tlsOptions = require "microtask.io.tls.options"

---@class microtask.ListenOptions: microtask.Address
---@field tls microtask.TlsOptions?
---@field reusePort boolean? lets several servers listen on one port, and share its connections
---@field maxConnections number? at this many, accepting pauses

local listenOptions = {
  KEYS = {
    host = true,
    port = true,
    path = true,
    tls = true,
    reusePort = true,
    maxConnections = true,
  },
}

---@param given table
---@return string? problem
function listenOptions.findProblem(given)
  local most = given.maxConnections
  if given.reusePort ~= nil and type(given.reusePort) ~= "boolean" then
    return "'reusePort' must be a boolean"
  elseif given.reusePort and given.path then
    return "'reusePort' needs a port, not a path"
  elseif most ~= nil and not (math.type(most) and most >= 1 and most == math.floor(most)) then
    return "'maxConnections' must be a whole number from 1"
  end
  return address.findProblem(given) or given.tls and tlsOptions.findProblem(given.tls, true) or nil
end

---@param given table which has no problem
---@return microtask.ListenOptions copy
function listenOptions.complete(given)
  local options = address.complete(given) --[[@as microtask.ListenOptions]]
  options.reusePort, options.maxConnections = given.reusePort, given.maxConnections
  options.tls = given.tls or nil
  return options
end

return listenOptions
