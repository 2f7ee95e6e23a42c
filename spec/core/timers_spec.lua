local microtask = require "microtask"
local support = require "spec.support.init"
local testing = require "microtask.testing"

local await, now, run, sleep = microtask.await, microtask.now, microtask.run, microtask.sleep
local setTimeout, setInterval = microtask.setTimeout, microtask.setInterval
local setImmediate, requestAnimationFrame = microtask.setImmediate, microtask.requestAnimationFrame

describe("timers", function()
  local log, note, clock, start

  local function noteTime()
    note(now() - start)
  end

  before_each(function()
    log, note = support.journal()
    clock = testing.virtualClock()
    start = now()
  end)

  after_each(function()
    clock:close()
  end)

  it("fire by deadline and then by creation, through random cancels and refreshes", function()
    math.randomseed(7)
    local timers, expected = {}, {}
    for index = 1, 3000 do
      local delay = index % 2 == 0 and math.random(5) * 10 or math.random(200)
      timers[index] = { index = index, delay = delay, due = delay + 1 }
    end
    clock:advance(1)
    for _, timer in ipairs(timers) do
      timer.handle = setTimeout(function()
        note { timer.index, now() - start }
      end, timer.delay)
    end
    clock:advance(0.5)
    for _, timer in ipairs(timers) do
      local fate = math.random(4)
      if fate == 1 then
        timer.handle:cancel()
      else
        timer.due = fate == 2 and timer.handle:refresh() and timer.due + 0.5 or timer.due
        expected[#expected + 1] = { timer.index, timer.due }
      end
    end
    table.sort(expected, function(a, b)
      return a[2] < b[2] or a[2] == b[2] and a[1] < b[1]
    end)
    run()
    assert.same(expected, log)
  end)

  it("have no 1 ms floor and no 2^31 wrap, pass arguments, and refuse NaN", function()
    setTimeout(noteTime, 2 ^ 32)
    setTimeout(noteTime, 0.25)
    setTimeout(noteTime, -5)
    setTimeout(function(...)
      note(select("#", ...))
    end, nil, nil, nil)
    run()
    assert.same({ 0, 2, 0.25, 2 ^ 32 }, log)
    support.raises("got NaN", setTimeout, print, 0 / 0)
    support.raises("got NaN", sleep, 0 / 0)
  end)

  it("and immediates made in their own phase wait for the next turn", function()
    setTimeout(function()
      setTimeout(note, 0, "second timer")
      setImmediate(function()
        setImmediate(note, "second immediate")
        note "immediate"
      end)
    end, 0)
    run()
    assert.same({ "immediate", "second timer", "second immediate" }, log)
  end)

  it("can be cancelled by an earlier member of their batch", function()
    for _, schedule in ipairs { setTimeout, setImmediate, requestAnimationFrame } do
      local later
      schedule(function()
        microtask.clearTimeout(later)
      end)
      later = schedule(note.later "cancelled")
      run()
    end
    microtask.clearInterval(nil)
    assert.same({}, log)
  end)

  it("are revived by refresh if they have fired, but not if cancelled", function()
    local timer = setTimeout(noteTime, 10)
    run()
    timer:refresh()
    run()
    timer:cancel()
    timer:refresh()
    run()
    assert.same({ 10, 20 }, log)
    local immediate <close> = setImmediate(print)
    support.raises("only a timeout or an interval", immediate.refresh, immediate)
  end)

  it("keep the loop alive by a flag, which pending promises do not", function()
    local timer <close> = setInterval(noteTime, 10):ref():ref():unref()
    support.never():andThen(print)
    run()
    assert.same({}, log)
    await(sleep(25))
    assert.same({ 10, 20 }, log)
    assert.equal(timer, timer:ref())
  end)

  it("repeat through an error, until they are cancelled", function()
    local errors <close> = support.heard "uncaughtError"
    local _ <close> = setInterval(error, 10, "boom")
    clock:advance(35)
    assert.equal(3, #errors)
  end)

  it("let an async callback end when its interval is cancelled in the middle", function()
    local interval = setInterval(
      microtask.async(function()
        note "start"
        await(sleep(5))
        note "end"
      end),
      10
    )
    setTimeout(interval.cancel, 12, interval)
    run()
    assert.same({ "start", "end" }, log)
  end)

  it("give each frame's callbacks one time, a frame apart", function()
    local function animate(time)
      note(("%.1f"):format(time - start))
      return #log < 3 and requestAnimationFrame(animate)
    end
    requestAnimationFrame(animate)
    requestAnimationFrame(animate)
    run()
    assert.same({ "16.7", "16.7", "33.4", "33.4" }, log)
  end)

  it("are listed by inspect, with the line that made them", function()
    local line = support.here(1)
    local handles = { setTimeout(print, 5), setImmediate(print), requestAnimationFrame(print) }
    local kinds = {}
    for _, item in ipairs(microtask.inspect()) do
      kinds[item.kind] = item.traceback:find(line, 1, true) ~= nil
    end
    for _, handle in ipairs(handles) do
      handle:cancel()
    end
    assert.same({ timer = true, immediate = true, frame = true }, kinds)
  end)
end)

describe("timers in real time", function()
  it("count from a fresh reading of the clock", function()
    await(microtask.nextTurn())
    support.spin(15)
    local start = now()
    await(sleep(10))
    assert(now() - start >= 10)
  end)

  it("re-arm from the start of their callback, and never catch up", function()
    local times, interval = {}, nil
    interval = setInterval(function()
      support.spin(#times == 0 and 30 or 0)
      times[#times + 1] = now()
      return #times == 3 and interval:cancel()
    end, 5)
    run()
    assert(times[3] - times[1] >= 5)
  end)
end)

describe("a virtual clock", function()
  it("starts on a whole ms, runs an hour at once, and never lets time go back", function()
    local ticks = 0
    local last
    do
      local clock <close> = testing.virtualClock()
      local start = now()
      assert.equal(0, start % 1)
      local _ <close> = setInterval(function()
        ticks = ticks + 1
      end, 1000)
      clock:advance(3600 * 1000)
      last = now()
      assert.same({ 3600, 3600 * 1000 }, { ticks, last - start })
    end
    assert(now() >= last and now() < last + 60000)
  end)

  it("cannot be advanced backwards, or once it is closed", function()
    local clock = testing.virtualClock()
    support.raises("#1 to 'advance'", clock.advance, clock, -1)
    support.raises("infinite", clock.advance, clock, math.huge)
    clock:close()
    support.raises("closed", clock.advance, clock, 1)
  end)
end)
