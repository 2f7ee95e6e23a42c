-- A realm that has used its time limit within one turn has its other tasks put off.
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local support = require "spec.support.init"
local testing = require "microtask.testing"

local await, run, step = microtask.await, microtask.run, microtask.step

local LIMIT_MS = 50

local log, note, heard

--- Also gives a function that uses up the time of this realm, or of another.
local function newRealm(limitMs)
  local globals = { note = note, microtask = microtask, lowlevel = lowlevel }
  local realm = microtask.Realm.new { timeLimitMs = limitMs or LIMIT_MS, globals = globals }
  local function spend(target)
    target = target or realm
    support.raises("time limit", target.eval, target, "while true do end")
  end
  return realm, spend
end

local function turns()
  return microtask.loopStats().turns
end

before_each(function()
  log, note = support.journal()
  heard = support.heard "uncaughtError"
  run()
end)

after_each(function()
  local _ <close> = heard
end)

--- Gives a realm after a turn that has begun by spending its time, and what `step` has returned.
local function putOff(source)
  local realm, spend = newRealm()
  microtask.setTimeout(spend, 0)
  realm:call(load(source, "=source", "t", realm.env))
  return realm, step()
end

describe("a realm that has used its time within a turn", function()
  it("has every kind of task put off to the next, in order", function()
    local realm <close>, dueMs = putOff [[
      setImmediate(note, "immediate")
      lowlevel.queueCompletion(note, "completion")
      setTimeout(note, 0, "timer")
      sleep(0):andThen(note.later "sleep")
      interval = setInterval(function() note "interval" clearInterval(interval) end, 0)
    ]]
    assert.same({ {}, 0 }, { log, dueMs })
    support.contains(microtask.dump(), "a pending immediate")
    realm:eval "setTimeout(note, 0, 'later')"
    run()
    assert.same({ "timer", "sleep", "interval", "completion", "immediate", "later" }, log)
  end)

  it("has a frame put off, and leaves the host's tasks and other realms' alone", function()
    local realm <close>, spend = newRealm()
    local other <close> = newRealm()
    microtask.requestAnimationFrame(function()
      spend()
      note(turns())
    end)
    for _, each in ipairs { realm, other, microtask.mainRealm } do
      each:call(microtask.requestAnimationFrame, function()
        note(each == realm and "put off" or turns())
      end)
    end
    run()
    assert.same({ log[1], log[1], log[1], "put off" }, log)
  end)

  it("has the completions of its operations and inboxes put off #unix", function()
    local realm <close>, spend = newRealm()
    local inbox = lowlevel.newInbox { what = "read", onCancel = type }
    realm:call(inbox.expect, inbox):andThen(note)
    inbox:post "inbox"
    local handle = lowlevel.newHandle "timer"
    local operation = realm:call(lowlevel.operation, "wait", function(resolve)
      handle:start(0, 0, function()
        handle:close()
        resolve "operation"
      end)
    end)
    operation:andThen(note)
    microtask.setTimeout(spend, 0)
    step()
    assert.same({}, log)
    run()
    assert.same({ "inbox", "operation" }, log)
  end)

  it("can still cancel, refresh and unref them", function()
    local realm <close> = putOff [[
      a, b = setTimeout(note, 0, "a"), setTimeout(note, 0, "b")
      c, d = setTimeout(note, 0, "c"), setImmediate(note, "d")
    ]]
    realm:eval "clearTimeout(a) b:refresh()"
    run()
    assert.same({ "c", "d", "b" }, log)
    local quiet <close> = putOff "timer = setTimeout(note, 0, 'unreferenced')"
    quiet.env.timer:unref()
    run()
    assert.equal(3, #log)
  end)

  it("loses them when it closes, but for its drivers' completions", function()
    local realm = putOff "setTimeout(note, 0, 'timer') lowlevel.queueCompletion(note, 'driver')"
    local weak = setmetatable({ realm }, { __mode = "v" })
    realm = realm:close()
    run()
    support.kilobytes()
    assert.same({ { "driver" }, {} }, { log, microtask.inspect() })
    assert.is_nil(realm or weak[1])
  end)

  it("shares that time with the realms that it makes", function()
    local realm <close>, spend = newRealm()
    local first, second = realm:call(microtask.Realm.new), realm:call(microtask.Realm.new)
    microtask.setTimeout(spend, 0, first)
    realm:call(microtask.setTimeout, note, 0, "maker")
    second:call(microtask.setTimeout, note, 0, "sibling")
    step()
    assert.same({}, log)
    run()
    assert.same({ "maker", "sibling" }, log)
  end)

  it("runs them one at a time for a step with no budget", function()
    local _ <close> = putOff "for i = 1, 3 do setImmediate(note, i) end"
    while #log < 3 do
      local count = #log
      step(0)
      assert.is_true(#log <= count + 1)
    end
    assert.same({ 1, 2, 3 }, log)
  end)

  it("keeps them apart from an exploration, and has none put off in virtual time", function()
    local _ <close> = putOff "setImmediate(note, 1) setTimeout(note, 0, 2)"
    testing.explore(function()
      await(microtask.sleep(1))
    end, { runs = 2 })
    run()
    assert.same({ 2, 1 }, log)
    local _ <close> = testing.virtualClock()
    local _ <close> = putOff "setImmediate(note, 3)"
    assert.same({ 2, 1, 3 }, log)
  end)

  it("keeps their order through an exploration", function()
    local realm <close>, spend = newRealm()
    realm:eval "setImmediate(note, 1) setImmediate(note, 2)"
    microtask.setTimeout(spend, 0)
    step()
    realm:eval "setTimeout(note, 0, 3)"
    testing.explore(function() end, { runs = 1 })
    run()
    assert.same({ 1, 2, 3 }, log)
  end)

  for _, again in ipairs {
    "setTimeout(more, 0)",
    "setImmediate(more)",
    "sleep(0):andThen(more)",
    "microtask.Realm.new():call(setImmediate, pcall, more)",
  } do
    it("cannot starve the host: " .. again, function()
      local realm <close> = newRealm(2)
      local _ <close> = support.heard "unhandledRejection"
      realm.env.count = 0
      local source = "local function more() count = count + 1 %s %s end %s"
      -- On a slow machine, even its first few lines can be past so short a limit.
      for _ = 1, 1000 do
        if realm.env.count == 0 then
          pcall(realm.eval, realm, source:format(again, again, again))
          support.turns(2)
        end
      end
      -- Left alone, it would run 2^24 tasks in the last of these turns.
      support.turns(24)
      assert.is_true(realm.env.count > 0 and realm.env.count < 2 ^ 20)
    end)
  end
end)
