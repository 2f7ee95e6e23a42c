local microtask = require "microtask"
local support = require "spec.support.init"
local testing = require "microtask.testing"

local Promise, await, spawn = microtask.Promise, microtask.await, microtask.spawn
local group, timeout, shield = microtask.group, microtask.timeout, microtask.shield
local run, sleep, Channel = microtask.run, microtask.sleep, microtask.Channel
local defer, never, raises, reasonOf =
  support.defer, support.never, support.raises, support.reasonOf

local log, note, clock, start, suppressed

local function elapsed()
  return microtask.now() - start
end

local function wait(ms, ...)
  await(sleep(ms))
  return ...
end

local function failAfter(ms, reason)
  error(wait(ms, reason), 0)
end

--- Waits for ever, and takes `ms` to clean up.
local function slowToStop(name, ms)
  local _ <close> = defer(function()
    await(shield(wait, ms))
    note(name)
  end)
  await(never())
end

local function assertTimesOut(at, promise)
  assert.same({ "TimeoutError", at }, { reasonOf(promise).name, elapsed() })
end

describe("cancellation:", function()
  before_each(function()
    log, note = support.journal()
    clock, suppressed = testing.virtualClock(), support.heard "suppressedError"
    start = microtask.now()
  end)

  after_each(function()
    local _ <close> = suppressed
    clock:close()
    assert.same({}, { table.unpack(suppressed) })
  end)

  describe("a timeout", function()
    it("settles as its function does, and leaves no timer", function()
      assert.same({ 1, 2 }, { run(timeout, 100, wait, 10, 1, 2) })
      assert.equal("no", reasonOf(timeout(100, failAfter, 10, "no")))
      assert.equal(
        "fallback",
        await(timeout(10, function()
          return pcall(wait, 100) or "fallback"
        end))
      )
      run()
      assert.equal(30, elapsed())
    end)

    it("really stops a sleep", function()
      assertTimesOut(10, timeout(10, sleep, 5000))
      run()
      assert.equal(10, elapsed())
    end)

    it("holds around Promise.all of calls that clean up slowly", function()
      assertTimesOut(
        40,
        timeout(10, function()
          await(Promise.all { spawn(slowToStop, "a", 30), spawn(slowToStop, "b", 20) })
        end)
      )
      assert.same({ "b", "a" }, log)
    end)

    it("holds around a call that returns a promise or a thenable that never settles", function()
      assertTimesOut(10, timeout(10, never))
      assertTimesOut(20, timeout(10, rawget, { { andThen = os.clock } }, 1))
    end)

    it("leaves a cached load to the caller that still wants it", function()
      local cached
      local function load()
        cached = cached or microtask.detach(wait, 50, "data")
        return await(cached)
      end
      local impatient, patient = timeout(10, load), timeout(100, load)
      assertTimesOut(10, impatient)
      assert.equal("data", await(patient))
    end)

    it("refuses a promise, whose work it could not stop", function()
      raises("timeout(ms, await, promise)", timeout, 10, Promise.resolve())
    end)
  end)

  describe("a cancelled scope", function()
    it("lets a callee clean up before its caller", function()
      assertTimesOut(
        16,
        timeout(10, function()
          local _ <close> = defer(note.later "caller")
          await(timeout(1000, slowToStop, "callee", 6))
        end)
      )
      assert.same({ "callee", "caller" }, log)
    end)

    it("breaks a cycle of awaits", function()
      assertTimesOut(
        10,
        timeout(10, function()
          local a, b
          a = spawn(function()
            await(wait(1) or b)
          end)
          b = spawn(await, a)
          await(b)
        end)
      )
    end)

    it("keeps the result of a wait that had completed", function()
      local channel = Channel.new(2)
      channel:send "first"
      channel:send "second"
      local promise = group(function(g)
        local first, second = channel:receive(), channel:receive()
        local early = spawn(await, first)
        g:cancel()
        return await(early), await(second)
      end)
      assert.same({ "first", "second" }, { await(promise) })
    end)

    it("takes 1 ms to give its reason to each later wait or await", function()
      await(group(function(g)
        g:cancel "stop"
        for _, late in ipairs { 1, Promise.resolve(), never() } do
          note { select(2, pcall(await, late)), elapsed() }
        end
        note { select(2, pcall(wait, 100)), elapsed() }
      end))
      assert.same({ { "stop", 1 }, { "stop", 2 }, { "stop", 3 }, { "stop", 4 } }, log)
    end)

    it("waits for shield, and not for detach", function()
      assert.equal("done", await(timeout(10, shield, wait, 30, "done")))
      assertTimesOut(40, timeout(10, microtask.detach, wait, 30))
      run()
      assert.equal(60, elapsed())
    end)

    it("settles only when every call inside has ended, awaited or not", function()
      assertTimesOut(
        25,
        timeout(10, function()
          spawn(slowToStop, "forgotten", 15)
          await(never())
        end)
      )
    end)

    it("sends other reasons that nothing handles to suppressedError, once", function()
      local outside = spawn(failAfter, 20, "given up")
      assertTimesOut(
        10,
        timeout(10, function()
          sleep(100):andThen(print)
          local failing = spawn(function()
            pcall(wait, 100)
            error("clean-up", 0)
          end)
          failing:andThen(print)
          failing:andThen(print)
          await(outside)
        end)
      )
      run()
      assert.same(
        { "clean-up", "given up" },
        { table.remove(suppressed, 1), table.remove(suppressed) }
      )
    end)

    it("writes such a reason to stderr if nobody listens", function()
      local result = support.script [[
        pcall(await, microtask.group(function(g) g:spawn(error, "one") g:spawn(error, "two") end))
      ]]
      assert.equal(0, result.status)
      support.contains(result.stderr, "suppressed error: two")
    end)

    it("still runs plain callbacks, and cancels what they start", function()
      assertTimesOut(
        10,
        timeout(10, function()
          microtask.setTimeout(function()
            sleep(1000):catch(function(reason)
              note { microtask.isCancellation(reason), elapsed() }
            end)
          end, 50)
          await(never())
        end)
      )
      run()
      assert.same({ { true, 51 } }, log)
    end)

    it(
      "delivers what a generator has in hand, stops one that never awaits, and closes it",
      function()
        local endless = microtask.asyncGenerator(function()
          local _ <close> = defer(function()
            note(wait(5, "closed"))
          end)
          while true do
            microtask.yield(1)
          end
        end)
        local reason = reasonOf(group(function(g)
          local generator = endless()
          local request = generator:next()
          g:cancel "stop"
          note(await(request).value)
          for _ in microtask.each(generator) do
            note "too many"
          end
        end))
        assert.same({ "stop", { 1, "closed" } }, { reason, log })
      end
    )

    it("stops a generator's await only through its current request", function()
      local generator = microtask.asyncGenerator(function()
        microtask.yield(wait(50, "slow"))
        wait(50)
      end)()
      local first = generator:next()
      assertTimesOut(10, timeout(10, generator.next, generator))
      assert.equal("slow", await(first).value)
      assertTimesOut(60, timeout(10, generator.next, generator))
    end)
  end)

  it("what outlives a scope that was not cancelled belongs to its parent", function()
    assertTimesOut(
      25,
      timeout(20, function()
        await(timeout(5, function()
          spawn(slowToStop, "orphan", 5)
        end))
        note(elapsed())
        await(never())
      end)
    )
    assert.same({ 0, "orphan" }, log)
  end)

  it("race and all cancel nothing", function()
    local slow = spawn(wait, 20, "finished")
    await(Promise.race { slow, 1 })
    assert.equal("finished", await(slow))
  end)

  describe("a group", function()
    it("gives its body's results once every child has ended", function()
      local saved
      local promise = group(function(g)
        saved = g
        g:spawn(function()
          g:spawn(wait, wait(10, 10))
        end)
        return "a", "b"
      end)
      assert.same({ "a", "b" }, { await(promise) })
      assert.equal(20, elapsed())
      raises("has ended", saved.spawn, saved, print)
    end)

    it("is rejected by its first failure, which cancels the rest", function()
      local reason = reasonOf(group(function(g)
        g:spawn(slowToStop, "sibling", 5)
        g:spawn(failAfter, 10, "first")
        await(never())
      end))
      assert.same({ "first", 15 }, { reason, elapsed() })
    end)

    it("gives one rejection and one suppressedError for two failures in one tick", function()
      local gate = sleep(10)
      local reason = reasonOf(group(function(g)
        for _, name in ipairs { "first", "second" } do
          g:spawn(function()
            error(await(gate) or name, 0)
          end)
        end
      end))
      assert.same({ "first", "second" }, { reason, table.remove(suppressed) })
    end)

    it("settles as its body does after cancel, unless a child has another failure", function()
      assert.equal(
        "result",
        await(group(function(g)
          g:spawn(wait, 100)
          g:cancel()
          return "result"
        end))
      )
      assert.equal(
        "AbortError",
        reasonOf(group(function(g)
          g:cancel()
          wait(1)
        end)).name
      )
      assert.equal(
        "other",
        reasonOf(group(function(g)
          g:spawn(function()
            error(pcall(wait, 100) or "other", 0)
          end)
          g:cancel()
        end))
      )
    end)

    it("is rejected when an outer cancellation stops its children", function()
      assertTimesOut(
        10,
        timeout(10, group, function(g)
          g:spawn(wait, 100)
          return "incomplete"
        end)
      )
    end)

    it("cancels 100,000 children, and nests 10,000 deep #large", function()
      local stopped = 0
      local function child()
        stopped = not pcall(wait, 1000) and stopped + 1
      end
      await(timeout(10, group, function(g)
        for _ = 1, 100000 do
          g:spawn(child)
        end
      end))
      assert.equal(100000, stopped)
      local function nest(depth)
        return await(depth == 0 and never() or timeout(1000, nest, depth - 1))
      end
      assertTimesOut(20, timeout(10, nest, 10000))
    end)
  end)

  describe("a signal", function()
    it("cancels withSignal, whose function starts even if it is already aborted", function()
      local controller = microtask.AbortController.new()
      local signal = controller.signal
      signal:onAbort(note)
      signal:onAbort(error)()
      microtask.setTimeout(controller.abort, 10, controller, "stop")
      assert.is_false(signal.aborted)
      assert.equal("stop", reasonOf(microtask.withSignal(signal, wait, 100)))
      controller:abort "again"
      assert.same({ true, "stop" }, { signal.aborted, signal.reason })
      assert.equal("ran", await(microtask.withSignal(signal, tostring, "ran")))
      signal:onAbort(note)
      signal:onAbort(error)()
      run()
      assert.same({ "stop", "stop" }, log)
    end)

    it("stands for the current scope, and is nil outside", function()
      assert.is_nil(microtask.currentSignal())
      assert.is_false(microtask.isCancellation(nil))
      local signal
      local reason = reasonOf(timeout(10, function()
        signal = microtask.currentSignal()
        signal:onAbort(note)
        signal:onAbort(error)()
        assert.is_nil(await(shield(microtask.currentSignal)))
        wait(100)
      end))
      assert.same(
        { true, true, true },
        { signal.aborted, signal.reason == reason, log[1] == reason }
      )
    end)
  end)

  describe("a cancellable operation", function()
    it("is stopped once, and rejects with the reason", function()
      assertTimesOut(
        10,
        timeout(10, microtask.cancellable, function()
          return note
        end)
      )
      assert.equal(1, #log)
    end)

    it("may take time to stop, and settle itself", function()
      local result = await(timeout(10, microtask.cancellable, function(resolve)
        return function()
          microtask.setTimeout(resolve, 5, "partial")
          return true
        end
      end))
      assert.same({ "partial", 15 }, { result, elapsed() })
    end)

    it("is stopped even if starting it cancels its scope, and is not started after", function()
      await(group(function(g)
        pcall(
          await,
          microtask.cancellable(function()
            g:cancel "stop"
            return note
          end)
        )
        pcall(await, microtask.cancellable(note))
      end))
      assert.same({ "stop" }, log)
    end)

    it("is rejected by an error in its start; one in its stop is suppressed", function()
      assert.equal(
        "no",
        reasonOf(microtask.cancellable(function()
          error("no", 0)
        end))
      )
      assertTimesOut(
        10,
        timeout(10, microtask.cancellable, function()
          return error
        end)
      )
      assert.equal("TimeoutError", table.remove(suppressed).name)
    end)
  end)

  describe("retry", function()
    it("backs off, retries an inner timeout, and gives the last failure", function()
      local promise = microtask.retry(function(attempt)
        note { attempt, elapsed() }
        return timeout(5, never)
      end, { delayMs = 10, factor = 3 })
      assertTimesOut(55, promise)
      assert.same({ { 1, 0 }, { 2, 15 }, { 3, 50 } }, log)
      assert.same({ 2, "ok" }, {
        await(microtask.retry(function(attempt)
          return assert(attempt == 2 and attempt, "ok")
        end)),
      })
    end)

    it("caps the delay, and asks whether to go on", function()
      local function fail(attempt)
        note(elapsed())
        error(attempt, 0)
      end
      local function isWorthRetrying(reason)
        return reason < 4
      end
      local options = { attempts = 9, delayMs = 10, maxDelayMs = 25, when = isWorthRetrying }
      assert.equal(4, reasonOf(microtask.retry(fail, options)))
      assert.same({ 0, 10, 30, 55 }, log)
    end)

    it("never retries its own cancellation", function()
      assertTimesOut(
        10,
        timeout(10, microtask.retry, function(attempt)
          wait(100, note(attempt))
        end)
      )
      assert.same({ 1 }, log)
    end)
  end)

  describe("map", function()
    it("gives results in input order", function()
      assert.same({ 1, 2, 3 }, await(microtask.map({ 30, 10, 20 }, wait, { concurrency = 2 })))
      assert.equal(30, elapsed())
      assert.same({}, await(microtask.map({}, error)))
      assert.same({ n = 2 }, await(microtask.map({ 1, 2 }, sleep)))
      assert.equal("TypeError", reasonOf(microtask.map({ 1, nil, 3 }, error)).name)
    end)

    it("takes from a channel only what it has room for", function()
      local channel = Channel.new(5)
      for _, ms in ipairs { 30, 10, 20, 10 } do
        channel:trySend(ms)
      end
      channel:close()
      local mapped = microtask.map(channel, wait, { concurrency = 2 })
      await(sleep(5))
      assert.equal(2, #channel)
      assert.same({ 1, 2, 3, 4 }, await(mapped))
    end)

    it("closes a generator that has no end, at the first failure", function()
      local numbers = microtask.asyncGenerator(function()
        local _ <close> = support.defer(note.later "closed")
        for number = 1, math.maxinteger do
          note(number)
          microtask.yield(number)
        end
      end)
      local reason = reasonOf(microtask.map(numbers(), function(number)
        await(sleep(1))
        assert(number < 3 or error("third", 0))
      end, { concurrency = 1 }))
      assert.same({ "third", { 1, 2, 3, "closed" } }, { reason, log })
    end)

    it("counts the results of an object with next, if one is nil", function()
      local class = {}
      local source = setmetatable({ n = 0 }, { __index = class })
      function class:next()
        self.n = self.n + 1
        return { value = self.n, done = self.n > 3 }
      end
      local results = await(microtask.map(source, function(number)
        return number > 1 and number or nil
      end))
      assert.same({ nil, 2, 3, n = 3 }, results)
    end)

    it("holds 8 calls at a time over 1,000,000 items #large", function()
      local items, open, most = {}, 0, 0
      for index = 1, support.isSanitized and 50000 or 1000000 do
        items[index] = index
      end
      local results = await(microtask.map(items, function(item)
        open = open + 1
        most = math.max(most, open, item % 10000 == 0 and #microtask.inspect() or 0)
        await()
        open = open - 1
        return item
      end, { concurrency = 8 }))
      assert.same({ 8, #items }, { most, results[#items] })
    end)
  end)

  describe("a crawl of a simulated server", function()
    local open, most, requests

    local function request(page, attempt)
      return microtask.cancellable(function(resolve, reject)
        open, requests = open + 1, requests + 1
        most = math.max(most, open)
        local function finish(settle, value)
          open = open - 1
          settle(value)
        end
        local delay = page % 7 == 0 and attempt < 3 and 1e9 or 20 + page % 30
        local timer = microtask.setTimeout(finish, delay, page < 0 and reject or resolve, page)
        return function()
          finish(timer.cancel, timer)
        end
      end)
    end

    local function crawl(pages, fetch)
      open, most, requests = 0, 0, 0
      return microtask.map(pages, fetch, { concurrency = 8 })
    end

    it("never has more than 8 requests open, though some hang", function()
      local pages = {}
      for page = 1, 200 do
        pages[page] = page
      end
      assert.same(
        pages,
        await(crawl(pages, function(page)
          return microtask.retry(function(attempt)
            return timeout(200, request, page, attempt)
          end)
        end))
      )
      assert.same({ 8, 0, 200 + 2 * 28 }, { most, open, requests })
    end)

    it("stops at a fatal page, and closes the slow requests", function()
      local reason = reasonOf(crawl({ 7, 14, 21, 28, 35, 42, -30, 49, 1, 2 }, function(page)
        return request(page, 1)
      end))
      assert.same({ -30, 0, 8, 20 }, { reason, open, requests, elapsed() })
    end)
  end)

  it("bad input raises at the call", function()
    for _, bad in ipairs { -1, 0 / 0, "1", false } do
      raises("#1 to 'timeout'", timeout, bad, print)
      raises("#1 to 'Channel.new'", Channel.new, bad)
      raises("#1 to 'Semaphore.new'", microtask.Semaphore.new, bad)
      raises("'concurrency' to 'map'", microtask.map, {}, print, { concurrency = bad })
      for _, option in ipairs { "attempts", "delayMs", "factor", "maxDelayMs", "when" } do
        raises(option, microtask.retry, print, { [option] = bad })
      end
    end
    raises("unknown option 'limit'", microtask.map, {}, print, { limit = 1 })
    raises("unknown option 'tries'", microtask.retry, print, { tries = 1 })
    raises("#1 to 'withSignal'", microtask.withSignal, microtask.AbortController.new(), print)
    raises("#1 to 'group'", group)
  end)
end)

describe("a listener of a scope that is cancelled already", function()
  it("runs as a job, unless it is removed first", function()
    local heard, hear = support.journal()
    local scope = microtask.CancelScope.new()
    scope:cancel "too late"
    scope:onCancel(hear)
    scope:onCancel(error)()
    assert.same({}, heard)
    microtask.run()
    assert.same({ "too late" }, heard)
  end)
end)

describe("the listeners of a scope that has ended", function()
  --- Whether a listener hears of a cancellation 10 ms after its scope ended, having run `leave`.
  local function isHeardAfter(leave)
    local _ <close> = require("microtask.testing").virtualClock()
    local isHeard = false
    pcall(
      await,
      microtask.timeout(10, function()
        await(microtask.group(function()
          microtask.currentSignal():onAbort(function()
            isHeard = true
          end)
          leave()
        end))
        await(support.never())
      end)
    )
    microtask.run()
    return isHeard
  end

  for name, begin in pairs {
    ["a call"] = function(ms)
      local promise, resolve = microtask.Promise.withResolvers()
      microtask.detach(microtask.setTimeout, resolve, ms)
      microtask.spawn(await, promise)
    end,
    ["a call that clears the last timer before it waits"] = function(ms)
      local last = microtask.setTimeout(os.clock, 100)
      microtask.detach(microtask.sleep, 1):andThen(microtask.async(function()
        last:cancel()
        await(microtask.sleep(ms))
      end))
    end,
    ["an operation"] = microtask.sleep,
    ["a timer"] = function(ms)
      microtask.setTimeout(os.clock, ms)
    end,
    ["a timer that a timer set"] = function(ms)
      microtask.setTimeout(microtask.setTimeout, 1, os.clock, ms)
    end,
    ["what an inner scope left"] = function(ms)
      microtask.group(function()
        microtask.group(function()
          microtask.sleep(ms)
        end)
      end)
    end,
  } do
    it("stay for " .. name .. ", and go with it", function()
      assert.is_true(isHeardAfter(function()
        begin(20)
      end))
      assert.is_false(isHeardAfter(function()
        begin(5)
      end))
    end)
  end

  it("do not include that of a withSignal that is still running", function()
    local detached
    pcall(
      await,
      microtask.timeout(5, function()
        local signal = await(microtask.group(microtask.currentSignal))
        detached = microtask.detach(microtask.withSignal, signal, microtask.sleep, 1e5)
        detached:catch(type)
        await(support.never())
      end)
    )
    assert.equal("TimeoutError", support.reasonOf(detached).name)
  end)

  it("go at once if nothing is left", function()
    assert.is_false(isHeardAfter(os.clock))
  end)
end)

describe("a long chain of cancellations #large", function()
  it("reaches the end through signals of scopes", function()
    local innermost
    local function link(left)
      if left == 0 then
        innermost = microtask.sleep(1e6)
      else
        microtask.detach(microtask.withSignal, microtask.currentSignal(), link, left - 1)
      end
      await(support.never())
    end
    local _ <close> = support.heard "unhandledRejection"
    pcall(await, microtask.timeout(1, link, 1000))
    assert.equal("TimeoutError", support.reasonOf(innermost).name)
    microtask.run()
  end)

  it("reaches the end through controllers", function()
    local first = microtask.AbortController.new()
    local last = first
    for _ = 1, 1000 do
      local following = microtask.AbortController.new()
      last.signal:onAbort(function(reason)
        following:abort(reason)
      end)
      last = following
    end
    first:abort "stop"
    microtask.run()
    assert.equal("stop", last.signal.reason)
  end)
end)

describe("scopes that nest without end #large", function()
  for name, open in pairs {
    group = microtask.group,
    timeout = function(fn)
      return microtask.timeout(math.huge, fn)
    end,
    withSignal = function(fn)
      return microtask.withSignal(microtask.AbortController.new().signal, fn)
    end,
    map = function(fn)
      return microtask.map({ 1 }, fn)
    end,
  } do
    it("fail with a stack overflow, for " .. name, function()
      local _ <close> = microtask.setInterval(os.clock, 1000)
      local function walk()
        return open(walk)
      end
      support.contains(support.reasonOf(microtask.timeout(50000, walk)), "stack overflow")
    end)
  end
end)
