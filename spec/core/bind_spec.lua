-- A realm's function runs in that realm, and under its time limit, whoever calls it.
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local support = require "spec.support.init"

local Promise, await, spawn = microtask.Promise, microtask.await, microtask.spawn
local currentRealm, mainRealm, raises = microtask.currentRealm, microtask.mainRealm, support.raises

local LIMIT_MS = 50

local plugin, log, note

local function newPlugin(limitMs)
  local globals = { mt = microtask, lowlevel = lowlevel, note = note }
  plugin = microtask.Realm.new { name = "p", timeLimitMs = limitMs, globals = globals }
  plugin:eval "function spin() while true do end end"
end

local function bind(source)
  return plugin:bind(assert(plugin:load(source)))
end

local function nameOfError(fn, ...)
  local ok, reason = pcall(fn, ...)
  assert.is_false(ok)
  return reason.name
end

before_each(function()
  log, note = support.journal()
  newPlugin()
end)

after_each(function()
  plugin:close()
  microtask.run()
  assert.equal(mainRealm, currentRealm())
end)

local WAYS = {
  directly = function(fn)
    return fn()
  end,
  ["as a metamethod"] = function(fn)
    return setmetatable({}, { __index = fn }).field
  end,
  ["from C"] = function(fn)
    string.gsub("x", ".", fn)
  end,
  ["in Lua's coroutine"] = function(fn)
    return coroutine.wrap(fn)()
  end,
  ["in our coroutine"] = function(fn)
    return require("microtask.coroutine").wrap(fn)()
  end,
  ["in an async call, after an await"] = function(fn)
    await(spawn(function()
      await(nil)
      fn()
    end))
  end,
}

