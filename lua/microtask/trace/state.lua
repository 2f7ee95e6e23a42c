-- What a recorder knows so far, and how it adds an event. It holds no promise, job or value of the
-- program's, so it changes nothing about what is collected.

local Calls = require "microtask.trace.calls"
local Log = require "microtask.trace.log"
local Verdict = require "microtask.trace.verdict"
local microtask = require "microtask"
local observer = require("microtask.core").observer
local realClock = require("microtask.core").driver.realClock
local waits = require "microtask.base.waits"

local markedSource, virtualNow = observer.markedSource, observer.virtualNow

--- Later times would not fit the page's numbers, as microseconds.
local MAX_SKIPPED_MS = 9e12

--- Where a job or a task came from.
---@class microtask.TraceOrigin: microtask.TraceNote
---@field number integer? of its event, if the cause of that is yet to be learnt
---@field callback microtask.TraceCall? that it will run

--- A task, a checkpoint or a job that is in progress.
---@class microtask.OpenStep
---@field step string?
---@field kind string what is running: "job", a task's kind, or "the script"
---@field id integer|false
---@field origin microtask.TraceOrigin?
---@field promise microtask.TraceNote? that a job works for
---@field callDepth integer how many calls were running before it

---@alias microtask.TraceSuspension {place: string?, awaited: microtask.TraceNote?, event: integer}

---@class microtask.TraceState
---@field log microtask.TraceLog
---@field sources microtask.TraceSources
---@field calls microtask.TraceCalls
---@field verdict microtask.TraceVerdict
---@field package shape microtask.TraceShape
---@field package start number
---@field package virtualMs number? what a virtual clock said at the last event
---@field package skippedMs number how far virtual clocks have moved in all
---@field package sweepCount integer the count of events at which to sweep the log
---@field depth integer
---@field open microtask.OpenStep[] at each depth from 0
---@field heldDepth integer that of the job which has woken the top level, or else 0
---@field origins table<any, microtask.TraceOrigin> of the jobs and tasks that wait
---@field promises table<any, microtask.TraceNote> and generators
---@field suspended table<microtask.TraceNote, microtask.TraceSuspension> while the note is kept
---@field unexplained integer[]? the events of the running I/O task, whose cause is unknown
---@field queueNames table<microtask.Queue, string>
---@field package last table<string, integer>
---@field topLevel microtask.TraceSuspension? while that awaits
---@field isStuck boolean? that await has raised, and nothing shows yet that this is caught
---@field knowsLoop boolean? whether it has been seen who runs the loop
local State = {}
local stateMeta = { __index = State }

local WEAK_KEYS = { __mode = "k" }

---@param limit integer
---@param sources microtask.TraceSources
---@return microtask.TraceState
function State.new(limit, sources)
  local log = Log.new(limit)
  return setmetatable({
    log = log,
    sources = sources,
    calls = Calls.new(sources),
    verdict = Verdict.new(log),
    shape = {},
    start = realClock:now(),
    virtualMs = virtualNow(),
    skippedMs = 0,
    sweepCount = limit,
    depth = 0,
    open = { [0] = { kind = "the script", id = false, callDepth = 1 } },
    heldDepth = 0,
    origins = setmetatable({}, WEAK_KEYS),
    promises = setmetatable({}, WEAK_KEYS),
    suspended = setmetatable({}, WEAK_KEYS),
    queueNames = setmetatable({ [microtask.defaultQueue] = "the default queue" }, WEAK_KEYS),
    last = { job = 0, task = 0, promise = 0, queue = 0 },
  }, stateMeta)
end

--- Code takes real time and a virtual clock skips the waits, so the trace's time is their sum.
---@return number ms
function State:now()
  local virtualMs = virtualNow()
  if virtualMs and self.virtualMs and virtualMs > self.virtualMs then
    self.skippedMs = math.min(self.skippedMs + virtualMs - self.virtualMs, MAX_SKIPPED_MS)
  end
  self.virtualMs = virtualMs
  return realClock:now() - self.start + self.skippedMs
end

---@param series string
---@return integer
function State:nextNumber(series)
  self.last[series] = self.last[series] + 1
  return self.last[series]
end

--- Begins the next event, which `add` ends.
---@param step string
---@param kind string?
---@param source string? marked
---@param at string?
---@return microtask.TraceShape
function State:draft(step, kind, source, at)
  local shape = self.shape
  shape.step, shape.depth, shape.kind = step, self.depth, kind
  shape.source, shape.at = self.sources:unmark(source), at
  shape.causeKind, shape.realm, shape.queue, shape.capacity = nil, nil, nil, nil
  shape.hasText = false
  return shape
end

--- Jobs, tasks and promises are numbered apart, so each of these may spare a wait or two in vain.
--- The time that this takes is spread over the events until the next.
---@private
function State:sweepLog()
  local isAlive, count = { [self.calls.top.id] = true }, 0
  for _, notes in ipairs { self.promises, self.origins } do
    for _, note in pairs(notes) do
      isAlive[note.id], count = true, count + 1
    end
  end
  self.sweepCount = self.log:sweep(isAlive) + count
end

---@param id integer?
---@param text string|microtask.TraceNote|nil
---@param subject microtask.TraceNote?
---@param causeId integer|false|nil
---@param size integer?
function State:add(id, text, subject, causeId, size)
  self.shape.hasText = self.shape.hasText or text ~= nil
  self.log:add(self.log:intern(self.shape), self:now(), id, causeId, size, text, subject)
  if self.log.count > self.sweepCount then
    self:sweepLog()
  end
end

---@return string?
function State:findCaller()
  return self.sources:unmark(markedSource())
end

---@param series string
---@return microtask.TraceOrigin
function State:newOrigin(series)
  local open = self.open[self.depth]
  return {
    id = self:nextNumber(series),
    causeKind = open.kind,
    causeId = open.id,
    at = self:findCaller(),
    owner = self.calls:findOwner(),
  }
end

---@param promise any
---@return microtask.TraceNote
function State:noteOf(promise)
  self.promises[promise] = self.promises[promise] or { id = self:nextNumber("promise") }
  return self.promises[promise]
end

---@param promise any
---@return microtask.TraceNote?
function State:noteOfAwaited(promise)
  local note = promise and self:noteOf(promise)
  if note and not note.what then
    note.what = waits.descriptions[promise]
  end
  return note
end

return State
