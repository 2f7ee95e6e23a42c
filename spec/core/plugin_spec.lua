-- Realms as a host of plug-ins uses them: with modules of their own, and closed without a trace.
local microtask = require "microtask"
local support = require "spec.support.init"

local Promise, Realm, await, run =
  microtask.Promise, microtask.Realm, microtask.await, microtask.run
local contains, raises = support.contains, support.raises

local directory, log, note

local function newPlugin(name, files)
  for file, text in pairs(files or {}) do
    directory.write(name .. "_" .. file, text)
  end
  return Realm.new {
    name = name,
    path = ("%s/%s_?.lua"):format(directory.path, name),
    globals = { note = note, microtask = microtask },
  }
end

before_each(function()
  directory = support.directory()
  log, note = support.journal()
end)

after_each(function()
  local _ <close> = directory
end)

describe("a realm with a path", function()
  it("has modules of its own, which see its globals and are loaded once", function()
    local source = "note(...) count = (count or 0) + 1 return { owner = %q }"
    local a <close> = newPlugin("a", { ["util.lua"] = source:format "a" })
    local b <close> = newPlugin("b", { ["util.lua"] = source:format "b" })
    local script = "return require('util').owner, require 'util' == package.loaded.util, count"
    assert.same({ "a", true, 1 }, { a:eval(script) })
    assert.same({ "b", true, 1 }, { b:eval(script) })
    assert.same({ { "util", "util" } }, { log, package.loaded.util, rawget(_G, "count") })
    assert.equal(2, a:eval "package.loaded.util = nil require 'util' return count")
  end)

  it("gives what Lua's require would", function()
    local plugin <close> = newPlugin("p", {
      ["empty.lua"] = "",
      ["early.lua"] = "package.loaded[...] = 7",
      ["saved.lua"] = "\239\187\191#!/usr/bin/lua\r\nreturn select(2, ...)",
      ["modern.alua"] = "return async function() return await 5 end",
    })
    local path = directory.path .. "/p_saved.lua"
    assert.same({ true, 7, path, path }, {
      plugin:eval "return require 'empty', require 'early', require 'saved'",
    })
    assert.equal(5, await(plugin:eval "return require 'modern'()"))
    assert.equal("x", plugin:eval "package.preload.x = tostring return (require 'x')")
    assert.is_true(plugin:eval "return require 'string' == string and require '_G' == _G")
    assert.equal(plugin.env, plugin.env.dofile(directory.write("env.lua", "return _G")))
  end)

  it("names the cause when a module cannot be loaded", function()
    local plugin <close> = newPlugin("p", {
      ["bad.lua"] = "x = = 1",
      ["fails.lua"] = "\nerror 'boom'",
      ["loop.lua"] = "require 'loop'",
    })
    local missing =
      raises("[p] main:1: module 'no' not", plugin.eval, plugin, "require 'no'", "main")
    contains(missing, "p_no.lua'")
    contains(missing, select(2, package.searchpath("no", package.path)))
    raises("error loading module 'bad'", plugin.env.require, "bad")
    for _ = 1, 2 do
      raises("fails.lua:2: boom", plugin.env.require, "fails")
    end
    raises("'loop' is required again while it is loading", plugin.env.require, "loop")
    raises("bad argument #1 to 'require'", plugin.env.require)
    raises("cannot open", plugin.env.dofile, directory.path .. "/none.lua")
    raises("option 'path'", Realm.new, { path = true })
  end)

  it("takes any other name from the host, which that module then belongs to", function()
    local _ <close> = support.defer(function()
      package.preload.shared, package.loaded.shared, package.preload.broken = nil, nil, nil
    end)
    function package.preload.shared()
      return { loaded = microtask.sleep(1) }
    end
    package.preload.broken = load "error 'it is broken'"
    local plugin = newPlugin "p"
    local shared = plugin:eval "return (require 'shared')"
    raises("it is broken", plugin.env.require, "broken")
    plugin:close()
    assert.equal(require "shared", shared)
    await(shared.loaded)
  end)
end)

describe("a realm's listener", function()
  it("is stopped at the realm's time limit", function()
    local plugin <close> = Realm.new { timeLimitMs = 10 }
    local failures <close> = support.heard "uncaughtError"
    plugin:eval "require('microtask').on('unhandledRejection', function() while true do end end)"
    plugin:eval "setImmediate(Promise.reject, 'its own')"
    run()
    assert.equal("TimeoutError", failures[1].name)
    assert.equal(1, plugin:eval "return 1")
  end)
end)

