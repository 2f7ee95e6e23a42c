-- Every benchmark, or the sections that are named. `scripts/bench` runs this.
local measure = require "bench.measure"

local inTurns, row, must = measure.inTurns, measure.row, measure.must

local LUA = "lua5.4 bench/workloads/"
local COMMAND = "lua5.4 bin/microtask bench/workloads/"
local EXECUTABLE = assert(os.getenv "EXECUTABLE", "run scripts/bench")
local NODE = "node bench/workloads/"
local PLAIN = LUA .. "core.lua %s"
local UNDER_COMMAND = COMMAND .. "core.lua %s"
local CORE = {
  PLAIN,
  NODE .. "core.js %s",
  "node --jitless bench/workloads/core.js %s",
  assert(os.getenv "QJS", "run scripts/bench") .. " bench/workloads/core.js %s",
  assert(os.getenv "BUN", "run scripts/bench") .. " bench/workloads/core.js %s",
  UNDER_COMMAND,
  EXECUTABLE .. " bench/workloads/core.lua %s",
}
local CORE_NAMES = { "plain", "Node", "--jitless", "QuickJS", "Bun", "command", "executable" }
-- Where no contender has a JIT to warm up, many short runs are steadier than a few long ones.
local SHORT, SHORT_ROUNDS = " 200000", 21
local SEVEN = { "microtask", "chain", "await", "call", "nested", "deferred", "all" }

---@param templates string[]
---@param argument string
---@return string[]
local function filled(templates, argument)
  local commands = {}
  for index, template in ipairs(templates) do
    commands[index] = template:format(argument)
  end
  return commands
end

