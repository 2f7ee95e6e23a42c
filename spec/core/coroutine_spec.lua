local coroutine = require "microtask.coroutine"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local support = require "spec.support.init"

local Promise, await, spawn = microtask.Promise, microtask.await, microtask.spawn
local contains, here, never = support.contains, support.here, support.never
local luas = _G.coroutine

--- Calls a function below that many wrapped coroutines.
local function nested(depth, fn, ...)
  if depth == 0 then
    return fn(...)
  end
  return coroutine.wrap(nested)(depth - 1, fn, ...)
end

local function later(value)
  return microtask.nextTurn():andThen(function()
    return value
  end)
end

local function inOrder(text, ...)
  local position = 1
  for _, part in ipairs { ... } do
    position = tostring(text):find(part, position, true)
    assert(position, ("%q is not in its place in:\n%s"):format(part, text), 2)
  end
end

local function underCommand(source)
  local directory <close> = support.directory()
  directory.write("script.lua", source)
  return directory.shell(support.command .. " script.lua")
end

describe("microtask.coroutine", function()
  it("has the names of Lua's own, which it leaves in place", function()
    for name in pairs(luas) do
      assert.is_function(coroutine[name])
    end
    assert.is_not.equal(luas.resume, coroutine.resume)
    assert.equal(luas, package.loaded.coroutine)
  end)

  it("is the library under the command, in a realm and in a worker", function()
    local result = underCommand [[
      local function try()
        local ours = require "microtask.coroutine"
        return coroutine == ours and package.loaded.coroutine == ours and coroutine.wrap(await)(1)
      end
      print(try(), await(require("microtask.worker").run(try)))]]
    assert.equal("1\t1\n", result.stdout .. result.stderr)
    local realm <close> = microtask.Realm.new { path = "?.lua" }
    assert.is_true(realm:eval "return package.loaded.coroutine == coroutine")
    assert.equal(2, await(realm:eval "return spawn(coroutine.wrap(await), 2)"))
  end)

  for _, step in ipairs { "co.wrap(nest)()", "assert(co.resume(co.create(nest)))" } do
    it("nests as deep as Lua's own by " .. step, function()
      local nestWith = load(([[local co, depth = ..., 0
        local function nest() depth = depth + 1 %s end
        local _, message = pcall(nest)
        return depth, message:match "C stack overflow"]]):format(step))
      assert.same({ nestWith(luas) }, { nestWith(coroutine) })
    end)
  end

  it("refuses as many values as Lua's own does #large", function()
    local values = {}
    local function overflow(co)
      local function deep(...)
        return { co.resume(co.create(table.unpack), values, 1, 600000) }, #{ ... }
      end
      local full = co.create(function(...)
        co.yield()
        return ...
      end)
      co.resume(full, table.unpack(values, 1, 400000))
      local refusal = { co.resume(full, table.unpack(values, 1, 700000)) }
      return { refusal, deep(table.unpack(values, 1, 450000)), co.status(full) }
    end
    assert.same(overflow(luas), overflow(coroutine))
  end)

  it("lets code that was written for Lua's own await: LuaSocket's mail source #unix", function()
    local result = underCommand [[
      local pieces = { "one ", "two" }
      local source = require("socket.smtp").message {
        body = function() await(sleep(1)) return table.remove(pieces, 1) end,
      }
      local parts = {}
      await(spawn(require("ltn12").pump.all, source, (require("ltn12").sink.table(parts))))
      io.write(table.concat(parts):match "\r\n\r\n(.*)")]]
    assert.equal("one two", result.stdout .. result.stderr)
  end)

  it("feeds Penlight's sequences from an iterator that awaits #lua54", function()
    local seq = require "pl.seq"
    local function numbers()
      return coroutine.wrap(function()
        for number = 1, 6 do
          coroutine.yield(await(later(number)))
        end
      end)
    end
    local function sumOfEvenSquares()
      local evens = seq.filter(numbers(), function(number)
        return number % 2 == 0
      end)
      return (
        seq.sum(seq.map(function(number)
          return await(number * number)
        end, evens))
      )
    end
    assert.same({ 56, 56 }, { sumOfEvenSquares(), await(spawn(sumOfEvenSquares)) })
  end)
end)

