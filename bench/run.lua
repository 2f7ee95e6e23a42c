-- Every benchmark, or the sections that are named. `scripts/bench` runs this.
local measure = require "bench.measure"

local best, row, target = measure.best, measure.row, measure.target

local LUA = "lua5.4 bench/workloads/"
local NODE = "node bench/workloads/"
local CORE = {
  LUA .. "core.lua %s",
  NODE .. "core.js %s",
  "node --jitless bench/workloads/core.js %s",
  assert(os.getenv "QJS", "run scripts/bench") .. " bench/workloads/core.js %s",
}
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

local sections = {}

function sections.core()
  row("ns per operation", { "microtask", "Node", "--jitless", "QuickJS" })
  local means, worst = { 1, 1, 1, 1 }, math.huge
  for _, name in ipairs(SEVEN) do
    local costs = best(filled(CORE, name))
    row(name, costs)
    worst = math.min(worst, costs[4] / costs[1])
    for index, cost in ipairs(costs) do
      means[index] = means[index] * cost ^ (1 / #SEVEN)
    end
  end
  row("geometric mean", means)
  target("times as fast as QuickJS", means[4] / means[1], ">=", 6)
  target("times as fast as node --jitless", means[3] / means[1], ">=", 1.5)
  target("times Node's time", means[1] / means[2], "<=", 2.3)
  target("worst workload, times as fast as QuickJS", worst, ">=", 1)
end

function sections.errors()
  row("ns per operation", { "microtask", "Node", "--jitless", "QuickJS" })
  local costs = best(filled(CORE, "error 300000"))
  row("raise and catch", costs)
  target("times as fast as QuickJS", costs[4] / costs[1], ">=", 1)
end

function sections.timers()
  local commands =
    { LUA .. "timers.lua %s microtask", LUA .. "timers.lua %s luv", NODE .. "timers.js %s" }
  row("ns per timer", { "microtask", "luv", "Node" })
  for _, name in ipairs { "fire", "cancel" } do
    local costs = best(filled(commands, name), 5)
    row("set and " .. name, costs)
    target("times as fast as the faster peer", math.min(costs[2], costs[3]) / costs[1], ">=", 1)
  end
end

function sections.io()
  local echo = LUA .. "echo.lua "
  local costs = best { echo .. "microtask", echo .. "luv", echo .. "cqueues" }
  row("ns per message", { "microtask", "luv", "cqueues" })
  row("TCP echo", costs)
  target("times the rate of raw luv callbacks", costs[2] / costs[1], ">=", 0.8)
  target("times the rate of cqueues", costs[3] / costs[1], ">=", 1)
  costs = best({ LUA .. "fetch.lua microtask", LUA .. "fetch.lua node" }, 3)
  row("ns per request", { "microtask", "Node" })
  row("fetch", costs)
  target("times the rate of Node's fetch", costs[2] / costs[1], ">=", 1)
end

function sections.memory()
  local commands = {}
  for index, name in ipairs { "handler", "call", "coroutine" } do
    commands[index] = LUA .. "memory.lua " .. name
  end
  local bytes = best(commands, 1)
  row("bytes each", { "andThen", "async call", "coroutine" })
  row("waiting", bytes)
  target("bytes for a pending andThen", bytes[1], "<=", 160)
  target("a suspended call, times a bare coroutine", bytes[2] / bytes[3], "<=", 1.3)
end

function sections.scale()
  row("ns per operation", { "1,000,000", "10,000,000", "incremental" })
  local sizes =
    { LUA .. "core.lua %s 1e6", LUA .. "core.lua %s 1e7", LUA .. "core.lua %s 1e6 incremental" }
  for _, name in ipairs { "channel", "group", table.unpack(SEVEN) } do
    row(name, best(filled(sizes, name), 3))
  end
  row("", { "100,000", "1,000,000" })
  row(
    "suspended at once",
    best({ LUA .. "core.lua suspended 1e5", LUA .. "core.lua suspended 1e6" }, 3)
  )
  row("  bytes each", best({ LUA .. "memory.lua call 1e5", LUA .. "memory.lua call 1e6" }, 1))
  row("", { "none", "10,000" })
  row("a turn, by idle queues", best { LUA .. "turns.lua 0", LUA .. "turns.lua 10000" })
end

function sections.floor()
  row("ns per operation", { "plain Lua" })
  row("resume and yield", best { LUA .. "core.lua resume" })
  row("allocate and collect", best { LUA .. "core.lua allocate" })
end

local ALL = { "core", "errors", "timers", "io", "memory", "scale", "floor" }
print(measure.output "lua5.4 -v; echo Node $(node -v); $QJS -h | head -n 1")
for _, name in ipairs(#arg > 0 and arg or ALL) do
  assert(sections[name], "the sections are " .. table.concat(ALL, ", "))()
  print()
end
