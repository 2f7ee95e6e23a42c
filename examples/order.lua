-- The script runs first, then ticks, then jobs, then each task.
local microtask = require "microtask"

local greet = microtask.async(function()
  print "1 an async function starts at once"
  microtask.await(nil)
  print "5 and goes on in a job"
end)

microtask.setImmediate(print, "7 an immediate comes after the timers")
microtask.setTimeout(print, 0, "6 a timer waits for every job")
microtask.Promise.resolve("4 a handler is a job"):andThen(print)
microtask.nextTick(print, "3 a tick comes before the jobs")
local _ = greet()
print "2 the script runs to its end"

microtask.run()

--> 1 an async function starts at once
--> 2 the script runs to its end
--> 3 a tick comes before the jobs
--> 4 a handler is a job
--> 5 and goes on in a job
--> 6 a timer waits for every job
--> 7 an immediate comes after the timers