describe("a coroutine that awaits", function()
  it("is normal, and can be neither resumed nor closed", function()
    local gate, open = Promise.withResolvers()
    local threads = {}
    local function enter(fn, ...)
      threads[#threads + 1] = coroutine.running()
      return fn(...)
    end
    local wrapped = coroutine.wrap(enter)
    local call = spawn(enter, wrapped, coroutine.wrap(enter), await, gate)
    local generator = microtask.asyncGenerator(enter)(coroutine.wrap(enter), microtask.yield, 1)
    await(generator:next())
    await(spawn(function()
      for _, thread in ipairs(threads) do
        assert.equal("normal", coroutine.status(thread))
        assert.same(
          { false, "cannot resume non-suspended coroutine" },
          { coroutine.resume(thread) }
        )
        support.raises("cannot close a normal coroutine", coroutine.close, thread)
        luas.resume(thread, "ignored")
        assert.equal("normal", coroutine.status(thread))
      end
    end))
    support.raises("cannot resume non-suspended coroutine", wrapped)
    open(1, 2)
    assert.same({ 1, 2 }, { await(call) })
    assert.same({ value = 3, done = true }, await(generator:next(3)))
  end)

  it("fails its resumer if Lua's own library closes it", function()
    local gate, open = Promise.withResolvers()
    local thread = coroutine.create(await)
    local call = spawn(coroutine.resume, thread, gate)
    luas.close(thread)
    open()
    assert.same({ false, "cannot resume dead coroutine" }, { await(call) })
  end)

  it("leaves the jobs of a top-level await on the main thread", function()
    local job = Promise.resolve():andThen(function()
      return select(2, coroutine.running()), lowlevel.canAwait()
    end)
    assert.same({ true, false }, { nested(2, await, job) })
    support.raises("works only at the top level", nested, 1, microtask.run)
  end)

  it("may be resumed by different calls in turn, and takes each one's scope", function()
    local nextItem = coroutine.wrap(function(promise)
      while true do
        promise = coroutine.yield(pcall(await, promise))
      end
    end)
    local scope = microtask.CancelScope.new()
    local first = scope:spawn(function()
      support.reasonOf(Promise.reject(select(2, nextItem(never()))))
      return microtask.isCancelled()
    end)
    scope:cancel()
    assert.is_true(await(first))
    assert.same({ true, 2 }, { await(spawn(nextItem, later(2))) })
    assert.same({ true, 3 }, { nextItem(later(3)) })
  end)

  it("gets a cancellation at its await, and closes its variables on the way out", function()
    local log, note = support.journal()
    local function guarded(name, fn, ...)
      local _ <close> = support.defer(note.later(name))
      return (fn(...))
    end
    local inner, outer = coroutine.wrap(guarded), coroutine.wrap(guarded)
    support.cancelAfter(await, guarded, "call", outer, "outer", inner, "inner", await, never())
    assert.same({ "inner", "outer", "call" }, log)
  end)

  it("passes on a cancellation whose reason is text, without a position", function()
    local scope = microtask.CancelScope.new()
    local call = scope:spawn(function()
      local _ = coroutine.wrap(await)(never())
    end)
    scope:cancel "enough"
    assert.equal("enough", support.reasonOf(call))
  end)

  it("raises a cancellation again after resume has swallowed it", function()
    local swallowed
    support.cancelAfter(await, function()
      swallowed = select(2, coroutine.resume(coroutine.create(await), never()))
      nested(2, lowlevel.checkpoint)
    end)
    assert.equal("AbortError", swallowed.name)
  end)

  it("is unwound when its realm closes", function()
    local log, note = support.journal()
    local globals = { never = never, defer = support.defer, note = note, microtask = microtask }
    local realm = microtask.Realm.new { globals = globals }
    realm:eval [[
      local function hold(name, wait) local _ <close> = defer(note.later(name)) wait(never) end
      spawn(coroutine.wrap(hold), "call", function() await(never()) end)
      generator = microtask.asyncGenerator(coroutine.wrap(hold))("generator", microtask.yield)
      generator:next()]]
    microtask.run()
    realm:close()
    microtask.run()
    assert.same({ "call", "generator" }, log)
  end)

  it("yields for a generator, in the scope of each request", function()
    local id = microtask.AsyncLocal.new()
    local generator = microtask.asyncGenerator(function()
      microtask.yield(nested(2, microtask.yield, id:get()) .. id:get())
      nested(2, microtask.yield, "last")
    end)()
    assert.equal("a", await(id:run("a", generator.next, generator)).value)
    assert.equal("sent b", await(id:run("b", generator.next, generator, "sent ")).value)
    assert.equal("last", await(generator:next()).value)
    assert.same({ value = 1, done = true }, await(generator:close(1)))
  end)

  it("loops over a channel with each", function()
    local channel = microtask.Channel.new()
    local items = coroutine.wrap(function()
      for item in microtask.each(channel) do
        coroutine.yield(item)
      end
    end)
    local call = spawn(function()
      return items(), items(), items()
    end)
    await(channel:send "a")
    await(channel:send "b")
    channel:close()
    assert.same({ "a", "b" }, { await(call) })
  end)

  it("fails with its own error, though what it was closing cannot wait", function()
    for _, source in ipairs { { 1, 2 }, microtask.asyncGenerator(microtask.yield)(1) } do
      support.raises("its own", nested, 1, function()
        for _ in microtask.each(source) do
          error "its own"
        end
      end)
    end
  end)

  for _, between in ipairs { 1, 30 } do
    it(("starts async calls to any depth, with %d between each two"):format(between), function()
      local function descend(depth)
        if depth == 0 then
          return await(later(0))
        end
        return 1 + await(nested(between, spawn, descend, depth - 1))
      end
      assert.equal(
        100,
        await(spawn(function()
          await()
          return descend(100)
        end))
      )
    end)
  end
end)

describe("a coroutine's AsyncLocal values", function()
  local id = microtask.AsyncLocal.new()

  it("are its resumer's, and last over an await", function()
    local function read()
      await(microtask.nextTurn())
      return id:get()
    end
    local function both()
      return nested(1, id.run, id, "inner", nested, 1, read), nested(2, read), id:get()
    end
    assert.same({ "inner", "outer", "outer" }, { await(spawn(id.run, id, "outer", both)) })
    assert.same({ "inner", "outer", "outer" }, { id:run("outer", both) })
  end)

  it("stay its own when it yields, fails or is closed inside run", function()
    local function start(last)
      local thread = coroutine.create(id.run)
      coroutine.resume(thread, id, "own", function()
        coroutine.yield()
        last(id:get())
      end)
      assert.is_nil(id:get())
      return thread
    end
    id:run("other", function(yielding, failing)
      assert.same({ true, "own" }, { coroutine.resume(yielding) })
      assert.is_false(coroutine.resume(failing))
      assert.equal("other", id:get())
      coroutine.close(yielding)
      assert.equal("other", id:get())
    end, start(coroutine.yield), start(error))
  end)
end)

describe("an await that a coroutine cannot pass on", function()
  local function try()
    return lowlevel.canAwait(), select(2, pcall(await, 1))
  end
  local function belowC(fn, ...)
    local results, arguments = nil, { ... }
    string.gsub("a", ".", function()
      results = { fn(table.unpack(arguments)) }
    end)
    return table.unpack(results)
  end
  local function inClose(finish)
    local results
    finish(function(leave)
      local _ <close> = support.defer(function()
        results = { nested(1, try) }
      end)
      leave()
    end)
    return table.unpack(results)
  end

  for _, case in ipairs {
    { "across a C call", nested, 1, belowC, try },
    { "across a C call", nested, 1, belowC, nested, 1, try },
    {
      "microtask.coroutine",
      function()
        return nested(1, luas.wrap(nested), 1, try)
      end,
    },
    {
      "a <close> that wrap or close runs",
      inClose,
      function(body)
        pcall(coroutine.wrap(body), error)
      end,
    },
    {
      "a <close> that wrap or close runs",
      inClose,
      function(body)
        local thread = coroutine.create(body)
        coroutine.resume(thread, coroutine.yield)
        coroutine.close(thread)
      end,
    },
    {
      "which is not an async function",
      microtask.mainRealm.call,
      microtask.mainRealm,
      nested,
      1,
      try,
    },
  } do
    it("says: " .. case[1], function()
      local function check()
        local canAwait, message = case[2](table.unpack(case, 3))
        assert.is_false(canAwait)
        inOrder(message, "cannot await", case[1])
        assert.same({ true, 1 }, { nested(2, try) })
      end
      check()
      await(spawn(check))
    end)
  end
end)

describe("a traceback", function()
  local lines = {}
  local function inner(fn, ...)
    lines.inner = here(1)
    local _ = fn(...)
  end
  local function outer(...)
    lines.outer = here(1)
    local _ = coroutine.wrap(inner)(...)
  end
  local function body(...)
    lines.body = here(1)
    assert(coroutine.resume(coroutine.create(outer), ...))
  end
  local function passesAll(text)
    inOrder(text, "stack traceback", lines.inner, "resumed at", lines.outer, lines.body)
  end

  it("leads through the coroutines to a rejection's first line", function()
    local failLine = here(3)
    local function fail(reason)
      await()
      error(reason)
    end
    local function rethrow(...)
      lines.body = here(1)
      error(select(2, coroutine.resume(coroutine.create(outer), ...)), 0)
    end
    for _, reason in ipairs { "text", {} } do
      local call = spawn(rethrow, await, spawn(fail, reason))
      support.reasonOf(call)
      inOrder(call:traceback(), "stack traceback", failLine, "awaited at", lines.inner)
      passesAll(call:traceback())
    end
  end)

  it("of a call that waits has them all, as do dump and inspect", function()
    local gate, open = Promise.withResolvers()
    local call = spawn(body, await, gate)
    passesAll(call:traceback())
    passesAll(gate:traceback())
    passesAll(microtask.inspect()[1].traceback)
    inOrder(microtask.dump(), "a promise", lines.inner, lines.outer, lines.body)
    open()
    await(call)
  end)

  it("of running code has its resumers, and a top level that awaits in one", function()
    local text
    local function take()
      text = microtask.traceback()
    end
    await(spawn(body, take))
    passesAll(text)
    await(spawn(body, spawn, nested, 1, take))
    passesAll(text)
    body(
      await,
      spawn(function()
        await()
        take()
      end)
    )
    passesAll(text)
  end)

  it("from an xpcall begins in the coroutine that failed", function()
    local _, text = xpcall(outer, microtask.traceback, error, "text")
    inOrder(text, "stack traceback", lines.inner, "resumed at", lines.outer)
  end)

  it("of a deadlock has them all", function()
    local reason
    body(function()
      reason = select(2, pcall(await, never()))
    end)
    passesAll(reason)
  end)

  it("is printed for an error that ends a script", function()
    for _, failure in ipairs { "error 'lost'", "await(Promise.reject { 'lost' })" } do
      local result = underCommand(([[
        local step = coroutine.wrap(function()
          %s
        end)
        step()]]):format(failure))
      inOrder(result.stderr, "stack traceback", "script.lua:2", "resumed at", "script.lua:4")
      assert.equal(1, result.status)
    end
  end)

  it("and a trace name the line of the await", function()
    local recording <close> = require("microtask.trace").start()
    await(spawn(body, await, microtask.sleep(1)))
    recording:stop()
    contains(recording:text(), lines.inner)
  end)
end)

describe("setHook", function()
  local function linesSeen(fn)
    local seen, source = {}, debug.getinfo(1, "S").source
    microtask.setHook(function(event, line)
      if debug.getinfo(2, "S").source == source then
        seen[debug.getinfo(2, "S").short_src .. ":" .. line] = event
      end
    end, "l")
    local _ <close> = support.defer(function()
      microtask.setHook()
    end)
    fn()
    return seen
  end

  it("reaches suspended calls, their coroutines, paused ones and later calls", function()
    local gate, open = Promise.withResolvers()
    local places = {}
    local function stopAfter(wait, ...)
      wait(...)
      places[#places + 1] = debug.gethook()
    end
    local paused, unhooked = coroutine.wrap(stopAfter), luas.wrap(spawn)
    paused(coroutine.yield)
    local line = here(4)
    local calls = { spawn(stopAfter, await, gate), spawn(nested, 2, stopAfter, await, gate) }
    calls[3] = spawn(function()
      await(gate)
      os.time()
    end)
    local seen = linesSeen(function()
      open()
      await(Promise.all(calls))
      paused()
      unhooked(stopAfter, os.time)
    end)
    assert.equal(4, #places)
    assert.equal("line", seen[line])
  end)

  it("is removed everywhere, and leaves a thread's own hook running", function()
    local own, shared = 0, 0
    local step = coroutine.wrap(function()
      debug.sethook(function()
        own = own + 1
      end, "c")
      while true do
        coroutine.yield(debug.gethook())
      end
    end)
    local before = { step() }
    microtask.setHook(function()
      shared = shared + 1
    end, "r", 10)
    own = 0
    step()
    microtask.setHook()
    local count = shared
    assert.is_true(own > 0 and shared > 0)
    assert.same(before, { step() })
    await(spawn(await))
    assert.equal(count, shared)
  end)

  it("gives each thread its own hook's events, and its own mask back", function()
    local function hooked(mask)
      local events = {}
      local step = coroutine.wrap(function()
        debug.sethook(function(event)
          events[event:match "%a+$"] = true
        end, mask)
        while true do
          coroutine.yield((select(2, debug.gethook())))
        end
      end)
      step()
      return step, events
    end
    local stepCalls, calls = hooked "c"
    local stepLines, lines = hooked "l"
    microtask.setHook(type, "r")
    for _ = 1, 2 do
      stepCalls()
      stepLines()
    end
    microtask.setHook()
    assert.same({ "c", "l" }, { stepCalls(), stepLines() })
    assert.same({ { call = true }, { line = true } }, { calls, lines })
  end)

  it("is not called for a coroutine that it resumes itself, and goes on after an error", function()
    local count = coroutine.wrap(function()
      for number = 1, math.huge do
        coroutine.yield(number)
      end
    end)
    local ok, reason = pcall(function()
      microtask.setHook(function()
        return count() == 2 and error("stop", 0)
      end, "c")
      os.time(os.date "*t")
    end)
    microtask.setHook()
    assert.same({ false, "stop", 4 }, { ok, reason, count() })
  end)

  it("refuses bad arguments", function()
    support.raises("function expected", microtask.setHook, 1, "l")
    support.raises("only c, r and l", microtask.setHook, print, "x")
    support.raises("out of range", microtask.setHook, print, "", -1)
  end)
end)