describe("closing a realm", function()
  it("removes its listeners, so that the host hears of its own failures", function()
    local plugin = newPlugin "p"
    plugin:eval [[
      microtask.on("unhandledRejection", function() note "own" end)
      microtask.on("uncaughtError", note)
      function listen() microtask.on("unhandledRejection", function() note "called" end) end
    ]]
    plugin.env.listen()
    plugin:close()
    Promise.reject "the host's"
    raises("the host's", run)
    microtask.queueMicrotask(error)
    raises("UncaughtError", run)
    assert.same({}, log)
  end)

  it("removes its hooks, and its listeners on the host's queues and signals", function()
    local plugin, controller = newPlugin "p", microtask.AbortController.new()
    plugin.env.signal = controller.signal
    plugin:eval [[
      microtask.promiseHooks { init = note, settled = note, before = note, after = note }
      microtask.defaultQueue:onCompleted(note)
      signal:onAbort(note)
      require("microtask.testing").virtualClock()
    ]]
    plugin:close()
    local count = #log
    controller:abort()
    await(microtask.sleep(1))
    assert.equal(count, #log)
    assert.not_equal(0, microtask.now() % 1)
  end)

  it("removes what its clean-up adds, and nothing of the host's or another's", function()
    local a, b = newPlugin "a", newPlugin "b"
    local heard <close> = support.heard "unhandledRejection"
    local listen = "microtask.on('unhandledRejection', function() note %q end)"
    a:eval(("spawn(function() pcall(await, sleep(1e5)) %s end)"):format(listen:format "a"))
    b:eval(listen:format "b")
    a:close()
    run()
    b:eval "Promise.reject 'one'"
    run()
    b:close()
    assert.same({ { "b" }, "one" }, { log, heard[1] })
  end)

  it("ends what its listeners have started, and spares what the host's have", function()
    local plugin, removeLater = newPlugin "p", nil
    local _ <close> = support.defer(microtask.on("uncaughtError", function(_, realm)
      removeLater = microtask.on("beforeExit", note.later "the host's")
      realm:close()
    end))
    plugin:eval [[
      microtask.on("unhandledRejection", function() setInterval(note, 20, "tick") end)
      microtask.on("uncaughtError", function() note "too late" end)
      setTimeout(error, 5)
      Promise.reject "its own"
    ]]
    run()
    removeLater()
    assert.same({ "the host's" }, log)
  end)

  it("tells its listeners only of the scopes that it really cancels", function()
    local plugin, scope = newPlugin "p", microtask.CancelScope.new()
    plugin.env.signal = await(scope:spawn(microtask.currentSignal))
    plugin:eval [[
      function listen() signal:onAbort(function() note "the host's" end) end
      listen()
      microtask.group(function()
        microtask.currentSignal():onAbort(function() note "own" end)
        await(sleep(1e5))
      end)
    ]]
    plugin.env.listen()
    plugin:close()
    scope:cancel()
    scope:finish(Promise.resolve())
    run()
    assert.same({ "own" }, log)
  end)

  it("closes the realms and the guards that it has made", function()
    local _ <close> = require("microtask.testing").virtualClock()
    local plugin = newPlugin "p"
    plugin:eval [[
      microtask.Realm.new():eval "setInterval(error, 1)"
      guard = microtask.defaultQueue:suppress()
    ]]
    plugin:close()
    await(microtask.sleep(5))
    assert.same({}, microtask.inspect())
  end)

  it(
    "lets go of it, although it has raced a promise and watched an object of the host's",
    function()
      local forever, plugin = support.never(), newPlugin "p"
      local realms = setmetatable({ plugin }, { __mode = "v" })
      plugin.env.forever = forever
      plugin:eval [[
      microtask.FinalizationRegistry.new(function() note(forever) end):register(forever, 1)
      spawn(function() await(Promise.race { forever, sleep(1e6) }) end)
    ]]
      plugin = plugin:close()
      run()
      support.kilobytes()
      assert.same({ nil, nil, "pending" }, { plugin, realms[1], forever:status() })
    end
  )

  it("keeps memory flat over 10,000 reloads #large", function()
    local files = {
      ["init.lua"] = [[local state = ("x"):rep(1000)
        microtask.on("longTask", function() return state end)
        microtask.promiseHooks { after = type }
        setInterval(type, 1000, state)
        spawn(function() await(forever) end)]],
    }
    newPlugin("p", files):close()
    local forever, sizes = support.never(), {}
    for round = 1, 2 do
      for _ = 1, 5000 do
        local plugin = newPlugin "p"
        plugin.env.forever = forever
        plugin:eval "require 'init'"
        plugin:close()
      end
      run()
      sizes[round] = support.kilobytes()
    end
    assert.is_true(sizes[2] - sizes[1] < 500, sizes[2] - sizes[1])
  end)
end)
