local microtask = require "microtask"
local support = require "spec.support.init"

local await, contains = microtask.await, support.contains

local RUNAWAYS = {
  "while true do end",
  "while true do pcall(function() while true do end end) end",
  "local function f() while true do end end while true do xpcall(f, f) end",
  "while true do pcall(coroutine.wrap(function() while true do end end)) end",
  "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
  "spawn(coroutine.wrap(function() await(sleep(1)) while true do end end))",
  "spawn(coroutine.wrap(function() while true do pcall(await, nil) end end))",
  "local _ <close> = setmetatable({}, { __close = function() while true do end end })",
  "local function again() queueMicrotask(again) end again()",
  "local function again() Promise.resolve():andThen(again):catch(again) end again()",
  "local function again() nextTick(again) end again()",
  "spawn(function() while true do pcall(await, nil) end end)",
  "spawn(function() await(sleep(1)) while true do end end)",
  "setTimeout(function() while true do end end, 1)",
  "spawn(function() debug.sethook(os.clock, 'l') await(sleep(1)) while true do end end)",
  "table.sort({ 1, 2 }, function() while true do end end)",
  "local function f() await(1) spawn(f) end spawn(f)",
  "local function f(n) if n > 0 then spawn(f, n - 1) spawn(f, n - 1) end end f(60)",
  "local w = coroutine.wrap local function f(n) if n > 0 then w(f)(n-1) w(f)(n-1) end end f(40)",
  "spawn(function() while true do pcall(coroutine.yield) end end)",
  "xpcall(error, function() while true do end end)",
  "local function f() while true do end end xpcall(table.sort, f, { 1, 2 }, f)",
  "local function f(n) while n == 0 or f(n - 1) do end end xpcall(f, function() f(0) end, 300)",
  "local function f(n) while n == 0 or f(n - 1) do end end xpcall(f, function() f(0) end, 3000)",
}

