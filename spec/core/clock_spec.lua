local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local support = require "spec.support.init"
local testing = require "microtask.testing"

local Clock, Realm, await, spawn =
  microtask.Clock, microtask.Realm, microtask.await, microtask.spawn
local now, sleep, step = microtask.now, microtask.sleep, microtask.step
local setInterval, setTimeout = microtask.setInterval, microtask.setTimeout
local contains, raises = support.contains, support.raises

local HOUR_MS = 3600000

local function pausedAt(ms)
  local clock = Clock.new { rate = 0 }
  clock:advance(ms)
  return clock
end

local function tick(clock, ms)
  clock:advance(ms)
  step()
end

local function collect()
  microtask.run()
  collectgarbage()
  collectgarbage()
end

-- Paused timers of earlier specs would show in `inspect`.
before_each(collect)

describe("a clock", function()
  it("begins at 0, and runs at its rate", function()
    local virtual <close> = testing.virtualClock()
    local plain, fast = Clock.new(), Clock.new { rate = 3 }
    virtual:advance(100)
    assert.same({ 100, 300 }, { plain:now(), fast:now() })
    fast:setRate(0)
    virtual:advance(100)
    fast:setRate(0.5)
    virtual:advance(100)
    fast:advance(1)
    assert.same({ 300, 351 }, { plain:now(), fast:now() })
  end)

  it("keeps a cut-scene and its timeout waiting while it is paused", function()
    local virtual <close> = testing.virtualClock()
    local game = Clock.new()
    local scene = game:run(microtask.timeout, 150, sleep, 100)
    virtual:advance(60)
    game:setRate(0)
    virtual:advance(HOUR_MS)
    assert.equal("pending", scene:status())
    game:setRate(1)
    await(scene)
    assert.equal(100, game:now())
  end)

  it("runs on the clock that it was made on", function()
    local virtual <close> = testing.virtualClock()
    local log, note = support.journal()
    local world = Clock.new { rate = 2 }
    local hero = world:run(Clock.new, { rate = 3 })
    local frozen = world:run(Clock.new, { rate = 0 })
    hero:run(setTimeout, note, 120, "hero")
    hero:run(setTimeout, note, 200, "later")
    frozen:run(setTimeout, note, 1, "frozen")
    virtual:advance(10)
    world:setRate(0)
    assert.is_nil(step())
    tick(world, 20)
    assert.same({ 120, 0, { "hero" } }, { hero:now(), frozen:now(), log })
    tick(hero, 80)
    assert.same({ 40, { "hero", "later" } }, { world:now(), log })
  end)

  it("never runs backwards, and fires no timer early, in real time", function()
    local clock, last = Clock.new(), 0
    for index = 1, 3000 do
      clock:setRate(index % 7 / 3)
      local time = clock:now()
      assert.is_true(time >= last)
      last = time
    end
    clock:setRate(3)
    local turns = microtask.loopStats().turns
    clock:run(function()
      for _ = 1, 5 do
        local due = now() + 10
        await(sleep(10))
        assert.is_true(now() >= due)
      end
    end)
    assert.is_true(microtask.loopStats().turns - turns <= 20)
  end)

  it("shows each deadline exactly under virtual time, at any rate", function()
    for _, rate in ipairs { 3, 0.7, 1 / 3, 1e-3, 1e9, 1e300 } do
      local _ <close> = testing.virtualClock()
      Clock.new({ rate = rate }):run(function()
        for index = 1, 20 do
          await(sleep(70))
          assert.equal(70 * index, now())
        end
      end)
    end
  end)

  it("is due on the whole millisecond that its rate rounds past", function()
    testing.explore(function()
      local start = now()
      await(Clock.new({ rate = 0.7 }):run(sleep, 7000))
      assert.equal(10000, now() - start)
    end)
  end)

  it("stays finite at extreme rates", function()
    local virtual <close> = testing.virtualClock()
    local fast, slow = Clock.new { rate = 1e308 }, Clock.new { rate = 1e-320 }
    local _ <close> = fast:run(setTimeout, error, math.huge)
    local _ <close> = slow:run(setTimeout, error, 1)
    virtual:advance(1000)
    fast:advance(1e308)
    assert.is_true(fast:now() < math.huge)
    assert.equal(math.huge, step())
  end)

  it("has `step` count its rate", function()
    local _ <close> = testing.virtualClock()
    local clock = Clock.new { rate = 4 }
    local timer <close> = clock:run(setTimeout, error, 1000)
    assert.equal(250, step())
    clock:setRate(0.5)
    assert.equal(2000, step())
    timer:unref()
    assert.is_nil(step())
    clock:setRate(0)
    timer:ref()
    assert.is_nil(step())
    clock:setRate(1)
    assert.equal(1000, step())
  end)

  it("refuses bad input", function()
    local clock = Clock.new()
    for _, bad in ipairs { -1, 0 / 0, math.huge, "1" } do
      raises("number expected", Clock.new, { rate = bad })
      raises("bad option 'rate' to 'Clock.new'", Clock.new, { rate = bad })
      raises("number expected", clock.setRate, clock, bad)
      raises("number expected", clock.advance, clock, bad)
    end
    raises("unknown option 'speed'", Clock.new, { speed = 1 })
    raises("function expected", clock.run, clock, 1)
    raises("Clock expected", Realm.new, { clock = {} })
    raises("call it with a colon", clock.now)
    for _ = 2, 100 do
      clock = clock:run(Clock.new)
    end
    await(clock:run(sleep, 0))
    raises("inside 100 others", clock.run, clock, Clock.new)
  end)
end)

