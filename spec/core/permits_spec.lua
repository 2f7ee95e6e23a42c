-- A permit that has been granted, and that its `await` never gets, goes back.
local microtask = require "microtask"
local support = require "spec.support.init"

local Promise, await, run, spawn =
  microtask.Promise, microtask.await, microtask.run, microtask.spawn
local never, reasonOf = support.never, support.reasonOf

-- The promises are kept here, so that no spec passes thanks to the collector.
local lock, kept

before_each(function()
  lock, kept = microtask.Semaphore.new(1), nil
end)

--- Checks that the lock has exactly one permit.
local function assertFree()
  local first, second = lock:acquire(), lock:acquire()
  run()
  assert.same({ "fulfilled", "pending" }, { (first:status()), (second:status()) })
end

describe("a permit that is not yet awaited goes back", function()
  it("when its scope is cancelled, and its promise then gives the reason", function()
    local reason = reasonOf(microtask.timeout(1, function()
      kept = lock:acquire()
      await(never())
    end))
    assertFree()
    assert.equal(reason, reasonOf(kept))
  end)

  it("when the call that asked for it fails", function()
    local held = await(lock:acquire())
    reasonOf(spawn(function()
      kept = lock:acquire()
      error "invalid"
    end))
    held:close()
    assertFree()
    assert.equal("AbortError", reasonOf(kept).name)
  end)

  it("when its promise is collected", function()
    lock:acquire()
    support.kilobytes()
    assertFree()
  end)

  it("when a list of them is cancelled or fails", function()
    local taken = microtask.Semaphore.new(0)
    reasonOf(microtask.timeout(1, function()
      kept = lock:acquire()
      await(Promise.all { kept, taken:acquire() })
    end))
    run()
    kept = lock:acquire()
    reasonOf(Promise.all { kept, Promise.reject "no" })
    assertFree()
  end)

  it("when it has lost a race, and another waits", function()
    local held = await(lock:acquire())
    kept = lock:acquire()
    await(Promise.race { kept, 1 })
    held:close()
    await(lock:acquire()):close()
    kept = lock:acquire()
    await(Promise.race { 1, kept })
    assertFree()
  end)

  it("when the list that it is in has lost a race", function()
    local other = microtask.Semaphore.new(1)
    local held = await(other:acquire())
    kept = Promise.all { lock:acquire(), other:acquire() }
    await(Promise.race { kept, microtask.nextTurn() })
    held:close()
    assertFree()
    assert.equal("fulfilled", (other:acquire():status()))
  end)

  it("when the list that it is in is complete, and nothing gets that list", function()
    local reason = reasonOf(microtask.timeout(1, function()
      kept = Promise.all { Promise.allSettled { lock:acquire() } }
      await(never())
    end))
    await(lock:acquire()):close()
    assert.equal(reason, reasonOf(kept))
    local last, finish = Promise.withResolvers()
    kept = Promise.all { lock:acquire(), last }
    await(Promise.race { kept, microtask.nextTurn() })
    finish()
    run()
    assertFree()
    assert.equal("AbortError", reasonOf(kept).name)
  end)

  it("when its realm is stopped at its time limit, or closed", function()
    local plugin = microtask.Realm.new { timeLimitMs = 20, globals = { lock = lock } }
    support.raises("time limit", plugin.eval, plugin, "first = lock:acquire() while true do end")
    await(lock:acquire()):close()
    plugin:eval "second = lock:acquire()"
    plugin:close()
    assertFree()
    assert.equal("AbortError", reasonOf(plugin.env.first).name)
  end)

  it("when its job is dropped by terminate", function()
    run()
    local held = await(lock:acquire())
    kept = { lock:acquire(), lock:acquire() }
    kept[1]:andThen(error)
    held:close()
    microtask.defaultQueue:terminate()
    await(kept[2]):close()
    assertFree()
  end)
end)

describe("an acquire that has lost a race", function()
  local function lose()
    local loser = lock:acquire()
    await(Promise.race { loser, "timed out" })
    return loser
  end

  it("lets others go first, and gets a permit when the program comes back to it", function()
    local held = await(lock:acquire())
    local raced, awaited, other = lose(), lose(), lock:acquire()
    held:close()
    await(other):close()
    await(Promise.race { raced, "timed out" }):close()
    await(awaited):close()
    assertFree()
  end)

  it("does not pile up behind a permit that is held", function()
    local held, losers = await(lock:acquire()), setmetatable({}, { __mode = "k" })
    local first, waiting = lose(), lock:acquire()
    for _ = 1, 300 do
      losers[lose()] = true
    end
    collectgarbage()
    local count = 0
    for _ in pairs(losers) do
      count = count + 1
    end
    assert.is_true(count < 100)
    held:close()
    await(waiting):close()
    await(first):close()
    assertFree()
  end)
end)

describe("a permit stays", function()
  local function assertHeld()
    local waiting = lock:acquire()
    support.kilobytes()
    run()
    assert.equal("pending", waiting:status())
  end

  it("with a promise that is awaited later", function()
    kept = await(spawn(function()
      return { microtask.timeout(60000, lock.acquire, lock) }
    end))
    assertHeld()
    await(kept[1]):close()
  end)

  it("with the loser of a race while nobody else wants it", function()
    local held = await(lock:acquire())
    kept = lock:acquire()
    await(Promise.race { kept, 1 })
    held:close()
    run()
    local _ <close> = await(kept)
    assertHeld()
  end)

  it("with code that has got it through lists within lists", function()
    local other = microtask.Semaphore.new(1)
    local lists
    reasonOf(microtask.timeout(1, function()
      lists = await(Promise.all { Promise.all { lock:acquire(), 2 }, other:acquire() })
      await(never())
    end))
    assertHeld()
    assert.same({ 2, "pending" }, { lists[1][2], (other:acquire():status()) })
  end)

  for _, rule in ipairs { "resolve", "all", "allSettled", "any", "race" } do
    it("with code that has got it through " .. rule .. ", whatever becomes of that", function()
      reasonOf(microtask.timeout(1, function()
        await(Promise[rule](rule == "resolve" and lock:acquire() or { lock:acquire() }))
        await(never())
      end))
      assertHeld()
    end)
  end
end)
