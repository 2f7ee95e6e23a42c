-- One run of a test, under one strategy.

local Latencies = require "microtask.testing.latencies"
local core = require "microtask.core"
local microtask = require "microtask"
local runIoPhase = require "microtask.testing.arrivals"

local runner, steering, callerSource = core.runner, core.steering, core.driver.callerSource

--- What `now` gives as each run begins, on any machine.
local START_MS = 1000000.0
--- A run goes on for this many turns once its function has settled, and has as many to unwind.
local LAST_TURNS = 100

---@class microtask.Exploration
---@field fn function
---@field seed integer
---@field maxTurns number

---@class microtask.RunFailure
---@field kind string "error", "deadlock", "endless", "io", or the words for an event that it heard
---@field reason any
---@field report string? known only while a run is being explained

---@class microtask.Cancellable
---@field scope microtask.CancelScope
---@field call microtask.Promise?
---@field site string?

---@class microtask.Run
---@field departures microtask.Departure[]
---@field counts table<microtask.ChoiceKind, integer> how many choices of each kind it has made
---@field failure microtask.RunFailure?
---@field story microtask.Story? hears of each choice, if the run is being explained
---@field scope microtask.CancelScope
---@field latencies microtask.Latencies
---@field turn integer how many I/O phases have begun
---@field longTurns integer those of them in which a long hold kept a latency from being overdue
---@field hasCutShort boolean? a latency went only because it was overdue, while time was passing
---@field now number
---@field timersSeen table<number, integer> how often time has reached timers of such delays
---@field timerRepeats integer that count, for the timers that it reached last
---@field stalledSince integer? the turn since which timers have waited and time has stood still
---@field stalledSerial integer
---@field hurriesUntil number until then time goes first
---@field private strategy microtask.Strategy
---@field private cancellables microtask.Cancellable[]
---@field private isOver boolean
local Run = {}
local runMeta = { __index = Run }

---@param strategy microtask.Strategy
---@return microtask.Run
function Run.new(strategy)
  return setmetatable({
    strategy = strategy,
    departures = {},
    counts = { c = 0, h = 0, i = 0, o = 0, t = 0, w = 0 },
    scope = runner.newRootScope(),
    latencies = Latencies.new(START_MS),
    cancellables = {},
    turn = 0,
    longTurns = 0,
    now = START_MS,
    hurriesUntil = START_MS,
    timersSeen = {},
    timerRepeats = 1,
    isOver = false,
  }, runMeta)
end

