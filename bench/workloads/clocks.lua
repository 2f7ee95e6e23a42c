-- Nanoseconds for `setRate` and a turn of the loop: clocks.lua KIND COUNT. It counts the "timers"
-- on that clock, or other clocks, which are "idle" or else "paused" with a timer each.
local microtask = require "microtask"

local TURNS, DAY_MS = 300000, 86400000
local kind, count = arg[1], tonumber(arg[2])

local game, others = microtask.Clock.new(), {}
game:run(microtask.setTimeout, print, DAY_MS)
for index = 1, count do
  local clock = game
  if kind ~= "timers" then
    clock = microtask.Clock.new { rate = kind == "idle" and 1 or 0 }
    others[index] = clock
  end
  if kind ~= "idle" then
    clock:run(microtask.setTimeout, print, DAY_MS + math.random(DAY_MS))
  end
end

local start = microtask.now()
for turn = 1, TURNS do
  game:setRate(turn % 3)
  microtask.setImmediate(os.time)
  microtask.step()
end
print(("%.1f"):format((microtask.now() - start) * 1e6 / TURNS))
game:setRate(0)
assert(kind == "timers" or #others == count)
