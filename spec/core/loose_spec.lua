-- In the command's own scope, the calls that nothing can resume are freed if no program could tell.
local microtask = require "microtask"
local support = require "spec.support.init"

local Channel, Promise, await, spawn =
  microtask.Channel, microtask.Promise, microtask.await, microtask.spawn
local core = require "microtask.core"
local never = support.never

local scope, ended, log, note

--- Runs a function as the command runs its script.
local function script(fn)
  core.runner.callInScope(scope, fn)
  microtask.run()
  support.kilobytes()
end

--- Does what Ctrl-C does.
local function interrupt()
  scope:cancel "stopped"
  scope:finish(Promise.resolve())
  await(ended)
end

before_each(function()
  scope, ended = core.command.newHiddenScope()
  log, note = support.journal()
end)

describe("a call that nothing can resume", function()
  local function waitForever()
    await(never())
  end

  for name, start in pairs {
    ["awaits a dropped promise"] = function()
      return spawn(waitForever)
    end,
    ["does so after a wait that a collection has seen"] = function()
      collectgarbage "step"
      return spawn(function()
        await(microtask.nextTurn())
        waitForever()
      end)
    end,
    ["does so in a wrapped coroutine"] = function()
      return spawn(require("microtask.coroutine").wrap(waitForever))
    end,
    ["has returned one"] = function()
      return spawn(never)
    end,
    ["has an AsyncLocal's value"] = function()
      return spawn(microtask.AsyncLocal.new().run, microtask.AsyncLocal.new(), 1, waitForever)
    end,
    ["has outlived an inner scope"] = function()
      local call
      await(microtask.group(function()
        call = spawn(waitForever)
      end))
      return call
    end,
    ["loops over a dropped channel"] = function()
      return spawn(function()
        local channel = Channel.new()
        for item in microtask.each(channel) do
          note(item)
        end
      end)
    end,
  } do
    it("is freed if it " .. name, function()
      local calls = setmetatable({}, { __mode = "k" })
      script(function()
        for _ = 1, 100 do
          calls[start()] = true
        end
      end)
      assert.is_nil(next(calls))
      interrupt()
    end)
  end

  it("still unwinds if a program could tell", function()
    script(function()
      spawn(function()
        local _ <close> = support.defer(note.later "close")
        waitForever()
      end)
      spawn(function()
        pcall(waitForever)
        note "pcall"
      end)
      spawn(function()
        xpcall(waitForever, note.later "xpcall")
      end)
      spawn(waitForever):catch(note.later "handler")
      Channel.new():receive():catch(note.later "receive")
      spawn(function()
        local _ <close> = support.defer(function()
          local _ <close> = support.defer(note.later "nested")
          waitForever()
        end)
      end)
    end)
    interrupt()
    assert.same({ "close", "pcall", "xpcall", "receive", "nested", "handler" }, log)
  end)

  it("still unwinds if a program could tell by way of a coroutine", function()
    local coroutine = require "microtask.coroutine"
    script(function()
      spawn(coroutine.wrap(function()
        local _ <close> = support.defer(note.later "close")
        coroutine.wrap(waitForever)()
      end))
      spawn(function()
        coroutine.resume(coroutine.create(waitForever))
        note "resume"
      end)
    end)
    interrupt()
    assert.same({ "close", "resume" }, log)
  end)

  it("still unwinds if that has become so since a collection", function()
    script(function()
      local gate, open = Promise.withResolvers()
      spawn(function()
        await(gate)
        local _ <close> = support.defer(note.later "close")
        waitForever()
      end)
      local call, receiving = spawn(waitForever), Channel.new():receive()
      spawn(await, receiving)
      support.kilobytes()
      open()
      call:catch(note.later "handler")
      receiving:catch(note.later "receive")
    end)
    interrupt()
    assert.same({ "close", "receive", "handler" }, log)
  end)
end)

describe("a call that something can resume", function()
  it("goes on, is listed, and is cancelled", function()
    local channel, calls = Channel.new(), {}
    script(function()
      for index = 1, 100 do
        calls[index] = spawn(function()
          note(await(channel:receive()))
        end)
      end
    end)
    assert.equal(100, #microtask.inspect())
    await(channel:send "first")
    interrupt()
    assert.is_false(channel:trySend "second")
    assert.same({ { "first" }, "rejected", "stopped" }, { log, calls[100]:status() })
  end)

  it("keeps the listeners of the scope that it has outlived", function()
    local gate = never()
    script(function()
      microtask.group(function()
        microtask.currentSignal():onAbort(note)
        spawn(await, gate)
      end)
    end)
    interrupt()
    assert.same({ "stopped" }, log)
  end)
end)

describe("the command", function()
  it("does not grow with the calls that await dropped promises #large", function()
    local result = support.shell(support.command .. " -e " .. support.quote [[
      local function kilobytesAfter(count)
        for _ = 1, count do
          spawn(function() await((Promise.withResolvers())) end)
        end
        for _ = 1, 3 do collectgarbage() end
        return collectgarbage "count"
      end
      local few = kilobytesAfter(2000)
      print(kilobytesAfter(20000) < 2 * few)
    ]])
    assert.same({ "true\n", "" }, { result.stdout, result.stderr })
  end)
end)
