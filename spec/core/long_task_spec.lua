local support = require "spec.support.init"

local contains = support.contains

-- Each script is a host, with a plain loop of its own. `worst` gives the longest of the
-- events so far, since a busy machine adds others.
local PRELUDE = table.concat({
  "local sleep, spawn, named, tasks = microtask.sleep, microtask.spawn, microtask.named, {}",
  "microtask.on('longTask', function(task) tasks[#tasks + 1] = task end)",
  "local function worst()",
  "  table.sort(tasks, function(a, b) return a.durationMs > b.durationMs end)",
  "  return assert(tasks[1], 'no longTask')",
  "end",
  "local function show(task) print(task.source, task.realm.name, task.name) end",
}, " ") .. " "

--- `BURN` stands for a loop, on one line, that uses 120 ms of the CPU. On a busy Linux, reading the
--- CPU's clock can end a thread's turn before a tick, so the readings come to be 5 ms apart.
local function run(source)
  local burn = "do local stop, steps = os.clock() + 0.12, 2000 repeat local start = os.clock() "
    .. "for _ = 1, steps do end if os.clock() - start < 0.005 then steps = steps * 2 end "
    .. "until os.clock() > stop end"
  return support.output(PRELUDE .. source:gsub("BURN", burn))
end

describe("longTask #slow", function()
  it("blames the plug-in that took the time, of three that wake together", function()
    local text = run [=[local frame, wake = Promise.withResolvers()
      for _, name in ipairs { "first", "second", "third" } do
        microtask.Realm.new { name = name, globals = { frame = frame, os = os, me = name } }:eval [[
          spawn(function()
            await(frame)
            if me == "second" then BURN end
          end)
        ]]
      end
      microtask.requestAnimationFrame(wake)
      microtask.run()
      show(worst())
    ]=]
    assert.matches(":3\tsecond\tnil\n", text)
  end)

  it("gives the line, name and callers of a handler that computes after an await", function()
    local text = run [[local function library() await(sleep(1)) end
      local function handle()
        await(spawn(library))
        BURN
        await(sleep(1))
      end
      await(named("order 7", function() await(spawn(handle)) end))
      show(worst())
      print(worst().traceback)
    ]]
    contains(text, "script.lua:4\tmain\torder 7\nstack traceback:\n")
    contains(text, "\n\tscript.lua:4: in function")
    assert.matches("awaited[^\n]*\n\tscript.lua:7: ", text)
  end)

  it("finds the name and the line within one callback", function()
    local text = run [[microtask.setImmediate(function()
        named("slow", function() BURN end)
        named("quick", function() for _ = 1, 1e4 do end end)
      end)
      microtask.run()
      show(worst())
    ]]
    assert.equal("script.lua:2\tmain\tslow\n", text)
  end)

  it("blames a slow listener for beforeExit", function()
    local text = run [[microtask.on("beforeExit", function()
        BURN
      end)
      microtask.run()
      show(worst())
    ]]
    assert.equal("script.lua:2\tmain\tnil\n", text)
  end)

  it("blames a job that was blocked, and not the task that led to it #unix", function()
    local text = run [[local gate, open = Promise.withResolvers()
      named("blocked", function()
        await(gate) os.execute "sleep 0.3"
      end)
      microtask.setImmediate(open)
      microtask.run()
      show(worst())
    ]]
    assert.equal("script.lua:3\tmain\tblocked\n", text)
  end)

  it("does not blame the little CPU work of a job that was blocked #unix", function()
    local text = run [[named("blocked", function()
        await(sleep(1)) io.popen("sleep 0.4"):close()
        named("innocent", function() local t = os.clock() repeat until os.clock() > t + 0.012 end)
      end)
      microtask.run()
      show(worst())
    ]]
    assert.equal("script.lua:2\tmain\tblocked\n", text)
  end)

  it("blames the code after a top-level await", function()
    local text = run [[microtask.setImmediate(os.clock)
      await(sleep(1)) BURN
      microtask.run()
      show(worst())
    ]]
    assert.equal("script.lua:2\tmain\tnil\n", text)
  end)

  local ways = {
    ["a step"] = "microtask.step()",
    ["a step that is past its budget"] = "microtask.step(1) microtask.step(1)",
    ["a checkpoint"] = "queue:checkpoint()",
    ["runOne"] = "queue:runOne()",
    ["a realm call"] = "microtask.Realm.new():eval 'return'",
    ["a scope of the queue"] = "queue:setPolicy 'scoped' do local _ <close> = queue:scope() end",
  }
  for name, way in pairs(ways) do
    it("fires for the jobs that a host runs by " .. name, function()
      local text = run([[local queue, gate, open = microtask.defaultQueue, Promise.withResolvers()
        named("host's", function() gate:andThen(function() BURN end) end)
        open() ]] .. way .. " show(worst()) microtask.run()")
      assert.equal("script.lua:2\tmain\thost's\n", text)
    end)
  end

  it("reports a checkpoint after a top-level await once", function()
    local text = run [[await(sleep(1))
      microtask.queueMicrotask(function() BURN end)
      microtask.defaultQueue:checkpoint()
      local reportedMs = worst().durationMs
      tasks = {}
      microtask.run()
      print(not tasks[1] or worst().durationMs < reportedMs)
    ]]
    assert.equal("true\n", text)
  end)

  it("tells a realm's listener only the length of another's task", function()
    local text = run [=[local heard = {}
      local globals = { on = microtask.on, heard = heard, os = os }
      local spy = microtask.Realm.new { name = "spy", globals = globals }
      spy:eval [[on("longTask", function(task) heard[#heard + 1] = task end)]]
      named("secret", microtask.setImmediate, function() BURN end)
      microtask.run()
      local other = heard[#heard]
      print(other.durationMs >= 100, other.source, other.realm, other.name, other.traceback)
      spy:eval [[setImmediate(function() BURN end)]]
      microtask.run()
      print(heard[#heard].realm.name, heard[#heard] == tasks[#tasks])
    ]=]
    assert.equal("true\tanother realm\tnil\tnil\tnil\nspy\tfalse\n", text)
  end)
end)
