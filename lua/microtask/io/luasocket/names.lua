-- Looking up names. Blocking functions run in workers, and give LuaSocket's results and errors.
-- They are not the shared pool's, where a slow name server would hold up other work.
--
-- A look-up cannot be stopped, and one that hangs keeps its worker. So that it holds up no other
-- name, callers that ask the same share one look-up, and a slow one makes room for another worker.

local Call = require "microtask.io.luasocket.call"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local worker = require "microtask.worker"

local await = microtask.await

local RESOLVER = "microtask.io.luasocket.resolver"
local USUAL_RESOLVERS, MAX_RESOLVERS, SLOW_MS = 4, 64, 100
local usualPlaces = microtask.Semaphore.new(USUAL_RESOLVERS)
local allPlaces = microtask.Semaphore.new(MAX_RESOLVERS)

---@type microtask.Worker[]
local idle = {}

---@class microtask.luasocket.LookUp
---@field key string its function and arguments
---@field place microtask.Permit
---@field promise microtask.Promise?

---@type table<string, microtask.luasocket.LookUp>
local inProgress = {}

local lookUpMeta = {}

---@param lookUp microtask.luasocket.LookUp
function lookUpMeta.__close(lookUp)
  inProgress[lookUp.key] = nil
  lookUp.place:close()
end

local names = {}

---@param lookUp microtask.luasocket.LookUp
---@param name string
---@param ... any
---@return table results as from `table.pack`
local function askResolver(lookUp, name, ...)
  local _ <close> = lookUp
  local resolver = table.remove(idle) or worker.spawn(RESOLVER)
  local results = table.pack(await(resolver:call(name, ...)))
  if #idle < USUAL_RESOLVERS then
    idle[#idle + 1] = resolver
  else
    resolver:close()
  end
  return results
end

--- Each caller gets tables of its own.
---@param value any
---@return any
local function copy(value)
  if type(value) ~= "table" then
    return value
  end
  local result = {}
  for key, item in pairs(value) do
    result[key] = copy(item)
  end
  return result
end

---@param key string
---@param ... any the name of the function, and its arguments
---@return table results
local function findResults(key, ...)
  if not inProgress[key] then
    local usualPlace <close> = await(usualPlaces:acquire())
    local place = await(allPlaces:acquire())
    if not inProgress[key] then
      local lookUp = setmetatable({ key = key, place = place }, lookUpMeta)
      inProgress[key] = lookUp
      -- A worker ends with the realm that made it, and these serve every realm.
      lookUp.promise = lowlevel.callOutside(microtask.spawn, askResolver, lookUp, ...)
      local _ <close> = lowlevel.realClock:setTimeout(usualPlace.close, SLOW_MS, usualPlace)
      return await(lookUp.promise)
    end
    place:close()
  end
  return await(inProgress[key].promise)
end

---@param name string of a function of `socket.dns`
---@param host string
---@param service? string|number
---@return any ...
function names.ask(name, host, service)
  local key = ("%s %q %q"):format(name, host, service)
  local results = copy(findResults(key, name, host, service))
  return table.unpack(results, 1, results.n)
end

---@param host any
---@return boolean
function names.needsLookUp(host)
  return type(host) == "string"
    and host ~= "*"
    and not (host:find "^%d+%.%d+%.%d+%.%d+$" or host:find ":")
end

---@param host any
---@param service any
---@return boolean
local function areGoodArguments(host, service)
  return type(host) == "string"
    and (service == nil or type(service) == "string" or math.type(service) ~= nil)
end

---@param dns table<string, function>
function names.replaceFunctions(dns)
  -- It is loaded only here, since it needs LuaSocket, and takes two functions from this very table.
  for name, blocking in pairs(require(RESOLVER)) do
    dns[name] = function(host, service)
      local isQuick = name == "getaddrinfo" and not names.needsLookUp(host)
      if isQuick or not (areGoodArguments(host, service) and lowlevel.canAwait()) then
        return Call.finish(name, 0, pcall(blocking, host, service))
      end
      return names.ask(name, host, service)
    end
  end
end

return names