describe("a bound function", function()
  for name, call in pairs(WAYS) do
    it("runs in its realm until that closes: " .. name, function()
      local fn = bind "note(mt.currentRealm())"
      call(fn)
      plugin:close()
      assert.equal("ClosedError", nameOfError(call, fn))
      assert.same({ plugin }, log)
    end)

    it("is stopped at the limit, which only its caller hears of: " .. name, function()
      newPlugin(LIMIT_MS)
      plugin.env.host = mainRealm:bind(os.clock)
      for _, source in ipairs { "spin()", "while true do pcall(host) spawn(host) end" } do
        assert.equal("TimeoutError", nameOfError(call, bind(source)))
      end
      microtask.run()
    end)
  end

  it("has its stop reported as the rejection of a caller that nothing handles", function()
    newPlugin(LIMIT_MS)
    local uncaught <close> = support.heard "uncaughtError"
    local unhandled <close> = support.heard "unhandledRejection"
    spawn(function()
      bind "spawn(await, 1) spin()"()
    end)
    spawn(plugin.eval, plugin, "spawn(await, 1) spin()")
    microtask.run()
    assert.same({ 0, 2 }, { #uncaught, #unhandled })
    assert.equal("TimeoutError", unhandled[1].name)
  end)

  it("counts against its caller's limit in a loop, but not when one call is slow", function()
    newPlugin(100)
    local count = 0
    plugin.env.host = mainRealm:bind(function(ms)
      count = count + 1
      local deadline = microtask.now() + ms
      repeat
      until microtask.now() > deadline
    end)
    assert.equal("fine", plugin:eval "host(120) return 'fine'")
    assert.equal("TimeoutError", nameOfError(plugin.eval, plugin, "for _ = 1, 100 do host(5) end"))
    assert.is_true(count <= 25, count)
  end)

  it("is stopped at its realm's memory limit, which only its caller hears of", function()
    local small <close> = microtask.Realm.new { memoryLimitBytes = 1 << 20 }
    local leak = small:bind(small:load "kept = {} while true do kept[#kept + 1] = {} end")
    assert.equal("MemoryError", nameOfError(leak))
    assert.equal("ClosedError", nameOfError(leak))
  end)

  it("passes values and errors, with the frames that they were raised in", function()
    assert.same({ 1, nil, 3 }, { bind "return ..."(1, nil, 3) })
    local reason = {}
    assert.equal(reason, select(2, pcall(bind "error(...)", reason)))
    local call = spawn(function()
      bind "\nerror {}"()
    end)
    support.reasonOf(call)
    support.contains(call:traceback(), "[p] load:2:")
  end)

  it("awaits wherever its caller can, whatever the realm's queue", function()
    local other <close> =
      microtask.Realm.new { queue = microtask.Queue.new { policy = "explicit" } }
    local fn = other:bind(function()
      await(microtask.sleep(1))
      return currentRealm()
    end)
    local function both()
      return fn(), currentRealm()
    end
    assert.same({ other, mainRealm }, { both() })
    assert.same({ other, mainRealm }, { await(spawn(both)) })
    raises("cannot await", await, spawn(string.gsub, "x", ".", fn))
  end)

  it("is stopped in a loop of awaits that never lets the loop turn", function()
    newPlugin(LIMIT_MS)
    local fn = bind "while true do await(1) end"
    assert.equal("TimeoutError", nameOfError(fn))
    assert.equal(
      "TimeoutError",
      support.reasonOf(spawn(pcall, fn):andThen(function(_, reason)
        error(reason)
      end)).name
    )
  end)

  it("has its awaits raise once its realm has closed, and spares a caller that has left", function()
    plugin.env.never = support.never()
    local fn = bind "note(select(2, pcall(await, never)).name) await(never)"
    local inside = spawn(pcall, fn)
    local outside = spawn(function()
      bind "await(sleep(1))"()
      note "left"
      return await(microtask.sleep(5))
    end)
    repeat
      support.turns(1)
    until log[1]
    plugin:close()
    assert.equal("ClosedError", select(2, await(inside)).name)
    await(outside)
    assert.same({ "left", "ClosedError" }, log)
  end)

  it("keeps its permit until it has ended after the close, or for a second", function()
    local _ <close> = require("microtask.testing").virtualClock()
    for tries, expected in pairs { [3] = { "ended", "next" }, [1100] = { "next", "ended" } } do
      log, note = support.journal()
      newPlugin()
      local lock = microtask.Semaphore.new(1)
      local fn = bind [[
        local lock, never, tries = ...
        local _ <close> = await(lock:acquire())
        for _ = 1, tries do pcall(await, never) end
        note "ended"
      ]]
      spawn(pcall, fn, lock, support.never(), tries)
      support.turns(1)
      lock:acquire():andThen(note.later "next")
      plugin:close()
      microtask.run()
      assert.same(expected, log)
    end
  end)

  it("has its awaits at the top level raise once its realm has closed", function()
    plugin.env.never = support.never()
    local fn = bind "note(select(2, pcall(await, never)).name) await(never)"
    microtask.setImmediate(plugin.close, plugin)
    assert.equal("ClosedError", select(2, pcall(fn)).name)
    assert.same({ "ClosedError" }, log)
  end)

  for name, library in pairs { Lua = coroutine, microtask = require "microtask.coroutine" } do
    it("leaves its realm while it has yielded to the library of " .. name, function()
      local fn = bind [[
        local _ <close> = setmetatable({}, { __close = function() note(mt.currentRealm()) end })
        note(coroutine.yield(mt.currentRealm()))
        return coroutine.yield(mt.currentRealm())
      ]]
      local resume = library.wrap(fn)
      assert.same({ plugin, mainRealm }, { resume(), currentRealm() })
      assert.same({ plugin, mainRealm }, { resume "second", currentRealm() })
      assert.same({ 1, 2 }, { resume(1, 2) })
      local closed, late = library.create(fn), library.create(fn)
      library.resume(closed)
      assert.is_true(library.close(closed))
      assert.same({ "second", plugin, plugin }, log)
      library.resume(late)
      plugin:close()
      assert.equal("ClosedError", select(2, library.resume(late)).name)
      assert.equal("dead", library.status(late))
      library.close(late)
      assert.equal(4, #log)
    end)
  end

  it("of the main realm opens what outlives the plug-in that has called it", function()
    local shared
    plugin.env.open = mainRealm:bind(function()
      await(microtask.sleep(1))
      shared = lowlevel.own({}, note.later "closed")
      microtask.setTimeout(note, 1, "timer")
    end)
    await(plugin:eval "return spawn(function() open() end)")
    plugin:close()
    microtask.run()
    assert.same({ "timer" }, log)
    lowlevel.close(shared)
  end)

  it("is skipped as a handler once its realm has closed", function()
    Promise.resolve():andThen(plugin:bind(note))
    microtask.setTimeout(plugin:bind(note), 0, 1)
    plugin:close()
    microtask.run()
    assert.same({}, log)
  end)
end)

describe("a plug-in's function that the library calls for the host", function()
  local function cancel(fn)
    local scope = microtask.CancelScope.new()
    local call = scope:spawn(fn, scope)
    scope:cancel()
    pcall(await, call)
  end

  local function loop(source)
    for item in microtask.each(source) do
      if item then
        return
      end
    end
  end

  local PLACES = {
    ["a stop, at a cancellation"] = function()
      cancel(plugin:load "return mt.cancellable(function() return spin end)")
    end,
    ["a stop, at the close"] = function()
      plugin:eval "mt.cancellable(function() return spin end)"
    end,
    ["a driver's stop"] = function()
      plugin:eval "lowlevel.operation('wait', function() return spin end)"
    end,
    ["a scope's listener"] = function(spin)
      cancel(function(scope)
        scope:onCancel(spin)
        await(support.never())
      end)
    end,
    ["the listener of an aborted signal"] = function(spin)
      local controller = microtask.AbortController.new()
      controller:abort()
      controller.signal:onAbort(spin)
    end,
    ["a resource's close"] = function(spin)
      lowlevel.close(lowlevel.own({}, spin))
    end,
    ["a resource's close, at the realm's"] = function()
      plugin:eval "kept = lowlevel.own({}, spin)"
    end,
    ["a source's next"] = function(spin)
      loop { next = spin }
    end,
    ["a source's receive"] = function(spin)
      await(microtask.map({ receive = spin }, print))
    end,
    ["a source's close"] = function(spin)
      loop {
        close = spin,
        next = function()
          return { value = 1 }
        end,
      }
    end,
    ["a thenable"] = function(spin)
      Promise.resolve { andThen = spin }
    end,
    ["a promise hook"] = function(spin)
      local _ <close> = support.defer(microtask.promiseHooks { before = spin })
      await(Promise.resolve(1):andThen(type))
    end,
    ["a registry's callback"] = function(spin)
      microtask.FinalizationRegistry.new(spin):register({}, 1)
      support.kilobytes()
    end,
  }

  for name, use in pairs(PLACES) do
    it("is stopped at its limit: " .. name, function()
      newPlugin(LIMIT_MS)
      local uncaught <close> = support.heard "uncaughtError"
      local suppressed <close> = support.heard "suppressedError"
      local _, raised = pcall(use, plugin.env.spin)
      support.turns(2)
      plugin:close()
      microtask.run()
      assert.equal("TimeoutError", (raised or uncaught[1] or suppressed[1]).name)
    end)
  end

  local UNAWAITED = {
    ["the first run of a call"] = spawn,
    ["a promise hook"] = function(spin)
      local _ <close> = support.defer(microtask.promiseHooks { before = spin })
      await(Promise.resolve(1):andThen(type))
    end,
    ["a promise hook, outside every job"] = function(spin)
      local _ <close> = support.defer(microtask.promiseHooks { init = spin })
      Promise.resolve(1)
    end,
    ["a listener for beforeExit"] = function(spin)
      local _ <close> = support.defer(microtask.on("beforeExit", spin))
      microtask.run()
    end,
    ["a queue's listener"] = function(spin)
      local _ <close> = support.defer(microtask.defaultQueue:onCompleted(spin))
      microtask.step()
    end,
    ["a signal's listener"] = function(spin)
      local controller = microtask.AbortController.new()
      controller.signal:onAbort(spin)
      controller:abort()
    end,
  }

  for name, use in pairs(UNAWAITED) do
    it("has its stop reported once, by the end of the drain: " .. name, function()
      newPlugin(LIMIT_MS)
      local uncaught <close> = support.heard "uncaughtError"
      local unhandled <close> = support.heard "unhandledRejection"
      for count, spin in ipairs { plugin.env.spin, plugin:bind(plugin.env.spin) } do
        use(spin)
        microtask.run()
        assert.same({ count, 0 }, { #uncaught, #unhandled })
        assert.equal("TimeoutError", uncaught[count].name)
      end
    end)
  end

  it("is stopped at its limit: a pool's close, at the realm's", function()
    newPlugin(4 * LIMIT_MS)
    local heard <close> = support.heard "uncaughtError"
    local _ <close> = support.heard "suppressedError"
    plugin:eval [[
      pool = mt.Pool.new { open = os.clock, close = function() note "closing" spin() end }
      pool:use(type)
    ]]
    microtask.run()
    plugin:close()
    microtask.run()
    assert.same({ { "closing" }, 0 }, { log, #heard })
  end)

  it("still cleans up at the close, outside the realm, even if it is bound", function()
    plugin:eval [[
      local function tell() note(mt.currentRealm().name) end
      mt.cancellable(function() return mt.currentRealm():bind(tell) end)
      kept = lowlevel.own({}, mt.currentRealm():bind(tell))
    ]]
    plugin:close()
    assert.same({ "main", "main" }, log)
  end)
end)
