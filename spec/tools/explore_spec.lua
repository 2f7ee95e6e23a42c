local microtask = require "microtask"
local support = require "spec.support.init"
local testing = require "microtask.testing"

local Promise, await, sleep, spawn =
  microtask.Promise, microtask.await, microtask.sleep, microtask.spawn
local choose, explore, latency, now =
  testing.choose, testing.explore, testing.latency, microtask.now
local contains, raises = support.contains, support.raises

--- Each run's notes, in the order of the runs, and what `explore` gave.
local function observe(test, options)
  local runs = {}
  local result = explore(function()
    local log, note = support.journal()
    test(note)
    runs[#runs + 1] = table.concat(log, " ")
  end, options)
  return runs, result
end

local function distinct(list)
  local seen, items = {}, {}
  for _, item in ipairs(list) do
    items[#items + 1], seen[item] = not seen[item] and item or nil, true
  end
  table.sort(items)
  return items
end

local function failureOf(test, options)
  return raises("ScheduleError", explore, test, options)
end

local function twoReplies()
  local last
  local function ask(label)
    await(latency(label))
    last = label
  end
  await(Promise.all { spawn(ask, "first"), spawn(ask, "second") })
  assert(last == "second", "stale")
end

describe("outside explore", function()
  it("a latency is the next turn, a choice the first item, and nothing is cancelled", function()
    assert.equal(
      "a",
      await(testing.cancelAnywhere(function(list)
        await(latency "label")
        return choose(list)
      end, { "a", "b" }))
    )
  end)

  it("bad arguments raise", function()
    raises("the list is empty", choose, {})
    raises("bad option 'maxMs'", latency, "a", { maxMs = -1 })
    raises("string expected", latency, { maxMs = 1 })
    raises("unknown option 'run'", explore, print, { run = 1 })
    raises("bad option 'seed'", explore, print, { seed = 1.5 })
    raises("it is no schedule", explore, print, { replay = "v1:1:x3" })
    raises("of version 2", explore, print, { replay = "v2:anything" })
    contains(support.reasonOf(spawn(explore, print)), "only at the top level")
  end)
end)

describe("explore", function()
  it("runs each schedule once if there are few, beginning with the natural one", function()
    local runs, result = observe(function(note)
      local start, turn, calls = now(), microtask.loopStats().turns, {}
      for index = 1, 3 do
        calls[index] = latency():andThen(function()
          note(("%d@%d+%d"):format(index, now() - start, microtask.loopStats().turns - turn))
        end)
      end
      await(Promise.all(calls))
    end)
    assert.same({ runs = 72, isExhaustive = true }, result)
    assert.same({ "1@0+1 2@0+2 3@0+3", 72 }, { runs[1], #distinct(runs) })
    contains(table.concat(runs, ","), "3@0+1 2@0+1 1@60000+2")
  end)

  it("is exhaustive up to half its runs, and random past that", function()
    local function digits(note)
      note(choose { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9 } .. choose { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9 })
    end
    local runs, result = observe(digits, { runs = 200 })
    assert.same({ 100, { runs = 100, isExhaustive = true } }, { #distinct(runs), result })
    runs, result = observe(digits, { runs = 199 })
    assert.same({ 199, { runs = 199, isExhaustive = false } }, { #runs, result })
    assert.same(runs, (observe(digits, { runs = 199 })))
    assert.not_same(runs, (observe(digits, { runs = 199, seed = 2 })))
  end)

  it("stays exhaustive when it goes deep to save memory", function()
    local runs = observe(function(note)
      for _ = 1, 11 do
        note(choose { 0, 1 })
      end
    end, { runs = 4096 })
    assert.same({ 2048, 2048 }, { #runs, #distinct(runs) })
  end)

  it("has a latency take no time, its most, or until either side of a timer", function()
    local runs = observe(function(note)
      local start = now()
      microtask.setTimeout(function()
        note "timer"
        microtask.setImmediate(note, "immediate")
      end, 30)
      await(latency(nil, { maxMs = 100 }))
      note(math.tointeger(now() - start))
    end)
    assert.same(
      { "0", "30", "timer 30", "timer immediate 100", "timer immediate 30" },
      distinct(runs)
    )
  end)

  it("fires a timeout only if it is within maxMs", function()
    for maxMs, outcomes in pairs {
      [99] = { "true" },
      [100] = { "false", "true" },
      [math.huge] = { "false", "true" },
    } do
      assert.same(
        outcomes,
        distinct((observe(function(note)
          note(tostring((pcall(await, microtask.timeout(100, latency, nil, { maxMs = maxMs })))))
          await(latency(nil, { maxMs = math.huge }))
        end)))
      )
    end
  end)

  it("cancels before every job and task, until the function has settled", function()
    local runs = observe(function(note)
      local ok, reason = pcall(
        await,
        testing.cancelAnywhere(function()
          for step = 1, 3 do
            microtask.queueMicrotask(function()
              note(microtask.isCancelled() and "x" or step)
            end)
          end
          await(sleep(1))
          return "done"
        end)
      )
      note(ok and reason or reason.name)
    end)
    local expected = {
      "1 2 3 AbortError",
      "1 2 3 done",
      "1 2 x AbortError",
      "1 x x AbortError",
      "x x x AbortError",
    }
    assert.same(expected, distinct(runs))
  end)

  it("lets what was passed over 1,000 times go next", function()
    local runs = observe(function(note)
      for _, wait in ipairs { latency, microtask.nextTurn } do
        local nap, count = sleep(5), 0
        while nap:status() == "pending" do
          count = count + 1
          await(wait())
        end
        note(count // 10)
      end
    end, { runs = 1 })
    assert.same({ "100 100" }, runs)
    runs = observe(function(note)
      local beats = 0
      microtask.setInterval(function()
        beats = beats + 1
      end, 1)
      await(latency())
      note(beats)
    end, { replay = "v1:1:h1" })
    assert.same({ "1000" }, runs)
  end)

  describe("beside a fast heartbeat", function()
    local function newTest(beatMs, timeoutMs, count, options)
      return function()
        local _ <close> = microtask.setInterval(os.time, beatMs)
        await(microtask.timeout(timeoutMs, function()
          for _ = 1, count do
            await(latency("reply", options))
          end
        end))
      end
    end

    it("fires a long timeout, and replays that", function()
      for _, test in ipairs { newTest(10, 30000, 1), newTest(1, 30000, 3) } do
        local failure = failureOf(test, { runs = 20, maxTurns = 5000 })
        assert.same({ "TimeoutError", "v1:1:h1.2" }, { failure.reason.name, failure.schedule })
        contains(failureOf(test, { replay = failure.schedule }), "however many timers fire")
      end
    end)

    it("fires one that takes two slow latencies #large", function()
      assert.equal("TimeoutError", failureOf(newTest(10, 90000, 2), { runs = 20 }).reason.name)
    end)

    it("fires none past maxMs, and ends a latency that has no maxMs #large", function()
      assert.equal(20, explore(newTest(10, 30000, 1, { maxMs = 29000 }), { runs = 20 }).runs)
      explore(newTest(10, 1e9, 1, { maxMs = math.huge }), { replay = "v1:1:h1.2" })
    end)

    it("replays a plain hold as it always has", function()
      local times = observe(function(note)
        local start = now()
        newTest(10, 30000, 1)()
        note(now() - start)
      end, { replay = "v1:1:h1" })
      assert.same({ "10000.0" }, times)
    end)
  end)

  it("begins every run alike, and leaves the loop as it was", function()
    local clock <close> = testing.virtualClock()
    local log, note = support.journal()
    local start = now()
    microtask.setTimeout(note, 10, "timer")
    local dropped = microtask.setTimeout(note, 5, "dropped")
    microtask.setImmediate(note, "immediate")
    local runs = observe(function(noteInRun)
      noteInRun(now() .. " " .. math.random(1 << 40))
      local _ <close> = testing.virtualClock()
      dropped:cancel()
      microtask.setInterval(type, 1, 1)
      microtask.detach(await, support.never())
      await(microtask.timeout(100000, latency))
    end, { runs = 20 })
    assert.same({ 1, start, {} }, { #distinct(runs), now(), log })
    clock:advance(10)
    assert.same({ "immediate", "timer" }, log)
    assert.same({}, microtask.inspect())
  end)

  it("goes on for at most 100 turns once its function has settled, and cancels the rest", function()
    local count, reason = 0, nil
    explore(function()
      spawn(function()
        reason = select(
          2,
          pcall(function()
            while true do
              await(latency())
              count = count + 1
            end
          end)
        )
      end)
    end, { runs = 1 })
    assert.same({ 100, "AbortError" }, { count, reason.name })
  end)

  it("keeps memory flat #large", function()
    local runs, early = 0, nil
    explore(function()
      runs = runs + 1
      early = runs == 2000 and support.kilobytes() or early
      assert(runs < 20000 or support.kilobytes() - early < 500)
      await(
        Promise.all { latency(), latency(), latency(), latency(), latency(), latency(), latency() }
      )
    end, { runs = 20000 })
  end)
end)

describe("a run fails", function()
  for kind, act in pairs {
    ["uncaught error: boom"] = function()
      microtask.queueMicrotask(function()
        error("boom", 0)
      end)
    end,
    ["unhandled rejection: boom"] = function()
      spawn(function()
        error("boom", 0)
      end)
    end,
    ["suppressed error: boom"] = function()
      local failed = Promise.reject "boom"
      failed:catch(type)
      microtask.reportSuppressed(failed)
    end,
  } do
    it("for an " .. kind, function()
      local failure = failureOf(function()
        await(choose { type, act } "")
      end)
      assert.same({ "boom", "v1:1:i1" }, { failure.reason, failure.schedule })
      assert.matches(kind .. "\nstack traceback:.*explore_spec.lua:%d+", failure.message)
    end)
  end

  it("for a deadlock, with what still waits", function()
    local line = support.here(2)
    local failure = failureOf(function()
      await(microtask.Channel.new():receive())
    end)
    assert.equal("DeadlockError", failure.reason.name)
    contains(failure, "still waiting (for a channel or a semaphore), stack traceback:\n\t" .. line)
  end)

  it("if it never ends, by turns or by jobs #large", function()
    local function repeatAwait(wait)
      return function()
        while true do
          await(wait(1))
        end
      end
    end
    contains(failureOf(repeatAwait(sleep), { maxTurns = 50 }), "within maxTurns, 50 turns")
    contains(failureOf(repeatAwait(tonumber)), "jobs that queue jobs")
  end)

  it("with advice, for a timeout or a cancellation that the test does not catch", function()
    contains(
      failureOf(function()
        await(microtask.timeout(10, latency))
      end),
      "or lower maxMs"
    )
    contains(
      failureOf(function()
        await(testing.cancelAnywhere(sleep, 1))
      end),
      "must catch it"
    )
  end)
end)

describe("a schedule that fails", function()
  it("is told with labels and lines, then the traceback, then how to replay it", function()
    local failure = failureOf(twoReplies)
    local order = '%* spec/tools/explore_spec.lua:%d+: latency "second" settles at 0 ms, '
      .. 'ahead of latency "first".*'
      .. 'stale\nstack traceback:.*replay = "v1:1:o1"'
    assert.matches(order, failure.message)
    assert.same(failure.reason, failureOf(twoReplies, { replay = failure.schedule }).reason)
  end)

  it("is shrunk to the departures that matter", function()
    for seed = 1, 5 do
      local failure = failureOf(function()
        local sum = 0
        for index = 1, 40 do
          local item = choose { 0, 1, 1 }
          sum = sum + (index % 10 == 0 and item or 0)
        end
        assert(sum < 4)
      end, { seed = seed })
      assert.equal(("v1:%d:i10,i20,i30,i40"):format(seed), failure.schedule)
    end
  end)

  it("carries its seed, and still runs once the bug is mended", function()
    local failure = failureOf(function()
      error(math.random(1 << 40))
    end, { seed = 9 })
    local runs, result = observe(function(note)
      note(math.random(1 << 40))
    end, { replay = failure.schedule .. "o7,c2" })
    assert.same({ { tostring(failure.reason) }, 1 }, { runs, result.runs })
  end)

  it("of version 1 means what it always has", function()
    for schedule, expected in pairs {
      ["v1:1:"] = "a0 b0 c0 timer x",
      ["v1:1:i1.2,o1.2,t1"] = "c0 a0 b0 timer z",
      ["v1:1:h1,o1.3"] = "timer b9 c9 a60000 x",
      ["v1:1:h2,w2"] = "a0 c0 b0 timer x",
      ["v1:1:c1"] = "timer x",
    } do
      assert.same({ expected }, (observe(function(note)
        local start, item = now(), choose { "x", "y", "z" }
        local timer = sleep(9):andThen(note.later "timer")
        pcall(
          await,
          testing.cancelAnywhere(microtask.map, { "a", "b", "c" }, function(label)
            await(latency(label))
            note(label .. math.tointeger(now() - start))
          end)
        )
        await(timer)
        note(item)
      end, { replay = schedule })), schedule)
    end
  end)
end)

describe("explore refuses", function()
  it("a test that does not repeat itself", function()
    for _, differ in ipairs { latency, error } do
      local count = 0
      local message = raises("other choices when it is repeated", explore, function()
        count = count + 1
        await(latency())
        await(count == 2 and differ "again" or count == 1 and latency "once")
        await(count == 3 and latency())
      end)
      contains(message, "shared state")
      contains(message, "pairs")
    end
  end)

  it("real I/O, even if the test catches its failure #unix", function()
    local near, _, _ <close> = require("spec.support.io").pair()
    for what, begin in pairs {
      ["stat LICENSE"] = function()
        return require("microtask.fs").stat "LICENSE"
      end,
      read = function()
        return near:read()
      end,
    } do
      raises("real I/O inside explore (" .. what, explore, function()
        pcall(await, begin())
      end)
    end
    assert.is_true(explore(latency).isExhaustive)
  end)
end)

describe("a mistake in using explore", function()
  it("is reported at the user's line", function()
    local function nested()
      explore(print)
    end
    contains(support.reasonOf(spawn(nested)), support.here(-2) .. ": 'explore' works only")
    contains(
      failureOf(function()
        testing.virtualClock():advance(1)
      end),
      "inside explore"
    )
    raises("bad option 'trace' to 'explore' (no/such", explore, error, { trace = "no/such/t.html" })
    for _, replay in ipairs { "v1:1:o0", "v1:1:o1.0", "v1:1:o1,o1.2" } do
      raises("it is no schedule", explore, latency, { replay = replay })
    end
  end)

  it("is told from a race, if state that runs share makes the natural order fail", function()
    local count = 0
    raises("shared state", explore, function()
      count = count + choose { 1, 1 }
      assert(count < 2)
    end)
  end)

  it("cannot hang it with ticks #large", function()
    local function tick()
      microtask.nextTick(tick)
    end
    contains(failureOf(tick), "ticks that queue ticks")
  end)
end)

describe("a virtual clock's silenceMs", function()
  it("says whether time jumps while I/O is open", function()
    local worker = require "microtask.worker"
    for silenceMs, isInTime in pairs { [0] = false, [math.huge] = true } do
      local _ <close> = testing.virtualClock { silenceMs = silenceMs }
      assert.equal(isInTime, (pcall(await, microtask.timeout(1000, worker.run, sleep, 50))))
    end
    raises("bad option 'silenceMs'", testing.virtualClock, { silenceMs = -1 })
  end)
end)
