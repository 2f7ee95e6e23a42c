-- A first look: async functions, combinators, errors and a timeout that really stops the work.
local microtask = require "microtask"
local Promise, async, await = microtask.Promise, microtask.async, microtask.await

local brew = async(function(drink, ms)
  await(microtask.sleep(ms))
  if drink == "cola" then
    error("we do not brew cola", 0)
  end
  return "hot " .. drink
end)

local function report(label)
  return setmetatable({}, {
    __close = function()
      print(label)
    end,
  })
end

microtask.run(function()
  print("one:", await(brew("tea", 5)))
  print("all:", table.concat(await(Promise.all { brew("tea", 10), brew("coffee", 5) }), ", "))
  print("any:", await(Promise.any { brew("cola", 1), brew("cocoa", 5) }))
  print("error:", select(2, pcall(await, brew("cola", 1))))

  local _, reason = pcall(
    await,
    microtask.timeout(10, function()
      local _ <close> = report "the kettle is off"
      await(brew("soup", 60000))
    end)
  )
  print("timeout:", reason.name)
end)

--> one:	hot tea
--> all:	hot tea, hot coffee
--> any:	hot cocoa
--> error:	we do not brew cola
--> the kettle is off
--> timeout:	TimeoutError
