-- For `allocation.c`: every promise of work that has begun must settle, wherever memory runs out.
local microtask = require "microtask"
local Promise, await, spawn, sleep =
  microtask.Promise, microtask.await, microtask.spawn, microtask.sleep

local function ignore() end

local clock = require("microtask.testing").virtualClock()
for _, event in ipairs { "suppressedError", "unhandledRejection", "uncaughtError" } do
  microtask.on(event, ignore)
end

local function allocate(ms)
  await(sleep(ms or 1))
  return { ms }, "two values"
end

local function nested()
  await(allocate() and spawn(allocate))
  return microtask.timeout(5, allocate, 10)
end

local function grouped(group)
  for ms = 1, 3 do
    group:spawn(nested)
    await(sleep(ms))
  end
end

local generator = microtask.asyncGenerator(function()
  microtask.yield((allocate()))
  microtask.yield((allocate()))
end)()

local realm = microtask.Realm.new { globals = { allocate = allocate } }
local shared = spawn(allocate)
local promises = {
  call = shared,
  nested = spawn(nested),
  chain = sleep(1):andThen(table.pack):andThen(table.pack):finally(table.pack):catch(table.pack),
  thenable = shared:andThen(function()
    return {
      andThen = function(_, resolve)
        resolve(1, 2)
      end,
    }
  end),
  all = Promise.all { spawn(allocate), shared },
  allSettled = Promise.allSettled { spawn(allocate), spawn(nested) },
  any = Promise.any { spawn(nested), spawn(nested) },
  group = microtask.group(grouped),
  timeout = microtask.timeout(2, await, (Promise.withResolvers())),
  first = generator:next(),
  second = generator:next(),
  third = generator:next(),
  realm = realm:eval "return spawn(function() allocate() await((Promise.withResolvers())) end)",
}
for waiter = 1, 20 do
  promises[waiter] = spawn(await, shared)
end

local function work()
  microtask.setTimeout(realm.close, 3, realm)
  microtask.run()
end

local function check()
  microtask.run()
  realm:close()
  microtask.run()
  for name, promise in pairs(promises) do
    assert(promise:status() ~= "pending", name .. " is pending")
  end
  clock:close()
end

return work, check
