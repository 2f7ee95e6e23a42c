-- The runs whose traces the page is timed on: trace_page.lua calls|chain|spans
local microtask = require "microtask"

local await, spawn = microtask.await, microtask.spawn
local shapes = {}

--- 50,000 calls, each of which sleeps and then prints.
function shapes.calls()
  for number = 1, 50000 do
    spawn(function()
      await(microtask.sleep(0))
      print("line " .. number)
    end)
  end
end

--- 50,000 calls, each of which waits for the next.
function shapes.chain()
  local function descend(depth)
    await(nil)
    await(depth < 50000 and spawn(descend, depth + 1) or microtask.sleep(100))
  end
  spawn(descend, 1)
end

--- One call with 100,000 spans: each await is a time in the queue and a run.
function shapes.spans()
  spawn(function()
    for _ = 1, 50000 do
      await(nil)
    end
  end)
end

shapes[...]()
