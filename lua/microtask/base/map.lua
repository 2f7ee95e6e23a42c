-- `map`: a group that starts the next item as each one ends.

local check = require "microtask.base.check"
local driver = require("microtask.core").driver
local each = require "microtask.base.each"
local microtask = require("microtask.core").public

local OPTIONS = { concurrency = { check.rules.count(1), default = math.huge } }

-- The group hears of every failure itself.
local function ignore() end

---@param g microtask.Group
---@param list any[]
---@param length integer
---@param fn fun(item: any, index: integer): any
---@param concurrency number
---@return microtask.Promise
local function mapList(g, list, length, fn, concurrency)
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

--- The source is asked for an item only once there is room to work on it.
---@param g microtask.Group
---@param source any
---@param fn fun(item: any, index: integer): any
---@param concurrency number
---@return any[] results which are all there by the time that the group ends
local function mapLazily(g, source, fn, concurrency)
  local results, started, running = {}, 0, 0
  local onRoom = ignore
  for item in each(source) do
    started, running = started + 1, running + 1
    results.n = results.n and started
    local index = started
    local onResult = driver.essential(function(result)
      results[index], running = result, running - 1
      results.n = result == nil and started or results.n
      onRoom()
    end)
    g:spawn(fn, item, index):andThen(onResult, ignore)
    if running >= concurrency then
      local room
      room, onRoom = microtask.Promise.withResolvers()
      microtask.await(room)
    end
  end
  return results
end

---@param source any[]|microtask.Channel|microtask.Generator|table
---@param fn fun(item: any, index: integer): any
---@param options? {concurrency: number?}
---@return microtask.Promise<any[]>
---@nodiscard
local function map(source, fn, options)
  local isLazy = check.hasMethod(source, "receive") or check.hasMethod(source, "next")
  if not isLazy then
    check.type("map", 1, source, "table")
  end
  check.callable("map", 2, fn)
  local concurrency = check.options("map", 3, options, OPTIONS).concurrency
  local length, problem = driver.listLength(source)
  if not (length or isLazy) then
    return microtask.Promise.reject(microtask.newError("TypeError", "map: " .. problem))
  end
  return driver.noteSite(microtask.group(function(g)
    -- A list whose class has such a method is still a list, if it has a first item to show for it.
    if length and (not isLazy or rawget(source, 1) ~= nil) then
      return mapList(g, source, length, fn, concurrency)
    end
    return mapLazily(g, source, fn, concurrency)
  end))
end

return map
