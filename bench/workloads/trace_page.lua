-- The run whose trace the page is timed on: 50,000 calls, each of which sleeps and then prints.
local microtask = require "microtask"

for number = 1, 50000 do
  microtask.spawn(function()
    microtask.await(microtask.sleep(0))
    print("line " .. number)
  end)
end
