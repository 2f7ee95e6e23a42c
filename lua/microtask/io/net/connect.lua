-- Connecting to a host that may have several addresses. As in RFC 8305 they are raced, so that one
-- which never answers costs only a short delay.

local connections = require "microtask.io.backend.connections"
local lookups = require "microtask.io.backend.lookups"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local socketStream = require "microtask.io.net.socket_stream"

local Promise, await = microtask.Promise, microtask.await

-- How long an attempt has to itself before the next begins beside it.
local HEAD_START_MS = 250

---@param address string
---@return boolean
local function isIPv6(address)
  return address:find ":" ~= nil
end

--- A broken network usually takes a whole family with it, so IPv6 and IPv4 take turns.
---@param hosts string[] in the resolver's order
---@return string[]
local function alternateFamilies(hosts)
  local same, other, ordered = {}, {}, {}
  for _, host in ipairs(hosts) do
    table.insert(isIPv6(host) == isIPv6(hosts[1]) and same or other, host)
  end
  for index = 1, #hosts do
    ordered[#ordered + 1] = same[index]
    ordered[#ordered + 1] = other[index]
  end
  return ordered
end

--- Whether it is four bytes in plain decimal. To ask luv would make it read /etc/protocols.
---@param host string
---@return boolean
local function isIPv4(host)
  local a, b, c, d = host:match "^(%d+)%.(%d+)%.(%d+)%.(%d+)$"
  if not a or host:find "%f[%d]0%d" then
    return false
  end
  return tonumber(a) < 256 and tonumber(b) < 256 and tonumber(c) < 256 and tonumber(d) < 256
end

--- Gives the first stream to connect, or else raises the last failure.
---@param hosts string[]
---@param attempt fun(host: string): microtask.Promise<microtask.SocketStream>
---@return microtask.SocketStream
local function race(hosts, attempt)
  local winner, failure
  local function try(group, host)
    local ok, result = pcall(await, attempt(host))
    if not ok then
      failure = result
    elseif winner then
      result:close()
    else
      winner = result
      group:cancel()
    end
  end
  local function tryAll(group)
    local tries = {}
    for index, host in ipairs(hosts) do
      tries[index] = group:spawn(try, group, host)
      await(Promise.race { tries[index], lowlevel.realClock:sleep(HEAD_START_MS) })
    end
    await(Promise.all(tries))
    -- This stops the sleeps that are left.
    group:cancel()
  end
  local hasTriedAll, reason = pcall(await, microtask.group(tryAll))
  if not winner then
    error(hasTriedAll and failure or reason, 0)
  end
  return winner
end

---@param where microtask.Address
---@param site string? the "file:line" that asked for it
---@return microtask.SocketStream
return function(where, site)
  local name, inContext = connections.name(where), lowlevel.captureContext()
  local function wrap(transport)
    return inContext(socketStream.new, transport, site, where.host)
  end
  local function attempt(host)
    return connections.connect(name, { host = host, port = where.port }, wrap)
  end
  if where.path then
    return await(connections.connect(name, where, wrap))
  elseif isIPv4(where.host) then
    return await(attempt(where.host))
  end
  local hosts = lookups.find("connect " .. name, where.host)
  if #hosts == 1 then
    return await(attempt(hosts[1]))
  end
  return race(alternateFamilies(hosts), attempt)
end
