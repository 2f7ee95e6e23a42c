-- Network addresses: checking, naming and resolving them.

require "microtask.claim"()
local check = require "microtask.check"
local errors = require "microtask.io.errors"
local uv = require("microtask.poller").uv

-- libuv cuts a longer path short, and says nothing. The smallest `sun_path` has 104 bytes.
local MAX_SOCKET_PATH = 103

---@class microtask.Address
---@field host string?
---@field port integer?
---@field path string? of a Unix socket

local address = {
  KEYS = { host = true, port = true, path = true },
  HINTS = { socktype = "stream" },
  DEFAULT_HOST = "127.0.0.1",
}

---@param text any
---@return boolean
local function isName(text)
  return check.isCString(text) and text ~= ""
end

---@param given table
---@return string? problem
function address.findProblem(given)
  local port = math.type(given.port) and math.tointeger(given.port)
  if given.path ~= nil and (given.host ~= nil or given.port ~= nil) then
    return "give either a path, or a host and a port"
  elseif given.path ~= nil then
    return not isName(given.path) and "the path must be a string with no NUL byte" or nil
  elseif given.host ~= nil and not isName(given.host) then
    return "the host must be a string with no NUL byte"
  elseif not port or port < 0 or port > 65535 then
    return "the port must be a whole number from 0 to 65535"
  end
end

---@param host string
---@param port integer
---@return string
function address.name(host, port)
  return (host:find ":" and "[%s]:%d" or "%s:%d"):format(host, port)
end

---@param what string
---@param path string
function address.checkSocketPath(what, path)
  if #path > MAX_SOCKET_PATH then
    error(errors.new(what, "ENAMETOOLONG"))
  end
end

--- An address in numbers needs no resolver, and so no thread.
---@param host string
---@return {addr: string}[]?
function address.parse(host)
  return (uv.getaddrinfo(host, nil, { socktype = "stream", numerichost = true }))
end

return address
