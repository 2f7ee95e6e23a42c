-- Costs here are in CPU time, which a busy core does not change. The system may tick only every
-- 10 ms, so no margin is narrower than two such ticks.
local json = require "dkjson"
local microtask = require "microtask"
local profile = require "microtask.profile"
local support = require "spec.support.init"
local worker = require "microtask.worker"

local async, await, sleep = microtask.async, microtask.await, microtask.sleep
local contains, raises = support.contains, support.raises

--- On Windows `os.clock` is the wall clock, and ticks are rarer. On a busy Linux, reading it can
--- end a thread's turn before a tick, so the readings come to be 5 ms apart.
local BURN = ([[
local function burn(ms)
  local deadline, steps = os.clock() + ms / %d, 2000
  while os.clock() < deadline do
    local start = os.clock()
    for _ = 1, steps do end
    if os.clock() - start < 0.005 then steps = steps * 2 end
  end
end
]]):format(support.isWindows and 200 or 1000)
local burn = load(BURN .. "return burn", "=burner")()

--- Checks the format. Gives a list of each node with its `path`, and the `ms` in and below it.
local function parse(text)
  assert(utf8.len(text))
  local file = assert(json.decode(text))
  assert.equal(#file.samples, #file.timeDeltas)
  local byId, own, hits, time = {}, {}, {}, file.startTime
  for index, id in ipairs(file.samples) do
    own[id], hits[id] = (own[id] or 0) + file.timeDeltas[index] / 1000, (hits[id] or 0) + 1
    time = time + file.timeDeltas[index]
  end
  assert.equal(file.endTime, time)
  for _, node in ipairs(file.nodes) do
    byId[node.id] = node
  end
  local function visit(node, prefix)
    assert(not node.path and node.hitCount == (hits[node.id] or 0))
    node.path, node.ms = prefix .. node.callFrame.functionName, own[node.id] or 0
    for _, child in ipairs(node.children) do
      node.ms = node.ms + visit(byId[child], node.path .. " > ")
    end
    return node.ms
  end
  assert.near((file.endTime - file.startTime) / 1000, visit(file.nodes[1], ""), 0.01)
  return file.nodes
end

--- The time in the nodes whose paths end so, and the last of them. "..." stands for any frames.
local function msIn(nodes, ending)
  local pattern = "> " .. ending:gsub("%p", "%%%0"):gsub("%%%.%%%.%%%. %%> ", ".*") .. "$"
  local ms, found = 0, nil
  for _, node in ipairs(nodes) do
    if node.path:find(pattern) then
      ms, found = ms + node.ms, node
    end
  end
  return ms, found
end

local function has(nodes, ending)
  local paths = {}
  for index, node in ipairs(nodes) do
    paths[index] = node.path
  end
  assert(
    msIn(nodes, ending) > 0,
    ("no %s in:\n%s"):format(ending, table.concat(paths, "\n"):sub(-2000)),
    2
  )
end

local function record(fn, options)
  local running <close> = profile.start(options or { sources = { burner = BURN } })
  fn()
  running:stop()
  return parse(running:json())
end

--- Runs the command on a script that has `burn`, and gives the result and the profile.
local function run(source, options)
  local directory <close> = support.directory()
  directory.write("s.lua", BURN .. source)
  local result = directory.shell(("%s --profile=p %s s.lua"):format(support.command, options or ""))
  return result, parse(support.readFile(directory.path .. "/p"))
end

describe("a profile's weights #unix", function()
  it("are those of functions of known cost, with waiting as idle", function()
    local function heavy()
      burn(150)
    end
    local function light()
      burn(50)
    end
    local nodes = record(function()
      heavy()
      await(sleep(100))
      light()
    end)
    assert.near(150, msIn(nodes, "heavy"), 35)
    assert.near(50, msIn(nodes, "light"), 35)
    assert.is_true(msIn(nodes, "(idle)") >= 80)
  end)

  it("give a long C function its own time", function()
    local text, ms = ("a"):rep(5000), 0
    local nodes = record(function()
      local start = os.clock()
      text:find ".-b"
      ms = (os.clock() - start) * 1000
      burn(30)
    end)
    assert.near(ms, msIn(nodes, "find"), 30)
  end)

  it("are kept when the timeline is full", function()
    local function early()
      burn(100)
    end
    local nodes = record(function()
      early()
      burn(50)
    end, { limit = 2 })
    assert.near(100, msIn(nodes, "early"), 35)
  end)

  it("are the same in DevTools' tables and its chart, with a worker at work too #large", function()
    local directory <close> = support.directory()
    directory.write(
      "s.lua",
      [[
      local other = require("microtask.worker").run(function() for _ = 1, 3e7 do end end)
      local function own() for _ = 1, 3e7 do end end
      own() await(other)]]
    )
    directory.shell(support.command .. " --profile p s.lua")
    local nodes = parse(support.readFile(directory.path .. "/p"))
    local result = support.shell(("node spec/support/cpuprofile.js %s/p"):format(directory.path))
    local read = assert(json.decode(result.stdout), result.stderr)
    for _, path in ipairs { "(main chunk) > own", "(worker pool)" } do
      has(nodes, path)
      assert.near(msIn(nodes, path), read.tree[path], 2)
      assert.near(msIn(nodes, path), read.chart[path], 2)
    end
  end)
end)

describe("a profile's stacks", function()
  it("have each function's file and line from 0, and the lines that ran #large", function()
    local source = "\nlocal function count() for _ = 1, 2e7 do end end\ncount()"
    local nodes = record(load(source, "=counter"), { sources = { counter = source } })
    local _, node = msIn(nodes, "(main chunk) > count")
    assert.same({ "counter", 1 }, { node.callFrame.url, node.callFrame.lineNumber })
    assert.same({ { line = 2, ticks = node.hitCount } }, node.positionTicks)
  end)

  it("name a realm's async functions, whatever a comment or a string says #unix", function()
    local directory <close> = support.directory()
    directory.write("mod.lua", BURN .. "local work = async(function() burn(40) end)\nreturn work")
    local source = BURN
      .. [[
      local think = async(function() burn(40) end) -- This function isn't quick.
      local check = async(function() burn(40) return type(burn) == "function" end)
      think() check() require "mod"()]]
    local realm <close> = microtask.Realm.new { name = "a", path = directory.path .. "/?.lua" }
    local nodes = record(function()
      realm:eval(source, "plugin")
    end, { sources = { plugin = source } })
    for _, name in ipairs { "think", "check", "work" } do
      has(nodes, name .. " > burn")
    end
  end)

  it("go on through async callers and coroutines, without the library's frames", function()
    local inner = async(function()
      await(sleep(1))
      burn(40)
    end)
    local function relayed()
      await(microtask.map({ 1 }, inner))
    end
    local outer = async(function()
      require("microtask.coroutine").wrap(relayed)()
    end)
    local nodes = record(function()
      await(outer())
    end)
    has(nodes, "outer > relayed > inner > burn")
    for _, node in ipairs(nodes) do
      support.lacks(node.callFrame.url, "lua/microtask")
    end
  end)

  it("give a coroutine of Lua's own to the call that resumed it", function()
    local directory <close> = support.directory()
    local path = directory.path .. "/p"
    support.output(BURN .. ([[
      local running = require("microtask.profile").start()
      coroutine.resume(coroutine.create(burn), 40)
      running:save(%q)]]):format(path))
    has(parse(support.readFile(path)), "(main chunk) > resume")
  end)

  it("are under their names and realms", function()
    local realms =
      { microtask.Realm.new { name = "mod" }, microtask.Realm.new(), microtask.Realm.new() }
    local nodes = record(function()
      await(microtask.named("outer", function()
        await(microtask.named('a "name"\255', burn, 40))
      end))
      for _, realm in ipairs(realms) do
        realm:call(burn, 40)
        realm:close()
      end
    end)
    has(nodes, 'outer > a "name"\\xFF > ... > burn')
    has(nodes, "(realm mod) > ... > burn")
    local unnamed = 0
    for _, node in ipairs(nodes) do
      unnamed = unnamed + (node.path:find "^%(root%) > %(realm #%d+%)$" and 1 or 0)
    end
    assert.equal(2, unnamed)
  end)

  it("are cut at 128 frames", function()
    local function deep(depth)
      if depth == 0 then
        burn(40)
      else
        deep(depth - 1)
      end
    end
    local nodes = record(function()
      deep(1000)
    end)
    has(nodes, "(outer frames) > " .. ("deep > "):rep(127) .. "burn")
    assert.equal(0, (msIn(nodes, ("deep > "):rep(128) .. "burn")))
  end)

  it("make valid JSON of any chunk's name", function()
    local _, node = msIn(record(load(BURN .. "burn(40)", '=\255"\\\n')), "burn")
    assert.equal('\u{FFFD}"\\\n', node.callFrame.url)
  end)

  it("keep 1,000 names #slow #large #unix", function()
    local running <close> = profile.start { intervalMs = 1 }
    local count = 0
    repeat
      for _ = 1, 400 do
        count = count + 1
        await(microtask.named("GET /item/" .. count, burn, 2))
      end
    until running:json():find("(other names)", 1, true) or count > 20000
    assert.equal(1000, select(2, running:json():gsub("GET /item/", "")))
  end)
end)

describe("a profile", function()
  -- TSan holds a signal back until the thread calls a function that it watches, such as `time`.
  it("has workers that were running, that spin, and that come and go #threads", function()
    local directory <close> = support.directory()
    directory.write(
      "spinner.lua",
      [[
      return { spin = function(begun) begun:trySend(true) while true do os.time() end end }]]
    )
    directory.write(
      "s.lua",
      [[
      local worker = require "microtask.worker"
      local begun = worker.channel(1)
      worker.spawn("spinner"):call("spin", begun)
      await(begun:receive())
      local running = require("microtask.profile").start()
      local brief = worker.spawn "brief"
      await(brief:call "work")
      await(brief:close())
      running:save "p"
      os.exit(0)]]
    )
    directory.write(
      "brief.lua",
      [[
      local function count() for _ = 1, 2e4 do os.time() for _ = 1, 1e3 do end end end
      return { work = function() count() await(require("microtask.worker").run(count)) end }]]
    )
    assert.equal("", directory.shell(support.command .. " s.lua").stderr)
    local nodes = parse(support.readFile(directory.path .. "/p"))
    has(nodes, "(worker spinner) > spin")
    has(nodes, "(worker brief) > work > count")
    has(nodes, "(worker pool) > count")
  end)

  it("that a worker takes has nothing of its maker's #threads", function()
    local begun = worker.channel(1)
    local text = worker.run(function(channel)
      local running <close> = require("microtask.profile").start()
      for _ = 1, 3 do
        await(channel:send(true))
      end
      return running:json()
    end, begun)
    await(begun:receive())
    burn(40)
    await(begun:receive())
    assert.equal(0, (msIn(parse(await(text)), "burn")))
  end)

  it("runs beside others, up to 8, and takes nothing once it has stopped", function()
    local function second()
      burn(40)
    end
    local all = {}
    for index = 1, 8 do
      all[index] = profile.start()
    end
    raises("8 are running already", profile.start)
    for index = 2, 8 do
      all[index]:stop()
    end
    second()
    all[1]:stop()
    has(parse(all[1]:json()), "second")
    assert.equal(0, (msIn(parse(all[2]:json()), "second")))
  end)

  it("stops when its realm closes", function()
    local realm = microtask.Realm.new()
    local running = realm:call(profile.start)
    realm:close()
    burn(40)
    assert.equal(0, (msIn(parse(running:json()), "burn")))
  end)

  it("works beside a time limit and a memory limit, which still stop their realms", function()
    local timed = microtask.Realm.new { name = "timed", timeLimitMs = 30 }
    local bounded =
      microtask.Realm.new { name = "bounded", timeLimitMs = 1e6, memoryLimitBytes = 1e6 }
    local nodes = record(function()
      local deadline = os.clock() + (support.isWindows and 0.3 or 0.05)
      repeat
        raises("time limit", timed.eval, timed, "while true do end")
      until os.clock() > deadline
      bounded:call(burn, 40)
      raises("memory limit", bounded.eval, bounded, "local t = {} for i = 1, 1e9 do t[i] = i end")
    end)
    timed:close()
    has(nodes, "(realm timed)")
    has(nodes, "(realm bounded) > ... > burn")
  end)

  it("leaves another's hook every line, and a count that is longer than a tick", function()
    local output = support.output [[
      local function count(mask, every, rounds)
        local events = 0
        debug.sethook(function() events = events + 1 end, mask, every)
        for _ = 1, rounds do
          local _ = rounds
        end
        debug.sethook()
        return events
      end
      local lines = count("l", 0, 5e5)
      local running = require("microtask.profile").start()
      print(count("l", 0, 5e5) == lines, count("", 1e7, 1.3e7) > 0)
      print(running:json():find '"count"' ~= nil, debug.gethook())]]
    assert.matches("^true\ttrue%s+true\tnil", output)
  end)

  it("samples real time under the virtual clock", function()
    local result, nodes =
      run 'require("microtask.testing").virtualClock() await(sleep(1e9)) burn(40)'
    assert.equal(0, result.status)
    has(nodes, "burn")
    assert.is_true(nodes[1].ms < 1e6)
  end)

  it("cuts no wait short, and reaches no child #unix", function()
    local socket = require "socket"
    record(function()
      for _ = 1, 10 do
        burn(3)
        assert.equal("timeout", select(3, socket.select({}, {}, 0.002)))
      end
      local pipe = assert(io.popen "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done; echo whole")
      assert.same({ "whole\n", true }, { pipe:read "a", (pipe:close()) })
    end)
  end)

  it("may be left running as its state closes", function()
    assert.equal(
      "",
      support.output(BURN .. [[
      Last = setmetatable({}, { __gc = function() burn(20) end })
      Running = require("microtask.profile").start()
      First = setmetatable({}, getmetatable(Last))]])
    )
  end)

  it("cannot start in a finalizer, which may be that of a closing state", function()
    local text = support.output [[local profile = require "microtask.profile"
      kept = setmetatable({}, { __gc = function() print(pcall(profile.start)) end })]]
    contains(text, "cannot start a profile: a finalizer is running")
  end)

  it("refuses bad arguments", function()
    raises("rate", profile.start, { rate = 1 })
    raises("from 1 to 1000", profile.start, { intervalMs = 0 })
    raises("limit", profile.start, { limit = 0 })
    raises("text by name", profile.start, { sources = { 1 } })
    local running <close> = profile.start()
    raises("Profile", running.stop)
    raises("string expected", running.save, running)
    raises("save the profile: /no/such/p: No such file", running.save, running, "/no/such/p")
  end)

  it("names the file that it has found no room for #unix", function()
    local running <close> = profile.start()
    raises("cannot save the profile: /dev/full: No space", running.save, running, "/dev/full")
  end)
end)

describe("--profile", function()
  it("takes no name or text for a realm's chunk from a file of the same name", function()
    local directory <close> = support.directory()
    directory.write("init.lua", "local function unrelated() end")
    directory.write(
      "s.lua",
      [[require("microtask").Realm.new { name = "a" }:eval(
      "local function own() local stop = os.clock() + 0.05 repeat for _ = 1, 2e6 do end"
      .. " until os.clock() > stop end own() await(async(own)())", "init.lua")]]
    )
    directory.shell(support.command .. " --profile p --trace=t.html s.lua")
    has(parse(support.readFile(directory.path .. "/p")), "own")
    support.lacks(support.readFile(directory.path .. "/t.html"), "local function unrelated")
  end)

  for ending, case in pairs {
    ["fails"] = { 'error "no"', 1 },
    ["calls os.exit"] = { "os.exit(3)", 3 },
    ["is interrupted #unix"] = { 'io.popen "kill -INT $PPID" burn(1e5)', 130 },
  } do
    it("writes its file when the script " .. ending, function()
      local result, nodes = run("burn(40) " .. case[1])
      assert.equal(case[2], result.status)
      has(nodes, "(main chunk) > burn")
    end)
  end

  it("leaves no earlier profile for a script that does not compile", function()
    local result, nodes = run "?"
    assert.same({ 1, 0 }, { result.status, (msIn(nodes, "(main chunk)")) })
  end)

  it("works beside --trace", function()
    local result, nodes = run("await(sleep(1)) burn(40)", "--trace")
    contains(result.stderr, "timer")
    has(nodes, "burn")
  end)

  it("refuses to lose a script, or to run in vain", function()
    local directory <close> = support.directory()
    directory.write("s.lua", "print 'ran'")
    for arguments, problem in pairs {
      ["--profile s.lua"] = "and then a script",
      ["--profile s.lua other.lua"] = "would overwrite s.lua",
      ["--profile=s.lua s.lua"] = "the script itself",
      ["--profile= s.lua"] = "the name of a file",
      ["--profile=p --trace=p s.lua"] = "the same file",
      ["--profile=no/p s.lua"] = "No such file",
    } do
      local result = directory.shell(support.command .. " " .. arguments)
      contains(result.stderr, problem)
      assert.equal("", result.stdout)
    end
  end)
end)
