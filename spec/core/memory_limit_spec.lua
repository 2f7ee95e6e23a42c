local microtask = require "microtask"
local support = require "spec.support.init"

local Realm, await, contains = microtask.Realm, microtask.await, support.contains

local KB = 1024
local LIMIT = 256 * KB

local function newRealm(globals, limit)
  return Realm.new { name = "hog", memoryLimitBytes = limit or LIMIT, globals = globals }
end

local function collect()
  for _ = 1, 3 do
    collectgarbage()
  end
end

local function isClosed(realm)
  return not pcall(realm.load, realm, "")
end

--- Runs a program in a small heap of its own, where few bytes pass the limit plus half the heap.
local function printed(source)
  return support.output([[
    local Realm, heard = microtask.Realm, {}
    microtask.on("uncaughtError", function(reason) heard[#heard + 1] = reason end)
  ]] .. source)
end

local LEAKS = {
  "while true do list = { list } end",
  "local s = 'x' while true do s = s .. s end",
  "local _ = string.rep('x', 1 << 30)",
  "pcall(string.rep, 'x', 1 << 30) wentOn = true",
  "local t = {} while true do t[#t + 1] = 1 end",
  "local t = {} for i = 1, math.huge do t['key' .. i] = i end",
  "while true do pcall(function() while true do list = { list } end end) end",
  "local function f() while true do list = { list } end end while true do xpcall(f, f) end",
  "while true do pcall(coroutine.wrap(function() while true do list = { list } end end)) end",
  "coroutine.resume(coroutine.create(function() pcall(string.rep, 'x', 1e9) wentOn = true end))",
  "spawn(coroutine.wrap(function() await(sleep(0)) while true do list = { list } end end))",
  "local function f() return 1 + f() end while true do list = { list, pcall(f) } end",
  "local function again() list = { list } queueMicrotask(again) end again()",
  "local function again() queueMicrotask(again) queueMicrotask(again) end again()",
  "local function again() nextTick(again) nextTick(again) end again()",
  "local function again() setTimeout(again, 0) setTimeout(again, 0) end again()",
  "setInterval(function() list = { list, ('x'):rep(50000) } end, 0)",
  "while true do setTimeout(print, 1e9) end",
  "while true do spawn(await, sleep(1e9)) end",
  "spawn(function() await(sleep(0)) local _ = ('x'):rep(1 << 30) end)",
  "Promise.resolve():andThen(function() return ('x'):rep(1 << 30) end)",
  "setTimeout(string.rep, 0, 'x', 1 << 30)",
  "spawn(function() while true do pcall(await, nil) list = { list } end end)",
  "while true do hosts[#hosts + 1] = 1 end",
  "Realm.new():eval 'while true do list = { list } end' wentOn = true",
  "while true do list = { list, Realm.new { memoryLimitBytes = 1e5 } } end",
  "spawn(function() while true do pcall(await, sleep(1e9)) list = { list } end end)"
    .. " while true do list = { list } end",
}

describe("a realm's memory limit", function()
  for _, collector in ipairs { "incremental", "generational", "stop" } do
    it(
      ("stops and closes each kind of leak, with the collector at %s"):format(collector),
      function()
        local sources = {}
        for index, source in ipairs(LEAKS) do
          sources[index] = ("%q"):format(source)
        end
        local program = [[
        collectgarbage "%s"
        local gone = setmetatable({}, { __mode = "k" })
        local function try(source)
          local globals = { Realm = Realm, hosts = { 1 } }
          local realm = Realm.new { name = "hog", memoryLimitBytes = 2e5, globals = globals }
          local env = realm.env
          local ok, reason = pcall(realm.eval, realm, source)
          microtask.run()
          reason = ok and table.remove(heard) or reason or {}
          local isStopped = reason.name == "MemoryError" and reason.message:find "realm 'hog'"
          if not isStopped or heard[1] or env.wentOn or pcall(realm.eval, realm, "") then
            print(source, reason, table.remove(heard))
          end
          gone[realm] = source
        end
        for _, source in ipairs { %s } do
          try(source)
          for _ = 1, 4 do collectgarbage() end
          for _, kept in pairs(gone) do print("kept", kept) end
        end
      ]]
        assert.equal("", printed(program:format(collector, table.concat(sources, ", "))))
      end
    )

    it(
      ("forces few collections for garbage, with the collector at %s"):format(collector),
      function()
        local program = [[
        local ballast, cycles = ("x"):rep((4 << 20) - 1) .. "y", 0
        collectgarbage() collectgarbage "%s"
        local function count()
          setmetatable({}, { __gc = function() cycles = cycles + 1 count() end })
        end
        local realm = Realm.new { memoryLimitBytes = 1e5 }
        count()
        realm:eval "for i = 1, 20000 do local _ = ('x'):rep(500) .. i end"
        print(collectgarbage "isrunning" or cycles >= 4 and cycles <= 12, #heard)
        realm:eval [=[
          local finalized = { __gc = type }
          for i = 1, 1000 do setmetatable({ ("x"):rep(9000) }, finalized) end
          for _ = 1, 30 do
            local aging = ("x"):rep(30000)
            for _ = 1, 3 do collectgarbage "step" end
          end
        ]=]
        microtask.run()
        print(#heard, #ballast)
      ]]
        assert.equal("true\t0\n0\t4194304\n", printed(program:format(collector)))
      end
    )
  end

  it("says where the realm was, and tells only its maker", function()
    local realm = newRealm { microtask = microtask }
    local source = "microtask.on('uncaughtError', function() heard = true end)\n"
      .. "setTimeout(function() while true do pcall(string.rep, 'x', 1 << 30) end end, 0)"
    local heard <close> = support.heard "uncaughtError"
    local env = realm.env
    realm:eval(source, "leak.lua")
    microtask.run()
    contains(heard[1], "MemoryError: realm 'hog' went past its memory limit of 262144 bytes")
    contains(heard[1], "[hog] leak.lua:2:")
    assert.is_nil(env.heard)
  end)

  it("rejects the call that it stops, and cancels the others", function()
    local heard <close> = support.heard "uncaughtError"
    local realm = newRealm()
    local env = realm.env
    local greedy, waiting = realm:eval [[
      return spawn(function() await(sleep(0)) return ("x"):rep(1 << 30) end), spawn(function()
        local _ <close> = setmetatable({}, { __close = function() hasCleanedUp = true end })
        await(sleep(1e9))
      end)
    ]]
    assert.equal(support.reasonOf(greedy), heard[1])
    assert.equal("AbortError", support.reasonOf(waiting).name)
    assert.same({ true, 1 }, { env.hasCleanedUp, #heard })
  end)

  it("goes on watching after a collection at the limit of the C stack", function()
    local output = support.output [[
      microtask.on("uncaughtError", function(reason) print(reason.name) end)
      local realm = microtask.Realm.new { memoryLimitBytes = 250000 }
      local ballast = ("x"):rep(1e7)
      local function dive() collectgarbage() string.gsub("x", "x", dive) end
      pcall(dive)
      realm:eval "a, b, c = ('a'):rep(1e5), ('b'):rep(1e5), ('c'):rep(1e5)"
      local queue = microtask.Queue.new { policy = "explicit" }
      for _ = 1, 1000 do queue:enqueue(os.time) end
      queue:checkpoint()
      for _ = 1, 10 do collectgarbage() microtask.await(microtask.nextTurn()) end
      print(queue:stats().capacity, #ballast)
    ]]
    assert.equal("MemoryError\n8\t10000000\n", output)
  end)

  it("stops an idle realm once too much has survived a whole cycle", function()
    local heard <close> = support.heard "uncaughtError"
    local realm, innocent = newRealm(), newRealm()
    realm:eval "a, b, c = ('a'):rep(1e5), ('b'):rep(1e5), ('c'):rep(1e5)"
    collect()
    assert.equal(1, innocent:eval "return 1")
    microtask.run()
    assert.same({ "MemoryError", 1 }, { heard[1].name, #heard })
    assert.same({ true, false }, { isClosed(realm), isClosed(innocent) })
    collect()
    microtask.run()
    assert.equal(1, #heard)
  end)

  it("frees what a stopped realm held, though the host keeps the realm", function()
    local realm = newRealm()
    assert.is_false(pcall(realm.eval, realm, "kept = ('a'):rep(1e5) local _ = kept:rep(10)"))
    collect()
    assert.is_true(realm:stats().bytes < 20 * KB)
  end)

  it("spares the maker of a realm that passes a limit of its own", function()
    local maker = newRealm { Realm = Realm }
    local source = [[
      local inner = Realm.new { memoryLimitBytes = 5e4 }
      local leak = "while true do list = { list, ('x'):rep(9999) } end"
      return select(2, pcall(inner.eval, inner, leak))
    ]]
    assert.equal("MemoryError", maker:eval(source).name)
    collect()
    microtask.run()
    assert.is_false(isClosed(maker))
  end)

  it("never refuses the host, a finalizer or a driver's completion", function()
    local realm = newRealm { lowlevel = require "microtask.lowlevel" }
    local list = realm:eval [[
      setmetatable({}, { __gc = function() finalized = #("x"):rep(3e5) end })
      collectgarbage()
      lowlevel.queueCompletion(function() completed = #("x"):rep(3e5) end)
      return { 1 }
    ]]
    microtask.run()
    assert.same({ 3e5, 3e5 }, { realm.env.finalized, realm.env.completed })
    realm:close()
    for index = 1, 50000 do
      list[index] = index
    end
    assert.equal(_VERSION == "Lua 5.4", realm:stats().bytes > 800000)
  end)

  it("does not blame a realm for what the runtime keeps for all", function()
    local output = printed [[
      debug.sethook() -- What a coverage tool's hook keeps would count against the realm.
      local realm = Realm.new { memoryLimitBytes = 1e5 }
      local gate, open = microtask.Promise.withResolvers()
      local function deep(n) return n > 0 and 1 + deep(n - 1) or 0 end
      local turn = realm:eval "return function() setTimeout(type, 0, 1):cancel() spawn(type, 1) end"
      for _ = 1, 5000 do
        realm:call(turn)
        microtask.setTimeout(type, 0, 1)
        microtask.spawn(function() deep(40) microtask.await(gate) end)
      end
      realm:eval "require 'microtask.testing' collectgarbage() collectgarbage()"
      print(realm:stats().bytes < 30000)
      open()
      microtask.run()
      print(#heard)
    ]]
    assert.equal("true\n0\n", output)
  end)

  it("does not blame a realm for the record of what coroutines have yielded in", function()
    local wrap, yield = require("microtask.coroutine").wrap, coroutine.yield
    local other <close> = Realm.new()
    local variable = microtask.AsyncLocal.new()
    local function yieldInLocal()
      variable:run(1, yield)
    end
    for _, pause in ipairs { other:bind(yield), yieldInLocal } do
      local kept = {}
      for index = 1, 2000 do
        kept[index] = wrap(pause)
        kept[index]()
      end
      -- One of these is the one that makes the record grow.
      for _ = 1, 10 do
        local realm <close> = newRealm({ pause = pause, kept = kept }, 64 * KB)
        realm:eval "for _ = 1, 10 do kept[#kept + 1] = coroutine.wrap(pause) kept[#kept]() end"
      end
      assert.equal(2100, #kept)
    end
  end)

  it("does not blame a realm for Lua's record of which threads have a hook", function()
    assert.equal(
      "2100\n",
      printed [[
        local kept = {}
        local function wait() microtask.await(kept[#kept]) end
        local function add() kept[#kept + 1] = Promise.withResolvers() microtask.spawn(wait) end
        debug.sethook(type, "l")
        for _ = 1, 2000 do add() end
        for _ = 1, 10 do
          local realm = Realm.new { memoryLimitBytes = 65536, globals = { add = add } }
          realm:eval "for _ = 1, 10 do add() end"
        end
        print(#kept)
      ]]
    )
  end)

  it("does not blame a realm for the record of all owned resources", function()
    assert.equal(
      "2100\n",
      printed [[
        local own, kept = require("microtask.lowlevel").own, {}
        for index = 1, 2000 do kept[index] = own({}, type) end
        for _ = 1, 10 do
          local realm = Realm.new { memoryLimitBytes = 65536, globals = { own = own, kept = kept } }
          realm:eval "for _ = 1, 10 do kept[#kept + 1] = own({}, type) end"
        end
        print(#kept)
      ]]
    )
  end)

  it("reaches a coroutine of Lua's own library", function()
    local output = printed [[
      local realm = Realm.new { memoryLimitBytes = 1e5, globals = { wrap = coroutine.wrap } }
      local leak = "wrap(function() while true do list = { list } end end)()"
      print(select(2, pcall(realm.eval, realm, leak)).name, #heard)
    ]]
    assert.equal("MemoryError\t0\n", output)
  end)

  it("sets no hook until it must", function()
    assert.equal(
      "nil\n",
      printed [[
      debug.sethook()
      print(Realm.new({ memoryLimitBytes = 1e5 }):eval [=[
        for _ = 1, 1e5 do local _ = {} end
        return (debug.gethook())
      ]=])
    ]]
    )
  end)

  it("may be too small for the realm to start, and then nothing is left", function()
    local globals = setmetatable({ { token = {} } }, { __mode = "v" })
    for _, limit in ipairs { 0, 1000 } do
      local _, reason = pcall(newRealm, globals[1], limit)
      assert.equal("MemoryError", reason.name)
      contains(reason, "to start")
    end
    collect()
    assert.is_nil(globals[1])
  end)

  it("must be a number that is not negative", function()
    for _, limit in ipairs { -1, 0 / 0, "5" } do
      support.raises("memoryLimitBytes", Realm.new, { memoryLimitBytes = limit })
    end
  end)

  it("counts anew for each of many realms, whose blocks outlive them #large", function()
    local kept = {}
    for index = 1, 1200 do
      local realm <close> = newRealm()
      assert.is_true(realm:stats().bytes < 20 * KB)
      kept[index % 300] = realm:eval "return ('x'):rep(30000)"
      assert.is_true(realm:stats().bytes > 30000)
    end
    assert.equal(299, #kept)
  end)
end)

describe("realm:stats", function()
  -- Lua 5.5 gives a growing table a new block.
  it("counts a block against its maker, whoever resizes or frees it #lua54", function()
    local realm <close> = newRealm({ hosts = { 1 } }, math.huge)
    local function kilobytes()
      collect()
      return realm:stats().bytes // KB
    end
    local before = kilobytes()
    local list = realm:eval "for i = 1, 4096 do hosts[i] = i end return { 1 }"
    assert.near(before, kilobytes(), 8)
    for index = 1, 8192 do
      list[index] = index
    end
    assert.near(before + 128, kilobytes(), 8)
    list = nil -- luacheck: ignore
    assert.near(before, kilobytes(), 8)
  end)

  it("has the calls and timers that are waiting, also after the close", function()
    local before = microtask.mainRealm:stats()
    local realm = Realm.new()
    realm:eval "spawn(await, sleep(1e9)) setInterval(print, 1e9) spawn(type, 1)"
    local own = microtask.spawn(await, microtask.sleep(0))
    local stats, main = realm:stats(), microtask.mainRealm:stats()
    assert.same({ timeMs = stats.timeMs, calls = 1, timers = 2 }, stats)
    assert.same({ before.calls + 1, before.timers + 1 }, { main.calls, main.timers })
    realm:close()
    await(own)
    stats = realm:stats()
    assert.same({ timeMs = stats.timeMs, calls = 0, timers = 0 }, stats)
  end)

  it("has the time that each realm has run, and not what it has waited", function()
    local inner = Realm.new()
    local outer = Realm.new { globals = { spin = support.spin, inner = inner } }
    local start, mainBefore = microtask.now(), microtask.mainRealm:stats().timeMs
    await(outer:eval "return spawn(function() spin(10) await(sleep(40)) inner:call(spin, 20) end)")
    local main = microtask.mainRealm:stats().timeMs - mainBefore
    local outerMs, innerMs = outer:stats().timeMs, inner:stats().timeMs
    assert.is_true(outerMs >= 9 and innerMs >= 19 and main >= 0)
    assert.is_true(outerMs + innerMs + main < microtask.now() - start)
  end)
end)
