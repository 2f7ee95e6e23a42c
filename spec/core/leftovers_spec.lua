-- A closed realm leaves nothing with the host's long-lived objects.
local microtask = require "microtask"
local support = require "spec.support.init"

local Promise, await, run = microtask.Promise, microtask.await, microtask.run

local host

local function newPlugin(source)
  local plugin = microtask.Realm.new { globals = { host = host, mt = microtask } }
  plugin:eval("local function f() return _ENV end " .. source)
  return plugin
end

before_each(function()
  local promise, resolve, reject = Promise.withResolvers()
  host = {
    promise = promise,
    resolve = resolve,
    reject = reject,
    empty = microtask.Channel.new(),
    full = microtask.Channel.new(),
    locked = microtask.Semaphore.new(0),
    free = microtask.Semaphore.new(1),
    pool = microtask.Pool.new { open = os.clock, size = 1 },
    signal = microtask.AbortController.new().signal,
    value = microtask.AsyncLocal.new(),
  }
  -- Those that leave a line stay in it for as long as they are few.
  for _ = 1, 4 do
    host.empty:receive()
    host.full:send "the host's"
    host.locked:acquire()
  end
  function host.attach(...)
    microtask.mainRealm:call(promise.andThen, promise, ...)
  end
end)

local USES = {
  "kept = host.promise:andThen(f)",
  "host.promise:andThen(f, f):andThen(f)",
  "host.promise:andThen()",
  "host.promise:catch(print)",
  "host.promise:finally(f)",
  "host.attach(f)",
  "kept = Promise.resolve():finally(function() return host.promise end)",
  "kept = Promise.new(function(resolve) resolve(host.promise) end)",
  "kept = Promise.resolve():andThen(function() return host.promise end)",
  "kept = Promise.all { host.promise, { f } }",
  "Promise.race { host.promise }:andThen(f)",
  "Promise.any { host.promise, sleep(1e6) }:catch(f)",
  "kept = Promise.allSettled { Promise.race { host.promise } }",
  "kept = Promise.all { host.promise, f } spawn(await, kept)",
  "spawn(function() await(host.promise) end)",
  "spawn(function() return host.promise end)",
  "spawn(function() pcall(await, host.promise) host.promise:andThen(f) end)",
  "mt.timeout(1e6, function() return host.promise end)",
  "spawn(function() for _ in mt.each { host.promise } do end end)",
  "mt.map({ host.promise }, await)",
  "mt.asyncGenerator(function() await(host.promise) end)():next()",
  "host.empty:receive():andThen(f)",
  "host.full:send(f)",
  "mt.Channel.select { host.empty, mt.Channel.new() }",
  "Promise.race { host.empty:receive(), 1 }",
  "host.locked:acquire()",
  "spawn(function() kept = await(host.free:acquire()) end)",
  "for _ = 1, 2 do host.pool:use(function() await(host.promise) end) end",
  "host.signal:onAbort(f)",
  "mt.withSignal(host.signal, await, host.promise)",
  "mt.WeakRef.new(f)",
  "mt.FinalizationRegistry.new(f):register(host, f)",
  "host.value:run(f, function() for _ = 1, 40 do host.promise:andThen(f) end end)",
}

describe("a closed realm", function()
  for _, source in ipairs(USES) do
    it("is let go after: " .. source, function()
      local weak = setmetatable({}, { __mode = "v" })
      local plugin = newPlugin(source)
      weak[1] = plugin
      support.turns(1)
      plugin = plugin:close()
      run()
      support.kilobytes()
      assert.is_nil(plugin or weak[1])
    end)
  end

  it("is let go by a reaction that still has a handler of the host's", function()
    local log, note = support.journal()
    local plugin = newPlugin "handler = f"
    local weak = setmetatable({ plugin }, { __mode = "v" })
    host.promise:andThen(plugin.env.handler, note)
    plugin = plugin:close()
    support.kilobytes()
    assert.is_nil(plugin or weak[1])
    host.reject "late"
    run()
    assert.same({ "late" }, log)
  end)

  it("leaves the host's own reactions, in their order", function()
    local log, note = support.journal()
    local plugin = newPlugin "function attach() host.promise:andThen(f) end"
    for index = 1, 20 do
      host.promise:andThen(note.later(index))
      plugin:call(plugin.env.attach)
    end
    plugin:close()
    host.resolve()
    run()
    assert.same({ 20, 1, 20 }, { #log, log[1], log[20] })
  end)

  for _, isAwaitedFirst in ipairs { true, false } do
    it("still settles a combinator that the host waits for", function()
      local plugin = newPlugin "all = Promise.all { Promise.race { host.promise }, 2 }"
      local early = isAwaitedFirst and microtask.spawn(await, plugin.env.all)
      plugin:close()
      host.resolve(1)
      run()
      assert.same({ 1, 2 }, await(early or plugin.env.all))
    end)
  end

  it("keeps the heap flat over many loads #large", function()
    local source, sizes = table.concat(USES, "; "), {}
    for round = 1, 3 do
      for _ = 1, 300 do
        local plugin <close> = newPlugin(source)
        await(plugin)
      end
      run()
      sizes[round] = support.kilobytes()
    end
    assert.is_true(sizes[3] - sizes[2] < 20, sizes[3] - sizes[2])
  end)
end)

describe("a closed realm's permit", function()
  local function countFree()
    local count = 0
    while host.free:acquire():status() == "fulfilled" do
      count = count + 1
    end
    return count
  end

  for _, source in ipairs {
    "spawn(function() local permit = await(host.free:acquire()) end)",
    "spawn(function() local permit = await(host.free:acquire()) await(host.promise) end)",
    "spawn(function() local _ <close> = await(host.free:acquire()) await(host.promise) end)",
    "spawn(function() await(host.free:acquire()):close() end)",
    "kept = host.free:acquire()",
    "Promise.all { host.free:acquire() }:andThen(f)",
  } do
    it("goes back once: " .. source, function()
      local plugin = newPlugin(source)
      support.kilobytes()
      plugin:close()
      await(nil)
      await(nil)
      assert.equal(1, countFree())
    end)
  end

  it("goes to a waiter, and not back again when the host closes it", function()
    local plugin = newPlugin "spawn(function() host.permit = await(host.free:acquire()) end)"
    local waiting = host.free:acquire()
    plugin:close()
    local _ <close> = await(waiting)
    host.permit:close()
    assert.equal(0, countFree())
  end)

  it("stays with a call that is still unwinding", function()
    local plugin = newPlugin [[
      spawn(function()
        local permit = await(host.free:acquire())
        for _ = 1, 3 do pcall(await, host.promise) end
        isDone = true
      end)
    ]]
    plugin:close()
    await(host.free:acquire())
    assert.is_true(plugin.env.isDone)
  end)
end)
