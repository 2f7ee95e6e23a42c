-- `map`: a group that starts the next item as each one ends.

require "microtask.claim"()
local check = require "microtask.check"
local driver = require("microtask.core").driver
local microtask = require("microtask.core").public

local OPTIONS = { concurrency = true }

-- The group hears of every failure itself.
local function ignore() end

---@param g microtask.Group
---@param list any[]
---@param length integer
---@param fn fun(item: any, index: integer): any
---@param concurrency number
---@return microtask.Promise
local function mapInGroup(g, list, length, fn, concurrency)
  local promise, resolve = microtask.Promise.withResolvers()
  local results, started, ended = {}, 0, 0

  local function startNext()
    if ended == length then
      resolve(results)
    elseif started < length and not microtask.isCancelled() then
      started = started + 1
      local index = started
      local onResult = driver.essential(function(result)
        results[index], ended = result, ended + 1
        results.n = result == nil and length or results.n
        startNext()
      end)
      g:spawn(fn, list[index], index):andThen(onResult, ignore)
    end
  end

  for _ = 1, math.max(math.min(concurrency, length), 1) do
    startNext()
  end
  return promise
end

---@param list any[]
---@param fn fun(item: any, index: integer): any
---@param options? {concurrency: number?}
---@return microtask.Promise
local function map(list, fn, options)
  check.type("map", 1, list, "table")
  check.callable("map", 2, fn)
  local concurrency =
    check.default(check.options("map", 3, options, OPTIONS).concurrency, math.huge)
  check.count("map", "concurrency", concurrency, 1)
  local length, problem = driver.listLength(list)
  if not length then
    return microtask.Promise.reject(microtask.newError("TypeError", "map: " .. problem))
  end
  return driver.noteSite(microtask.group(function(g)
    return mapInGroup(g, list, length, fn, concurrency)
  end))
end

return map
