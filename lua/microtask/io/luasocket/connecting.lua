-- The methods that take a host. LuaSocket would block to look it up, and so is given its addresses
-- one at a time.

local Call = require "microtask.io.luasocket.call"
local lowlevel = require "microtask.lowlevel"
local names = require "microtask.io.luasocket.names"

local NOT_KNOWN = "host or service not provided, or not known"
local ANY_ADDRESS = { inet = "0.0.0.0", inet6 = "::" }

---@alias microtask.luasocket.Address {addr: any, family: "inet"|"inet6"|nil}

local connecting = {}

--- A socket that has a descriptor also has a family, and takes no address of the other.
---@param call microtask.luasocket.Call
---@param host any
---@return microtask.luasocket.Address[] addresses, string? problem if there are none
local function findAddresses(call, host)
  call:giveWay()
  if not (call.isSocket and names.needsLookUp(host) and lowlevel.canAwait()) then
    return { { addr = host } }
  end
  local found, problem = names.ask("getaddrinfo", host)
  local family = call:descriptor() >= 0 and call.originals.getfamily(call.socket):gsub("4", "")
  local addresses = {}
  for _, address in ipairs(found or {}) do
    addresses[#addresses + 1] = (not family or address.family == family) and address or nil
  end
  return addresses, problem or NOT_KNOWN
end

---@param call microtask.luasocket.Call
---@param host any
---@param port any
---@return number? one, string? problem
function connecting.withEachAddress(call, host, port)
  local addresses, problem = findAddresses(call, host)
  for _, address in ipairs(addresses) do
    local result
    result, problem = call:try(address.addr, port)
    if result then
      return result
    end
  end
  return nil, problem
end

--- A socket that went on connecting would give a later `connect` this peer, whichever it asked for.
---@param call microtask.luasocket.Call
---@param problem string?
---@return boolean mustTryAgain
local function waitOrClose(call, problem)
  local _ <close> = setmetatable({}, {
    __close = function(_, reason)
      if reason ~= nil then
        call.socket:close()
      end
    end,
  })
  return call:wait(problem, "w")
end

--- Once the socket is writable it has a peer, or else connecting again says why not.
---@param call microtask.luasocket.Call
---@param address any
---@param port any
---@return number? one, string? problem
local function connectTo(call, address, port)
  call:restartClock()
  local result, problem = call:try(address, port)
  if result or not waitOrClose(call, problem) then
    return result, problem
  elseif call:descriptor() < 0 then
    return nil, "closed"
  elseif call.originals.getpeername(call.socket) then
    return 1.0
  end
  result, problem = call:try(address, port)
  if result then
    return result
  end
  return nil, call.isOverdue and "timeout" or problem
end

--- A try that does not wait fixes a socket's family for good. So an address that may be followed by
--- one of another family is tried on a spare socket, whose descriptor is taken over if it connects.
---@param call microtask.luasocket.Call
---@param address microtask.luasocket.Address
---@param port any
---@return number? one, string? problem
local function connectThroughSpare(call, address, port)
  local socket, spare = call.socket, require("socket.core").tcp()
  local _ <close> = setmetatable({}, {
    __close = function()
      spare:close()
    end,
  })
  local block, total = socket:gettimeout()
  spare:settimeout(block)
  spare:settimeout(total, "t")
  local result, problem =
    connectTo(Call.begin(call.originals, call.name, spare), address.addr, port)
  if not result then
    return nil, problem
  end
  -- Binding gives the socket its family, and connecting makes it a client.
  call.originals.bind(socket, ANY_ADDRESS[address.family], 0)
  socket:close()
  socket:setfd(spare:getfd())
  spare:setfd(-1)
  call:try(address.addr, port)
  return result
end

---@param call microtask.luasocket.Call
---@param host any
---@param port any
---@return number? one, string? problem
function connecting.connect(call, host, port)
  local addresses, problem = findAddresses(call, host)
  local lastSpare = #addresses
  while lastSpare > 0 and addresses[lastSpare].family == addresses[#addresses].family do
    lastSpare = lastSpare - 1
  end
  for index, address in ipairs(addresses) do
    local result
    if index <= lastSpare and call.canSuspend then
      result, problem = connectThroughSpare(call, address, port)
    else
      result, problem = connectTo(call, address.addr, port)
    end
    if result then
      return result
    elseif not call.canSuspend then
      break
    end
  end
  return nil, problem
end

return connecting