describe("a realm's time limit", function()
  for _, source in ipairs(RUNAWAYS) do
    it("stops: " .. source, function()
      local heard <close> = support.heard "uncaughtError"
      local globals = { nextTick = microtask.nextTick }
      local realm <close> =
        microtask.Realm.new { name = "slow", timeLimitMs = 20, globals = globals }
      local bystander = microtask.spawn(await, microtask.sleep(1))
      local ok, reason = pcall(realm.eval, realm, source, "spin.lua")
      await(bystander)
      microtask.run()
      assert.equal(ok and 1 or 0, #heard)
      reason = ok and heard[1] or reason
      assert.equal("TimeoutError", reason.name)
      contains(reason, "realm 'slow' ran past its time limit")
      contains(reason, "[slow] spin.lua:1:")
      assert.equal(3, await(realm:eval "return spawn(function() return await(1) + 2 end)"))
    end)
  end

  it("stops a coroutine that was made outside the realm", function()
    local spin = require("microtask.coroutine").wrap(function()
      repeat
      until false
    end)
    local realm <close> = microtask.Realm.new { timeLimitMs = 20, globals = { spin = spin } }
    assert.equal("TimeoutError", select(2, pcall(realm.eval, realm, "spin()")).name)
  end)

  it("counts each task anew, and not the time spent waiting", function()
    local globals = { spin = support.spin }
    local realm = microtask.Realm.new { timeLimitMs = 400, globals = globals }
    local source =
      "return spawn(function() for _ = 1, 25 do spin(20) await(sleep(1)) end return 1 end)"
    assert.equal(1, await(realm:eval(source)))
  end)

  it("keeps counting while the realm is entered again through another", function()
    local realm = microtask.Realm.new { timeLimitMs = 20 }
    local other = microtask.Realm.new()
    realm.env.reenter = function()
      other:call(realm.call, realm, os.clock)
    end
    support.raises("time limit", realm.eval, realm, "while true do reenter() end")
  end)

  it("unwinds the calls whose jobs it drops", function()
    local _ <close> = support.heard "uncaughtError"
    local semaphore = microtask.Semaphore.new(1)
    local globals = { microtask = microtask, semaphore = semaphore }
    local realm = microtask.Realm.new { timeLimitMs = 20, globals = globals }
    local call, request = realm:eval [[
      local function stall() queueMicrotask(function() while true do end end) await(1) end
      local call = spawn(function()
        local _ <close> = await(semaphore:acquire())
        pcall(stall)
        wentOn = true
      end)
      return call, microtask.asyncGenerator(function() while true do await(1) end end)():next()
    ]]
    for _, outcome in ipairs(await(microtask.Promise.allSettled { call, request })) do
      assert.equal("TimeoutError", outcome.reason.name)
    end
    assert.is_nil(realm.env.wentOn)
    local _ <close> = await(semaphore:acquire())
  end)

  it("hides no other error behind an overrun", function()
    local heard <close> = support.heard "uncaughtError"
    local realm = microtask.Realm.new { timeLimitMs = 20 }
    local spinner = realm:eval "return async(function() while true do end end)"
    microtask.queueMicrotask(function()
      error("the host's own", 0)
    end)
    spinner():catch(type)
    microtask.run()
    assert.equal(2, #heard)
    assert.equal("the host's own", heard[2])
  end)

  it("keeps a debugger's hook running, in the realm's async calls too, and still stops", function()
    local printed = support.output [[
      local realm, seen = microtask.Realm.new { timeLimitMs = 50 }, {}
      debug.sethook(function(_, line)
        seen[debug.getinfo(2, "S").short_src .. line] = true
      end, "l")
      local text = "spawn(function()\n await(1)\n local _ = 1\n while true do end\n end)"
      print(select(2, pcall(realm.eval, realm, text, "a")).reason.name)
      print(seen["[realm] a3"])
    ]]
    assert.equal("TimeoutError\ntrue\n", printed)
  end)

  it("does not count the time that a debugger spends in its hook #slow", function()
    local printed = support.output [[
      local function pause()
        if debug.getinfo(2, "S").short_src == "[realm] a" then
          debug.sethook()
          local start = microtask.now()
          repeat until microtask.now() > start + 200
        end
      end
      local realm = microtask.Realm.new { timeLimitMs = 150, globals = { pause = pause } }
      local rest = "for _ = 1, 1e4 do end leave() for _ = 1, 1e4 do end return 'done'"
      function realm.env.leave() microtask.mainRealm:call(os.clock) end
      print(realm:eval("debug.sethook(pause, 'l')\n" .. rest, "a"))
      local hasPaused = false
      debug.sethook(function()
        if not hasPaused and debug.getinfo(2, "S").short_src == "[realm] b" then
          local start = microtask.now()
          repeat until microtask.now() > start + 200
          hasPaused = true
        end
      end, "l")
      print(realm:eval(rest, "b"), hasPaused)
    ]]
    assert.equal("done\ndone\ttrue\n", printed)
  end)

  it("does not count the time in a coroutine that a debugger's hook resumes #slow", function()
    local printed = support.output [[
      local realm, hasPaused = microtask.Realm.new { timeLimitMs = 150 }, false
      local talk = require("microtask.coroutine").wrap(function()
        local start = microtask.now()
        repeat until microtask.now() > start + 200
        for _ = 1, 1e3 do end
      end)
      debug.sethook(function()
        if not hasPaused and debug.getinfo(2, "S").short_src == "[realm] a" then
          hasPaused = true
          talk()
        end
      end, "l")
      print(realm:eval("for _ = 1, 1e3 do end return 'done'", "a"), hasPaused)
    ]]
    assert.equal("done\ttrue\n", printed)
  end)

  it("gives a debugger its hook back", function()
    local output = support.output [[
      debug.sethook(os.clock, "l")
      microtask.Realm.new({ timeLimitMs = 1000 }):eval "local x = 1"
      print(debug.gethook() == os.clock)
    ]]
    assert.equal("true\n", output)
  end)

  it("names itself to a __close under xpcall, and spares the host's message handler", function()
    local log, note = support.journal()
    local guard = support.defer(table.insert)
    local realm = microtask.Realm.new { timeLimitMs = 20, globals = { guard = guard } }
    local source = "xpcall(function() local _ <close> = guard while true do end end, print)"
    xpcall(realm.eval, function(reason)
      note(reason.name)
    end, realm, source)
    assert.equal("TimeoutError", guard[1].name)
    assert.same({ "TimeoutError" }, log)
  end)

  it("must be a positive number", function()
    for _, limit in ipairs { 0, -1, 0 / 0, "5" } do
      support.raises("timeLimitMs", microtask.Realm.new, { timeLimitMs = limit })
    end
  end)
end)

describe("what a realm has received, but has not been given yet", function()
  local function newRealm()
    local globals = { sem = microtask.Semaphore.new(1), ch = microtask.Channel.new(2) }
    globals.Channel = microtask.Channel
    globals.ch:send "first"
    globals.ch:send "second"
    return microtask.Realm.new { timeLimitMs = 10, globals = globals }, globals.sem, globals.ch
  end

  local function assertNothingIsLost(sem, ch)
    assert.equal("fulfilled", (sem:acquire():status()))
    assert.same({ "first", "second" }, { await(ch:receive()), (await(ch:receive())) })
  end

  for _, taker in ipairs {
    "spawn(function() local _ <close> = await(sem:acquire()) end)",
    "spawn(function() await(ch:receive()) end)",
    "for _ = 1, 2 do spawn(function() await(ch:receive()) end) end",
    "spawn(function() await(Channel.select { ch }) end)",
    "sem:acquire():andThen(function() end) ch:receive():andThen(function() end)",
  } do
    it("goes back at its time limit: " .. taker, function()
      local realm, sem, ch = newRealm()
      support.raises("time limit", realm.eval, realm, taker .. " while true do end")
      assertNothingIsLost(sem, ch)
    end)
  end

  it("is not also given to whoever still holds its promise", function()
    local realm, sem, ch = newRealm()
    pcall(realm.eval, realm, "p = sem:acquire() p:andThen(function() end) while true do end")
    local held = realm.env.p
    assert.equal("rejected", (held:status()))
    for _, promise in ipairs { held, microtask.spawn(await, held), held:andThen(type) } do
      assert.equal("AbortError", support.reasonOf(promise).name)
    end
    assertNothingIsLost(sem, ch)
  end)

  it("goes back when it is closed", function()
    local realm, sem, ch = newRealm()
    local guard = microtask.defaultQueue:suppress()
    realm:eval "sem:acquire():andThen(function() end) ch:receive():andThen(function() end)"
    realm:close()
    guard:close()
    microtask.run()
    assertNothingIsLost(sem, ch)
  end)

  it("is not lost wherever the limit falls in a loop that takes permits #large", function()
    local _ <close> = support.heard "uncaughtError"
    local sem = microtask.Semaphore.new(1)
    local realm = microtask.Realm.new { timeLimitMs = 0.2, globals = { sem = sem } }
    for padding = 1, 300 do
      local source =
        "spawn(function() %s while true do local _ <close> = await(sem:acquire()) end end)"
      pcall(realm.eval, realm, source:format(("_ = 1 "):rep(padding)))
      microtask.run()
      select(2, sem:acquire():status()):close()
    end
  end)
end)
