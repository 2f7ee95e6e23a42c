-- Promise work that never lets the loop turn starves a health check. `yieldAfter` cures it.
local microtask = require "microtask"
local await = microtask.await

local ROWS = 250000

local function importRows(pause)
  local checks = 0
  local healthCheck <close> = microtask.setInterval(function()
    checks = checks + 1
  end, 1)
  healthCheck:unref()
  for _ = 1, ROWS do
    await(pause())
  end
  print(checks == 0 and "  the health check never ran" or "  the health check kept running")
end

local stopListening = microtask.on("starvation", function(_, jobs, source)
  print(("  starvation: %d jobs in one drain, at %s"):format(jobs, source:match "[^/]*$"))
end)

print "awaiting what is always ready"
microtask.run(importRows, microtask.Promise.resolve)
stopListening()

print "awaiting yieldAfter(1)"
microtask.run(importRows, function()
  return microtask.yieldAfter(1)
end)

--> awaiting what is always ready
-->   starvation: 100000 jobs in one drain, at starvation.lua:14
-->   starvation: 200000 jobs in one drain, at starvation.lua:14
-->   the health check never ran
--> awaiting yieldAfter(1)
-->   the health check kept running
