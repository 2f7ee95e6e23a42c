-- Bytes that the collector counts for each waiting thing: memory.lua handler|call|coroutine [COUNT]
local microtask = require "microtask"

local count = math.tointeger(tonumber(arg[2] or 1e5))
local gate = microtask.Promise.withResolvers()

local wait = microtask.async(function()
  microtask.await(gate)
end)

local function pause()
  coroutine.yield()
end

local makers = {
  handler = function()
    return gate:andThen(print)
  end,
  call = wait,
  coroutine = function()
    local thread = coroutine.create(pause)
    coroutine.resume(thread)
    return thread
  end,
}

local function bytes()
  collectgarbage()
  collectgarbage()
  return collectgarbage "count" * 1024
end

local kept = {}
for index = 1, count do
  kept[index] = false
end
local before = bytes()
for index = 1, count do
  kept[index] = makers[arg[1]]()
end
print(("%.1f"):format((bytes() - before) / #kept))
