-- A task's time includes the jobs that it leads to. A long drain drops frames.
local microtask = require "microtask"

local function compute(ms)
  local deadline = microtask.now() + ms
  repeat
  until microtask.now() >= deadline
end

local function onClick()
  for _ = 1, 10 do
    microtask.queueMicrotask(function()
      compute(25)
    end)
  end
end

microtask.configure { longTaskMs = 200 }
microtask.on("longTask", function(task)
  print(("a long task, during %s, in %s"):format(task.name, task.source:match "([^/]*):%d+$"))
end)

local function draw(frame)
  print("frame " .. frame)
  if frame == 2 then
    microtask.named("a click", microtask.setImmediate, onClick)
  end
  if frame < 3 then
    microtask.requestAnimationFrame(function()
      draw(frame + 1)
    end)
  end
end

draw(1)
microtask.run()
print("10 frames or more were dropped:", microtask.loopStats().droppedFrames >= 10)

--> frame 1
--> frame 2
--> a long task, during a click, in frames.lua
--> frame 3
--> 10 frames or more were dropped:	true
