-- A worker pool that shuts down cleanly. Closing the channel lets the workers finish what is there,
-- and the timeout cancels any that take too long. Either way each one cleans up first.
local microtask = require "microtask"
local await = microtask.await

local function work(name, jobs)
  local _ <close> = setmetatable({}, {
    __close = function(_, reason)
      print(name .. (reason and " is cancelled" or " goes home"))
    end,
  })
  for job in microtask.each(jobs) do
    await(microtask.sleep(job.ms))
    print(name .. " did " .. job.title)
  end
end

local function runPool(group)
  local jobs <close> = microtask.Channel.new()
  group:spawn(work, "worker 1", jobs)
  group:spawn(work, "worker 2", jobs)
  await(jobs:send { title = "the endless job", ms = math.huge })
  await(jobs:send { title = "the first job", ms = 1 })
  await(jobs:send { title = "the second job", ms = 1 })
  print "no more jobs"
end

local _, reason = pcall(await, microtask.timeout(500, microtask.group, runPool))
print(
  ("the pool ended with a %s, and %d things still wait"):format(reason.name, #microtask.inspect())
)

--> worker 2 did the first job
--> no more jobs
--> worker 2 did the second job
--> worker 2 goes home
--> worker 1 is cancelled
--> the pool ended with a TimeoutError, and 0 things still wait
