-- `Realm.new`, and the globals that a realm starts with.

local addOwnModules = require "microtask.base.realm.modules"
local check = require "microtask.base.check"
local coroutine = require("microtask.core").coroutine
local driver = require("microtask.core").driver
local microtask = require("microtask.core").public
local realms = require("microtask.core").realms
local runtimeGlobals = require "microtask.base.globals"

local rules = check.rules

local BASE_NAMES = [[
  _VERSION assert collectgarbage dofile error getmetatable ipairs loadfile next package pairs pcall
  print rawequal rawget rawlen rawset require select setmetatable tonumber tostring type warn xpcall
]]
local LIBRARY_NAMES = "coroutine debug io math os string table utf8"
local QUEUE = rules.expect("Queue", function(value)
  return getmetatable(value) == getmetatable(microtask.defaultQueue)
end)
local OPTIONS = {
  name = { rules.cString, default = "realm" },
  queue = { QUEUE, default = microtask.defaultQueue },
  globals = rules.type "table",
  timeLimitMs = { rules.positive, default = math.huge },
  memoryLimitBytes = rules.nonNegative,
  path = rules.cString,
  clock = rules.expect("Clock", driver.isClock),
}

---@param target table
---@param source table?
---@return table target
local function copyInto(target, source)
  for key, value in pairs(source or {}) do
    target[key] = value
  end
  return target
end

--- Libraries are copied, so that what one realm adds to `string` or `table` stays its own.
---@param env table
local function addStandardGlobals(env)
  for name in BASE_NAMES:gmatch "%S+" do
    env[name] = rawget(_G, name)
  end
  for name in LIBRARY_NAMES:gmatch "%S+" do
    local library = rawget(_G, name)
    env[name] = library and copyInto({}, library)
  end
  -- A host that has removed some of these does not get them back.
  for name, value in pairs(env.coroutine or {}) do
    env.coroutine[name] = coroutine[name] or value
  end
  env._G = env
  copyInto(env, runtimeGlobals)
end

---@param reader fun(): string?
---@return string
local function readAll(reader)
  local pieces = {}
  for piece in reader do
    if piece == "" then
      break
    end
    pieces[#pieces + 1] = piece
  end
  return table.concat(pieces)
end

--- Lua's `load`, but what it compiles belongs to the realm.
---@param realm microtask.Realm
---@return function
local function loaderFor(realm)
  return function(chunk, name, mode, ...)
    if type(chunk) == "function" then
      local ok, text = pcall(readAll, chunk)
      if not ok then
        return nil, text
      end
      chunk = text
    end
    if mode == "b" then
      return nil, "a realm loads only text"
    elseif select("#", ...) > 0 then
      return realms.loadWithEnv(realm, chunk, name, (...))
    end
    return realm:load(chunk, name)
  end
end

---@param realm microtask.Realm
---@param options microtask.RealmOptions
local function addGlobals(realm, options)
  local env = realm.env
  addStandardGlobals(env)
  env.load = loaderFor(realm)
  if options.path then
    addOwnModules(env, options.path, LIBRARY_NAMES)
  end
  copyInto(env, options.globals)
end

local Realm = {}

---@class microtask.RealmOptions
---@field name string?
---@field queue microtask.Queue?
---@field globals table?
---@field timeLimitMs number?
---@field clock microtask.Clock? by default the current one
---@field memoryLimitBytes number? `math.huge` only counts
---@field path string? as `package.path`, for modules of its own

---@param options? microtask.RealmOptions
---@return microtask.Realm
function Realm.new(options)
  options = check.options("Realm.new", 1, options, OPTIONS)
  local realm = realms.newRealm(options.name, options.queue, {}, options.timeLimitMs)
  driver.setRealmClock(realm, options.clock)
  if options.memoryLimitBytes then
    realms.startWithMemoryLimit(realm, options.memoryLimitBytes, function()
      addGlobals(realm, options)
    end)
  else
    addGlobals(realm, options)
  end
  return driver.closeWithRealm(realm, realm.close)
end

return Realm
