local core = require "microtask.core"
local microtask = require "microtask"
local support = require "spec.support.init"
local testing = require "microtask.testing"

local await, realClock = microtask.await, core.driver.realClock
local contains, lacks = support.contains, support.lacks

local HOUR_MS = 3600000

describe("the real clock", function()
  it("sleeps for real under a virtual clock, and leaves the program's time alone", function()
    local _ <close> = testing.virtualClock()
    local start, realStart = microtask.now(), realClock:now()
    await(realClock:sleep(5))
    assert.is_true(realClock:now() - realStart >= 5)
    assert.equal(start, microtask.now())
  end)

  it("has a timeout that virtual time does not reach, around work that keeps its clock", function()
    local _ <close> = testing.virtualClock()
    local result = realClock:timeout(HOUR_MS, function(word)
      await(microtask.sleep(2 * HOUR_MS))
      return word
    end, "slept")
    assert.equal("slept", await(result))
    assert.equal("TimeoutError", support.reasonOf(realClock:timeout(1, support.never)).name)
    assert.same({}, microtask.inspect())
  end)

  it("holds virtual time back as I/O does, but only with a referenced timer", function()
    local log, note = support.journal()
    local _ <close> = testing.virtualClock { silenceMs = math.huge }
    local _ <close> = realClock:setTimeout(note, HOUR_MS, "never"):unref()
    realClock:setTimeout(note, 5, "real")
    microtask.setTimeout(note, 1, "virtual")
    microtask.run()
    assert.same({ "real", "virtual" }, log)
  end)

  it("lets virtual time jump beside an interval that is shorter than the silence", function()
    local _ <close> = testing.virtualClock { silenceMs = 30 }
    local _ <close> = realClock:setInterval(type, 2, "tick")
    local start = realClock:now()
    await(realClock:timeout(5000, microtask.sleep, HOUR_MS))
    assert.is_true(realClock:now() - start >= 30)
  end)

  it("fires an unreferenced timer while virtual time is busy", function()
    local _ <close> = testing.virtualClock()
    local beat = microtask.setInterval(type, 1, "beat")
    realClock:setTimeout(microtask.clearInterval, 2, beat):unref()
    microtask.run()
    assert.same({}, microtask.inspect())
  end)

  it("gives the usual handles", function()
    local log, note = support.journal()
    local interval
    interval = realClock:setInterval(function(word)
      note(word)
      if #log == 3 then
        microtask.clearInterval(interval)
      end
    end, 1, "again")
    realClock:setTimeout(note, 0, "cancelled"):cancel()
    microtask.run()
    local timer = realClock:setTimeout(note, 0, "once"):unref():ref()
    microtask.run()
    timer:refresh()
    microtask.run()
    assert.same({ "again", "again", "again", "once", "once" }, log)
  end)

  it("keeps many timers in order while the program's come and go", function()
    local fired, expected = {}, {}
    for index = 1, 1000 do
      expected[index] = index
      realClock:setTimeout(table.insert, 0, fired, index)
    end
    local timers = {}
    for index = 1, 20000 do
      timers[index] = microtask.setTimeout(error, HOUR_MS - index)
    end
    for _, timer in ipairs(timers) do
      timer:cancel()
    end
    microtask.run()
    assert.same(expected, fired)
  end)

  it("runs a callback outside the realm, scope and locals that set it", function()
    local log, note = support.journal()
    local id = microtask.AsyncLocal.new()
    local function set()
      realClock:setTimeout(function()
        microtask.setImmediate(note, id:get() or "outside")
      end, 1)
    end
    local plugin = microtask.Realm.new { globals = { set = set } }
    id:run("inside", plugin.eval, plugin, "set()")
    plugin:close()
    core.command.cancelCallbacks()
    microtask.run()
    assert.same({ "outside" }, log)
  end)

  it("does not keep alive the realm that set a timer", function()
    local realms = setmetatable({}, { __mode = "k" })
    local function setInRealm()
      local plugin <close> = microtask.Realm.new { globals = { clock = realClock, type = type } }
      realms[plugin] = true
      return plugin:eval "local timer = clock:setInterval(type, 3600000, 1) return timer"
    end
    local _ <close> = setInRealm():unref()
    microtask.run()
    collectgarbage()
    collectgarbage()
    assert.is_nil(next(realms))
  end)

  it("cancels a sleep with its scope", function()
    local slept = microtask.timeout(1, realClock.sleep, realClock, HOUR_MS)
    assert.equal("TimeoutError", support.reasonOf(slept).name)
    assert.is_nil(microtask.step())
  end)

  it("is neither listed nor cleared with what a spec has left", function()
    local log, note = support.journal()
    local root = core.runner.newRootScope()
    core.runner.callInScope(root, realClock.setTimeout, realClock, note, 1, "fired")
    assert.same({}, core.runner.inspectScope(root))
    core.runner.cancelTasks(root)
    microtask.run()
    assert.same({ "fired" }, log)
  end)

  it("is not reported as work left, and needs no luv", function()
    local result = support.script [[
      local realClock = require("microtask.core").driver.realClock
      require("microtask").await(realClock:sleep(1))
      realClock:setTimeout(print, 1)
      print(package.loaded.luv)
    ]]
    assert.same({ "nil\n", "" }, { result.stdout, result.stderr })
  end)

  it("counts in the time that step gives", function()
    local _ <close> = microtask.setTimeout(error, 2 * HOUR_MS)
    local _ <close> = realClock:setTimeout(error, HOUR_MS)
    assert.near(HOUR_MS, microtask.step(), HOUR_MS / 2)
  end)

  it("lets a completion that was ready by a deadline come first #unix", function()
    local log, note = support.journal()
    local uv = require "luv"
    local ready = uv.new_async(function()
      core.driver.queueCompletion(note, "I/O")
    end)
    ready:unref()
    realClock:setTimeout(note, 0, "deadline")
    ready:send()
    microtask.run()
    ready:close()
    microtask.step()
    assert.same({ "I/O", "deadline" }, log)
  end)

  it("shows a referenced timer in inspect and dump, at the user's line", function()
    local _ <close> = realClock:setInterval(error, HOUR_MS):unref()
    local timer <close>, line = realClock:setTimeout(error, HOUR_MS), support.here()
    local items = microtask.inspect()
    assert.same({ 1, "timer" }, { #items, items[1].kind })
    contains(items[1].traceback, line)
    contains(microtask.dump(), "real-time timer")
    timer:unref()
    lacks(microtask.dump(), "timer")
  end)

  it("is left alone by explore", function()
    local log, note = support.journal()
    realClock:setTimeout(note, 0, "before")
    testing.explore(function()
      local _ <close> = realClock:setTimeout(note, 0, "inside")
      await(microtask.sleep(10))
    end)
    assert.same({}, log)
    microtask.run()
    assert.same({ "before" }, log)
  end)

  it("is real I/O to a run of explore that waits for it, and no deadlock", function()
    support.raises("real I/O inside explore", testing.explore, function()
      await(realClock:sleep(1))
    end)
    local _ <close> = realClock:setTimeout(error, HOUR_MS)
    support.raises("nothing is left that could settle", testing.explore, function()
      await(support.never())
    end)
  end)

  it("adds to a trace only the firing of a timer that the loop has waited for", function()
    local recording <close> = require("microtask.trace").start()
    local _ <close> = realClock:setInterval(type, 0, "beat"):unref()
    realClock:setTimeout(error, HOUR_MS):refresh():cancel()
    realClock:setTimeout(type, 2, "once")
    microtask.run()
    assert.matches("^run I/O for a timer of 2 ms[^\n]*\n$", recording:text())
  end)

  it("refuses a call without a colon, and bad arguments", function()
    support.raises("call it with a colon", realClock.sleep, 1)
    support.raises("bad argument #1 to 'sleep'", realClock.sleep, realClock, "soon")
    support.raises("bad argument #2 to 'timeout'", realClock.timeout, realClock, 1, 2)
  end)
end)
