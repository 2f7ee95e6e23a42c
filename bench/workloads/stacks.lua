-- stacks.lua DEPTH: ns for 1,000 additions below that many async callers, which a profile follows.
local microtask = require "microtask"

local async, await = microtask.async, microtask.await

local ROUNDS = 20000000

local descend
descend = async(function(depth)
  await()
  if depth > 1 then
    return await(descend(depth - 1))
  end
  local start, sum = os.clock(), 0
  for round = 1, ROUNDS do
    sum = sum + round % 7
  end
  return os.clock() - start
end)

print(await(descend(tonumber(arg[1]))) * 1e9 / ROUNDS * 1000)
