-- Who hears of a failure, what they are told, and in which context.
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local support = require "spec.support.init"

local Promise, Realm, await, run, sleep, spawn =
  microtask.Promise,
  microtask.Realm,
  microtask.await,
  microtask.run,
  microtask.sleep,
  microtask.spawn
local contains, lacks, raises = support.contains, support.lacks, support.raises

local id = microtask.AsyncLocal.new "none"

--- Records the arguments of each event, and `id`, for as long as the result is open.
local function record(event)
  local events = {}
  local remove = microtask.on(event, function(...)
    events[#events + 1] = { id = id:get(), isCancelled = microtask.isCancelled(), ... }
  end)
  return setmetatable(events, { __close = remove })
end

local function suppress(failed)
  pcall(await, failed)
  microtask.reportSuppressed(failed)
end

describe("a failure's listener", function()
  it("gets the text that stderr would have had", function()
    local source = [[
      if %s then microtask.on("suppressedError", function(_, text) print(text) end) end
      local failed = microtask.spawn(function() error "lost" end)
      pcall(await, failed)
      microtask.reportSuppressed(failed)
    ]]
    local text = support.output(source:format(true))
    contains(text, "script.lua:2: lost\nstack traceback:")
    assert.equal(support.script(source:format(false)).stderr, text)
  end)

  it("gets an uncaught error's realm and traceback", function()
    local function fail()
      error "late"
    end
    microtask.setImmediate(fail)
    local unheard = raises("late", run)
    local events <close> = record "uncaughtError"
    microtask.setImmediate(fail)
    run()
    assert.equal(microtask.mainRealm, events[1][2])
    assert.equal(unheard.message, events[1][3])
    contains(events[1][3], "stack traceback:")
  end)

  it("has the locals of the code that first raised the reason", function()
    local function fail()
      return id:run("inner", error, "no")
    end
    local function relay()
      await(id:run("middle", spawn, function()
        await(sleep(1))
        fail()
      end))
    end
    local uncaught <close> = record "uncaughtError"
    local unhandled <close> = record "unhandledRejection"
    local suppressed <close> = record "suppressedError"
    id:run("outer", microtask.setImmediate, function()
      fail()
    end)
    id:run("outer", spawn, relay)
    suppress(id:run("outer", spawn, relay))
    local _, _, reject = id:run("maker", Promise.withResolvers)
    id:run("rejecter", reject, "no")
    run()
    assert.same(
      { "inner", "inner", "rejecter", "inner", "none" },
      { uncaught[1].id, unhandled[1].id, unhandled[2].id, suppressed[1].id, id:get() }
    )
  end)

  it("has the locals of whoever began the work, when the library fails it", function()
    local events <close> = record "unhandledRejection"
    local work, _, reject = id:run("reader", Promise.withResolvers)
    microtask.setImmediate(reject, "broken")
    work:andThen(type)
    run()
    id:run("timed", microtask.timeout, 1, sleep, 60000):andThen(type)
    run()
    assert.same({ "reader", "timed" }, { events[1].id, events[2].id })
  end)

  it("runs outside the scope that the failure has cancelled", function()
    local events <close> = record "suppressedError"
    support.reasonOf(microtask.timeout(1, function()
      return microtask.cancellable(function()
        return error
      end)
    end))
    support.reasonOf(microtask.timeout(1, microtask.group, function(group)
      for _ = 1, 2 do
        group:spawn(function()
          error(tostring(pcall(await, sleep(60000))))
        end)
      end
    end))
    assert.same({ false, false }, { events[1].isCancelled, events[2].isCancelled })
  end)

  it("does not hear for ever of its own work's failure", function()
    local count = 0
    local _ <close> = support.defer(microtask.on("suppressedError", function()
      count = count + 1
      return count < 5 and Promise.reject "the log is full"
    end))
    lowlevel.captureContext(true)(Promise.reject, "stray")
    raises("the log is full", run)
    assert.equal(1, count)
  end)
end)

describe("a scope's label", function()
  local request = setmetatable({}, {
    __tostring = function()
      return "GET /x"
    end,
  })
  local function serve(handler)
    return lowlevel.captureContext(true)(lowlevel.spawnInScope, function()
      assert.equal(lowlevel.labelScope(request), microtask.CancelScope.current())
      handler()
    end)
  end

  it("is in the report of each failure of work that began there", function()
    local events <close> = record "suppressedError"
    local foreign = spawn(error, "from elsewhere")
    suppress(serve(function()
      foreign:andThen(type)
      Promise.reject "stray"
      microtask.detach(error, "detached")
      microtask.timeout(1, sleep, 60000)
      id:run("other", microtask.group, function(group)
        group:spawn(error, "grouped")
      end)
      microtask.setTimeout(Promise.reject, 5, "later")
      error "its own"
    end))
    run()
    assert.equal(7, #events)
    for _, event in ipairs(events) do
      assert.equal(1, select(2, event[2]:gsub("\nduring GET /x", "")))
    end
    suppress(spawn(error, "outside"))
    lacks(events[8][2], "GET")
  end)

  it("is in a promise's traceback and an uncaught error's", function()
    local uncaught <close> = record "uncaughtError"
    local unhandled <close> = record "unhandledRejection"
    serve(function()
      Promise.reject "stray"
      microtask.setImmediate(error, "late")
    end)
    run()
    contains(unhandled[1][2]:traceback(), "during GET /x")
    contains(uncaught[1][3], "during GET /x")
  end)

  it("needs a scope", function()
    raises("no scope to label", lowlevel.labelScope, "x")
  end)
end)

describe("a realm's listeners", function()
  local FAIL = {
    unhandledRejection = "Promise.reject(...)",
    uncaughtError = "setImmediate(error, ..., 0)",
    suppressedError = [[
      local failed = Promise.reject(...)
      failed:catch(type)
      microtask.reportSuppressed(failed)
    ]],
  }

  local function newRealm(options)
    options = options or {}
    options.globals = { microtask = microtask }
    return Realm.new(options)
  end

  local function listen(realm, event, wrap)
    local log, note = support.journal()
    realm:call(microtask.on, event, wrap and wrap(note) or note)
    return log
  end

  for event, source in pairs(FAIL) do
    it("hear " .. event .. " only for it and the realms that it has made", function()
      local parent <close> = newRealm()
      local other <close> = newRealm()
      local child = parent:call(newRealm)
      local main <close> = support.heard(event)
      local logs = { listen(parent, event), listen(child, event), listen(other, event) }
      load(source, "host", "t", other.env) "host"
      run()
      for _, case in ipairs { { parent, "parent" }, { child, "child" }, { other, "other" } } do
        case[1]:call(case[1]:load(source), case[2])
        run()
      end
      assert.same({ { "parent", "child" }, { "child" }, { "other" } }, logs)
      assert.same({ "host", "parent", "child", "other" }, main)
    end)
  end

  it("are told which realm a rejection is from", function()
    local plugin <close> = newRealm()
    local events <close> = record "unhandledRejection"
    spawn(plugin:load "error {}")
    Promise.reject "host"
    run()
    assert.equal(plugin, events[1][3])
    assert.equal(microtask.mainRealm, events[2][3])
  end)

  it("leave the host's failures as if nobody listened", function()
    local plugin <close> = newRealm()
    local function asHost(note)
      return microtask.mainRealm:bind(note)
    end
    local logs = { listen(plugin, "unhandledRejection", asHost), listen(plugin, "uncaughtError") }
    microtask.on("unhandledRejection", plugin:eval "return function() end")
    Promise.reject "rejected"
    plugin:eval "return 'a checkpoint by hand leaves it for the loop'"
    raises("unhandled rejection: rejected", run)
    microtask.setImmediate(error, "raised")
    raises("raised", run)
    assert.same({ {}, {} }, logs)
    contains(
      support.script([[
        microtask.Realm.new():call(microtask.on, "suppressedError", type)
        require("microtask.lowlevel").captureContext(true)(Promise.reject, "contained")
        microtask.run()
      ]]).stderr,
      "suppressed error: contained"
    )
  end)

  it("do not hear that the host has handled a rejection late", function()
    local plugin <close> = newRealm()
    local log = listen(plugin, "rejectionHandled")
    local _ <close> = support.heard "unhandledRejection"
    local hosts, own = Promise.reject "host", plugin:eval "return Promise.reject 'own'"
    run()
    hosts:catch(type)
    own:catch(type)
    run()
    assert.same({ own }, log)
  end)

  it("do not hear of the host's abort listener that they have set off", function()
    local plugin <close> = newRealm()
    local log = listen(plugin, "unhandledRejection")
    local controller = microtask.AbortController.new()
    controller.signal:onAbort(error)
    plugin:call(controller.abort, controller, "stop")
    raises("stop", run)
    assert.same({}, log)
  end)

  it("hear once, in the next step, of a stop in a call that the top level has started", function()
    local plugin <close> = newRealm { timeLimitMs = 5 }
    local uncaught <close> = record "uncaughtError"
    local unhandled <close> = record "unhandledRejection"
    spawn(plugin:load "while true do end")
    microtask.step()
    assert.same({ 1, 0 }, { #uncaught, #unhandled })
    assert.equal(plugin, uncaught[1][2])
    await(sleep(1))
    assert.same({ 1, 0 }, { #uncaught, #unhandled })
  end)

  it("cannot swallow its being stopped, which its maker hears of", function()
    local parent <close> = newRealm()
    local plugin = parent:call(newRealm, { timeLimitMs = 50 })
    local own = listen(plugin, "uncaughtError")
    local spin = plugin:load "while true do end"
    microtask.setImmediate(spin)
    raises("time limit", run)
    local makers, main <close> = listen(parent, "uncaughtError"), record "uncaughtError"
    spawn(spin)
    microtask.queueMicrotask(os.clock)
    run()
    assert.same({ 0, "TimeoutError" }, { #own, makers[1].name })
    assert.equal(plugin, main[1][2])
  end)

  it("pass their own failure on to its maker", function()
    local plugin <close> = newRealm()
    local main <close> = support.heard "uncaughtError"
    plugin:eval [[
      microtask.on("uncaughtError", function() error("second", 0) end)
      setImmediate(error, "first", 0)
    ]]
    run()
    assert.same({ "first", "second" }, main)
  end)
end)
