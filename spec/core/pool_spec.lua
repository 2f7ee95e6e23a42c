local microtask = require "microtask"
local support = require "spec.support.init"
local testing = require "microtask.testing"

local Pool, Promise = microtask.Pool, microtask.Promise
local await, sleep, spawn, timeout =
  microtask.await, microtask.sleep, microtask.spawn, microtask.timeout
local reasonOf = support.reasonOf

--- Gives a pool whose resources are 1, 2, ..., and a log of what happens to them. `onOpen` and
--- `onClose` get the resource first, and may await or raise.
local function newPool(options)
  local log, note = support.journal()
  local count, onOpen, onClose = 0, options.onOpen or type, options.onClose or type
  options.onOpen, options.onClose = nil, nil
  function options.open()
    count = count + 1
    local resource = count
    onOpen(resource)
    note("open " .. resource)
    return resource
  end
  function options.close(resource)
    onClose(resource)
    note("close " .. resource)
  end
  return Pool.new(options), log
end

local function identity(...)
  return ...
end

local function hold(resource, ms)
  await(sleep(ms))
  return resource
end

local function taking(ms)
  return function()
    await(sleep(ms))
  end
end

local function expectStats(pool, open, idle, waiting)
  assert.same({ open = open, idle = idle, waiting = waiting }, pool:stats())
end

local function itVirtually(name, spec)
  it(name, function()
    local _ <close> = testing.virtualClock()
    spec()
  end)
end

