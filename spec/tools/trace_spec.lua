local json = require "dkjson"
local microtask = require "microtask"
local support = require "spec.support.init"
local trace = require "microtask.trace"

local Promise, await = microtask.Promise, microtask.await
local contains, command = support.contains, support.command

local AWKWARD = require("spec.support.programs").AWKWARD

local function ignore() end

local function record(fn, options)
  local recording <close> = trace.start(options)
  fn()
  microtask.run()
  return recording
end

describe("a trace", function()
  it("names each kind of job, and what queued it", function()
    local text = record(function()
      microtask.queueMicrotask(function()
        Promise.resolve({ andThen = ignore })
      end)
      Promise.reject(1):catch(ignore):andThen(ignore)
      microtask.spawn(await, 1)
    end):text()
    for _, kind in ipairs { "fulfil reaction", "reject reaction", "async resume", "callable" } do
      assert.matches("\n  run job %d+ %(" .. kind, text)
    end
    assert.matches("run job %d+ %(resolve%-thenable[^\n]*queued by job 1", text)
    contains(text, "trace_spec.lua:")
  end)

  it("follows calls, generators and timers through cancellation", function()
    local text = record(function()
      microtask.timeout(1, microtask.sleep, 1e9):catch(ignore)
      microtask.timeout(1, await, support.never()):catch(ignore)
      microtask.asyncGenerator(microtask.yield)(1):next()
      local queue = microtask.Queue.new()
      queue:enqueue(ignore)
      queue:terminate()
      local realm <close> = microtask.Realm.new { name = "plugin" }
      realm:eval "queueMicrotask(function() end)"
      realm:bind(microtask.queueMicrotask)(realm:bind(ignore))
    end):text()
    for _, part in ipairs { "is cancelled", "cancel timer", "is rejected", "plugin", "waits" } do
      contains(text, part)
    end
  end)

  it("leaves a permit that nothing has awaited free to go back", function()
    local lock = microtask.Semaphore.new(1)
    local second
    record(function()
      local late = microtask.timeout(1, function()
        local _ = lock:acquire()
        await(support.never())
      end)
      late:catch(ignore)
      second = lock:acquire()
    end)
    assert.equal("fulfilled", (second:status()))
  end)

  it("lets a realm's time limit stop the realm, and not the recorder", function()
    local uncaught <close> = support.heard "uncaughtError"
    local suppressed <close> = support.heard "suppressedError"
    local realm <close> = microtask.Realm.new { name = "slow", timeLimitMs = 20 }
    local text = record(function()
      realm:eval "setTimeout(function() while true do end end, 1)"
    end):text()
    assert.same({ 1, 0 }, { #uncaught, #suppressed })
    contains(text, "\nuncaught error: ")
  end)

  it("takes none of a realm's memory #large", function()
    local realm <close> = microtask.Realm.new { memoryLimitBytes = 512 * 1024 }
    local recording <close> = trace.start()
    await(realm:eval "return spawn(function() for _ = 1, 5000 do await(nil) end end)")
    contains(recording:text(), "ends")
  end)

  it("says that a timer's delay is on a clock", function()
    local text = record(function()
      local clock = microtask.Clock.new { rate = 0 }
      clock:run(microtask.sleep, 5)
      clock:advance(5)
    end):text()
    contains(text, "in 5 ms of a paused clock")
    contains(text, "run timer 1")
  end)

  it("covers only its part of the program, and puts print back", function()
    local print = print
    local recording = record(function()
      io.write ""
      microtask.named("inside", ignore)
    end)
    microtask.named("outside", ignore)
    contains(recording:text(), "inside")
    support.lacks(recording:text(), "outside")
    assert.equal(print, _G.print)
    support.raises("unknown option", trace.start, { limt = 1 })
    support.raises("limit", trace.start, { limit = 0 })
  end)

  it("keeps only the latest events of a long run, and says so #large", function()
    local function spinFor(jobs)
      local before = support.kilobytes()
      local recording = record(function()
        microtask.spawn(function()
          for _ = 1, jobs do
            await(nil)
          end
          microtask.named("the end", ignore)
        end)
      end, { limit = 1000 })
      return support.kilobytes() - before, recording
    end
    local kilobytes, recording = spinFor(100000)
    assert.is_true(kilobytes < 1000, kilobytes)
    contains(recording:text(), "the end")
    assert.matches("^[^\n]*latest 1,?000", recording:text())
    contains(recording:html(), "latest")
  end)

  it("as a page says when it holds only the start of a file #large", function()
    local directory <close> = support.directory()
    for padding, check in pairs { [0] = support.lacks, [1] = contains } do
      local code = "require('microtask').queueMicrotask(os.time)"
      directory.write("a.lua", code .. (" "):rep(4 * 1024 * 1024 - #code + padding))
      -- The page holds this file too, so the notice is spelt in two parts.
      check(
        record(assert(loadfile(directory.path .. "/a.lua"))):html(),
        "only the first " .. "4 MiB"
      )
    end
  end)

  it("in Chrome's format has the slices and arrows that DevTools reads #unix", function()
    local directory <close> = support.directory()
    support.shell(("%s --trace=%s/t.json examples/order.lua"):format(command, directory.path))
    local result = support.shell(("node spec/support/devtools.js %s/t.json"):format(directory.path))
    local read = assert(json.decode(result.stdout), result.stderr)
    assert.same({
      "script",
      "tick",
      "checkpoint of the default queue",
      "checkpoint of the default queue > fulfil reaction",
      "checkpoint of the default queue > async resume examples/order.lua:6",
      "timer examples/order.lua:11",
      "immediate examples/order.lua:10",
    }, read.slices)
    contains(table.concat(read.calls, "\n"), "the top level > waits for the loop")
    contains(table.concat(read.calls, "\n"), "greet (order.lua:4) > runs")
    assert.equal(5, #read.flows)
    assert.matches("schedule timer 2[^\n]* %-> timer examples", table.concat(read.flows, "\n"))
  end)

  it("blames I/O on the job that began it, and gives the reason of a cancellation #unix", function()
    local line = support.here(3)
    local text = record(function()
      microtask.queueMicrotask(function()
        require("microtask.fs").stat "LICENSE"
      end)
      microtask.timeout(1, await, support.never()):catch(ignore)
    end):text()
    assert.matches("run I/O to stat LICENSE, begun by job 1 at " .. line, text)
    assert.matches("is cancelled, with TimeoutError", text)
  end)

  it("says how a run ended that has failed", function()
    local recording = trace.start()
    microtask.setTimeout(error, 1, "in a timer")
    assert.is_false(pcall(function()
      local _ <close> = recording
      microtask.run()
    end))
    contains(recording:text(), "The run failed. uncaught error: ")
  end)

  it("has a flag for its limit #unix", function()
    contains(
      support.shell(command .. " --trace --trace-limit 3 examples/order.lua").stderr,
      "latest 3 events"
    )
    for _, flags in ipairs { "--trace --trace-limit=0", "--trace-limit=5" } do
      assert.equal(2, support.shell(("%s %s examples/order.lua"):format(command, flags)).status)
    end
  end)

  it("is left by a script that fails, deadlocks or exits #unix", function()
    for source, status in pairs {
      ["await 1 error 'x'"] = 1,
      ["await 1 await(Promise.withResolvers())"] = 13,
      ["await 1 os.exit(7)"] = 7,
    } do
      local result = support.shell(("%s --trace -e %s"):format(command, support.quote(source)))
      contains(result.stderr, "run job 1")
      assert.equal(status, result.status)
    end
    contains(support.shell(command .. " --trace=/no/such/t.json -e 'x=1'").stderr, "/no/such")
  end)

  it("is left by a script that is interrupted #unix", function()
    local source = "print 'ready' io.stdout:flush() await sleep(1e9)"
    local child = require("microtask.process").spawn {
      "sh",
      "-c",
      "exec " .. command .. ' --trace -e "$0"',
      source,
    }
    await(child.stdout:readLine())
    child:kill "SIGINT"
    contains(await(child.stderr:readAll()), 'print "ready"')
    assert.equal(130, await(child:wait()).code)
    await(child:close())
  end)

  it("leaves the errors of writing as they are", function()
    for _, source in ipairs { "local f = io.tmpfile() f:close() f:write 'x'", "io.write({})" } do
      local misuse = load(source, "=misuse")
      local _, untraced = pcall(misuse)
      local _ <close> = trace.start()
      assert.same({ false, untraced }, { pcall(misuse) })
    end
  end)

  it("keeps a script's text as text #unix", function()
    local directory <close> = support.directory()
    directory.write("a.lua", AWKWARD)
    support.lacks(directory.shell(command .. " --trace a.lua").stderr, "\27")
    directory.shell(command .. " --trace=t.json a.lua")
    local text = support.readFile(directory.path .. "/t.json")
    assert.is_truthy(utf8.len(text))
    contains(text, "</script>")
    assert.equal(0, directory.shell([[node -e 'require("./t.json")']]).status)
  end)
end)
