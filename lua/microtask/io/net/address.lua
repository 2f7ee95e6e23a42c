-- Checking network addresses.

local check = require("microtask.lowlevel").check

local DEFAULT_HOST = "127.0.0.1"

---@class microtask.Address
---@field host string?
---@field port integer?
---@field path string? of a Unix socket

local address = {}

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

---@param given table which has no problem
---@return microtask.Address copy with the default host, if it needs one
function address.complete(given)
  if given.path then
    return { path = given.path }
  end
  return { host = given.host or DEFAULT_HOST, port = math.tointeger(given.port) }
end

return address
