-- Looking up names. LuaSocket's own functions run in workers, so every result and error is its own.
-- They are not the shared pool's, where a slow name server would hold up other work.

require("microtask.lowlevel").hideFrames()
local Call = require "microtask.io.luasocket.call"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local worker = require "microtask.worker"

local await = microtask.await

local MAX_RESOLVERS = 4
local vacancies = microtask.Semaphore.new(MAX_RESOLVERS)

---@type microtask.Worker[]
local idle = {}

local names = {}

---@param permit microtask.Permit
---@param name string
---@param ... any
---@return any ...
local function askResolver(permit, name, ...)
  local _ <close> = permit
  local resolver = table.remove(idle) or worker.spawn "microtask.io.luasocket.resolver"
  local results = table.pack(await(resolver:call(name, ...)))
  idle[#idle + 1] = resolver
  return table.unpack(results, 1, results.n)
end

-- A worker ends with the realm that made it, and these serve every realm.
local askInMainRealm = microtask.mainRealm:bind(askResolver)

--- A look-up cannot be stopped, so a cancelled caller leaves it to end by itself.
---@param name string of a function of `socket.dns`
---@param ... any
---@return any ...
function names.ask(name, ...)
  return await(microtask.detach(askInMainRealm, await(vacancies:acquire()), name, ...))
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
  for _, name in ipairs { "getaddrinfo", "getnameinfo", "tohostname", "toip" } do
    local original = dns[name]
    dns[name] = function(host, service)
      local isQuick = name == "getaddrinfo" and not names.needsLookUp(host)
      if isQuick or not (areGoodArguments(host, service) and lowlevel.canAwait()) then
        return Call.finish(name, 0, pcall(original, host, service))
      end
      return names.ask(name, host, service)
    end
  end
end

return names
