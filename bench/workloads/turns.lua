-- Nanoseconds for a turn of the loop, beside queues that were used and are idle: turns.lua QUEUES
local microtask = require "microtask"

local TURNS = 500000

local queues = {}
for index = 1, tonumber(arg[1]) do
  queues[index] = microtask.Queue.new()
  queues[index]:enqueue(os.clock)
end
microtask.run()

local start = microtask.now()
for _ = 1, TURNS do
  microtask.setImmediate(os.time)
  microtask.step()
end
print(("%.1f"):format((microtask.now() - start) * 1e6 / TURNS))
