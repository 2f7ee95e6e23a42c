local json = require "dkjson"
local microtask = require "microtask"
local process = require "microtask.process"
local support = require "spec.support.init"
local trace = require "microtask.trace"

local Promise, await = microtask.Promise, microtask.await
local contains, command = support.contains, support.command

local AWKWARD = ([==[
local name = "</script><script>document.title = 'run'</script> \"'\255\27[2J" -- <!-- BAD
local realm = require("microtask").Realm.new { name = name }
realm:eval("queueMicrotask(function() end) --</script>", name)
Promise.resolve(name):andThen(print)
]==]):gsub("BAD", "\255")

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

  it("covers only its part of the program, and puts print back", function()
    local print = print
    local recording = record(function()
      io.write ""
      Promise.resolve "inside"
    end)
    Promise.resolve "outside"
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
          Promise.resolve "the end"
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
      check(record(assert(loadfile(directory.path .. "/a.lua"))):html(), "only the first 4 MiB")
    end
  end)

  it("in Chrome's format has slices, paired arrows and counters", function()
    local directory <close> = support.directory()
    support.shell(("%s --trace=%s/t.json examples/order.lua"):format(command, directory.path))
    local counts, arrows = {}, {}
    local events = json.decode(support.readFile(directory.path .. "/t.json")).traceEvents
    for _, event in ipairs(events) do
      counts[event.ph] = (counts[event.ph] or 0) + 1
      assert.is_true(event.ts >= 0 and (event.dur or 0) >= 0)
      if event.ph == "s" or event.ph == "f" then
        arrows[event.id] = (arrows[event.id] or "") .. event.ph
      end
    end
    assert.same({ 5, 5 }, { counts.s, counts.f })
    assert.is_true(counts.X >= 6 and counts.C >= 4)
    for _, ends in pairs(arrows) do
      assert.equal("sf", ends)
    end
  end)

  it("is left by a script that fails, deadlocks or exits", function()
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

  it("is left by a script that is interrupted", function()
    local source = "print 'ready' io.stdout:flush() await sleep(1e9)"
    local child = process.spawn { "sh", "-c", "exec " .. command .. ' --trace -e "$0"', source }
    await(child.stdout:readLine())
    child:kill "SIGINT"
    contains(await(child.stderr:readAll()), 'print "ready"')
    assert.equal(130, await(child:wait()).code)
    await(child:close())
  end)

  it("keeps a script's text as text", function()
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

describe("the trace's page", function()
  local it = support.needing("chromium", it)

  local function drive(source, actions)
    local directory <close> = support.directory()
    directory.write("a.lua", source)
    directory.shell(command .. " --trace=t.html a.lua")
    local views = {}
    local line = ("node spec/support/browser.js %s/t.html %s"):format(directory.path, actions)
    for index, text in ipairs(support.lines(line)) do
      views[index] = json.decode(text)
      assert.same({}, views[index].problems)
    end
    return views
  end

  it("steps by buttons, keys and the slider", function()
    local source = support.readFile "examples/order.lua"
    local views =
      drive(source, "click:forward key:ArrowRight key:ArrowLeft click:back slide:12 key:End")
    assert.equal(7, #views)
    contains(views[1].sentence, "schedule immediate")
    contains(views[2].line, "setTimeout")
    contains(views[3].sentence, "make promise 1")
    assert.same({ views[2], views[1] }, { views[4], views[5] })

    local scriptEnd, last = views[6], views[7]
    contains(scriptEnd.line, "2 the script runs")
    assert.same({ 2, 3, 1 }, { #scriptEnd.jobs, #scriptEnd.tasks, #scriptEnd.calls })
    contains(scriptEnd.calls[1], "a.lua:6")
    assert.equal(
      "1 an async function starts at once\n2 the script runs to its end\n",
      scriptEnd.output
    )
    assert.same({ {}, {}, {} }, { last.jobs, last.tasks, last.calls })
    contains(last.output, "7 an immediate")
  end)

  it("shows a script's text as text", function()
    local last = drive(AWKWARD, "key:End")[2]
    assert.not_equal("run", last.title)
    contains(last.output, "</script><script>")
  end)
end)
