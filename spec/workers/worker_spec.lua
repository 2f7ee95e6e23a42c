local lfs = require "lfs"
local microtask = require "microtask"
local support = require "spec.support.init"
local worker = require "microtask.worker"

local await, sleep, timeout = microtask.await, microtask.sleep, microtask.timeout
local contains, raises, reasonOf = support.contains, support.raises, support.reasonOf

--- A worker that has loaded its module, and is closed and awaited as its block ends.
local function start()
  local w = worker.spawn "spec.support.service"
  await(w:call "echo")
  return w, support.defer(function()
    await(w:close())
  end)
end

local LINGERS = (support.isWindows and "" or "exec ")
  .. support.lua
  .. [[ -e "local m = require 'microtask' m.await(m.sleep(1000))"]]

local function countThreads()
  return tonumber(support.readFile("/proc/self/status"):match "Threads:%s*(%d+)")
end

--- Linux goes on counting a thread for a moment after it has been joined.
local function waitForThreads(count)
  while countThreads() > count do
    await(sleep(1))
  end
end

--- Cancels a call of `eval` once it has begun, which a busy worker could not say by a message.
local function cancelOnceBegun(w, source, reason)
  local scope, marker =
    microtask.CancelScope.new(), (support.isWindows and os.getenv "TEMP" or "") .. os.tmpname()
  support.writeFile(marker, "")
  local call = scope:spawn(w.call, w, "eval", ("os.remove(%q) "):format(marker) .. source)
  while lfs.attributes(marker) do
    await(sleep(1))
  end
  scope:cancel(reason)
  return reasonOf(call)
end

describe("worker.run", function()
  it("gives every result of a function that may await, with the command's globals", function()
    local results = table.pack(await(worker.run(
      microtask.async(function(a, b)
        _ENV.await(_ENV.sleep(1))
        return a + b, nil, _ENV.describe
      end),
      1,
      2
    )))
    assert.same({ 3, n = 3 }, results)
  end)

  it("takes modules, and their tables and functions, by name", function()
    local Promise, rep, pack = microtask.Promise, string.rep, table.pack
    assert.equal(
      "aa1",
      await(worker.run(function()
        await(sleep(0))
        return rep(await(Promise.resolve "a"), 2) .. pack(microtask.version).n
      end))
    )
    assert.equal("bb", await(worker.run(string.rep, "b", 2)))
    assert.is_table(await(worker.run(require("spec.support.service").log)))
  end)

  it("raises for any other upvalue, by its name", function()
    local count, settings = 0, {}
    rawset(_G, "programsOwn", settings)
    raises("its upvalue 'count'", worker.run, function()
      return count
    end)
    raises("its upvalue 'settings'", worker.run, function()
      return settings
    end)
    rawset(_G, "programsOwn", nil)
    raises("not written in Lua", worker.run, ("a"):gmatch ".")
    raises("function expected", worker.run, "name")
  end)

  it("rejects for a field that the module lacks when it is loaded anew", function()
    local service, added = require "spec.support.service", {}
    service.added = added
    contains(
      reasonOf(worker.run(function()
        return added
      end)),
      "has no field 'added'"
    )
    service.added = nil
  end)

  it("runs one call at a time on each of its threads, in the order that they were made", function()
    local calls = {}
    for index = 1, 3 * worker.cores do
      calls[index] = worker.run(function()
        assert(not rawget(_G, "isBusy"))
        rawset(_G, "isBusy", true)
        await(sleep(10))
        rawset(_G, "isBusy", nil)
        return tostring(_G)
      end)
    end
    local states, count = {}, 0
    for _, state in ipairs(await(microtask.Promise.all(calls))) do
      count, states[state] = count + (states[state] and 0 or 1), true
    end
    assert.equal(worker.cores, count)
  end)

  it("withdraws a call that waits for a thread", function()
    local busy, directory <close> = {}, support.directory()
    local holding, waiting = microtask.CancelScope.new(), microtask.CancelScope.new()
    for index = 1, worker.cores do
      busy[index] = holding:spawn(worker.run, sleep, 1e9)
    end
    local path = directory.path .. "/made"
    local call = waiting:spawn(worker.run, io.open, path, "w")
    waiting:cancel "withdrawn"
    assert.equal("withdrawn", reasonOf(call))
    holding:cancel()
    await(microtask.Promise.allSettled(busy))
    await(worker.run(type, 1))
    assert.is_nil(io.open(path))
  end)

  it("gives no call a thread in which another has left work", function()
    for _ = 0, worker.cores do
      assert.is_nil(await(worker.run(function()
        local earlier = rawget(_G, "leftBehind")
        rawset(_G, "leftBehind", true)
        _ENV.setTimeout(print, 1e9)
        return earlier
      end)))
    end
  end)

  it(
    "frees the arguments of a call that is never sent, without the collector #large #unix",
    function()
      local source = [[local worker, text = require "microtask.worker", ("x"):rep(5000000)
      for _ = 1, worker.cores do worker.run(microtask.sleep, 60000) end
      collectgarbage "stop"
      for _ = 1, 100 do pcall(await, microtask.timeout(0, worker.run, string.len, text)) end
      print(io.open "/proc/self/status":read "a":match "VmRSS:%s*(%d+)")
      os.exit(0, true)]]
      assert.is_true(tonumber(support.output(source)) < (support.isSanitized and 450000 or 100000))
    end
  )

  it("has a traceback from the worker's line to the caller's", function()
    local line = support.here(3)
    local failed = microtask.spawn(function()
      await(worker.run(function()
        error(microtask.newError("RangeError", "too far"))
      end))
    end)
    local reason = reasonOf(failed)
    assert.equal("RangeError: too far", tostring(reason))
    local _, there = failed:traceback():find(line, 1, true)
    contains(failed:traceback():sub(there), "(...awaited at...)\n\t" .. support.here(-7))
  end)

  it("finds .alua modules on its maker's path", function()
    local directory <close> = support.directory()
    directory.write(
      "twice.alua",
      "return { of = async function(n) await sleep(1) return 2 * n end }"
    )
    directory.write(
      "main.alua",
      [[
      local twice = require "twice"
      local worker = require "microtask.worker"
      print(await worker.run(async function(n) return await twice.of(n) end, 21))
    ]]
    )
    assert.same(
      { stdout = "42\n", stderr = "", status = 0 },
      directory.shell(support.command .. " main.alua")
    )
  end)
end)

