local microtask = require "microtask"
local support = require "spec.support.init"
local testing = require "microtask.testing"

local Promise, await, run, step = microtask.Promise, microtask.await, microtask.run, microtask.step
local nextTick, queueMicrotask = microtask.nextTick, microtask.queueMicrotask
local setTimeout, setImmediate = microtask.setTimeout, microtask.setImmediate
local contains, defer, raises = support.contains, support.defer, support.raises

local log, note, clock

local function nothing() end

local function listen(event, listener)
  return defer(microtask.on(event, listener))
end

describe("the loop", function()
  before_each(function()
    log, note = support.journal()
    clock = testing.virtualClock()
  end)

  after_each(function()
    clock:close()
  end)

  it("runs ticks, jobs, timers, immediates and then the frame", function()
    microtask.requestAnimationFrame(note.later "frame")
    setImmediate(note, "immediate")
    setTimeout(note, 0, "timer")
    queueMicrotask(note.later "job")
    nextTick(note, "tick")
    run()
    assert.same({ "tick", "job", "timer", "immediate", "frame" }, log)
  end)

  it("drains after each callback, and a job's tick waits for the whole queue", function()
    setTimeout(function()
      queueMicrotask(function()
        nextTick(note, "tick of job")
        queueMicrotask(note.later "job of job")
      end)
      nextTick(nextTick, note, "tick of tick")
    end, 1)
    setTimeout(note, 1, "second timer")
    run()
    assert.same({ "tick of tick", "job of job", "tick of job", "second timer" }, log)
  end)

  it("keeps what is queued when a callback's error is raised", function()
    setTimeout(error, 1, "boom")
    setTimeout(note, 1, "second")
    local _, reason = pcall(run)
    assert.same({ "UncaughtError", "boom" }, { reason.name, reason.reason })
    assert.same({}, log)
    run()
    assert.same({ "second" }, log)
  end)

  it("raises the error of an uncaughtError listener", function()
    local _ <close> = listen("uncaughtError", error)
    nextTick(error, "boom")
    raises("error in an uncaughtError listener", run)
  end)

  describe("reports rejections", function()
    local function record()
      local unhandled = listen("unhandledRejection", note)
      local handled = listen("rejectionHandled", function(promise)
        note("handled " .. select(2, promise:status()))
      end)
      return defer(function()
        local _ <close> = unhandled
        local _ <close> = handled
      end)
    end

    it("in the order of rejection, and only at the end of a chain", function()
      local _ <close> = record()
      Promise.reject("derived"):andThen(print)
      Promise.reject "direct"
      Promise.all { Promise.reject "item" }:catch(nothing)
      run()
      assert.same({ "direct", "derived" }, log)
    end)

    it("unless a handler comes before the drain ends", function()
      local _ <close> = record()
      local promise = Promise.reject "no"
      queueMicrotask(function()
        nextTick(promise.catch, promise, nothing)
      end)
      run()
      assert.same({}, log)
    end)

    it("and a late handler ahead of that pass's new reports", function()
      local _ <close> = record()
      local promise = Promise.reject "old"
      setTimeout(function()
        Promise.reject "new"
        promise:catch(nothing)
      end, 0)
      run()
      assert.same({ "old", "handled old", "new" }, log)
    end)

    it("from a fixed batch, and then drains what listeners have queued", function()
      local _ <close> = record()
      Promise.reject "first"
      local second = Promise.reject "second"
      local _ <close> = listen("unhandledRejection", function(reason)
        return reason == "first" and second:catch(note.later "job")
      end)
      setTimeout(note, 0, "timer")
      run()
      assert.same({ "first", "second", "job", "timer" }, log)
    end)

    it("by raising them one at a time if nobody listens", function()
      Promise.reject "first"
      Promise.reject "second"
      raises("unhandled rejection: first", run)
      raises("unhandled rejection: second", run)
      run()
    end)
  end)

  it("fires beforeExit when it empties, and again only if that added work", function()
    local _ <close> = listen("beforeExit", function()
      note "beforeExit"
      if #log == 1 then
        setTimeout(note, 5, "timer")
      else
        queueMicrotask(note.later "job")
      end
    end)
    run()
    assert.same({ "beforeExit", "timer", "beforeExit", "job" }, log)
  end)

  describe("run with a function", function()
    it("returns its results once nothing is left", function()
      setTimeout(note, 10, "timer")
      assert.same({ 1, 2 }, { run(await, 1, 2) })
      assert.same({ "timer" }, log)
    end)

    it("raises its reason at once, or DeadlockError if it never ends", function()
      local timer <close> = setTimeout(note, 10, "timer")
      assert.same({ false, "boom" }, { pcall(run, error, "boom", 0) })
      assert.same({}, log)
      timer:cancel()
      local gate, open = Promise.withResolvers()
      assert.equal("DeadlockError", select(2, pcall(run, await, gate)).name)
      open()
    end)

    it("works only at the top level, as step does", function()
      contains(support.reasonOf(microtask.spawn(run)), "'run' works only at the top level")
      contains(support.reasonOf(Promise.resolve():andThen(step)), "'step' works only at the top")
    end)
  end)

  describe("step", function()
    it("runs one turn, and says when more is due", function()
      assert.is_nil(step())
      setImmediate(setImmediate, note, "second turn")
      local timer = setTimeout(nothing, 30)
      assert.equal(0, step())
      assert.same({}, log)
      assert.equal(30, step())
      assert.same({ "second turn" }, log)
      timer:unref()
      assert.is_nil(step())
      timer:cancel()
    end)

    it("pauses between jobs when its budget is spent, and goes on in order", function()
      setTimeout(function()
        for index = 1, 3 do
          queueMicrotask(note.later(index))
        end
      end, 0)
      setTimeout(note, 0, "timer")
      local steps = 0
      repeat
        local before = #log
        local due = step(0)
        steps = steps + 1
        assert(#log - before <= 1 and steps < 20)
      until due == nil
      assert.same({ 1, 2, 3, "timer" }, log)
      raises("#1 to 'step'", step, -1)
    end)
  end)

  it("reports starvation, with the code to blame, to a listener that can end it", function()
    microtask.configure { starvationJobs = 100 }
    finally(function()
      microtask.configure { starvationJobs = 100000 }
    end)
    local _ <close> = listen("starvation", function(queue, jobs, source)
      note { jobs, source }
      return jobs == 300 and queue:terminate()
    end)
    local line = support.here(1)
    local function again()
      queueMicrotask(again)
    end
    setTimeout(again, 0)
    run()
    assert.same({ { 100, line }, { 200, line }, { 300, line } }, log)
    raises("unknown option 'frame'", microtask.configure, { frame = 1 })
    raises("positive number expected for 'frameMs'", microtask.configure, { frameMs = 0 })
  end)
end)

describe("the loop in real time", function()
  it("counts a task and its drain as one long task, and as lag", function()
    local tasks <close> = support.heard "longTask"
    local before = microtask.loopStats()
    setTimeout(function()
      support.spin(30)
      Promise.resolve(100):andThen(support.spin)
    end, 0)
    setTimeout(nothing, 0)
    microtask.requestAnimationFrame(nothing)
    run()
    local after = microtask.loopStats()
    assert(tasks[#tasks].durationMs >= 130)
    assert(after.longTasks > before.longTasks and after.turns > before.turns)
    assert(after.droppedFrames - before.droppedFrames >= 6)
    assert(after.maxLagMs >= 130)
  end)

  it("lets timers in while work uses yieldAfter", function()
    local hasFired = false
    setTimeout(function()
      hasFired = true
    end, 0)
    assert.equal("fulfilled", microtask.yieldAfter(math.huge):status())
    run(function()
      repeat
        await(microtask.yieldAfter(2))
      until hasFired
    end)
  end)

  it("uses no processor time while it waits #unix", function()
    local output = support.output [[
      local before, turns = os.clock(), microtask.loopStats().turns
      await(microtask.sleep(200))
      print(os.clock() - before < 0.1, microtask.loopStats().turns - turns < 5)
    ]]
    assert.equal("true\ttrue\n", output)
  end)

  it("is stopped by Ctrl-C, asleep or busy #unix #rock", function()
    for _, work in ipairs {
      [[local _ = io.popen "while grep -q ') [RD]' /proc/$PPID/stat; do :; done; kill -INT $PPID"
        await(microtask.sleep(60000))]],
      [[local _ = io.popen "kill -INT $PPID" while true do await() end]],
    } do
      local result = support.script(("microtask.run(function() await() %s end)"):format(work))
      assert.equal(1, result.status)
      contains(result.stderr, "interrupted")
    end
  end)

  it("runs nothing after the script ends, and says to call run", function()
    local result = support.script [[
      microtask.queueMicrotask(print)
      microtask.setTimeout(print, 0)
      microtask.setTimeout(print, 0):unref()
      Promise.reject "lost"
    ]]
    assert.same({ "", 0 }, { result.stdout, result.status })
    contains(result.stderr, "(1 job, 1 timer, 1 unreported rejection); call microtask.run()")
    support.output "microtask.spawn(await, (Promise.withResolvers()))"
  end)
end)

describe("a pass of rejection reports", function()
  it("has what its rejectionHandled listeners handle and reject, before their jobs", function()
    local printed = support.output [[
      local a, b = Promise.reject "a", Promise.reject "b"
      microtask.on("unhandledRejection", function(reason) print("unhandled " .. reason) end)
      microtask.on("rejectionHandled", function(promise)
        print("handled " .. select(2, promise:status()))
        if promise == a then
          b:catch(function() print "job" end)
          Promise.reject "c"
        end
      end)
      microtask.setTimeout(function() a:catch(type) end, 1)
      microtask.run()
    ]]
    assert.equal("unhandled a\nunhandled b\nhandled a\nhandled b\nunhandled c\njob\n", printed)
  end)
end)

describe("inspect, with many calls in one scope #large", function()
  it("lists each once, also after the scope has ended and their coroutines are reused", function()
    local printed = support.output [[
      local gate, open = Promise.withResolvers()
      local function startAll()
        for _ = 1, 1000 do microtask.spawn(await, gate) end
        print(#microtask.inspect())
      end
      await(microtask.group(startAll))
      print(#microtask.inspect())
      open()
      microtask.run()
      gate, open = Promise.withResolvers()
      microtask.group(function()
        startAll()
        open()
        await(gate)
      end)
      microtask.run()
      gate = Promise.withResolvers()
      startAll()
    ]]
    assert.equal(("1000\n"):rep(4), printed)
  end)
end)
