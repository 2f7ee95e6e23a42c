-- soak.lua SEED ROUNDS: repeats every public operation inside one scope that stays open, on its
-- success and its failure path. Prints each one that left memory behind, and then "done".
local microtask = require "microtask"

local Promise, await, spawn = microtask.Promise, microtask.await, microtask.spawn
local sleep, timeout, random = microtask.sleep, microtask.timeout, math.random

require("microtask.testing").virtualClock()
for _, event in ipairs { "uncaughtError", "unhandledRejection", "suppressedError" } do
  microtask.on(event, type)
end

-- These outlive every round, as a service's would.
local never = Promise.withResolvers()
local idle, other = microtask.Channel.new(), microtask.Channel.new()
local taken, free = microtask.Semaphore.new(0), microtask.Semaphore.new(1)
local signal = microtask.AbortController.new().signal
local value = microtask.AsyncLocal.new()
local queue = microtask.Queue.new { policy = "explicit" }
local realm = microtask.Realm.new { timeLimitMs = 1e6 }
local pausedClock = microtask.Clock.new { rate = 0 }
local registry = microtask.FinalizationRegistry.new(type)
local stuck = microtask.asyncGenerator(await)(never)
stuck:next()
local endless = microtask.asyncGenerator(function()
  while true do
    pcall(microtask.yield, 1)
  end
end)()
local REASONS = { "not found", { code = 42 }, microtask.newError("Failure", "it failed") }

