-- The core workloads. Prints nanoseconds per operation: core.lua NAME [OPERATIONS [SETTING]]
local microtask = require "microtask"

local Promise, async, await = microtask.Promise, microtask.async, microtask.await
local queueMicrotask = microtask.queueMicrotask

local name, operations = arg[1], math.tointeger(tonumber(arg[2] or 1e6))
local done = 0

local function hundred(task)
  local calls = {}
  for index = 1, 100 do
    calls[index] = task()
  end
  return Promise.all(calls)
end

local workloads = {}

-- 100 jobs in flight, each queueing the next.
function workloads.microtask()
  return Promise.new(function(finish)
    local function job()
      done = done + 1
      if done <= operations - 100 then
        queueMicrotask(job)
      elseif done == operations then
        finish()
      end
    end
    for _ = 1, 100 do
      queueMicrotask(job)
    end
  end)
end

-- Chains of 1,000 handlers.
workloads.chain = async(function()
  local function increment(x)
    return x + 1
  end
  for _ = 1, operations // 1000 do
    local promise = Promise.resolve(0)
    for _ = 1, 1000 do
      promise = promise:andThen(increment)
    end
    local value = await(promise)
    done = done + value
  end
end)

-- 100 interleaved calls, each awaiting a settled promise.
function workloads.await()
  local one = Promise.resolve(1)
  return hundred(async(function()
    for _ = 1, operations // 100 do
      local value = await(one)
      done = done + value
    end
  end))
end

-- One caller of an async function that never suspends.
workloads.call = async(function()
  local identity = async(function(x)
    return x
  end)
  for _ = 1, operations do
    local value = await(identity(1))
    done = done + value
  end
end)

-- 100 interleaved callers of an async function that suspends once.
function workloads.nested()
  local leaf = async(function(x)
    return await(Promise.resolve(x))
  end)
  return hundred(async(function()
    for _ = 1, operations // 100 do
      local value = await(leaf(1))
      done = done + value
    end
  end))
end

-- 100 interleaved calls, each awaiting a promise that a later job resolves.
function workloads.deferred()
  return hundred(async(function()
    for _ = 1, operations // 100 do
      local resolve
      local promise = Promise.new(function(r)
        resolve = r
      end)
      queueMicrotask(function()
        resolve(1)
      end)
      local value = await(promise)
      done = done + value
    end
  end))
end

-- Promise.all over 100 settled promises.
workloads.all = async(function()
  for _ = 1, operations // 100 do
    local items = {}
    for index = 1, 100 do
      items[index] = Promise.resolve(1)
    end
    local results = await(Promise.all(items))
    done = done + #results
  end
end)

-- An error raised in an async function, and caught across one await.
workloads.error = async(function()
  local fail = async(function()
    error "no"
  end)
  for _ = 1, operations do
    if not pcall(await, fail()) then
      done = done + 1
    end
  end
end)

-- One sender and one receiver on an unbuffered channel.
workloads.channel = async(function()
  local channel = microtask.Channel.new()
  microtask.spawn(function()
    for _ = 1, operations do
      await(channel:send(1))
    end
    channel:close()
  end)
  for value in microtask.each(channel) do
    done = done + value
  end
end)

-- Groups of 100 children that suspend once.
workloads.group = async(function()
  local function child()
    await()
    done = done + 1
  end
  for _ = 1, operations // 100 do
    await(microtask.group(function(g)
      for _ = 1, 100 do
        g:spawn(child)
      end
    end))
  end
end)

-- As `nested`, with each call under a timeout that does not fire.
function workloads.timeout()
  local timeout = microtask.timeout
  local function leaf(x)
    return await(Promise.resolve(x))
  end
  return hundred(async(function()
    for _ = 1, operations // 100 do
      local value = await(timeout(60000, leaf, 1))
      done = done + value
    end
  end))
end

-- As `nested`, with each call given a name.
function workloads.named()
  local named = microtask.named
  local function leaf(x)
    return await(Promise.resolve(x))
  end
  return hundred(async(function()
    for _ = 1, operations // 100 do
      local value = await(named("leaf", leaf, 1))
      done = done + value
    end
  end))
end

-- As `nested`, with each call given an idle resource of a pool.
function workloads.pool()
  local pool = microtask.Pool.new { open = os.clock, size = 100 }
  local function leaf(_, x)
    return await(Promise.resolve(x))
  end
  return hundred(async(function()
    for _ = 1, operations // 100 do
      local value = await(pool:use(leaf, 1))
      done = done + value
    end
  end))
end

-- Every call suspended at once.
workloads.suspended = async(function()
  local gate, open = Promise.withResolvers()
  local wait = async(function()
    local value = await(gate)
    done = done + value
  end)
  for _ = 1, operations do
    wait()
  end
  open(1)
  await(gate)
end)

-- The floor: what Lua itself takes to resume and yield, and to allocate and collect.
function workloads.resume()
  local resume = coroutine.wrap(function()
    local yield = coroutine.yield
    while true do
      yield(1)
    end
  end)
  for _ = 1, operations do
    done = done + resume()
  end
end

function workloads.allocate()
  for _ = 1, operations do
    done = done + #{ 1 }
  end
end

-- Each setting starts a workload in other surroundings, and returns its promise.
local settings = { group = microtask.group }

function settings.plain(workload)
  return workload()
end

function settings.incremental(workload)
  collectgarbage "incremental"
  return workload()
end

function settings.named(workload)
  return microtask.named("workload", workload)
end

function settings.timed(workload)
  microtask.on("longTask", type)
  return workload()
end

local plugin

-- In the main realm, while a plug-in with a time limit is waiting.
function settings.besideRealm(workload)
  plugin = microtask.Realm.new { timeLimitMs = 1000 }
  plugin:eval "spawn(function() await((Promise.withResolvers())) end)"
  return workload()
end

function settings.inRealm(workload)
  plugin = microtask.Realm.new()
  return microtask.spawn(plugin:bind(workload))
end

function settings.inLimitedRealm(workload)
  plugin = microtask.Realm.new { memoryLimitBytes = 64 * 1024 * 1024 }
  return microtask.spawn(plugin:bind(workload))
end

local start = microtask.now()
await(settings[arg[3] or "plain"](workloads[name]))
assert(done == operations, ("%d of %d operations ran"):format(done, operations))
print(("%.1f"):format((microtask.now() - start) * 1e6 / operations))