---@param kind microtask.ChoiceKind
---@param count integer of options
---@param detail any
---@return integer option from 0
function Run:pick(kind, count, detail)
  if count < 2 or self.isOver then
    return 0
  end
  local index = self.counts[kind] + 1
  self.counts[kind] = index
  local option = self.strategy(kind, index, count, detail)
  if option > 0 then
    self.departures[#self.departures + 1] = { kind = kind, index = index, option = option }
  end
  return option
end

--- Only the first counts, but real I/O puts all else in doubt.
---@param kind string
---@param reason any
---@param report string?
function Run:fail(kind, reason, report)
  if not self.isOver and (not self.failure or kind == "io") then
    self.failure = { kind = kind, reason = reason, report = report }
    steering.pause()
  end
end

-- What a test marks

---@param label any
---@param maxMs number
---@return microtask.Promise
---@nodiscard
function Run:latency(label, maxMs)
  local site = self.story and callerSource()
  return microtask.cancellable(function(resolve)
    local hold = self:pick("h", 3, label)
    local latency = {
      label = label,
      site = site,
      start = self.now,
      deadline = self.now + maxMs,
      turn = self.turn + 1,
      isHeld = hold > 0,
      isHeldLong = hold == 2,
      resolve = resolve,
    }
    self.latencies:add(latency)
    if latency.isHeld and self.story then
      self.story:holds(latency)
    end
    return function()
      self.latencies:remove(latency)
    end
  end)
end

---@param list any[]
---@param length integer
---@return any
function Run:choose(list, length)
  local position = self:pick("i", length) + 1
  if self.story then
    self.story:chooses(position, list[position], callerSource())
  end
  return list[position]
end

---@param fn function
---@param ... any
---@return microtask.Promise
---@nodiscard
function Run:cancelAnywhere(fn, ...)
  local scope, promise = microtask.CancelScope.new()
  local entry = { scope = scope, site = self.story and callerSource() }
  self.cancellables[#self.cancellables + 1] = entry
  steering.pause()
  entry.call = scope:spawn(fn, ...)
  scope:finish(entry.call)
  return promise
end

-- Running

---@private
function Run:offerCancellations()
  local open = {}
  for _, entry in ipairs(self.cancellables) do
    local isOpen = entry.call and entry.call:status() == "pending" and not entry.scope:isCancelled()
    open[#open + 1] = isOpen and entry or nil
  end
  self.cancellables = open
  local entry = open[self:pick("c", #open + 1)]
  if entry then
    if self.story then
      self.story:cancels(entry.site, assert(entry.call):traceback())
    end
    entry.scope:cancel(microtask.newError("AbortError", "cancelled by cancelAnywhere"))
    self:offerCancellations()
  end
end

--- Runs the jobs that wait, and the rest of the phase.
function Run:runQueued()
  while steering.hasWork() and (self.isOver or not self.failure) do
    if self.cancellables[1] then
      self:offerCancellations()
    end
    steering.runBatch(self.cancellables[1] ~= nil)
  end
end

--- Runs up to the end of the next I/O phase.
---@private
---@param call microtask.Promise? the turn stops short if this settles with no latency pending
---@return boolean isAlive
function Run:runTurn(call)
  repeat
    local isIo = steering.nextPhase()
    self:runQueued()
  until isIo or self.failure and not self.isOver
  local due, hasTimers, serial, hasIo = steering.look()
  if hasIo then
    self:fail "io"
  end
  if self.failure and not self.isOver then
    return true
  elseif self.latencies.count == 0 then
    if call and call:status() ~= "pending" then
      return true
    elseif due == math.huge or not steering.isAlive() then
      return false
    end
  end
  self.turn = self.turn + 1
  runIoPhase(self, due, hasTimers, serial)
  return true
end

---@return string
local function explainDeadlock()
  local message = "nothing is left that could settle what the test awaits"
  for _, item in ipairs(microtask.inspect()) do
    if item.isPaused then
      return message .. ", but the timers of a paused clock"
    end
  end
  return message
end

---@private
---@param call microtask.Promise
---@param maxTurns number
function Run:runToEnd(call, maxTurns)
  local turnsLeft = LAST_TURNS
  self:runQueued()
  while not self.failure do
    local state, reason = call:status()
    if state == "rejected" then
      return self:fail("error", reason, self.story and call:traceback())
    elseif state == "fulfilled" and (self.latencies.count == 0 or turnsLeft == 0) then
      return select(4, steering.look()) and self:fail "io"
    elseif state == "pending" and self.turn - self.longTurns >= maxTurns then
      local message = ("the run did not end within maxTurns, %.0f turns"):format(maxTurns)
      return self:fail("endless", microtask.newError("TimeoutError", message))
    elseif not self:runTurn(call) then
      if steering.hasRealTimers() then
        return self:fail "io"
      end
      return self:fail("deadlock", microtask.newError("DeadlockError", explainDeadlock()))
    end
    turnsLeft = turnsLeft - (state == "fulfilled" and 1 or 0)
  end
end

local function ignore() end

---@param exploration microtask.Exploration
function Run:perform(exploration)
  steering.restart(START_MS)
  math.randomseed(exploration.seed)
  local call = runner.callInScope(self.scope, microtask.spawn, exploration.fn)
  call:catch(ignore)
  self:runToEnd(call, exploration.maxTurns)
end

--- Cancels what remains. Whatever goes wrong in that is no part of the run.
function Run:tidyUp()
  self.isOver, self.story, self.cancellables = true, nil, {}
  local scope = self.scope
  if steering.hasMembers(scope) or steering.hasWork() then
    runner.cancelTasks(scope)
    scope:cancel(microtask.newError("AbortError", "the run has ended"))
    self:runQueued()
    local turnsLeft = LAST_TURNS
    while steering.hasMembers(scope) and turnsLeft > 0 and self:runTurn() do
      turnsLeft = turnsLeft - 1
    end
    runner.dropCalls(scope)
    self:runQueued()
  end
end

return Run
