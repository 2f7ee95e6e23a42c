-- Helpers for tests: a clock that jumps instead of waiting, and an explorer of schedules.

local check = require "microtask.base.check"
local driver = require("microtask.core").driver
local microtask = require "microtask"
local modules = require("microtask.core").modules
local runner = require("microtask.core").runner

local rules = check.rules

local CLOCK_OPTIONS = { silenceMs = { rules.nonNegative, default = 20 } }
local LATENCY_OPTIONS = { maxMs = { rules.nonNegative, default = 60000 } }
local SEED = rules.expect("whole number", function(value)
  return math.type(value) and math.tointeger(value)
end)
local EXPLORE_OPTIONS = {
  runs = { rules.count(1), default = 1000 },
  seed = { SEED, default = 1 },
  maxTurns = { rules.count(1), default = 100000 },
  replay = rules.type "string",
  trace = rules.cString,
}

--- Time is virtual while a clock is in this table, by its age.
---@type table<microtask.VirtualClock, integer>
local openClocks = {}
modules.shared.openClocks = openClocks

--- The newest clock's silence counts.
---@return integer age
local function followNewestClock()
  local newest
  for clock, age in pairs(openClocks) do
    if not newest or age > openClocks[newest] then
      newest = clock
    end
  end
  runner.setVirtualTime(newest ~= nil, newest and newest.silenceMs)
  return openClocks[newest] or 0
end

---@class microtask.VirtualClock
---@field package silenceMs number
local Clock = {}
local clockMeta = { __name = "VirtualClock", __index = Clock }

--- Runs the loop for that much virtual time.
---@param ms number
function Clock:advance(ms, ...)
  check.self("advance", self, clockMeta)
  check.nonNegative("advance", 1, ms)
  check.that("advance", 1, ms < math.huge, "it is infinite: use run")
  check.noOptions("advance", 2, ...)
  if modules.shared.run then
    error("cannot advance a virtual clock inside explore, which moves time itself", 2)
  elseif not openClocks[self] then
    error("cannot advance a virtual clock that is closed", 2)
  end
  return runner.advance(ms)
end

--- Real time goes on from where virtual time stands.
function Clock:close()
  check.self("close", self, clockMeta)
  openClocks[self] = nil
  followNewestClock()
end

clockMeta.__close = Clock.close

---@class microtask.testing
local testing = {}

---@param options? {silenceMs: number?} how long open I/O may be silent before time jumps
---@return microtask.VirtualClock
function testing.virtualClock(options)
  local silenceMs = check.options("virtualClock", 1, options, CLOCK_OPTIONS).silenceMs
  local clock = setmetatable({ silenceMs = silenceMs }, clockMeta)
  -- A run of `explore` is in virtual time already, and must leave no clock behind.
  openClocks[clock] = not modules.shared.run and followNewestClock() + 1 or nil
  followNewestClock()
  return driver.closeWithRealm(clock, clock.close)
end

--- Marks an operation that takes some time. Outside `explore` it is `nextTurn()`.
---@param label? string|number
---@param options? {maxMs: number?}
---@return microtask.Promise
---@nodiscard
function testing.latency(label, options)
  if type(label) ~= "string" and not math.type(label) then
    check.optional("latency", 1, label, "string")
  end
  local maxMs = check.options("latency", 2, options, LATENCY_OPTIONS).maxMs
  local run = modules.shared.run
  return run and run:latency(label, maxMs) or microtask.nextTurn()
end

--- Marks an outcome that may be any item. Outside `explore` it is the first.
---@generic T
---@param list T[]
---@return T
function testing.choose(list, ...)
  check.noOptions("choose", 2, ...)
  local length, problem = driver.listLength(list)
  check.that("choose", 1, length and length > 0, problem or "the list is empty")
  if modules.shared.run then
    return modules.shared.run:choose(list, length)
  end
  return list[1]
end

--- Marks work that may be cancelled before any job or task. Outside `explore` it is `spawn`.
---@param fn function
---@param ... any
---@return microtask.Promise
---@nodiscard
function testing.cancelAnywhere(fn, ...)
  check.callable("cancelAnywhere", 1, fn)
  local run = modules.shared.run
  return run and run:cancelAnywhere(fn, ...) or microtask.spawn(fn, ...)
end

---@class microtask.ExploreOptions
---@field runs integer? 1000 by default
---@field seed integer? 1 by default
---@field maxTurns integer? for each run; 100000 by default
---@field replay string? a schedule, to run alone
---@field trace string? where to save the trace

---@class microtask.ExploreResult
---@field runs integer
---@field isExhaustive boolean every schedule has been run

--- Runs `fn` as an async function under many schedules, and raises a ScheduleError if one fails.
---@param fn function
---@param options? microtask.ExploreOptions
---@return microtask.ExploreResult
function testing.explore(fn, options)
  check.callable("explore", 1, fn)
  options = check.options("explore", 2, options, EXPLORE_OPTIONS)
  if options.trace then
    -- Failing to save it later would lose the schedule.
    local file <close>, problem = require("io").open(options.trace, "ab")
    check.that("explore", "trace", file, problem or "")
  end
  local explore = require "microtask.testing.explore"
  local exploration = { fn = fn, seed = math.tointeger(options.seed), maxTurns = options.maxTurns }
  if not options.replay then
    return explore.search(
      exploration,
      math.tointeger(options.runs) or math.maxinteger,
      options.trace
    )
  end
  local ownSeed, departures = require("microtask.testing.schedule").parse(options.replay)
  check.that("explore", "replay", ownSeed, tostring(departures))
  exploration.seed = ownSeed
  return explore.replay(exploration, departures --[[@as table]], options.trace)
end

return testing