describe("advancing a clock", function()
  it("runs what is due in the next turn, in order, and an interval once", function()
    local log, note = support.journal()
    local clock = pausedAt(0)
    local function noteTime(name)
      note(("%s %d"):format(name, now()))
    end
    clock:run(setTimeout, noteTime, 100, "exact")
    clock:run(setTimeout, noteTime, 20, "early")
    clock:run(setTimeout, noteTime, 100.001, "late")
    local _ <close> = clock:run(setInterval, noteTime, 30, "beat")
    clock:advance(100)
    assert.same({}, log)
    microtask.run()
    assert.same({ "early 100", "beat 100", "exact 100" }, log)
  end)

  it("reaches a whole second in its number of steps", function()
    for _, perSecond in ipairs { 24, 30, 60, 90, 144, 240 } do
      local clock, steps, beats = pausedAt(0), 0, 0
      local _ <close> = clock:run(setInterval, function()
        beats = beats + 1
      end, 1000 / perSecond)
      for _ = 1, 3 do
        local second = clock:run(sleep, 1000)
        while second:status() == "pending" do
          steps = steps + 1
          tick(clock, 1000 / perSecond)
        end
      end
      assert.same({ 3 * perSecond, 3 * perSecond }, { steps, beats })
    end
  end)

  it("is what a timer of 0 ms waits for on a paused clock", function()
    local clock, count = pausedAt(0), 0
    local _ <close> = clock:run(setInterval, function()
      count = count + 1
    end, 0)
    microtask.run()
    clock:advance(0)
    microtask.run()
    assert.equal(1, count)
  end)

  it("orders the timers of several clocks by when they became due", function()
    local _ <close> = testing.virtualClock()
    local log, note = support.journal()
    local root = pausedAt(0)
    local fast, slow = root:run(Clock.new, { rate = 2 }), root:run(Clock.new, { rate = 0.5 })
    fast:run(setTimeout, note, 80, "40 a")
    slow:run(setTimeout, note, 20, "40 b")
    root:run(setTimeout, note, 40, "40 c")
    fast:run(setTimeout, note, 80, "40 d")
    slow:run(setTimeout, note, 5, "10")
    fast:run(setTimeout, note, 40, "20")
    setTimeout(note, 0, "before")
    root:advance(50)
    setTimeout(note, 0, "after")
    step()
    assert.same({ "before", "10", "20", "40 a", "40 b", "40 c", "40 d", "after" }, log)
  end)

  it("works from inside a timer, and lets a due timer be cancelled or refreshed", function()
    local log, note = support.journal()
    local clock = pausedAt(0)
    clock:run(setTimeout, clock.advance, 10, clock, 10)
    clock:run(setTimeout, note, 20, "next turn")
    local cancelled = clock:run(setTimeout, note, 5, "cancelled")
    local refreshed = clock:run(setTimeout, note, 10, "refreshed")
    clock:advance(10)
    cancelled:cancel()
    refreshed:refresh()
    assert.equal(0, step())
    assert.same({}, log)
    assert.is_nil(step())
    assert.same({ "next turn", "refreshed" }, log)
  end)

  it("adds nothing to the loop's lag", function()
    local _ <close> = testing.virtualClock()
    local clock, lag = pausedAt(0), microtask.loopStats().maxLagMs
    clock:run(setTimeout, os.time, 1)
    tick(clock, HOUR_MS)
    assert.equal(lag, microtask.loopStats().maxLagMs)
  end)

  it("agrees with a plain model over random trees of clocks", function()
    for seed = 1, 30 do
      math.randomseed(seed)
      local virtual <close> = testing.virtualClock()
      local nodes, timers = {}, {}
      local function move(parent, ms)
        for _, node in ipairs(nodes) do
          if node.parent == parent and node.rate > 0 then
            node.time = node.time + ms * node.rate
            move(node, ms * node.rate)
          end
        end
      end
      local function isRunning(node)
        return not node or node.rate > 0 and isRunning(node.parent)
      end
      for index = 1, 6 do
        local node = { parent = nodes[math.random(0, index - 1)], rate = 1, time = 0 }
        node.clock = node.parent and node.parent.clock:run(Clock.new) or Clock.new()
        nodes[index] = node
      end
      for _ = 1, 120 do
        local node, ms, action = nodes[math.random(6)], math.random(64), math.random(7)
        if action == 1 then
          node.rate = ({ 0, 0.5, 1, 2 })[math.random(4)]
          node.clock:setRate(node.rate)
        elseif action == 2 then
          node.time = node.time + ms
          move(node, ms)
          tick(node.clock, ms)
        elseif action == 3 then
          move(nil, ms)
          virtual:advance(ms)
        elseif action == 4 and timers[1] then
          table.remove(timers, math.random(#timers)).handle:cancel()
        else
          local timer = { node = node, due = node.time + 3 * ms }
          timer.handle = node.clock:run(setTimeout, rawset, 3 * ms, timer, "hasFired", true)
          timers[#timers + 1] = timer
        end
        local isAlive = false
        for _, timer in ipairs(timers) do
          assert(timer.hasFired == (timer.due <= timer.node.time or nil), seed)
          isAlive = isAlive or not timer.hasFired and isRunning(timer.node)
        end
        assert(node.time == node.clock:now() and isAlive == (step() ~= nil), seed)
      end
      for _, timer in ipairs(timers) do
        timer.handle:cancel()
      end
    end
  end)
end)

describe("the work on a clock", function()
  it("is all that starts there, and nothing else", function()
    local log, note = support.journal()
    local clock = pausedAt(7)
    local function noteTime()
      note(now())
    end
    local results = table.pack(clock:run(function(...)
      microtask.queueMicrotask(noteTime)
      microtask.nextTick(noteTime)
      microtask.setImmediate(noteTime)
      microtask.Promise.resolve():andThen(noteTime)
      microtask.shield(noteTime)
      microtask.detach(noteTime)
      microtask.AsyncLocal.new():run(1, noteTime)
      microtask.requestAnimationFrame(note)
      await(microtask.nextTurn())
      noteTime()
      return ...
    end, 1, nil))
    microtask.run()
    assert.same({ 1, n = 2 }, results)
    assert.same({ 7, 7, 7, 7, 7, 7, 7, 7, 7 }, log)
    assert.is_false(pcall(clock.run, clock, error))
    assert.not_equal(7, now())
  end)

  it("has `retry` wait on it", function()
    local clock, attempts = pausedAt(0), {}
    local retried = clock:run(microtask.retry, function(attempt)
      attempts[attempt] = now()
      assert(attempt == 3)
    end, { delayMs = 10 })
    microtask.run()
    for _ = 1, 3 do
      tick(clock, 10)
    end
    await(retried)
    assert.same({ 0, 10, 30 }, attempts)
  end)

  it("includes a generator that is made there, or asked from there", function()
    local request = microtask.AsyncLocal.new()
    local times = microtask.asyncGenerator(function()
      while true do
        microtask.yield { now(), request:get() }
      end
    end)
    local inside, outside = pausedAt(7):run(times), times()
    for index = 1, 2 do
      assert.same({ 7, index }, await(request:run(index, inside.next, inside)).value)
    end
    assert.same({ 8 }, await(pausedAt(8):run(outside.next, outside)).value)
    await(inside:close())
    await(outside:close())
  end)

  it("leaves out a failure's listeners, the real clock and a pool's idle time", function()
    local virtual <close> = testing.virtualClock()
    local log, note = support.journal()
    local clock = pausedAt(1e12)
    microtask.on("suppressedError", function()
      note(now())
    end)
    local failed = clock:run(spawn, error, "failed")
    support.reasonOf(failed)
    clock:run(microtask.reportSuppressed, failed)
    assert.same({ now() }, log)
    await(clock:run(lowlevel.realClock.sleep, lowlevel.realClock, 1))
    await(clock:run(lowlevel.callOnProgramClock, sleep, 1))
    local pool <close> = microtask.Pool.new { open = os.tmpname, close = note, idleMs = 100 }
    clock:run(function()
      await(pool:use(os.remove))
    end)
    virtual:advance(100)
    assert.equal(2, #log)
  end)
end)

describe("a realm's clock", function()
  local function newRealm(clock)
    return Realm.new { clock = clock, globals = { now = now, hostNow = microtask.async(now) } }
  end

  it("holds whoever calls the realm, and in the host's functions that it calls", function()
    local realm <close> = newRealm(pausedAt(7))
    local read = realm:eval "return async(function() await() return now() end)"
    assert.equal(7, realm:call(now))
    assert.equal(7, await(read()))
    assert.equal(7, await(realm:eval "return hostNow()"))
    assert.equal(7, await(microtask.Promise.resolve():andThen(realm:load "return now()")))
    assert.equal(7, pausedAt(8):run(realm.call, realm, now))
  end)

  it("yields to a `run` in the realm, or of its function", function()
    local realm <close> = newRealm(pausedAt(7))
    local other = pausedAt(8)
    assert.equal(8, realm:call(other.run, other, now))
    assert.equal(8, await(other:run(realm:eval "return async(function() return now() end)")))
  end)

  it("is by default the one that it was made on", function()
    local inside <close> = pausedAt(7):run(newRealm)
    local outside <close> = newRealm()
    assert.equal(7, inside:call(now))
    assert.equal(8, pausedAt(8):run(outside.call, outside, now))
  end)

  it("has the timers of its callbacks, and drops them as the realm closes", function()
    local clock = pausedAt(0)
    local realm = newRealm(clock)
    setInterval(realm:load "count = (count or 0) + 1", 10)
    assert.is_nil(step())
    tick(clock, 10)
    clock:advance(10)
    realm:close()
    microtask.run()
    assert.same({ 1, {} }, { realm.env.count, microtask.inspect() })
  end)

  it("does not charge the realm's memory for the timers and clocks of others", function()
    local clock, others = pausedAt(0), {}
    local globals = { Clock = Clock, clock = clock }
    local realm <close> = Realm.new { clock = clock, globals = globals, memoryLimitBytes = 1e9 }
    local visit = realm:load "Clock.new() clearTimeout(setTimeout(print, 1))"
    for i = 1, 3000 do
      realm:call(visit)
      table.insert(others, Clock.new())
      clock:run(setTimeout, type, 1, i)
    end
    realm:eval "clock:advance(1)"
    support.kilobytes()
    assert.is_true(realm:stats().bytes < 30000, realm:stats().bytes)
    microtask.run()
  end)
end)

describe("a wait outside every scope", function()
  it("is named by `dump` as it is inside one", function()
    local text = support.output [[local function wait(...)
        microtask.spawn(function(start, ms) await(start(ms)) end, ...)
      end
      wait(microtask.sleep, 1)
      wait(microtask.nextTurn)
      local clock = microtask.Clock.new { rate = 0 }
      clock:run(wait, microtask.sleep, 1)
      print(microtask.dump())
      clock:advance(1)
      microtask.run()]]
    contains(text, "waits for a timer\n")
    contains(text, "waits for the next turn")
    contains(text, "waits for a timer of a paused clock")
    support.lacks(text, "an operation")
  end)
end)

describe("a paused clock", function()
  it("is named by `inspect`, `dump` and a DeadlockError", function()
    local clock = pausedAt(0)
    local scene = clock:run(spawn, function()
      await(sleep(10))
    end)
    assert.is_true(microtask.inspect()[2].isPaused)
    contains(microtask.dump(), "a paused timer")
    contains(microtask.dump(), "a call waits for a timer of a paused clock")
    local reason = support.reasonOf(scene)
    assert.equal("DeadlockError", reason.name)
    contains(reason.message, "the timers of a paused clock")
    clock:advance(10)
    support.lacks(microtask.dump(), "paused")
    await(scene)
  end)

  it("is collected with its timers, where a running or advanced one fires them", function()
    local _ <close> = testing.virtualClock()
    local log, note = support.journal()
    local weak = setmetatable({}, { __mode = "v" })
    local function drop(name, rate, ms)
      local outer = Clock.new()
      weak[name] = outer:run(Clock.new)
      weak[name]:run(setTimeout, note, 10, name)
      outer:setRate(rate)
      outer:advance(ms)
    end
    collectgarbage "stop"
    drop("paused", 0, 0)
    drop("running", 1, 0)
    drop("advanced", 0, 10)
    collectgarbage "restart"
    collectgarbage()
    collect()
    assert.same({ "advanced", "running" }, log)
    assert.same({}, weak)
  end)

  it("gives back the memory of a peak of timers", function()
    local clock = pausedAt(0)
    local _ <close> = clock:run(setInterval, os.time, 1)
    local before = support.kilobytes()
    clock:run(function()
      for index = 1, 5000 do
        setTimeout(os.time, 1 / index)
      end
    end)
    tick(clock, 1)
    tick(clock, 1)
    assert.is_true(support.kilobytes() - before < 30)
  end)
end)

describe("clocks under `explore`", function()
  it("lets a timeout on one race a latency", function()
    local outcomes = {}
    testing.explore(function()
      local clock = Clock.new { rate = 0.5 }
      clock:run(setInterval, os.time, 30)
      outcomes[pcall(await, clock:run(microtask.timeout, 50, testing.latency))] = true
    end)
    assert.same({ [true] = true, [false] = true }, outcomes)
  end)

  it("finds those from outside as they were in each run, and leaves them so", function()
    local _ <close> = testing.virtualClock()
    local log, note = support.journal()
    local running, paused = Clock.new { rate = 2 }, pausedAt(0)
    running:run(setTimeout, note, 10, "running")
    paused:run(setTimeout, note, 10, "due")
    paused:run(setTimeout, note, 20, "paused")
    paused:advance(10)
    local result = testing.explore(function()
      assert.same({ 0, 10 }, { running:now(), paused:now() })
      paused:setRate(testing.choose { 1, 2 })
      await(paused:run(sleep, 100))
    end)
    assert.same({ 2, {} }, { result.runs, log })
    microtask.run()
    assert.same({ 10, 10, { "due", "running" } }, { running:now(), paused:now(), log })
    tick(paused, 10)
    assert.equal("paused", log[3])
  end)

  it("says that a deadlock is on a paused one", function()
    local _, failure = pcall(testing.explore, function()
      await(pausedAt(0):run(sleep, 1))
    end)
    contains(tostring(failure), "the timers of a paused clock")
  end)
end)
