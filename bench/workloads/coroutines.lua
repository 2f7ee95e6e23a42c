-- Nanoseconds for a resume and a yield in an async call: coroutines.lua resume|wrap MODULE [COUNT]
local microtask = require "microtask"

local library, count = require(arg[2]), math.tointeger(tonumber(arg[3] or 1e6))
local resume, yield = library.resume, library.yield

local function produce()
  while true do
    yield(1)
  end
end

local ways = {}

function ways.resume()
  local thread, sum = library.create(produce), 0
  for _ = 1, count do
    local _, value = resume(thread)
    sum = sum + value
  end
  return sum
end

function ways.wrap()
  local nextValue, sum = library.wrap(produce), 0
  for _ = 1, count do
    sum = sum + nextValue()
  end
  return sum
end

local start = microtask.now()
assert(microtask.run(ways[arg[1]]) == count)
print(("%.1f"):format((microtask.now() - start) * 1e6 / count))
