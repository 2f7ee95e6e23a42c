local json = require "dkjson"
local microtask = require "microtask"
local support = require "spec.support.init"
local trace = require "microtask.trace"
local traces = require "spec.support.traces"

local contains, run = support.contains, traces.run

local SAVE =
  [[ recording:stop() recording:save "t.html" recording:save "t.json" recording:save "t.txt"]]

describe("a timeline #unix", function()
  it("names calls, and puts each under the one that started it", function()
    local calls = run([[
      local function byTimer() end
      local byHandler = async(function() end)
      local module = {}
      function module.byMap() await(sleep(1)) end
      await(microtask.named("job", function()
        setTimeout(function() spawn(byTimer) end, 1)
        await(Promise.all { sleep(2):andThen(function() byHandler() end) })
        await(microtask.map({ 1 }, module.byMap))
        await(microtask.timeout(1e4, function() end))
      end))]]).calls
    local parents = {}
    for _, call in ipairs(calls) do
      parents[call.name] = call.parent and call.parent.name or false
    end
    assert.same({
      ["the top level"] = false,
      job = "the top level",
      ["the timer's function at main.lua:6"] = "job",
      ["byTimer (main.lua:1)"] = "job",
      ["the callback at main.lua:7"] = "job",
      ["byHandler (main.lua:2)"] = "job",
      ["module.byMap (main.lua:4)"] = "job",
      ["the function at main.lua:9"] = "job",
    }, parents)
  end)

  it("names the use of a pool by its function, wherever that waits", function()
    local calls = run([[local pool = microtask.Pool.new { open = function() return {} end }
      local function nap() await(sleep(1)) end
      local function query()
        nap()
      end
      await(pool:use(query))
      await(pool:use(function() await(sleep(2)) end))
      local function dig(depth) if depth > 0 then dig(depth - 1) else nap() end end
      await(pool:use(function() dig(100) end))]]).calls
    assert.same({
      "query (main.lua:3)",
      "the function at main.lua:7",
      "the call that waits at main.lua:2",
    }, { table.unpack(calls["the top level"].waits, 1, 3) })
    assert.same({ "a timer of 2 ms" }, calls["the function at main.lua:7"].waits)
  end)

  it("says what each wait was for", function()
    local calls = run([[local named = microtask.named
      local semaphore, channel = microtask.Semaphore.new(1), microtask.Channel.new(0)
      local pool = microtask.Pool.new { size = 1, open = function() return {} end }
      local permit, deferred, resolve = await(semaphore:acquire()), Promise.withResolvers()
      local function nap(ms) await(sleep(ms)) end
      local clock <close> = require("microtask.testing").virtualClock()
      pool:use(function() await(sleep(9)) end)
      named("opener", function() await(sleep(5)) permit:close() channel:receive() resolve() end)
      await(Promise.all {
        named("timer", nap, 100),
        named("semaphore", function() await(semaphore:acquire()) end),
        named("channel", function() await(channel:send(1)) end),
        named("pool", function() await(pool:use(type)) end),
        named("call", function() await(spawn(nap, 1)) end),
        named("all", function() await(Promise.all { sleep(3), sleep(2) }) end),
        named("race", function() await(Promise.race { sleep(3), sleep(2) }) end),
        named("by hand", function() await(deferred) end),
        named("wrapped", function() await(Promise.new(function(ok) setTimeout(ok, 7) end)) end),
        named("chained", function() await(sleep(8):andThen(type):andThen(type)) end),
        named("returned", function() return sleep(4) end),
      })]]).calls
    for name, what in pairs {
      timer = "a timer of 100 ms",
      semaphore = "a semaphore",
      channel = "room in a channel",
      pool = "a resource of a pool",
      call = "nap (main.lua:5)",
      all = "all of 2 (a timer of 3 ms, a timer of 2 ms), of which a timer of 3 ms came last",
      race = "a race of 2 (a timer of 3 ms, a timer of 2 ms), of which a timer of 2 ms came first",
      ["by hand"] = "a promise made at main.lua:4, which opener settled",
      wrapped = "a timer of 7 ms",
      chained = "a timer of 8 ms",
      returned = "a timer of 4 ms",
    } do
      assert.same({ what }, calls[name].waits)
    end
    assert.equal("nap (main.lua:5)", calls.call.spans[2].awaited)
  end)

  it("shows a slow request among quick ones, and what it waited for", function()
    local recorded = run(
      [[local http, fetch = require "microtask.http", require "microtask.fetch"
      local worker = require "microtask.worker"
      local helper <close> = worker.spawn "helper"
      local server <close> = await(http.serve({ host = "127.0.0.1", port = 0 }, function(request)
        if request.path == "/item/3" then
          await(fetch(("http://%s/inner"):format(request.headers.host)))
          await(helper:call "resize")
          await(worker.run(function() end))
          await(require("microtask.fs").stat "main.lua")
        end
        return "ok"
      end))
      for n = 1, 4 do
        await(await(fetch(("http://127.0.0.1:%d/item/%d"):format(server.port, n))):text())
      end]],
      nil,
      { ["helper.lua"] = "return { resize = function() end }" }
    )
    local names = {}
    for _, call in ipairs(recorded.calls) do
      names[#names + 1] = call.name
      assert.is_nil(call.parent)
    end
    assert.same(
      { "the top level", "GET /item/1", "GET /item/2", "GET /item/3", "GET /inner", "GET /item/4" },
      names
    )
    local waits = recorded.calls["GET /item/3"].waits
    assert.matches("^a fetch of GET http://127.0.0.1:%d+/inner$", waits[1])
    assert.same({
      "a call of resize in the worker 'helper'",
      "a run of the function at main.lua:8 in a worker",
      "I/O to stat main.lua",
    }, { table.unpack(waits, 2) })
    for _, step in pairs(recorded.steps) do
      assert.is_falsy(step.kind == "io" and step.step == "task" and step.text:find "library")
    end
  end)

  it("tells running from being ready while other code runs", function()
    local calls = run([[
      setTimeout(function()
        local start = microtask.now()
        while microtask.now() - start < 60 do end
      end, 0)
      microtask.named("victim", function() await(sleep(20)) end)]]).calls
    assert.is_true(calls["the timer's function at main.lua:1"].ms.running >= 59)
    assert.is_true(calls.victim.ms.waiting <= 20.001)
    assert.is_true(calls.victim.ms.ready >= 30)
  end)

  it("gives each outcome", function()
    local calls = run(
      [[local named = microtask.named
      named("good", type, 1)
      named("bad", error, "x"):catch(type)
      named("stuck", await, (Promise.withResolvers()))
      clearTimeout(setTimeout(function() end, 1))
      local _ <close> = setmetatable({}, { __close = microtask.on("uncaughtError", type) })
      setTimeout(function() error "x" end, 1)
      queueMicrotask(function() error "x" end)
      pcall(await, microtask.timeout(3, function() await(named("cut", await, sleep(1e5))) end))]]
    ).calls
    for name, outcome in pairs {
      good = "fulfilled",
      bad = "rejected",
      stuck = "unfinished",
      cut = "cancelled",
      ["the timer's function at main.lua:5"] = "cancelled",
      ["the timer's function at main.lua:7"] = "rejected",
      ["the callback at main.lua:8"] = "rejected",
      ["the top level"] = "fulfilled",
    } do
      assert.same({ name, outcome }, { name, calls[name].outcome })
    end
  end)

  it("counts the time that a virtual clock skips, under explore too", function()
    local body = [[await(microtask.named("hour", function() await(sleep(3600000)) end))]]
    for _, recorded in ipairs {
      run([[local _ <close> = require("microtask.testing").virtualClock() ]] .. body),
      run(
        ([[require("microtask.testing").explore(function() %s end, { trace = "t.html" })]]):format(
          body
        ),
        ""
      ),
    } do
      local ms = recorded.calls.hour.ms.waiting
      assert.is_true(ms >= 3599999 and ms <= 3600001, ms)
    end
  end)

  it("keeps the calls that began before the oldest event", function()
    local calls = run(
      [[await(microtask.named("outer", function()
        for _ = 1, 200 do await(spawn(function() await(nil) end)) end
      end))
      microtask.named("late", type, 1)]],
      "--trace=t.html --trace-limit=60"
    ).calls
    assert.same({ 0, "the top level" }, { calls.outer.start, calls.outer.parent.name })
    assert.equal("outer", calls["the top level"].waits[1])
    assert.equal("outer", calls["the function at main.lua:2"].parent.name)
    assert.is_true(#calls < 12)
  end)

  it("may begin in a route of a running service", function()
    local calls = run([[local http, fetch = require "microtask.http", require "microtask.fetch"
      local gate, arrived, recording = microtask.Channel.new(), microtask.Channel.new()
      local function inner() await(gate:receive()) end
      local server <close> = await(http.serve({ host = "127.0.0.1", port = 0 }, function(request)
        if request.path == "/old" then
          arrived:send(1)
          await(spawn(inner))
        else
          recording = require("microtask.trace").start()
          await(spawn(function() await(sleep(1)) end))
        end
        return "ok"
      end))
      local url = "http://127.0.0.1:" .. server.port
      local old = fetch(url .. "/old")
      await(arrived:receive())
      await(fetch(url .. "/start"))
      gate:send(1)
      await(old)]] .. SAVE, "").calls
    assert.same({ 0, "fulfilled" }, { calls["GET /old"].start, calls["GET /old"].outcome })
    assert.same({ "inner (main.lua:3)" }, calls["GET /old"].waits)
    assert.equal("GET /old", calls["inner (main.lua:3)"].parent.name)
    assert.same({ "the function at main.lua:10" }, calls["GET /start"].waits)
  end)

  it("knows what the top level was awaiting when it began", function()
    local start = [[local recording
      local _ <close> = require("microtask.testing").virtualClock()
      microtask.named("old", function() await(sleep(900)) end)
      setTimeout(function() recording = require("microtask.trace").start() end, 1) ]]
    for _, wait in ipairs { "await(sleep(50))", "coroutine.wrap(await)(sleep(50))" } do
      local calls = run(start .. wait .. SAVE, "").calls
      assert.same({ "a timer of 50 ms" }, calls["the top level"].waits)
      assert.same({ "a timer" }, calls.old.waits)
    end
    local stop = ("setTimeout(function() %s end, 2) "):format(SAVE)
    assert.same({ "a timer" }, run(start .. stop .. "await(sleep(50))", "").calls[1].waits)
    assert.matches("^the loop", run(start .. stop .. "microtask.run()", "").calls[1].waits[1])
  end)

  it("has the same names and waits in the JSON", function()
    local recorded = run(
      [[local recording = require("microtask.trace").start()
      microtask.named("b", await, sleep(1))
      await(microtask.named("a", await, sleep(2)))
      recording:stop() recording:save "t.html" recording:save "t.json"]],
      ""
    )
    local threads = {}
    for _, event in ipairs(json.decode(recorded.others).traceEvents) do
      threads[event.name] = event.ph == "X" and event.tid or nil
    end
    assert.are_not.equal(assert(threads.a), assert(threads.b))
    assert.equal(threads.a, threads["waits for a timer of 2 ms"])
    assert.equal(threads.b, threads["waits for a timer of 1 ms"])
  end)
end)

describe("a recording", function()
  it("lets a call that nothing can resume be freed, and still lists it #unix", function()
    local recorded = run [[local calls = setmetatable({}, { __mode = "k" })
      local function forgotten() await((Promise.withResolvers())) end
      for _ = 1, 100 do calls[spawn(forgotten)] = true end
      for _ = 1, 4 do await(microtask.nextTurn()) collectgarbage() end
      print(next(calls))
      await((Promise.withResolvers()))]]
    assert.equal("nil\n", recorded.result.stdout)
    local wait = recorded.ending.waiting[2]
    assert.equal("forgotten (main.lua:2) waits for a promise made at main.lua:2", wait.title)
    assert.same({ 100, "main.lua:2" }, { wait.count, wait.frames[1].place })
    assert.equal("suspend", recorded.steps[wait.frames[1].step].step)
  end)

  for what, round in pairs {
    ["waits that never end"] = function()
      microtask.asyncGenerator(microtask.yield)():next()
    end,
    ["names of chunks"] = function(index)
      microtask.spawn(assert(load("", ("=%050d"):format(index))))
    end,
  } do
    it("does not grow with " .. what .. " #large", function()
      local _ <close> = trace.start { limit = 100 }
      local function kilobytesAfter(first, last)
        for index = first, last do
          round(index)
          microtask.run()
          if index % 250 == 0 then
            collectgarbage()
          end
        end
        return support.kilobytes()
      end
      local before = kilobytesAfter(1, 1000)
      local growth = kilobytesAfter(1001, 4000) - before
      assert.is_true(growth < 200, growth)
    end)
  end

  it("holds no value, promise or chain of calls, however long the run #large", function()
    local function keep(rounds)
      local before, weak = support.kilobytes(), setmetatable({}, { __mode = "v" })
      local recording <close> = trace.start { limit = 200 }
      local chain, done = microtask.Promise.resolve(1), nil
      local function again(left)
        -- A weak table stays as large as the garbage of one cycle has made it.
        if left % 250 == 0 then
          collectgarbage()
        end
        weak[1] = {}
        chain = microtask.Promise.all { chain:andThen(type), microtask.Promise.resolve(weak[1]) }
        chain = chain:andThen(type)
        microtask.await(microtask.nextTurn())
        done = left == 0 or microtask.setImmediate(microtask.named, "again", again, left - 1)
      end
      microtask.spawn(again, rounds)
      microtask.run()
      assert.is_true(done)
      local kilobytes = support.kilobytes() - before
      assert.is_nil(weak[1])
      contains(recording:text(), "again ends")
      return kilobytes
    end
    keep(100)
    local kilobytes = keep(5000)
    assert.is_true(kilobytes < 300, kilobytes)
  end)
end)