--- Prints each of the seven workloads under each template, and then the geometric means.
---@param headings string[]
---@param templates string[]
---@param rounds? integer
---@return number[] means, table<string, number[]> costs, table<string, number[][]> samples
local function compareSeven(headings, templates, rounds)
  local means, costs, samples = {}, {}, {}
  row("ns per operation", headings)
  for _, name in ipairs(SEVEN) do
    costs[name], samples[name] = inTurns(filled(templates, name), rounds)
    row(name, costs[name])
    for index, cost in ipairs(costs[name]) do
      means[index] = (means[index] or 1) * cost ^ (1 / #SEVEN)
    end
  end
  row("geometric mean", means)
  return means, costs, samples
end

--- The least, over the workloads, of one column's cost divided by ours.
---@param costs table<string, number[]>
---@param column integer
---@return number
local function leastLead(costs, column)
  local least = math.huge
  for _, cells in pairs(costs) do
    least = math.min(least, cells[column] / cells[1])
  end
  return least
end

local sections = {}

function sections.core()
  local means, costs = compareSeven(CORE_NAMES, CORE)
  must("times as fast as QuickJS", means[4] / means[1], ">=", 6)
  must("times as fast as node --jitless", means[3] / means[1], ">=", 1.5)
  must("times Node's time", means[1] / means[2], "<=", 2.3)
  must("worst workload, times as fast as QuickJS", leastLead(costs, 4), ">=", 1)
  measure.ratio("times Bun's time", means[1] / means[5])
  local runners = { { "the command", means[6], 2.15 }, { "the executable", means[7], 1.7 } }
  for _, runner in ipairs(runners) do
    local name, mean, bound = table.unpack(runner)
    must(name .. ", times Node's time", mean / means[2], "<=", bound)
    measure.ratio(name .. ", times Bun's time", mean / means[5])
    measure.ratio(name .. ", times as fast as QuickJS", means[4] / mean)
  end
end

function sections.release()
  local folder = os.getenv "RELEASE"
  if not folder then
    return print "The last release is not in this copy's history, so it is not measured."
  end
  local paths = ("LUA_PATH_5_4='%s/lua/?.lua' LUA_CPATH_5_4='%s/build/?.so' "):format(
    folder,
    folder
  )
  local templates = { PLAIN .. SHORT, paths .. PLAIN .. SHORT }
  local _, _, samples = compareSeven({ "today", "release" }, templates, 2 * SHORT_ROUNDS)
  -- Two equal builds each lose half the rounds. A workload is slower if it loses three quarters.
  for _, name in ipairs(SEVEN) do
    measure.ratio(
      name .. ", times as fast: the median round",
      measure.pairedRatio(samples[name], 2, 0.5)
    )
    must(
      name .. ", times as fast: the upper quartile",
      measure.pairedRatio(samples[name], 2, 0.75),
      ">=",
      1
    )
  end
end

function sections.contexts()
  local means = compareSeven({ "plain", "command", "group", "by a realm", "in a realm" }, {
    PLAIN .. SHORT,
    UNDER_COMMAND .. SHORT,
    PLAIN .. SHORT .. " group",
    PLAIN .. SHORT .. " besideRealm",
    PLAIN .. SHORT .. " inRealm",
  }, SHORT_ROUNDS)
  must("under the command, times plain", means[2] / means[1], "<=", 1.25)
  must("inside a group, times plain", means[3] / means[1], "<=", 1.25)
  must("beside a realm with a time limit, times plain", means[4] / means[1], "<=", 1.6)
  measure.ratio("inside a realm, times plain", means[5] / means[1])
end

function sections.names()
  local means = compareSeven({ "plain", "named", "longTask" }, {
    PLAIN .. SHORT,
    PLAIN .. SHORT .. " named",
    PLAIN .. SHORT .. " timed",
  }, SHORT_ROUNDS)
  must("under a name, times plain", means[2] / means[1], "<=", 1.25)
  measure.ratio("with a longTask listener, times plain", means[3] / means[1])
  local call = LUA .. "core.lua %s" .. SHORT
  local costs = inTurns({ call:format "nested", call:format "named" }, SHORT_ROUNDS)
  row("ns per call", { "async", "named" })
  row("that suspends once", costs)
  measure.ratio("named, times an async call", costs[2] / costs[1])
end

function sections.scopes()
  local names = { "nested", "channel", "group", "timeout", "pool" }
  for _, runner in ipairs { { "plain", LUA }, { "under the command", COMMAND } } do
    local commands = {}
    for index, name in ipairs(names) do
      commands[index] = runner[2] .. "core.lua " .. name .. SHORT
    end
    local costs = inTurns(commands, SHORT_ROUNDS)
    row("ns per operation", names)
    row(runner[1], costs)
    must(runner[1] .. ", an unbuffered message, times nested", costs[2] / costs[1], "<=", 1.5)
    must(runner[1] .. ", a child of a group, times nested", costs[3] / costs[1], "<=", 2)
    must(runner[1] .. ", a timeout that does not fire, times nested", costs[4] / costs[1], "<=", 3)
    must(runner[1] .. ", a use of an idle resource, times nested", costs[5] / costs[1], "<=", 4)
  end
end

function sections.errors()
  row("ns per operation", CORE_NAMES)
  local costs = inTurns(filled(CORE, "error 300000"))
  row("raise and catch", costs)
  must("raise and catch, times as fast as QuickJS", costs[4] / costs[1], ">=", 1)
end

function sections.timers()
  local commands =
    { LUA .. "timers.lua %s microtask", LUA .. "timers.lua %s luv", NODE .. "timers.js %s" }
  row("ns per timer", { "microtask", "luv", "Node" })
  for _, name in ipairs { "fire", "cancel" } do
    local costs = inTurns(filled(commands, name), 5)
    row("set and " .. name, costs)
    local fasterPeer = math.min(costs[2], costs[3])
    must(name .. ", times as fast as the faster peer", fasterPeer / costs[1], ">=", 1)
  end
end

function sections.io()
  local echo = LUA .. "echo.lua "
  local costs = inTurns({ COMMAND .. "echo.lua microtask", echo .. "luv", echo .. "cqueues" }, 11)
  row("ns per message", { "microtask", "luv", "cqueues" })
  row("TCP echo", costs)
  must("times the rate of raw luv callbacks", costs[2] / costs[1], ">=", 0.85)
  must("times the rate of cqueues", costs[3] / costs[1], ">=", 1)
  costs = inTurns({ COMMAND .. "lines.lua microtask", LUA .. "lines.lua io" }, 5)
  row("ns per line", { "microtask", "io.lines" })
  row("a file of 100 MB", costs)
  must("times the time of io.lines", costs[1] / costs[2], "<=", 2)
  costs = inTurns({ LUA .. "fetch.lua microtask", LUA .. "fetch.lua node" }, 3)
  row("ns per request", { "microtask", "Node" })
  row("fetch", costs)
  must("times the rate of Node's fetch", costs[2] / costs[1], ">=", 1)
end

function sections.json()
  local ours = LUA .. "json.lua microtask.json %s"
  local commands = { ours, LUA .. "json.lua dkjson %s", LUA .. "json.lua cjson %s", ours .. " 10" }
  row("µs per MB", { "microtask", "dkjson", "cjson", "ours, 10 MB" })
  for _, operation in ipairs { "encode", "decode" } do
    local bound = operation == "encode" and 1 or 1.1
    local costs = inTurns(filled(commands, operation), 3)
    row(operation, costs)
    must(operation .. ", times as fast as dkjson", costs[2] / costs[1], ">=", 3)
    must(operation .. ", at 10 MB, times the time for each MB", costs[4] / costs[1], "<=", 2)
    must(operation .. ", times cjson's time", costs[1] / costs[3], "<=", bound)
    for _, shape in ipairs { "points", "prose" } do
      costs = inTurns(filled({ ours, commands[3] }, operation .. " 1 " .. shape), 11)
      must(("%s %s, times cjson's time"):format(operation, shape), costs[1] / costs[2], "<=", bound)
    end
  end
  local sizes = inTurns(filled(commands, "memory"), 1)
  row("peak KB per MB", sizes)
  must("at 10 MB, times the memory for each MB", sizes[4] / sizes[1], "<=", 2)
end

sections.web = require "bench.web"
sections.bounds = require "bench.bounds"
sections.uploads = require "bench.uploads"
sections.losses = require "bench.losses"
sections.start = require "bench.start"

function sections.workers()
  local ours = COMMAND .. "workers.lua %s"
  local costs =
    inTurns { ours:format "compute 0", ours:format "compute 1", ours:format "compute 2" }
  row("ns per share", { "main thread", "one worker", "two workers" })
  row("computing", costs)
  must("two workers, times as fast as one", costs[2] / costs[3], ">=", 1.7)
  must("one worker, times the main thread's time", costs[2] / costs[1], "<=", 1.1)
  row("ns per operation", { "microtask", "Node" })
  local workloads = { { "call", 1 }, { "records", 1 }, { "messages", 1 }, { "start", 5 } }
  for _, workload in ipairs(workloads) do
    costs = inTurns(filled({ ours, NODE .. "workers.js %s" }, workload[1]), 5)
    row(workload[1], costs)
    must(workload[1] .. ", times as fast as Node", costs[2] / costs[1], ">=", workload[2])
  end
  must("copies of a 100 MB string", inTurns({ ours:format "string" }, 1)[1] / 100000, "<=", 2.1)
end

function sections.explore()
  local explore = COMMAND .. "explore.lua "
  must(
    "schedules a second, of three latencies",
    1e9 / inTurns({ explore .. "rate" }, 5)[1],
    ">=",
    20000
  )
  must(
    "memory over 100,000 runs, times the first 10,000",
    inTurns({ explore .. "memory" }, 1)[1] / 100,
    "<=",
    1.1
  )
  print(("%-44s%8s%12s"):format("the most runs to find, over 20 seeds", "alone", "heartbeat"))
  io.write(measure.output(explore .. "races"))
end

function sections.profile()
  local path = os.tmpname()
  local profiled = ("lua5.4 bin/microtask --profile=%s bench/workloads/"):format(path)
  local function compare(name, workload)
    local costs, samples = inTurns({ COMMAND .. workload, profiled .. workload }, SHORT_ROUNDS)
    row(name, costs)
    return measure.pairedRatio(samples, 2, 0.5)
  end
  row("ns per operation", { "off", "profiled" })
  local mean = 1
  for _, name in ipairs(SEVEN) do
    mean = mean * compare(name, "core.lua " .. name .. SHORT) ^ (1 / #SEVEN)
  end
  must("the seven workloads, profiled, times not", mean, "<=", 1.05)
  for _, case in ipairs {
    { "resume and yield", "coroutines.lua resume microtask.coroutine" },
    { "a shallow stack", "stacks.lua 1" },
    { "200 async callers", "stacks.lua 200" },
  } do
    must(case[1] .. ", profiled, times not", compare(table.unpack(case)), "<=", 1.05)
  end
  os.remove(path)
end

function sections.page()
  local path = os.tmpname()
  local record = "lua5.4 bin/microtask --trace=%s.html bench/workloads/trace_page.lua %s"
  -- It gives the time to open a view, and the longest time that a key took after some actions.
  local function drive(browser, view, actions)
    local line = "node spec/support/browser.js %s 'open:%s.html#view=%s' %s"
    local output = measure.output(line:format(browser, path, view, actions))
    local opening, key = output:match '"result":([%d.]+).*"result":([%d.]+)'
    return tonumber(opening), tonumber(key)
  end
  for _, shape in ipairs { "calls", "chain", "spans" } do
    measure.output(record:format(path, shape))
    for _, browser in ipairs { "chromium", "firefox-esr" } do
      local title = ("%s, %s: ms "):format(browser, shape)
      local opening, key = drive(browser, "timeline", "time:ArrowDown,+,l,End,-,Home")
      must(title .. "to open the timeline", opening, "<=", 2000)
      must(title .. "for the slowest of 20 keys", key, "<=", 100)
      if shape == "calls" then
        opening, key = drive(browser, "steps", "slide:400000 time:ArrowRight")
        must(title .. "to open the steps", opening, "<=", 2000)
        must(title .. "for the slowest of 20 steps", key, "<=", 50)
      end
    end
  end
  os.remove(path)
  os.remove(path .. ".html")
end

function sections.memory()
  for _, runner in ipairs { { "plain", LUA }, { "under the command", COMMAND } } do
    local commands = {}
    for index, name in ipairs { "handler", "call", "coroutine" } do
      commands[index] = runner[2] .. "memory.lua " .. name
    end
    local bytes = inTurns(commands, 1)
    row("bytes each", { "andThen", "async call", "coroutine" })
    row(runner[1], bytes)
    must(runner[1] .. ", bytes for a pending andThen", bytes[1], "<=", 96)
    must(runner[1] .. ", a suspended call, times a bare coroutine", bytes[2] / bytes[3], "<=", 1.18)
  end
  for _, kind in ipairs { "tables", "strings", "calls" } do
    local peak = "peak.lua " .. kind
    local sizes = inTurns({ COMMAND .. peak, EXECUTABLE .. " bench/workloads/" .. peak }, 3)
    must(("the command, MB after a peak of %s"):format(kind), sizes[1], "<=", 100)
    must(("the executable, MB after a peak of %s"):format(kind), sizes[2], "<=", 100)
  end
  must("the executable's size, in MB", measure.output("stat -c %s " .. EXECUTABLE) / 1e6, "<=", 15)
end

function sections.scale()
  row("ns per operation", { "1,000,000", "10,000,000", "incremental" })
  local sizes =
    { LUA .. "core.lua %s 1e6", LUA .. "core.lua %s 1e7", LUA .. "core.lua %s 1e6 incremental" }
  for _, name in ipairs { "channel", "group", "timeout", table.unpack(SEVEN) } do
    row(name, inTurns(filled(sizes, name), 3))
  end
  row("", { "100,000", "1,000,000" })
  row(
    "suspended at once",
    inTurns({ LUA .. "core.lua suspended 1e5", LUA .. "core.lua suspended 1e6" }, 3)
  )
  row("  bytes each", inTurns({ LUA .. "memory.lua call 1e5", LUA .. "memory.lua call 1e6" }, 1))
  row("", { "none", "10,000" })
  row("a turn, by idle queues", inTurns { LUA .. "turns.lua 0", LUA .. "turns.lua 10000" })
end

function sections.games()
  row("ns for setRate and a turn", { "10", "many" })
  for _, case in ipairs { { "timers", 100000 }, { "idle", 1000 }, { "paused", 1000 } } do
    local command = LUA .. "clocks.lua " .. case[1]
    local costs = inTurns { command .. " 10", command .. " " .. case[2] }
    local name = ("%d %s"):format(case[2], case[1] == "timers" and "timers" or case[1] .. " clocks")
    row(name, costs)
    must(name .. ", times 10", costs[2] / costs[1], "<=", 2)
  end
  row("ns per resume and yield", { "ours", "Lua's own" })
  for _, way in ipairs { "resume", "wrap" } do
    local workload = LUA .. "coroutines.lua %s "
    local commands = { workload .. "microtask.coroutine", workload .. "coroutine" }
    local costs = inTurns(filled(commands, way), SHORT_ROUNDS)
    row(way, costs)
    must(way .. ", times Lua's own", costs[1] / costs[2], "<=", 1.3)
  end
  for _, runner in ipairs { { "plain", PLAIN }, { "under the command", UNDER_COMMAND } } do
    local short = runner[2] .. SHORT
    local templates = { short .. " inRealm", short .. " inLimitedRealm" }
    local means = compareSeven({ "in a realm", "limited" }, templates, SHORT_ROUNDS)
    must(runner[1] .. ", with a memory limit, times without", means[2] / means[1], "<=", 1.25)
  end
end

function sections.floor()
  row("ns per operation", { "plain Lua" })
  row("resume and yield", inTurns { LUA .. "core.lua resume" })
  row("allocate and collect", inTurns { LUA .. "core.lua allocate" })
end

local ALL = {
  "core",
  "release",
  "contexts",
  "names",
  "scopes",
  "errors",
  "timers",
  "io",
  "json",
  "web",
  "bounds",
  "uploads",
  "losses",
  "start",
  "workers",
  "explore",
  "profile",
  "page",
  "memory",
  "scale",
  "games",
  "floor",
}
print(measure.output "lua5.4 -v; echo Node $(node -v); echo Bun $($BUN -v); $QJS -h | head -n 1")
for _, name in ipairs(#arg > 0 and arg or ALL) do
  assert(sections[name], "the sections are " .. table.concat(ALL, ", "))()
  print()
end

if #measure.misses > 0 then
  print("Missed: " .. table.concat(measure.misses, "; "))
  os.exit(1)
end
