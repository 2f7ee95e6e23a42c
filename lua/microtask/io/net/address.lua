-- The options that give a network address.

local check = require("microtask.lowlevel").check

local DEFAULT_HOST = "127.0.0.1"
local MAX_DESCRIPTOR = 0x7fffffff
local PORT_EXPECTED = "the port must be a whole number from 0 to 65535"

---@class microtask.Address
---@field host string?
---@field port integer?
---@field path string? of a Unix socket

local NAME = check.rules.mustBe("a string with no NUL byte", function(text)
  return check.isCString(text) and text ~= ""
end)

---@type microtask.Rule
local function readPort(given)
  local port = math.type(given) and math.tointeger(given)
  if type(given) == "string" then
    return PORT_EXPECTED .. ", not a string: convert it with tonumber"
  elseif not port or port < 0 or port > 65535 then
    return PORT_EXPECTED
  end
  return nil, port
end

---@type microtask.Rule
local function complete(address)
  if address.path then
    return (address.host or address.port) and "give either a path, or a host and a port"
  elseif not address.port then
    return PORT_EXPECTED
  end
  address.host = address.host or DEFAULT_HOST
end

---@type microtask.Rule
local function readDescriptor(given)
  local descriptor = math.type(given) and math.tointeger(given)
  if type(given) == "table" then
    return "'descriptor' must be a number: of what net.bind gives, pass its .descriptor"
  elseif not descriptor or descriptor < 0 or descriptor > MAX_DESCRIPTOR then
    return "'descriptor' must be a whole number from 0 to " .. MAX_DESCRIPTOR
  end
  return nil, descriptor
end

---@type microtask.Rule
local function completeUnlessDescriptor(given)
  if not given.descriptor then
    return complete(given)
  elseif given.host or given.port or given.path then
    return "a 'descriptor' has its own address, so give no 'host', 'port' or 'path'"
  end
end

return {
  MAX_DESCRIPTOR = MAX_DESCRIPTOR,
  HOST_AND_PORT = { host = NAME, port = readPort, complete },
  HOST_AND_ANY_PORT = { host = NAME, port = { readPort, default = 0 }, complete },
  PORT_OR_PATH = { host = NAME, port = readPort, path = NAME, complete },
  OR_DESCRIPTOR = {
    host = NAME,
    port = readPort,
    path = NAME,
    descriptor = readDescriptor,
    completeUnlessDescriptor,
  },
}