describe("a worker of one's own", function()
  it("keeps its state, starts calls in order, and overlaps them where they await", function()
    local w <close> = worker.spawn "spec.support.service"
    local first =
      w:call("eval", "log, gate, open = 'a', Promise.withResolvers() await(gate) return log")
    w:call("eval", "log = log .. 'b'")
    w:call("eval", "log = log .. 'c' open()")
    assert.equal("abc", await(first))
    contains(
      reasonOf(w:call "missing"),
      "TypeError: the module 'spec.support.service' has no function 'missing'"
    )
  end)

  it("cancels a call there, waits for it to unwind, and goes on", function()
    local w, _ <close> = start()
    local reason = {}
    local scope = microtask.CancelScope.new()
    local call = scope:spawn(w.call, w, "note", "a", 60000)
    await(w:call "echo")
    scope:cancel(reason)
    assert.equal(reason, reasonOf(call))
    local note = "require('spec.support.service').note('b', 60000)"
    cancelOnceBegun(w, note, microtask.newError("TimeoutError", "too late"))
    local log = await(w:call "log")
    contains(log[2], "a stopped by table")
    assert.equal("b stopped by TimeoutError", log[4])
  end)

  it("withdraws a call that has not started, and spares the one that is running #slow", function()
    local w, _ <close> = start()
    local long = w:call("spin", 800)
    assert.equal("TimeoutError", reasonOf(timeout(1, w.call, w, "note", "a")).name)
    assert.equal("pending", long:status())
    assert.same({ "spun", {} }, { await(long), await(w:call "log") })
  end)

  it("cancels its calls when it is closed, and its thread has then ended #unix", function()
    local before = countThreads()
    local w = start()
    local call = w:call("note", "a", 60000)
    w:call("note", "nobody awaits this", 60000)
    await(w:call "echo")
    await(w:close())
    waitForThreads(before)
    assert.same(
      { "ClosedError", "ClosedError" },
      { reasonOf(call).name, reasonOf(w:call "echo").name }
    )
    await(w:close())
  end)

  it("ends with its scope", function()
    local w
    reasonOf(timeout(20, function()
      w = worker.spawn "spec.support.service"
      await(support.never())
    end))
    assert.equal("ClosedError", reasonOf(w:call "echo").name)
  end)

  it(
    "is stopped if a cancelled call spins, in whatever way, or given up if it is in C #slow",
    function()
      local results, before = {}, not support.isWindows and countThreads()
      for _, source in ipairs {
        "while true do pcall(function() while true do end end) end",
        [[coroutine.wrap(function()
          while true do pcall(coroutine.wrap(function() repeat until false end)) end
        end)()]],
        "await(spawn(coroutine.wrap(function() pcall(await, sleep(6e4)) repeat until false end)))",
        "coroutine.wrap(function() pcall(await, sleep(60000)) repeat until false end)()",
        "await(require 'microtask'.shield(sleep, 60000))",
        ("os.execute %q"):format(LINGERS),
        ("return io.popen %q:read 'a'"):format(LINGERS),
        [[local thread = coroutine.create(function()
          local _ <close> = setmetatable({}, { __close = function() repeat until false end })
          coroutine.yield()
        end)
        coroutine.resume(thread) coroutine.close(thread)]],
      } do
        local w = start()
        local other = w:call("note", "a", 60000)
        results[#results + 1] = microtask.spawn(function()
          assert.equal("enough", cancelOnceBegun(w, source, "enough"))
          await(w:close())
        end)
        results[#results + 1] = microtask.spawn(function()
          contains(reasonOf(other), "ClosedError: the worker 'spec.support.service' was stopped")
        end)
      end
      await(microtask.Promise.all(results))
      if before then
        waitForThreads(before)
      end
    end
  )

  it("rejects its calls if it fails to load, or fails later, and harms no other", function()
    local healthy, _ <close> = start()
    local missing = worker.spawn "no.such.module"
    for _ = 1, 2 do
      contains(reasonOf(missing:call "f"), "module 'no.such.module' not found")
    end
    local w = start()
    local call =
      w:call("eval", "setTimeout(function() error 'in a timer' end, 1) await(sleep(60000))")
    contains(reasonOf(call), "in a timer")
    contains(call:traceback(), "eval:1: in function")
    contains(reasonOf(healthy:call("eval", "os.exit(3)")), "refused in a worker")
    assert.equal(1, await(healthy:call("echo", 1)))
  end)

  it("rejects a call that runs out of memory, and goes on #slow #unix", function()
    local source = [[local worker = require "microtask.worker"
      print(pcall(await, worker.run(function()
        local all = {}
        while true do all[#all + 1] = ("x"):rep(10000000) end
      end)))
      print(await(worker.run(string.rep, "a", 2)))]]
    assert.equal("false\tnot enough memory\naa\n", support.output(source, "ulimit -v 500000; "))
  end)

  it("may have workers, and do I/O #unix", function()
    local w, _ <close> = start()
    local source =
      "return require 'microtask.worker'.run(require 'microtask.fs'.readFile, 'LICENSE')"
    assert.equal(support.readFile "LICENSE", await(w:call("eval", source)))
  end)

  it("is listed while a call waits", function()
    local w, _ <close> = start()
    local call = w:call("note", "a", 5)
    contains(microtask.dump(), "call note in the worker 'spec.support.service'")
    await(call)
  end)
end)

describe("copying", function()
  local function echo(...)
    return await(worker.run(require("spec.support.service").echo, ...))
  end

  it("keeps every kind of value exactly", function()
    local values = table.pack(
      nil,
      false,
      true,
      0,
      1.0,
      -0.0,
      math.mininteger,
      math.huge,
      "",
      "\0\255",
      ("x"):rep(256),
      { 1, nil, 3, [1.5] = {}, [true] = 1 },
      nil
    )
    local copies = table.pack(echo(table.unpack(values, 1, values.n)))
    assert.same(values, copies)
    assert.same({ "float", -math.huge }, { math.type(copies[5]), 1 / copies[6] })
    assert.equal(5000, select("#", echo(table.unpack({}, 1, 5000))))
  end)

  it("keeps cycles and shared parts, drops metatables, and keeps the runtime's errors", function()
    local shared, reason = setmetatable({}, { __index = error }), microtask.newError("E", "m")
    shared.self, shared[shared], reason.code = shared, true, "X"
    local a, b, copy = echo({ shared }, shared, reason)
    assert.is_true(a[1] == b and b.self == b and b[b] and getmetatable(b) == nil)
    assert.same({ "E: m", "X" }, { tostring(copy), copy.code })
  end)

  it("has a module restore a value whose metatable names it, with its cycles", function()
    local function marked(t, module, field)
      return setmetatable(t, { __restore = { module, field } })
    end
    local ring = marked({}, "spec.support.service", "echo")
    ring.next = ring
    local copy = echo(ring)
    assert.equal(copy, copy.next)
    local joined = marked({ "a", "b" }, "table", "concat")
    assert.same({ "ab", "ab", math.pi }, { echo(joined, joined, marked({}, "math", "pi")) })
    contains(reasonOf(worker.run(type, marked({}, "math", "absent"))), "has no field 'absent'")
    raises("at argument #2.f", worker.run, type, marked({ f = print }, "math", "pi"))
  end)

  it("copies a long string once, however often it occurs", function()
    local text, list = ("x"):rep(1 << 20), {}
    for index = 1, 100000 do
      list[index] = text
    end
    assert.equal(text, echo(list)[100000])
  end)

  it("names the path of what it cannot copy, in either direction", function()
    local reason = raises(
      "a function cannot be copied",
      worker.run,
      print,
      1,
      { a = { [2] = { ["b c"] = print } } }
    )
    assert.equal("TypeError", reason.name)
    contains(reason, 'at argument #3.a[2]["b c"]')
    raises(
      "a userdata cannot be copied to another thread, at argument #2[a userdata]",
      worker.run,
      print,
      { [io.stdout] = 1 }
    )
    local _, problem = pcall(worker.run, print, { jobs = microtask.Channel.new() })
    assert.matches("not from worker.channel cannot be copied .*, at argument #2.jobs$", problem)
    contains(
      reasonOf(worker.run(coroutine.running)),
      "a coroutine cannot be copied to another thread, at result #1"
    )
    contains(
      reasonOf(worker.run(function()
        error { message = "why", retry = print }
      end)),
      "at reason #1.retry: why"
    )
  end)

  it("refuses nesting past 1,000 levels", function()
    local nested = {}
    for _ = 2, 1000 do
      nested = { nested }
    end
    assert.is_table(echo(nested))
    raises("nested deeper than 1000 levels", worker.run, print, { nested })
  end)
end)

describe("the exit", function()
  local START = [[local worker = require "microtask.worker"
    package.path = [=[]] .. support.root .. [[/?.lua;]=] .. package.path
    local w = worker.spawn "spec.support.service"; await(w:call "echo"); ]]

  it("does not wait for an idle worker, whose finalizers still run", function()
    local source =
      [[await(w:call("eval", "kept = setmetatable({}, { __gc = function() print 'closed' end })"))]]
    assert.equal("closed\n", support.output(START .. source .. "; microtask.run()"))
  end)

  it("waits for a call, with no luv", function()
    local source = [[w:call("spin", 30):andThen(print); microtask.run(); print(package.loaded.luv)]]
    assert.equal("spun\nnil\n", support.output(START .. source))
  end)

  it("is the same in a host, whose workers need no file", function()
    local directory <close> = support.directory()
    directory.write(
      "a.lua",
      [[package.path, package.cpath = "", ""
      local worker = require "microtask.worker"
      worker.run(function() await(sleep(1)) return "there" end):andThen(print)]]
    )
    local result = directory.shell(os.getenv "MICROTASK_BUILD" .. "/spec/host/run a.lua")
    assert.same({ stdout = "there\n", stderr = "", status = 0 }, result)
  end)
end)

describe("the example of #unix", function()
  it("SQLite in a worker prints what it says", function()
    local path = "examples/sqlite/main.lua"
    local stdout = require("spec.support.programs").expectedOutput(support.readFile(path))
    assert.same(
      { stdout = stdout, stderr = "", status = 0 },
      support.shell(support.command .. " " .. path)
    )
  end)

  it("a server on every core takes new code, survives bad code, and drains", function()
    local directory <close> = support.directory()
    local process, source =
      require "microtask.process", support.readFile "examples/cores/server.lua"
    directory.write("main.lua", support.readFile "examples/cores/main.lua")
    directory.write("server.lua", source)
    local child <close> =
      process.spawn { support.lua, "bin/microtask", directory.path .. "/main.lua", "0" }
    local url = "http://127.0.0.1:" .. await(child.stdout:readLine()):match "port (%d+)"
    local function get()
      return await(process.run { "curl", "-sS", "--noproxy", "*", url }).stdout
    end
    local function reload(code)
      directory.write("server.lua", code)
      child:kill "SIGHUP"
      return await(child.stdout:readLine())
    end
    assert.equal("hello\n", get())
    assert.same({ "restarted", "again\n" }, { reload((source:gsub("hello", "again"))), get() })
    contains(reload "error 'broken'", "broken")
    assert.equal("again\n", get())
    child:kill()
    assert.same({ "drained\n", true }, { await(child.stdout:readAll()), await(child:wait()).ok })
  end)
end)
