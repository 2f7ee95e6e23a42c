local microtask = require "microtask"
local support = require "spec.support.init"
local testing = require "microtask.testing"

local Promise, Queue, Realm = microtask.Promise, microtask.Queue, microtask.Realm
local await, run, currentRealm = microtask.await, microtask.run, microtask.currentRealm
local raises = support.raises

local log, note

local function newRealm(name, queue)
  return Realm.new {
    name = name,
    queue = queue or Queue.new { policy = "explicit" },
    globals = { note = note, microtask = microtask, defer = support.defer },
  }
end

local function sizeOf(realm)
  return realm:queue():stats().size
end

describe("a realm", function()
  before_each(function()
    log, note = support.journal()
  end)

  it("has its own globals, and shares the default queue unless given one", function()
    local a, b = Realm.new { name = "a", globals = { x = 1 } }, Realm.new()
    assert.same({ 1, Promise }, { a:eval "y = 2; string.extra = 3; return x, Promise" })
    assert.same({}, { b:eval "return x, y, string.extra" })
    assert.equal(2, a.env.y)
    assert.equal("a", a.name)
    assert.equal(microtask.defaultQueue, b:queue())
  end)

  it("is current in its calls, jobs and timers", function()
    local realm = newRealm("r", microtask.defaultQueue)
    realm:eval [[
      local function report() note(microtask.currentRealm().name) end
      report()
      queueMicrotask(report)
      setTimeout(report, 0)
      spawn(function() await(sleep(0)) report() end)
    ]]
    run()
    assert.same({ "r", "r", "r", "r" }, log)
    assert.equal(microtask.mainRealm, currentRealm())
  end)

  it("names itself in errors, and refuses what does not compile", function()
    local realm = newRealm "plugin"
    raises("[plugin] boot.lua:2: boom", realm.eval, realm, "\nerror 'boom'", "boot.lua")
    raises("[plugin] boot.lua:1:", realm.eval, realm, "x = = 1", "boot.lua")
    assert.is_nil(realm:load "x = = 1")
    support.contains(select(2, realm:load(string.dump(function() end))), "binary")
    assert.equal(1, realm:eval "\239\187\191#!/usr/bin/env lua\r\nreturn 1")
    raises("unknown option 'queues'", Realm.new, { queues = 1 })
    raises("option 'queue'", Realm.new, { queue = "auto" })
  end)

  describe("gets a job by", function()
    local a, b

    before_each(function()
      a, b = newRealm "a", newRealm "b"
    end)

    it("its handler, even one that names no global", function()
      local handler = a:eval "return function() end"
      b:call(function()
        Promise.resolve():andThen(handler)
        microtask.queueMicrotask(handler)
        microtask.queueMicrotask(a.env.load "return 1")
        microtask.queueMicrotask(a:bind(os.clock))
      end)
      assert.same({ 4, 0 }, { sizeOf(a), sizeOf(b) })
    end)

    it("being current when a handler of no realm is attached", function()
      local promise, resolve = Promise.withResolvers()
      a:call(promise.andThen, promise, os.clock)
      b:call(resolve)
      assert.same({ 1, 0 }, { sizeOf(a), sizeOf(b) })
    end)

    it("the handler for the outcome, or else the other one, or else being current", function()
      local inA, inB = a:load "", b:load ""
      Promise.reject():andThen(inA, inB)
      assert.same({ 0, 1 }, { sizeOf(a), sizeOf(b) })
      Promise.resolve():catch(inA)
      assert.same({ 1, 1 }, { sizeOf(a), sizeOf(b) })
      local promise, resolve = Promise.withResolvers()
      promise:andThen()
      b:call(resolve)
      assert.same({ 1, 2 }, { sizeOf(a), sizeOf(b) })
    end)

    it("a thenable's method", function()
      b:call(Promise.resolve, { andThen = a:load "" })
      assert.same({ 1, 0 }, { sizeOf(a), sizeOf(b) })
    end)

    it("an async function or a generator that resumes", function()
      b:call(a:eval "return async(function() await(1) end)")
      local generator =
        a:eval "return microtask.asyncGenerator(function() microtask.yield(1) end)"()
      b:call(generator.next, generator)
      assert.same({ 2, 0 }, { sizeOf(a), sizeOf(b) })
      a:queue():checkpoint()
    end)
  end)

  it("interleaves with another only if they share a queue", function()
    local function order(first, second)
      log, note = support.journal()
      local source = "local n = ... Promise.resolve():andThen(note.later(n)):andThen(note.later(n))"
      local a, b = newRealm("a", first), newRealm("b", second)
      microtask.mainRealm:call(function()
        a:call(a:load(source), "a")
        b:call(b:load(source), "b")
      end)
      run()
      return table.concat(log)
    end
    local shared = Queue.new()
    assert.equal("abab", order(shared, shared))
    assert.equal("aabb", order(Queue.new(), Queue.new()))
  end)

  it("changes its queue, but not inside a job or a realm call", function()
    local realm, queue = newRealm "r", Queue.new { policy = "explicit" }
    raises("while a job or a realm call", realm.call, realm, realm.setQueue, realm, queue)
    support.contains(support.reasonOf(Promise.resolve(realm, queue):andThen(realm.setQueue)), "job")
    realm:setQueue(queue)
    realm:eval "queueMicrotask(print)"
    assert.equal(1, queue:stats().size)
  end)

  it("has its rejections reported once its queue is empty", function()
    local rejections <close> = support.heard "unhandledRejection"
    local realm = newRealm "r"
    realm:eval "Promise.reject 'no'; queueMicrotask(os.clock)"
    run()
    assert.equal(0, #rejections)
    realm:queue():checkpoint()
    assert.equal(1, #rejections)
  end)

  describe("once closed", function()
    it("runs no job or timer, though live handlers on its promises still run", function()
      local realm = newRealm("r", microtask.defaultQueue)
      local gate, open = Promise.withResolvers()
      realm.env.gate = gate
      local derived, own, resolveOwn = realm:eval [[
        setInterval(note.later "timer", 1)
        return gate:andThen(function() note "handler" end), Promise.withResolvers()
      ]]
      own:andThen(note)
      open()
      realm:close()
      realm:close()
      resolveOwn "live"
      run()
      assert.same({ "live" }, log)
      assert.equal("pending", derived:status())
    end)

    it("refuses calls", function()
      local realm = newRealm "r"
      local work = realm:eval "return async(function() note 'ran' end)"
      realm:close()
      raises("cannot eval in realm 'r': it is closed", realm.eval, realm, "")
      raises("it is closed", realm.call, realm, print)
      for method, argument in pairs { eval = "", load = "", call = print } do
        assert.equal("ClosedError", select(2, pcall(realm[method], realm, argument)).name)
      end
      assert.equal("ClosedError", support.reasonOf(work()).name)
      raises("main realm", microtask.mainRealm.close, microtask.mainRealm)
    end)

    it("unwinds its async calls, shielded ones and groups too", function()
      local _ <close> = testing.virtualClock()
      local realm = newRealm("r", Queue.new())
      local calls = realm:eval [[
        local function wait(name)
          local _ <close> = defer(function(_, reason) note(name .. " " .. reason.name) end)
          await(sleep(5000))
        end
        return { spawn(wait, "plain"), microtask.shield(wait, "shielded"),
          microtask.group(function(g) g:spawn(wait, "child") end) }
      ]]
      local start = microtask.now()
      realm:close()
      for _, outcome in ipairs(await(Promise.allSettled(calls))) do
        support.contains(outcome.reason, "AbortError: realm 'r' was closed")
      end
      run()
      assert.same({ "plain AbortError", "shielded AbortError", "child AbortError" }, log)
      assert.equal(start, microtask.now())
    end)

    it("drops a call that still awaits a second later", function()
      local _ <close> = testing.virtualClock()
      local realm = newRealm("r", Queue.new())
      local stubborn = realm:eval [[
        return spawn(function() while true do pcall(await, sleep(10)) end end)
      ]]
      local start = microtask.now()
      realm:close()
      assert.equal("AbortError", support.reasonOf(stubborn).name)
      assert.equal(1000, microtask.now() - start)
      run()
      assert.same({}, microtask.inspect())
    end)
  end)
end)

describe("a realm's own load", function()
  local realm = microtask.Realm.new { globals = { answer = 42 } }
  local load = realm.env.load

  it("compiles text or a reader's pieces, with the realm's globals or others", function()
    assert.equal(42, load "return answer"())
    assert.equal(42, load(("return answer"):gmatch ".")())
    assert.equal(7, load("return answer", "other", "t", { answer = 7 })())
  end)

  it("makes functions that belong to the realm", function()
    local handler = load("return where()", "other", "t", { where = microtask.currentRealm })
    assert.equal(realm, microtask.await(microtask.Promise.resolve():andThen(handler)))
  end)

  it("returns a message for bad source, a failing reader and binary code", function()
    for _, arguments in ipairs {
      { "return +", "bad", "t", {} },
      { error },
      { string.dump(function() end) },
      { "return", "name", "b" },
    } do
      local fn = load(table.unpack(arguments))
      assert.is_nil(fn)
    end
    support.contains(select(2, load "return +"), "unexpected symbol")
  end)
end)

describe("closing a realm", function()
  it("unwinds its paused generators, oldest first", function()
    log, note = support.journal()
    local sem = microtask.Semaphore.new(3)
    local globals = { mt = microtask, sem = sem, note = note, defer = support.defer }
    local realm = microtask.Realm.new { globals = globals }
    local make = realm:eval [[
      return mt.asyncGenerator(function(name)
        local _ <close> = defer(function(_, reason) note(name .. reason.name) end)
        local _ <close> = await(sem:acquire())
        mt.yield(1)
        note "went on"
      end)
    ]]
    local generators = { make "a", make "b", make "c", make "never started" }
    for index = 3, 1, -1 do
      await(generators[index]:next())
    end
    realm:close()
    microtask.run()
    assert.same({ "aAbortError", "bAbortError", "cAbortError" }, log)
    for _ = 1, 3 do
      assert.equal("fulfilled", (sem:acquire():status()))
    end
  end)

  it("unwinds a generator that swallows the error and yields again", function()
    log, note = support.journal()
    local globals = { mt = microtask, note = note, defer = support.defer }
    local realm = microtask.Realm.new { globals = globals }
    local generator = realm:eval [[
      return mt.asyncGenerator(function()
        local _ <close> = defer(function(_, reason) note(reason.name) end)
        pcall(mt.yield, 1)
        mt.yield(2)
      end)()
    ]]
    await(generator:next())
    realm:close()
    microtask.run()
    assert.same({ "AbortError" }, log)
  end)

  it("drops a generator that will not unwind, a second later", function()
    local _ <close> = require("microtask.testing").virtualClock()
    local realm = microtask.Realm.new { globals = { mt = microtask } }
    local generator = realm:eval [[
      return mt.asyncGenerator(function()
        pcall(mt.yield, 1)
        while true do pcall(await, nil) end
      end)()
    ]]
    await(generator:next())
    local start = microtask.now()
    realm:close()
    microtask.run()
    assert.near(1000, microtask.now() - start, 2)
  end)
end)