--- Succeeds or fails, as the seed has it.
local function work()
  if random(2) == 1 then
    error(REASONS[random(#REASONS)], 0)
  end
  return random(9)
end

--- A promise of the same, which may be pending.
local function promise()
  return random(2) == 1 and Promise.try(work) or microtask.nextTurn():andThen(work)
end

--- The same, but it may also never settle.
local function doubtful()
  return random(3) == 1 and never or promise()
end

local function cancelled(fn, ...)
  await(timeout(1, fn, ...))
end

local function combinator(combine)
  return function()
    await(combine { never, promise(), Promise.resolve(1), Promise.reject "no" })
  end
end

local function task(set, clear)
  return function()
    clear(set(work))
    set(work)
    await(sleep(17))
  end
end

local operations = {
  race = combinator(Promise.race),
  any = combinator(Promise.any),
  all = combinator(Promise.all),
  setTimeout = task(microtask.setTimeout, microtask.clearTimeout),
  setImmediate = task(microtask.setImmediate, microtask.clearImmediate),
  frame = task(microtask.requestAnimationFrame, microtask.cancelAnimationFrame),
}

function operations.allSettled()
  await(Promise.allSettled { promise(), promise() })
end

function operations.reject()
  await(Promise.reject(REASONS[random(#REASONS)]))
end

function operations.handlers()
  local first = Promise.new(function(resolve)
    resolve(work())
  end)
  await(first:andThen(work, promise):finally(promise):catch(work))
end

function operations.unhandled()
  local late = promise()
  await(sleep(1))
  late:traceback()
  microtask.reportSuppressed(late)
end

function operations.thenable()
  cancelled(await, {
    andThen = function(_, resolve)
      return random(2) == 1 and resolve(work())
    end,
  })
end

function operations.jobs()
  microtask.queueMicrotask(work)
  microtask.nextTick(work)
  await(microtask.yieldAfter(0))
end

function operations.interval()
  local handle = microtask.setInterval(work, 1)
  await(sleep(2))
  microtask.clearInterval(handle:refresh():unref())
end

function operations.async()
  cancelled(microtask.async(doubtful))
end

function operations.named()
  cancelled(function()
    return microtask.named("soak", doubtful)
  end)
end

function operations.traceback()
  xpcall(await, microtask.traceback, spawn(await, promise()))
end

function operations.shield()
  cancelled(function()
    await(microtask.shield(promise))
    await(microtask.detach(promise))
  end)
end

function operations.group()
  cancelled(microtask.group, function(g)
    g:spawn(doubtful)
    g:spawn(sleep, random(2))
    return random(2) == 1 and g:cancel()
  end)
end

function operations.listeners()
  cancelled(function()
    microtask.currentSignal():onAbort(work)
    microtask.CancelScope.current():onCancel(work)
    sleep(random(3))
    return microtask.isCancellation(microtask.isCancelled()) or doubtful()
  end)
end

function operations.scope()
  local scope, ended = microtask.CancelScope.new()
  scope:finish(scope:spawn(doubtful))
  scope:cancel()
  await(ended)
end

function operations.withSignal()
  cancelled(microtask.withSignal, signal, doubtful)
end

function operations.abort()
  local controller = microtask.AbortController.new()
  microtask.setTimeout(controller.abort, 1, controller)
  await(microtask.withSignal(controller.signal, doubtful))
end

function operations.cancellable()
  cancelled(microtask.cancellable, function(resolve)
    return random(2) == 1 and resolve(promise()) or work
  end)
end

function operations.map()
  cancelled(microtask.map, { 1, 2, 3 }, doubtful, { concurrency = 2 })
end

function operations.retry()
  cancelled(microtask.retry, doubtful)
end

function operations.lazyMap()
  local channel = microtask.Channel.new(2)
  channel:trySend(other:tryReceive() or 1)
  channel:trySend(#channel)
  if random(2) == 1 then
    channel:close()
  end
  cancelled(microtask.map, channel, doubtful, { concurrency = 1 })
end

function operations.channel()
  pcall(cancelled, idle.receive, idle)
  pcall(cancelled, idle.send, idle, {})
  pcall(cancelled, microtask.Channel.select, { idle, other })
  local selected = microtask.Channel.select { idle, other }
  await(other:send {})
  await(selected)
end

function operations.semaphore()
  local _ <close> = await(free:acquire())
  cancelled(taken.acquire, taken)
end

function operations.generator()
  await(endless:next())
  await(endless:throw(REASONS[1]))
  cancelled(stuck.next, stuck)
end

function operations.each()
  cancelled(function()
    for _ in
      microtask.each(microtask.asyncGenerator(function()
        microtask.yield(doubtful())
      end)())
    do
      work()
    end
  end)
end

function operations.asyncLocal()
  value:run({}, function()
    return await(promise()), value:get()
  end)
end

function operations.queue()
  local remove = queue:onCompleted(type)
  queue:enqueue(work)
  queue:suppress():close()
  queue:checkpoint()
  remove()
end

function operations.realm()
  await(realm:call(spawn, realm:bind(promise)))
end

function operations.closedRealm()
  local plugin <close> = microtask.Realm.new { queue = microtask.Queue.new() }
  plugin:call(spawn, await, doubtful())
  await(sleep(1))
end

local pool = microtask.Pool.new { open = promise, check = promise, size = 2 }

function operations.pool()
  await(timeout(1, pool.use, pool, doubtful))
end

function operations.clock()
  local clock = random(2) == 1 and pausedClock or microtask.Clock.new { rate = random(0, 2) }
  local nap = timeout(2, clock.run, clock, sleep, 1)
  clock:advance(random(0, 1))
  await(nap)
end

function operations.coroutine()
  cancelled(require("microtask.coroutine").wrap(await), doubtful())
end

function operations.limitedRealm()
  local plugin <close> = microtask.Realm.new { memoryLimitBytes = 1 << 20 }
  plugin:call(never.andThen, never, type)
  await(sleep(1))
end

function operations.debuggersHook()
  microtask.setHook(type, "c")
  local waiting = spawn(await, promise())
  microtask.setHook()
  await(waiting)
end

function operations.hooks()
  local removeHooks, removeListener =
    microtask.promiseHooks { init = type }, microtask.on("longTask", type)
  promise()
  removeHooks()
  removeListener()
  await(sleep(1))
end

function operations.weak()
  registry:register({}, 1)
  microtask.WeakRef.new({}):deref()
  await(sleep(1))
end

local function kilobytes()
  for _ = 1, 4 do
    await(sleep(20))
    collectgarbage()
  end
  return collectgarbage "count"
end

local names = {}
for name in pairs(operations) do
  names[#names + 1] = name
end
table.sort(names)

function operations.mixed()
  operations[names[random(#names - 1)]]()
end
names[#names + 1] = "mixed"

local rounds = math.tointeger(arg[2])

--- The smallest object is over 32 bytes, so half of that for each round is a leak.
local function soak(name)
  local before
  for round = 1, rounds + rounds // 2 do
    before = round == rounds // 2 and kilobytes() or before
    pcall(operations[name])
    -- A weak table keeps the size that it needed between two collections.
    if round % 100 == 0 then
      collectgarbage()
    end
  end
  local bytesPerRound = (kilobytes() - before) * 1024 / rounds
  if bytesPerRound > 16 then
    print(("%s left %.0f bytes in each round"):format(name, bytesPerRound))
  end
end

math.randomseed(math.tointeger(arg[1]))
await(microtask.group(function()
  for _, name in ipairs(names) do
    soak(name)
  end
end))
print "done"
os.exit(true)
