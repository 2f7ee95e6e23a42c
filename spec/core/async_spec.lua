local microtask = require "microtask"
local support = require "spec.support.init"

local Promise, async, await = microtask.Promise, microtask.async, microtask.await
local spawn, run = microtask.spawn, microtask.run
local contains, defer, reasonOf = support.contains, support.defer, support.reasonOf

describe("an async function", function()
  it("runs at once, up to its first await", function()
    local log, note = support.journal()
    local work = async(function(name)
      note("before " .. name)
      await(1)
      note("after " .. name)
    end)
    work "a"
    work "b"
    run()
    assert.same({ "before a", "before b", "after a", "after b" }, log)
  end)

  it("succeeds when it returns nil and a message", function()
    assert.same({ nil, "why" }, { await(spawn(function()
      return await(nil, "why")
    end)) })
  end)

  it("passes a reason through three calls unchanged", function()
    local promise = Promise.reject "timeout"
    for _ = 1, 3 do
      promise = spawn(await, promise)
    end
    assert.equal("timeout", reasonOf(promise))
  end)

  it("can set a global, 5,000 times over", function()
    local output = support.output [[
      local bump = async(function() await() count = (count or 0) + 1 end)
      for _ = 1, 5000 do bump() end
      microtask.run()
      print(count)
    ]]
    assert.equal("5000\n", output)
  end)

  it("can await under pcall, in an iterator and in a metamethod", function()
    local lazy = setmetatable({}, {
      __index = function(_, key)
        return await(key)
      end,
    })
    local results = await(spawn(function()
      local seen = { select(2, pcall(await, Promise.reject "caught")), lazy.key }
      for value in await, Promise.resolve "item" do
        seen[3] = value
        if value == "item" then
          break
        end
      end
      return seen
    end))
    assert.same({ "caught", "key", "item" }, results)
  end)

  it("closes its variables, which may await, before it settles", function()
    for _, ending in ipairs { tostring, error } do
      local log, note = support.journal()
      spawn(function()
        local _ <close> = defer(function()
          await(microtask.nextTurn())
          note "closed"
        end)
        ending "end"
      end):andThen(note.later "settled", note.later "settled")
      run()
      assert.same({ "closed", "settled" }, log)
    end
  end)

  it("gives its variables the reason itself, as handlers and callbacks do", function()
    local reason, seen = {}, {}
    local function fail()
      local _ <close> = defer(function(_, err)
        seen[#seen + 1] = err == reason
      end)
      error(reason)
    end
    await(Promise.allSettled { spawn(fail), Promise.try(fail), Promise.resolve():andThen(fail) })
    assert.same({ true, true, true }, seen)
  end)

  it("is rejected by a bare coroutine.yield, and unwinds", function()
    local isClosed
    contains(
      reasonOf(spawn(function()
        local _ <close> = defer(function()
          isClosed = await(true)
        end)
        coroutine.yield(1, 2)
      end)),
      "cannot coroutine.yield out of an async function"
    )
    assert.is_true(isClosed)
  end)

  it("ignores a resume by hand, and is rejected if its coroutine is closed", function()
    local gate, open = Promise.withResolvers()
    local threads = {}
    local wait = async(function()
      threads[#threads + 1] = coroutine.running()
      return await(gate)
    end)
    local resumed, closed = wait(), wait()
    coroutine.resume(threads[1], "bogus")
    coroutine.close(threads[2])
    open "real"
    assert.equal("ClosedError", reasonOf(closed).name)
    assert.equal("real", await(resumed))
  end)

  it("keeps debug hooks working on reused coroutines", function()
    local output = support.output [[
      local work = async(function()
        return 1
      end)
      work()
      local hits = 0
      debug.sethook(function(_, line) hits = hits + (line == 2 and 1 or 0) end, "l")
      work()
      debug.sethook()
      work()
      print(hits)
    ]]
    assert.equal("1\n", output)
  end)
end)

describe("an await that cannot suspend", function()
  local function tryAwait()
    await(Promise.resolve())
  end

  it("names the cause and the cure", function()
    local places = {
      ["a promise handler"] = function()
        return Promise.resolve():andThen(tryAwait)
      end,
      ["a promise executor"] = function()
        return Promise.new(tryAwait)
      end,
      ["Promise.try"] = function()
        return Promise.try(tryAwait)
      end,
      ["a realm call"] = function()
        microtask.mainRealm:call(tryAwait)
      end,
      ["a coroutine that is not an async function's"] = coroutine.wrap(tryAwait),
      ["table.sort"] = function()
        table.sort({ 1, 2 }, tryAwait)
      end,
    }
    for place, attempt in pairs(places) do
      local message = reasonOf(spawn(attempt))
      contains(message, place)
      assert.matches("cannot await .*: .*async", message)
    end
  end)

  it("is refused at the top level too, inside an executor or a timer", function()
    contains(reasonOf(Promise.new(tryAwait)), "a promise executor")
    microtask.setTimeout(tryAwait, 0)
    support.raises("cannot await inside a loop callback", run)
  end)

  it("is refused in a finalizer", function()
    local message
    setmetatable({}, {
      __gc = function()
        message = select(2, pcall(tryAwait))
      end,
    })
    collectgarbage()
    contains(message, "__gc")
  end)

  it("leaves the promise unhandled", function()
    local rejections <close> = support.heard "unhandledRejection"
    assert.is_false(pcall(coroutine.wrap(await), Promise.reject "still mine"))
    run()
    assert.equal("still mine", rejections[1])
  end)
end)

describe("top-level await", function()
  it("goes on at its own turn, and leaves the rest of the drain for later", function()
    local log, note = support.journal()
    local settled = Promise.resolve()
    settled:andThen(note.later "earlier"):andThen(note.later "later")
    await(settled)
    note "top"
    microtask.nextTick(note, "tick")
    run()
    assert.same({ "earlier", "top", "later", "tick" }, log)
  end)

  it("does not block a checkpoint while it has a drain paused", function()
    await()
    microtask.queueMicrotask(os.clock)
    assert.equal(1, microtask.defaultQueue:checkpoint())
  end)

  it("raises DeadlockError, with the lines that wait", function()
    local result = support.script [[
      local stuck = async(function()
        await((Promise.withResolvers()))
      end)
      await(stuck())
    ]]
    assert.equal(1, result.status)
    contains(result.stderr, "DeadlockError: script.lua:4:")
    contains(result.stderr, "script.lua:2:")
  end)

  it("is not ended by what an earlier, failed await was waiting for", function()
    local first, resolveFirst = Promise.withResolvers()
    assert.equal("DeadlockError", reasonOf(first).name)
    resolveFirst()
    assert.equal("DeadlockError", reasonOf(support.never()).name)
  end)
end)

describe("depth costs no C stack", function()
  it("in a chain of 1,000,000 handlers, or a promise adopted 1,000,000 deep #large", function()
    local output = support.output [[
      local head, start = Promise.withResolvers()
      local chain, adopted = head, head
      local function increment(x) return x + 1 end
      for _ = 1, 1000000 do
        chain = chain:andThen(increment)
        local outer, resolve = Promise.withResolvers()
        resolve(adopted)
        adopted = outer
      end
      collectgarbage()
      start(0)
      print(await(chain), await(adopted))
    ]]
    assert.equal("1000000\t0\n", output)
  end)

  it("in 10,000 nested calls, which all start before any suspends", function()
    local output = support.output [[
      local entered = 0
      local function descend(depth)
        entered = entered + 1
        return depth == 0 and 0 or await(microtask.spawn(descend, depth - 1)) + 1
      end
      local promise = microtask.spawn(descend, 10000)
      print(entered, await(promise))
    ]]
    assert.equal("10001\t10000\n", output)
  end)

  it("and endless recursion ends in an error #large", function()
    local forever
    forever = async(function()
      return await(forever())
    end)
    contains(reasonOf(forever()), "stack overflow")
    local function throughC()
      return Promise.try(spawn, throughC)
    end
    contains(reasonOf(throughC()), "stack overflow")
  end)
end)
