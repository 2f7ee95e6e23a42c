-- For `allocation.c`: work that uses every core feature, and a check of the state afterwards.
local microtask = require "microtask"
local Promise, async, await = microtask.Promise, microtask.async, microtask.await
local spawn, sleep = microtask.spawn, microtask.sleep

local function ignore() end

local clock = require("microtask.testing").virtualClock()
microtask.on("suppressedError", ignore)
microtask.on("unhandledRejection", ignore)

local function promises()
  local promise, resolve = Promise.withResolvers()
  for _ = 1, 10 do
    promise:andThen(tostring):catch(ignore):finally(ignore)
    microtask.queueMicrotask(ignore)
  end
  resolve(1, nil, 3)
  local thenable = {
    andThen = function(_, fulfil)
      fulfil(promise)
    end,
  }
  Promise.reject "unhandled"
  await(Promise.all { promise, thenable, 3, Promise.try(tostring, 4) })
  await(
    Promise.allSettled { Promise.any { Promise.reject(1) }, Promise.race { Promise.new(pcall) } }
  )
end

local function calls()
  local function descend(depth)
    return depth == 0 and await(1) or await(spawn(descend, depth - 1))
  end
  microtask.AsyncLocal.new():run(1, descend, 26)
  local failed = spawn(error, {})
  xpcall(await, microtask.traceback, failed)
  failed:traceback()
  local generate = microtask.asyncGenerator(function()
    microtask.yield(1)
    microtask.yield(sleep(1):andThen(os.time))
  end)
  for _ in microtask.each(generate()) do
    microtask.inspect()
  end
  await(generate():close())
  local wrap = require("microtask.coroutine").wrap
  wrap(microtask.AsyncLocal.new().run)(microtask.AsyncLocal.new(), 1, coroutine.yield)
  pcall(wrap(wrap(await)), failed)
end

local function realms()
  local queue = microtask.Queue.new { policy = "scoped" }
  local realm <close> = microtask.Realm.new { queue = queue, timeLimitMs = 1e6 }
  local _ <close> = queue:scope()
  queue:onCompleted(ignore)
  realm:eval "spawn(function() await(sleep(5)) end) setTimeout(error, 5) queueMicrotask(os.time)"
  microtask.FinalizationRegistry.new(ignore):register(microtask.WeakRef.new {}, 1)
end

local function scopes()
  local channel, semaphore = microtask.Channel.new(), microtask.Semaphore.new(1)
  await(microtask.group(function(group)
    group:spawn(channel.send, channel, 1)
    group:spawn(sleep, 1000)
    local _ <close> = await(semaphore:acquire())
    await(microtask.Channel.select { channel })
    pcall(await, microtask.timeout(1, channel.receive, channel))
    await(microtask.shield(microtask.map, { 1, 2 }, sleep))
    group:cancel()
  end))
end

local function tasks()
  microtask.nextTick(ignore, 1)
  microtask.setImmediate(ignore)
  microtask.requestAnimationFrame(ignore)
  microtask.setInterval(ignore, 7):refresh():unref()
  local remove = microtask.promiseHooks { init = ignore, before = ignore }
  await(microtask.nextTurn())
  remove()
end

local function clocks()
  local outer = microtask.Clock.new { rate = 0 }
  local inner = outer:run(microtask.Clock.new, { rate = 2 })
  inner:run(microtask.setInterval, ignore, 7):unref()
  local nap = inner:run(microtask.timeout, 50, sleep, 20)
  outer:advance(5)
  outer:setRate(1)
  await(nap)
  outer:setRate(0)
end

local function work()
  for _, part in ipairs { promises, calls, realms, scopes, tasks, clocks } do
    microtask.run(part)
  end
end

local function check()
  microtask.on("uncaughtError", ignore)
  microtask.run()
  assert(microtask.currentRealm() == microtask.mainRealm, "a realm is still current")
  assert(microtask.CancelScope.current() == nil, "a scope is still current")
  assert(microtask.defaultQueue:stats().size == 0, "jobs are stuck")
  local order = {}
  microtask.setTimeout(table.insert, 1, order, "timer")
  async(function()
    table.insert(order, await "job")
  end)()
  microtask.nextTick(table.insert, order, "tick")
  microtask.run()
  assert(table.concat(order, " ") == "tick job timer", table.concat(order, " "))
  work()
  microtask.run()
  clock:close()
end

return work, check