describe("a pool", function()
  itVirtually("passes arguments and results, and lends the same resource again", function()
    local pool <close>, log = newPool {}
    assert.same({ 1, nil, "b", n = 3 }, table.pack(await(pool:use(identity, nil, "b"))))
    assert.same({ n = 0 }, table.pack(await(pool:use(taking(1)))))
    local row = {}
    local results = table.pack(await(pool:use(function()
      return row, nil, 3
    end)))
    assert.same({ {}, nil, 3, n = 3 }, results)
    assert.same({ "open 1" }, log)
    expectStats(pool, 1, 1, 0)
  end)

  itVirtually("keeps a resource lent until a promise that fn gives has settled", function()
    local pool <close>, log = newPool {}
    local used = pool:use(microtask.async(hold), 10)
    await(sleep(5))
    expectStats(pool, 1, 0, 0)
    assert.equal(1, await(used))
    assert.equal(
      "no",
      reasonOf(pool:use(function()
        return Promise.reject "no"
      end))
    )
    assert.same({ "open 1", "close 1" }, log)
  end)

  itVirtually("serves callers in order, whichever opening ends first", function()
    local pool <close> = newPool {
      size = 3,
      onOpen = function(resource)
        await(sleep(10 - resource))
      end,
    }
    local order, calls = {}, {}
    for index = 1, 8 do
      calls[index] = pool:use(function()
        order[#order + 1] = index
        await(sleep(20 - index))
      end)
    end
    expectStats(pool, 3, 0, 8)
    await(Promise.all(calls))
    assert.same({ 1, 2, 3, 4, 5, 6, 7, 8 }, order)
  end)

  it("lets no new caller pass one that has been given a resource, and has yet to go on", function()
    local pool <close> = newPool { size = 2 }
    local gate, open = Promise.withResolvers()
    local order, note = support.journal()
    local function wait()
      await(gate)
    end
    pool:use(wait)
    pool:use(wait)
    local first = pool:use(note.later "first")
    support.turns(1)
    local second = gate:andThen(function()
      return pool:use(note.later "second")
    end)
    open()
    await(Promise.all { first, second })
    assert.same({ "first", "second" }, order)
  end)

  itVirtually("closes a resource after a failure, and counts it until it has closed", function()
    local pool <close>, log = newPool { size = 1, onClose = taking(10) }
    assert.equal(1, reasonOf(pool:use(error)))
    local second = pool:use(identity)
    expectStats(pool, 1, 0, 1)
    assert.equal(2, await(second))
    assert.same({ "open 1", "close 1", "open 2" }, log)
  end)

  itVirtually("closes a resource after a cancellation, even one that fn has caught", function()
    local pool <close>, log = newPool {}
    assert.equal("TimeoutError", reasonOf(timeout(5, pool.use, pool, hold, 10)).name)
    assert.is_false(await(timeout(5, pool.use, pool, function()
      return (pcall(await, sleep(10)))
    end)))
    assert.same({ "open 1", "close 1", "open 2", "close 2" }, log)
  end)

  itVirtually("spoils nothing for a caller that is cancelled before fn", function()
    local pool <close>, log = newPool { size = 1, onOpen = taking(10) }
    local early, later = timeout(5, pool.use, pool, error), pool:use(identity)
    assert.same({ "TimeoutError", 1 }, { reasonOf(early).name, await(later) })
    local scope = microtask.CancelScope.new()
    scope:cancel "gone"
    assert.equal("gone", reasonOf(scope:spawn(pool.use, pool, error)))
    assert.same({ "open 1" }, log)
    expectStats(pool, 1, 1, 0)
  end)

  itVirtually("checks before each reuse, and replaces what fails or raises", function()
    local heard <close> = support.heard "suppressedError"
    local verdicts, checked = { true, false, "raise", true }, {}
    local pool <close>, log = newPool {
      size = 1,
      check = function(resource)
        checked[#checked + 1] = hold(resource, 1)
        return verdicts[#checked] == "raise" and error("broken", 0) or verdicts[#checked]
      end,
    }
    local calls = {}
    for index = 1, 5 do
      calls[index] = pool:use(identity)
    end
    assert.same({ 1, 1, 2, 3, 3 }, await(Promise.all(calls)))
    assert.same({ 1, 1, 2, 3 }, checked)
    assert.same({ "open 1", "close 1", "open 2", "close 2", "open 3" }, log)
    assert.same({ "broken" }, { table.unpack(heard) })
  end)

  itVirtually("tells one caller of a failed opening, and goes on with the others", function()
    local pool <close> = newPool {
      size = 2,
      onOpen = function(resource)
        await(sleep(resource == 2 and 1 or 5))
        assert(resource ~= 2, "refused")
      end,
    }
    local first, second, third = pool:use(hold, 9), pool:use(identity), pool:use(identity)
    support.contains(reasonOf(second), "refused")
    assert.same({ 1, 3 }, await(Promise.all { first, third }))
  end)

  it("takes nil from open for a failure", function()
    for problem, expected in pairs { refused = "refused", [false] = "has given no resource" } do
      local pool <close> = Pool.new {
        open = function()
          return nil, problem or nil
        end,
      }
      support.contains(reasonOf(pool:use(identity)), expected)
      expectStats(pool, 0, 0, 0)
    end
  end)

  itVirtually("reports the failures that no caller waits for", function()
    local heard <close> = support.heard "suppressedError"
    local pool = newPool {
      onOpen = function(resource)
        await(sleep(10))
        return resource > 1 or error("in open", 0)
      end,
      onClose = function()
        error("in close", 0)
      end,
    }
    reasonOf(timeout(5, pool.use, pool, identity))
    await(pool:use(identity))
    await(pool:close())
    assert.same({ "in open", "in close" }, { table.unpack(heard) })
    expectStats(pool, 0, 0, 0)
  end)

  it("goes round an opening that hangs, and stops it once its caller has left #slow", function()
    local stopped, stop = Promise.withResolvers()
    local pool <close> = newPool {
      size = 2,
      onOpen = function(resource)
        if resource == 1 then
          local _ <close> = support.defer(stop)
          await(sleep(60000))
        end
      end,
    }
    reasonOf(timeout(1, pool.use, pool, identity))
    assert.equal(2, await(pool:use(identity)))
    await(stopped)
  end)

  it("lets an opening outlast a short idleMs after its caller has left", function()
    local pool, log = newPool { idleMs = 0, onOpen = taking(10) }
    reasonOf(timeout(1, pool.use, pool, identity))
    await(pool:close())
    assert.same({ "open 1", "close 1" }, log)
  end)

  itVirtually("gives a resource that comes back to a caller whose opening is slow", function()
    for _, check in ipairs { false, identity } do
      local pool <close> = newPool {
        check = check or nil,
        onOpen = function(resource)
          await(sleep(resource == 1 and 1 or 1000))
        end,
      }
      assert.same({ 1, 1 }, await(Promise.all { pool:use(hold, 5), pool:use(identity) }))
    end
  end)

  itVirtually("closes what has been idle for idleMs, and uses the newest first", function()
    local pool <close>, log = newPool { idleMs = 100 }
    await(Promise.all { pool:use(hold, 1), pool:use(hold, 2) })
    for _ = 1, 5 do
      await(sleep(60))
      assert.equal(2, await(pool:use(identity)))
    end
    await(sleep(99))
    assert.same({ "open 1", "open 2", "close 1" }, log)
    await(sleep(2))
    expectStats(pool, 0, 0, 0)
  end)

  itVirtually("refuses waiters at close, and waits for users, openings and closings", function()
    local pool, log = newPool { size = 2, onOpen = taking(10), onClose = taking(10) }
    local user = pool:use(hold, 100)
    await(sleep(20))
    local opening, waiting, closed = pool:use(error), pool:use(error), pool:close()
    local outcomes = await(Promise.allSettled { opening, waiting, pool:use(error) })
    for _, outcome in ipairs(outcomes) do
      assert.equal("ClosedError", outcome.reason.name)
    end
    await(closed)
    assert.same({ "fulfilled", 1 }, { user:status() })
    assert.same({ "open 1", "open 2", "close 2", "close 1" }, log)
    await(pool:close())
  end)

  itVirtually("waits in a cancelled <close> for a closing, but stops an opening", function()
    local pool, log = newPool {
      onOpen = function(resource)
        await(sleep(resource == 1 and 1 or math.huge))
      end,
      onClose = taking(10),
    }
    reasonOf(timeout(5, function()
      local _ <close> = pool
      await(Promise.all { pool:use(hold, 100), pool:use(error) })
    end))
    assert.same({ "open 1", "close 1" }, log)
    expectStats(pool, 0, 0, 0)
  end)

  it("closes a resource by its own method, unless it is given a function", function()
    local pool = Pool.new { open = microtask.Channel.new }
    local channel = await(pool:use(identity))
    await(pool:close())
    assert.is_nil(await(channel:receive()))
  end)

  it("points at the caller's line when it refuses an option", function()
    local line = support.here(2)
    support.raises(line .. ": bad option 'size'", function()
      local _ = Pool.new { open = print, size = 0 }
    end)
  end)

  it("refuses bad arguments", function()
    support.raises("the option 'open' is needed", Pool.new, {})
    support.raises("the option 'open' is needed", Pool.new)
    support.raises("unknown option 'max'", Pool.new, { open = print, max = 1 })
    for name, value in pairs { size = 0, idleMs = -1, check = true, close = 1 } do
      support.raises(("bad option '%s'"):format(name), Pool.new, { open = print, [name] = value })
    end
    local pool <close> = newPool {}
    support.raises("function expected, got nil", pool.use, pool)
    support.raises("Pool", pool.use, print)
  end)
end)

describe("a pool's resource", function()
  it("has nothing of its first caller's, nor of the scope that made the pool", function()
    local user, seen = microtask.AsyncLocal.new "nobody", {}
    local function look()
      seen[#seen + 1] = user:get() == "nobody"
        and microtask.currentRealm() == microtask.mainRealm
        and not microtask.CancelScope.current()
      return true
    end
    local scope = microtask.CancelScope.new()
    local pool = await(scope:spawn(function()
      return Pool.new {
        open = microtask.async(function()
          return microtask.currentRealm().name .. user:get()
        end),
        close = look,
      }
    end))
    scope:cancel()
    local realm <close> = microtask.Realm.new { name = "plug-in" }
    local used = user:run("Ada", realm.call, realm, pool.use, pool, function(resource)
      return resource, user:get()
    end)
    assert.same({ microtask.mainRealm.name .. "nobody", "Ada" }, { await(used) })
    await(user:run("Ada", realm.call, realm, pool.close, pool))
    assert.same({ true }, seen)
  end)

  itVirtually("is closed if its user's realm closes, even if the call never unwinds", function()
    for _, source in ipairs {
      "pool:use(function() await(sleep(1e6)) end)",
      "pool:use(function() while true do pcall(await, sleep(1e6)) end end)",
    } do
      local pool <close>, log = newPool { size = 1 }
      local realm = microtask.Realm.new { globals = { pool = pool } }
      realm:eval(source .. " pool:use(error)")
      await(sleep(1))
      realm:close()
      assert.equal(2, await(pool:use(identity)))
      assert.same({ "open 1", "close 1", "open 2" }, log)
    end
  end)

  it("is closed if its user is stopped at a time limit", function()
    local _ <close> = support.heard "uncaughtError"
    for _, source in ipairs {
      "pool:use(function() while true do end end)",
      "pool:use(function() await(sleep(1)) while true do end end)",
      "return function() while true do end end",
    } do
      local pool <close> = newPool { size = 1 }
      await(pool:use(identity))
      local realm <close> = microtask.Realm.new { globals = { pool = pool }, timeLimitMs = 20 }
      local ok, spin = pcall(realm.eval, realm, source)
      if ok and spin then
        assert.equal("TimeoutError", reasonOf(pool:use(spin)).name)
      end
      assert.equal(2, await(pool:use(identity)))
    end
  end)

  it("frees its room if a realm's open is stopped at the time limit", function()
    local _ <close> = support.heard "uncaughtError"
    local _ <close> = support.heard "suppressedError"
    local realm <close> = microtask.Realm.new { globals = { Pool = Pool }, timeLimitMs = 20 }
    local pool = realm:eval [[
      pool = Pool.new { size = 1, open = function()
        while not hasSpun do
          hasSpun = true
          while true do end
        end
        return "ready"
      end }
      return pool
    ]]
    pcall(realm.eval, realm, "pool:use(type)")
    assert.equal("ready", await(pool:use(identity)))
    expectStats(pool, 1, 1, 0)
  end)

  itVirtually("is closed, in silence, with the realm that made the pool", function()
    local log, note = support.journal()
    local realm = microtask.Realm.new { globals = { Pool = Pool, note = note } }
    local pool = realm:eval [[
      local count = 0
      return Pool.new {
        open = function()
          count = count + 1
          await(sleep(count < 3 and 1 or 1e6))
          return "resource"
        end,
        close = function(resource) note(resource) end,
      }
    ]]
    local busy = pool:use(hold, 100)
    pool:use(identity)
    await(pool:use(identity))
    realm:close()
    assert.same({ "resource" }, log)
    assert.equal("ClosedError", reasonOf(pool:use(identity)).name)
    await(pool:close())
    assert.same({ "resource", "resource", "resource" }, { await(busy), table.unpack(log) })
  end)

  it("is closed when its pool is dropped", function()
    local pool, log = newPool {}
    await(pool:use(identity))
    pool = nil -- luacheck: ignore 311
    support.turns(1)
    support.kilobytes()
    assert.same({ "open 1", "close 1" }, log)
  end)

  it("keeps no loop alive, and is closed at the end of the state", function()
    local source = [[
      pool = microtask.Pool.new { open = function() return "closed" end, close = print }
      await(pool:use(type))
      microtask.run()
      print "ended"
    ]]
    assert.equal("ended\nclosed\n", support.output(source))
  end)
end)

describe("a pool's trouble leads to the user's line", function()
  it("when a use inside another can never have its turn", function()
    local pool <close> = newPool { size = 1 }
    local line = support.here(2)
    local function nest()
      await(pool:use(identity))
    end
    support.cancelAfter(function()
      support.turns(1)
      support.contains(microtask.dump(), "a call waits for a resource of a pool\n    " .. line)
      local _, deadlock = pcall(await, support.never())
      support.contains(tostring(deadlock), line)
      support.contains(tostring(deadlock), ": where the wait began")
    end, pool.use, pool, nest)
  end)

  it("when open fails, and when the pool is closed", function()
    local openLine = support.here(3)
    local pool = Pool.new {
      open = function()
        error {}
      end,
    }
    for _, raiser in ipairs { openLine, false } do
      local line = support.here(2)
      local call = spawn(function()
        await(pool:use(identity))
      end)
      reasonOf(call)
      support.contains(call:traceback(), line)
      support.contains(call:traceback(), raiser or line)
      pool:close()
    end
  end)
end)

describe("a pool, with cancellation everywhere,", function()
  local latency, choose = testing.latency, testing.choose

  local function scenario(hasCheck)
    local live, started, busy = 0, 0, {}
    local pool = Pool.new {
      size = 2,
      idleMs = 1000,
      open = function()
        live = live + 1
        assert(live <= 2, "more than size")
        await(latency "open")
        return {}
      end,
      close = function(resource)
        assert(not (busy[resource] or resource.isClosed), "closed in use, or twice")
        resource.isClosed = true
        await(latency "close")
        live = live - 1
      end,
      check = hasCheck and function(resource)
        assert(not (busy[resource] or resource.isClosed), "checked in use, or closed")
        await(latency "check")
        return choose { true, false }
      end or nil,
    }
    local function work(resource, index)
      assert(not (busy[resource] or resource.isClosed or resource.isHalfDone), "unfit for use")
      assert(index > started, "out of turn")
      started, busy[resource], resource.isHalfDone = index, true, true
      local _ <close> = support.defer(function()
        busy[resource] = nil
      end)
      await(latency "work")
      resource.isHalfDone = choose { false, true } and error { name = "Planned" }
    end
    local calls = {}
    for index = 1, 4 do
      calls[index] = testing.cancelAnywhere(pool.use, pool, work, index)
    end
    local settled = Promise.allSettled(calls)
    await(choose { settled, calls[1]:catch(type) })
    await(pool:close())
    assert(live == 0, "left open")
    for _, outcome in ipairs(await(settled)) do
      assert(outcome.status == "fulfilled" or outcome.reason.name, outcome.reason)
    end
    expectStats(pool, 0, 0, 0)
  end

  it("keeps its size and its order, lends nothing spoiled, and leaves nothing", function()
    for _, hasCheck in ipairs { false, true } do
      local result = testing.explore(function()
        scenario(hasCheck)
      end, { runs = 1000 })
      assert.equal(1000, result.runs)
    end
  end)
end)
