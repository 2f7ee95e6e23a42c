-- Nanoseconds to set a timer and have it fire, or cancel it: timers.lua fire|cancel microtask|luv
local COUNT = 1000000

local mode, library = arg[1], require(arg[2])
local fired, timers = 0, {}

local function onTimer()
  fired = fired + 1
end

local contenders = {}

contenders.microtask =
  { now = library.now, cancel = library.clearTimeout, set = library.setTimeout }

contenders.luv = {
  now = function()
    return library.hrtime() / 1e6
  end,
  set = function(callback, ms)
    local timer = library.new_timer()
    timer:start(ms, 0, function()
      timer:close()
      callback()
    end)
    return timer
  end,
  cancel = library.close,
}

local now, set, cancel = contenders[arg[2]].now, contenders[arg[2]].set, contenders[arg[2]].cancel
local start = now()
for index = 1, COUNT do
  timers[index] = set(onTimer, (mode == "fire" and 1 or 60000) + index % 10)
end
for index = 1, mode == "cancel" and COUNT or 0 do
  cancel(timers[index])
end
library.run()
assert(fired == (mode == "fire" and COUNT or 0))
print(("%.1f"):format((now() - start) * 1e6 / COUNT))
