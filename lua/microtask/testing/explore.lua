-- Running a test again and again, and explaining the schedule that fails.

local Run = require "microtask.testing.run"
local Sampler = require "microtask.testing.sampler"
local Story = require "microtask.testing.story"
local Systematic = require "microtask.testing.systematic"
local core = require "microtask.core"
local microtask = require "microtask"
local schedule = require "microtask.testing.schedule"
local shrink = require "microtask.testing.shrink"
local verdict = require "microtask.testing.verdict"
local waits = require "microtask.base.waits"

local shared, steering = core.modules.shared, core.steering

--- Jobs that queue jobs take no turn, so `maxTurns` alone would never end them.
local MAX_JOBS_IN_A_DRAIN = 1000000

---@param message string
local function raise(message)
  error(("%s: %s"):format(core.driver.callerSource() or "?", message), 0)
end

---@param kind string
---@return fun(reason: any)
local function failing(kind)
  return function(reason)
    shared.run:fail(kind, reason)
  end
end

---@param queue microtask.Queue
---@param jobs integer
local function onStarvation(queue, jobs)
  if jobs >= MAX_JOBS_IN_A_DRAIN then
    local message = "jobs that queue jobs have kept the run from its next turn"
    shared.run:fail("endless", microtask.newError("TimeoutError", message))
    queue:terminate()
  end
end

--- Closing the result puts the loop, its clock and its listeners back.
---@return table guard
local function takeOverLoop()
  steering.begin()
  local nextSeed = math.random(0)
  local removers = {
    microtask.on("uncaughtError", failing "uncaught error"),
    microtask.on("unhandledRejection", failing "unhandled rejection"),
    microtask.on("suppressedError", failing "suppressed error"),
    microtask.on("starvation", onStarvation),
    waits.onBegin(failing "io"),
  }
  local function giveBack()
    local cutShort = shared.run
    if cutShort and not pcall(cutShort.tidyUp, cutShort) then
      microtask.defaultQueue:terminate()
    end
    shared.run = nil
    for _, remove in ipairs(removers) do
      remove()
    end
    steering.finish()
    math.randomseed(nextSeed)
  end
  return setmetatable({}, { __close = giveBack })
end

---@param exploration microtask.Exploration
---@param run microtask.Run
---@param beforeTidying? fun()
---@return microtask.Run run
local function perform(exploration, run, beforeTidying)
  shared.run = run
  run:perform(exploration)
  local isCancelled, cancellation = microtask.isCancelled()
  if isCancelled then
    error(cancellation, 0)
  elseif run.failure and run.failure.kind == "io" then
    raise(verdict.describeIo(run.failure.reason or waits.list(run.scope)[1]))
  elseif beforeTidying then
    beforeTidying()
  end
  run:tidyUp()
  shared.run = nil
  return run
end

--- Runs a schedule with all that it takes to say what happened, and perhaps saves its trace.
---@param exploration microtask.Exploration
---@param strategy microtask.Strategy
---@param tracePath string?
---@return microtask.Run run, string choices
local function explain(exploration, strategy, tracePath)
  local recording <close> = tracePath and require("microtask.trace").start() or nil
  local run, firstReport = Run.new(strategy), nil
  local story = Story.new(run.now)
  run.story = story
  local stopListening = core.observer.observe("step", function(step, _, report)
    firstReport = firstReport or step == "failed" and report:gsub("\1[^\1]*\1", "")
  end)
  local _ <close> = setmetatable({}, { __close = stopListening })
  perform(exploration, run, function()
    local failure = run.failure
    if failure and (failure.kind == "deadlock" or failure.kind == "endless") then
      failure.report = tostring(failure.reason) .. verdict.listWaiting(run.scope)
    elseif failure then
      failure.report = failure.report or firstReport
    end
    if recording then
      local ending = failure and (failure.kind == "deadlock" and "deadlock" or "failure") or "done"
      core.observer.tell("ended", ending, failure and failure.report)
      recording:stop()
      recording:save(tracePath --[[@as string]])
    end
  end)
  return run, story:text()
end

---@param exploration microtask.Exploration
---@param failed microtask.Run
---@param runs integer
---@param tracePath string?
local function raiseShrunk(exploration, failed, runs, tracePath)
  local simplest = shrink(failed, function(strategy)
    return perform(exploration, Run.new(strategy))
  end)
  local run, choices = explain(exploration, schedule.follow(simplest.departures), tracePath)
  local text = schedule.format(exploration.seed, simplest.departures)
  if not run.failure or schedule.format(exploration.seed, run.departures) ~= text then
    local how = "the schedule %s failed with '%s', and then did not do the same"
    raise(verdict.describeUnrepeatable(how:format(text, assert(simplest.failure).reason)))
  elseif runs > 1 and not simplest.departures[1] then
    local how = "the natural order passed, and later failed with '%s'"
    raise(verdict.describeUnrepeatable(how:format(run.failure.reason)))
  end
  error(verdict.newScheduleError(run.failure, choices, text, runs), 0)
end

local explore = {}

---@param exploration microtask.Exploration
---@param maxRuns integer
---@param tracePath string? for the schedule that fails, or else the natural one
---@return microtask.ExploreResult
function explore.search(exploration, maxRuns, tracePath)
  local _ <close> = takeOverLoop()
  local systematic, sampler = Systematic.new(maxRuns // 2), Sampler.new(exploration.seed)
  for runs = 1, maxRuns do
    local listed = runs <= math.max(maxRuns // 2, 1) and systematic:nextStrategy()
    local strategy = listed or sampler:nextStrategy()
    local run = runs == 1 and tracePath and explain(exploration, strategy, tracePath)
      or perform(exploration, Run.new(strategy))
    if listed then
      systematic:endRun()
    end
    sampler:learn(run)
    if systematic.mismatch then
      raise(verdict.describeUnrepeatable(systematic.mismatch))
    elseif run.failure then
      raiseShrunk(exploration, run, runs, tracePath)
    elseif listed and systematic:countKnown() == runs and not sampler.hasCutShort then
      return { runs = runs, isExhaustive = true }
    end
  end
  return { runs = maxRuns, isExhaustive = false }
end

---@param exploration microtask.Exploration
---@param departures microtask.Departure[]
---@param tracePath string?
---@return microtask.ExploreResult
function explore.replay(exploration, departures, tracePath)
  local _ <close> = takeOverLoop()
  local run, choices = explain(exploration, schedule.follow(departures), tracePath)
  if run.failure then
    local text = schedule.format(exploration.seed, departures)
    error(verdict.newScheduleError(run.failure, choices, text), 0)
  end
  return { runs = 1, isExhaustive = false }
end

return explore
