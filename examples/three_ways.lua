-- One function written three ways. `async` is the second, with the runner built in.
local microtask = require "microtask"
local Promise, async, await = microtask.Promise, microtask.async, microtask.await

local PRICES = { tea = 3, cake = 4 }

local function lookUp(item)
  return microtask.sleep(1):andThen(function()
    return PRICES[item]
  end)
end

local function withHandlers()
  return lookUp("tea"):andThen(function(tea)
    return lookUp("cake"):andThen(function(cake)
      return tea + cake
    end)
  end)
end

local function runCoroutine(body)
  local thread = coroutine.create(body)
  local function advance(value)
    local _, result = assert(coroutine.resume(thread, value))
    return coroutine.status(thread) == "dead" and result or result:andThen(advance)
  end
  return Promise.try(advance)
end

local function withCoroutine()
  return runCoroutine(function()
    return coroutine.yield(lookUp "tea") + coroutine.yield(lookUp "cake")
  end)
end

local withAwait = async(function()
  return await(lookUp "tea") + await(lookUp "cake")
end)

print("a chain of handlers:", await(withHandlers()))
print("a coroutine and a runner:", await(withCoroutine()))
print("async and await:", await(withAwait()))

--> a chain of handlers:	7
--> a coroutine and a runner:	7
--> async and await:	7
