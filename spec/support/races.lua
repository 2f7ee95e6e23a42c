-- Small programs that each have a race, unless they are told to be mended.
local microtask = require "microtask"
local testing = require "microtask.testing"

local Promise, await, sleep, spawn =
  microtask.Promise, microtask.await, microtask.sleep, microtask.spawn
local Semaphore, latency, timeout = microtask.Semaphore, testing.latency, microtask.timeout

local races = {}

local function race(name, program)
  races[#races + 1] = { name = name, program = program }
end

race("a lost update", function(isMended)
  local balance, lock = 0, Semaphore.new(isMended and 1 or 2)
  local function deposit(amount)
    local _ <close> = await(lock:acquire())
    await(latency "read")
    local read = balance
    await(latency "write")
    balance = read + amount
  end
  local first = spawn(deposit, 10)
  await(sleep(100))
  await(Promise.all { first, spawn(deposit, 5) })
  assert(balance == 15)
end)

race("a cache that is filled twice", function(isMended)
  local cache, loads = {}, 0
  local function load(key)
    loads = loads + 1
    await(latency("load " .. key))
    return key:upper()
  end
  local function get(key)
    if not cache[key] then
      cache[key] = isMended and spawn(load, key) or load(key)
    end
    return await(cache[key])
  end
  local early = spawn(get, "user")
  await(sleep(250))
  assert(get "user" == await(early) and loads == 1)
end)

race("a stale reply that overwrites a newer one", function(isMended)
  local shown, newest
  local function search(text)
    newest = text
    await(latency(text))
    if not isMended or text == newest then
      shown = text
    end
  end
  local searches = {}
  for index, text in ipairs { "l", "lu", "lua" } do
    searches[index] = spawn(search, text)
    await(sleep(120))
  end
  await(Promise.all(searches))
  assert(shown == "lua")
end)

race("two semaphores taken in opposite orders", function(isMended)
  local locks = { Semaphore.new(1), Semaphore.new(1) }
  local function transfer(from, to)
    local _ <close> = await(locks[isMended and 1 or from]:acquire())
    await(latency "check the balance")
    local _ <close> = await(locks[isMended and 2 or to]:acquire())
    await(latency "commit")
  end
  local first = spawn(transfer, 1, 2)
  await(sleep(30))
  await(Promise.all { first, spawn(transfer, 2, 1) })
end)

race("a connection that leaks when cancelled", function(isMended)
  local openCount = 0
  local function query()
    await(latency "connect")
    openCount = openCount + 1
    local connection = setmetatable({}, {
      __close = function()
        openCount = openCount - 1
      end,
    })
    local _ <close> = isMended and connection or nil
    await(latency "log in")
    local _ <close> = not isMended and connection or nil
    await(latency "query")
  end
  pcall(await, testing.cancelAnywhere(query))
  assert(openCount == 0)
end)

race("a reply that ties with its timeout", function(isMended)
  local answers = {}
  local deadline = microtask.setTimeout(function()
    answers[#answers + 1] = "timeout"
  end, 5000)
  await(latency "reply")
  if answers[1] then
    return
  elseif isMended then
    deadline:cancel()
  end
  await(microtask.nextTurn())
  await(microtask.nextTurn())
  deadline:cancel()
  assert(#answers == 0, "it answered twice")
end)

race("a retry that charges twice", function(isMended)
  local charges = {}
  local function charge(key)
    await(latency "request")
    charges[key] = true
    await(latency "response")
  end
  pcall(
    await,
    microtask.retry(function(attempt)
      return timeout(1000, charge, isMended and "order 7" or attempt)
    end)
  )
  assert(next(charges, next(charges)) == nil)
end)

race("a wake-up that is lost", function(isMended)
  local jobs, wake = {}, nil
  local consumer = spawn(function()
    local isEmpty = not jobs[1]
    await(latency "report being idle")
    if isMended and not jobs[1] or not isMended and isEmpty then
      await(Promise.new(function(resolve)
        wake = resolve
      end))
    end
  end)
  await(latency "fetch a job")
  jobs[1] = "job"
  if wake then
    wake()
  end
  await(consumer)
end)

race("a write that comes after the close", function(isMended)
  local isOpen, writes = true, {}
  local function write(line)
    await(latency(line))
    assert(isOpen, "the log is closed")
  end
  for index = 1, 4 do
    writes[index] = spawn(write, "line " .. index)
  end
  await(isMended and Promise.all(writes) or writes[4])
  await(latency "flush")
  isOpen = false
end)

race("a rejection that nobody awaits yet", function(isMended)
  local function fetch(name)
    await(latency(name))
    assert(testing.choose { true, false } or name == "user", "unavailable")
  end
  local user, orders = spawn(fetch, "user"), spawn(fetch, "orders")
  if isMended then
    orders:catch(type)
  end
  await(user)
  pcall(await, orders)
end)

--- Gives the test of a race, perhaps beside a timer that has nothing to do with it.
function races.newTest(entry, isMended, hasHeartbeat)
  return function()
    -- Were it to keep the loop alive, a deadlock would take all of maxTurns to show.
    local _ <close> = hasHeartbeat and microtask.setInterval(os.clock, 10):unref() or nil
    entry.program(isMended)
  end
end

--- How many runs it took to find the bug.
function races.countRuns(test, seed)
  local ok, reason = pcall(testing.explore, test, { seed = seed })
  assert(not ok, "the bug was not found")
  return math.tointeger((assert(tostring(reason):match "found in run (%d+)", reason)))
end

return races
