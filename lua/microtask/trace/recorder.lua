-- Turns what the core tells of into events. It holds no promise, job or value of the program's, so
-- it changes nothing about what is collected.

local Log = require "microtask.trace.log"
local core = require "microtask.core"
local ending = require "microtask.trace.ending"
local microtask = require "microtask"
local values = require "microtask.trace.values"

local markedSource, realClock = core.observer.markedSource, core.driver.realClock

local BEGINNINGS = { jobEnd = "job", taskEnd = "task", checkpointEnd = "checkpoint" }

--- Where a job, a task or a promise came from.
---@class microtask.TraceOrigin
---@field id integer
---@field causeKind string?
---@field causeId integer|false|nil
---@field at string?
---@field number integer? of its event, if the cause of that is yet to be learnt

---@class microtask.Recorder
---@field log microtask.TraceLog
---@field sources microtask.TraceSources
---@field package draft microtask.TraceShape
---@field package start number
---@field package depth integer
---@field package openSteps string[] the tasks, checkpoints and jobs in progress
---@field package openKinds string[] at each depth from 0, what is running: "job" or a task's kind
---@field package openIds (integer|false)[]
---@field package origins table<any, microtask.TraceOrigin> of the jobs and tasks that wait
---@field package promises table<any, microtask.TraceOrigin> and generators
---@field package unexplained integer[]? the events of the running I/O task, whose cause is unknown
---@field package queueNames table<microtask.Queue, string>
---@field package last table<string, integer>
---@field package verdict {kind: string, report: string?}
---@field package topLevel {place: string?, waitsFor: string}? if it has met a deadlock
local Recorder = {}
local recorderMeta = { __index = Recorder }

local WEAK_KEYS = { __mode = "k" }

---@param limit integer
---@param sources microtask.TraceSources
---@return microtask.Recorder
function Recorder.new(limit, sources)
  return setmetatable({
    log = Log.new(limit),
    sources = sources,
    draft = {},
    start = realClock:now(),
    depth = 0,
    openSteps = {},
    openKinds = { [0] = "the script" },
    openIds = { [0] = false },
    origins = setmetatable({}, WEAK_KEYS),
    promises = setmetatable({}, WEAK_KEYS),
    queueNames = setmetatable({ [microtask.defaultQueue] = "the default queue" }, WEAK_KEYS),
    last = { job = 0, task = 0, promise = 0, queue = 0 },
    verdict = { kind = "done" },
  }, recorderMeta)
end

---@param self microtask.Recorder
---@param series string
---@return integer
local function nextNumber(self, series)
  self.last[series] = self.last[series] + 1
  return self.last[series]
end

--- Begins the next event, which `add` ends.
---@param self microtask.Recorder
---@param step string
---@param kind string?
---@param source string? marked
---@param at string?
---@return microtask.TraceShape
local function draft(self, step, kind, source, at)
  local shape = self.draft
  shape.step, shape.depth, shape.kind = step, self.depth, kind
  shape.source, shape.at = self.sources:unmark(source), at
  shape.causeKind, shape.realm, shape.queue, shape.capacity = nil, nil, nil, nil
  return shape
end

---@param self microtask.Recorder
---@param id integer?
---@param text string?
---@param causeId integer|false|nil
---@param size integer?
local function add(self, id, text, causeId, size)
  self.draft.hasText = text ~= nil
  self.log:add(self.log:intern(self.draft), realClock:now() - self.start, id, causeId, size, text)
end

---@param self microtask.Recorder
---@return string?
local function findCaller(self)
  return self.sources:unmark(markedSource())
end

---@param self microtask.Recorder
---@param series string
---@return microtask.TraceOrigin
local function newOrigin(self, series)
  local id, depth = nextNumber(self, series), self.depth
  return {
    id = id,
    causeKind = self.openKinds[depth],
    causeId = self.openIds[depth],
    at = findCaller(self),
  }
end

---@param self microtask.Recorder
---@param promise any
---@return integer
local function numberOf(self, promise)
  self.promises[promise] = self.promises[promise] or { id = nextNumber(self, "promise") }
  return self.promises[promise].id
end

---@param self microtask.Recorder
---@param queue microtask.Queue
---@return string
local function nameOf(self, queue)
  self.queueNames[queue] = self.queueNames[queue] or ("queue " .. nextNumber(self, "queue"))
  return self.queueNames[queue]
end

---@param self microtask.Recorder
---@param step string
---@param kind string
---@param id integer|false
local function enter(self, step, kind, id)
  local depth = self.depth + 1
  self.depth, self.openSteps[depth] = depth, step
  self.openKinds[depth], self.openIds[depth] = kind, id
end

--- What to do for each step that the core tells of.
local steps = {}

---@param recorder microtask.Recorder
function steps.queued(recorder, step, job, kind, source, realm, queue, size, capacity)
  local origin = step == "queued" and newOrigin(recorder, "job")
    or recorder.origins[job]
    or { id = nextNumber(recorder, "job") }
  recorder.origins[job] = step == "queued" and origin or nil
  local shape = draft(recorder, step, kind, source, origin.at)
  shape.causeKind, shape.realm = origin.causeKind, realm and realm.name
  shape.queue, shape.capacity = nameOf(recorder, queue), capacity
  add(recorder, origin.id, nil, origin.causeId, size)
  if step == "job" then
    enter(recorder, step, step, origin.id)
  end
end
steps.job, steps.skipped = steps.queued, steps.queued

--- A completion comes from the poller. Which code began the I/O shows when it settles a promise.
---@param recorder microtask.Recorder
function steps.scheduled(recorder, step, task, kind, source, delay, clock)
  local origin = newOrigin(recorder, "task")
  if kind == "io" and recorder.depth == 0 then
    origin.causeKind, origin.at, origin.number = "I/O", nil, recorder.log.count + 1
  end
  recorder.origins[task] = origin
  draft(recorder, step, kind, source, origin.at).causeKind = origin.causeKind
  local hasDelay = kind == "timer" or kind == "interval"
  local text = hasDelay and ("%.14g ms"):format(delay) or nil
  add(recorder, origin.id, clock and text .. " of " .. clock or text, origin.causeId)
end

---@param recorder microtask.Recorder
function steps.task(recorder, step, task, kind, source)
  local origin = recorder.origins[task] or { id = nextNumber(recorder, "task") }
  draft(recorder, step, kind, source, origin.at).causeKind = origin.causeKind
  add(recorder, origin.id, nil, origin.causeId)
  if step == "task" then
    recorder.unexplained = origin.number and { origin.number, recorder.log.count }
    enter(recorder, step, kind, origin.id)
  end
end
steps.unscheduled = steps.task

---@param recorder microtask.Recorder
function steps.checkpoint(recorder, step, queue)
  draft(recorder, step).queue = nameOf(recorder, queue)
  add(recorder, nil, nil, nil, queue:stats().size)
  if step == "checkpoint" then
    enter(recorder, step, recorder.openKinds[recorder.depth], recorder.openIds[recorder.depth])
  end
end
steps.terminated = steps.checkpoint

--- A recording may have begun inside the thing that is ending.
---@param recorder microtask.Recorder
function steps.jobEnd(recorder, step)
  if recorder.depth > 0 and recorder.openSteps[recorder.depth] == BEGINNINGS[step] then
    recorder.depth, recorder.unexplained = recorder.depth - 1, nil
    draft(recorder, step)
    add(recorder)
  end
end
steps.taskEnd, steps.checkpointEnd = steps.jobEnd, steps.jobEnd

---@param recorder microtask.Recorder
function steps.start(recorder, step, call, source)
  draft(recorder, step, nil, source)
  add(recorder, numberOf(recorder, call))
end
steps.suspend, steps.resume, steps["end"] = steps.start, steps.start, steps.start

---@param recorder microtask.Recorder
function steps.cancel(recorder, step, call, _, reason, source)
  draft(recorder, step, nil, source)
  add(recorder, numberOf(recorder, call), values.describeReason(reason))
end

---@param recorder microtask.Recorder
function steps.compiled(recorder, _, chunk, text)
  recorder.sources:add(chunk, text)
end

---@param recorder microtask.Recorder
function steps.failed(recorder, step, kind, markedReport, isRaised)
  local report = recorder.sources:unmark(markedReport)
  local message, frames = ending.split(report)
  local frame = frames[1] and frames[1].place and frames[1] or frames[2]
  draft(recorder, step, kind, frame and frame.place)
  add(recorder, nil, message)
  if isRaised then
    recorder.verdict = { kind = "failure", report = kind .. ": " .. report }
  end
end

---@param recorder microtask.Recorder
function steps.deadlock(recorder, _, source, waitsFor)
  recorder.verdict, recorder.topLevel =
    { kind = "deadlock" }, { place = source, waitsFor = waitsFor }
end

---@param recorder microtask.Recorder
function steps.chose(recorder, step, text, site, isDeparture)
  draft(recorder, step, isDeparture and "departure" or nil, site)
  add(recorder, nil, text)
end

--- Whoever runs the code has the last word. But the recorder's own report tells chunks apart.
---@param recorder microtask.Recorder
function steps.ended(recorder, _, kind, report)
  local own = recorder.verdict.report and ending.split(recorder.verdict.report:match ": (.*)")
  if not (kind == "failure" and own and report:find(own, 1, true)) then
    recorder.verdict = { kind = kind, report = report }
  end
end

---@param step string
---@param ... any
function Recorder:step(step, ...)
  return steps[step](self, step, ...)
end

---@param promise microtask.Promise
---@param parent microtask.Promise?
function Recorder:made(promise, parent)
  local text = parent and "promise " .. numberOf(self, parent)
  local origin = newOrigin(self, "promise")
  origin.id = self.promises[promise] and self.promises[promise].id or origin.id
  self.promises[promise] = origin
  draft(self, "made", nil, nil, origin.at)
  add(self, origin.id, text)
end

---@param promise microtask.Promise
function Recorder:settled(promise)
  local state, text = values.describeOutcome(promise:status())
  draft(
    self,
    "settled",
    state,
    state == "rejected" and markedSource(promise) or nil,
    findCaller(self)
  )
  add(self, numberOf(self, promise), text)
  local origin = self.promises[promise]
  if self.unexplained and origin.causeKind then
    for _, number in ipairs(self.unexplained) do
      self.log:correctCause(number, origin.causeKind, origin.causeId, origin.at)
    end
    self.unexplained = nil
  end
end

---@param text string
function Recorder:printed(text)
  draft(self, "printed", nil, nil, findCaller(self))
  add(self, nil, text)
end

---@return microtask.TraceEnding
function Recorder:describeEnding()
  local kind = self.verdict.kind
  local message, frames = ending.split(self.verdict.report)
  local waiting = ending.listWaiting(self.sources, kind == "deadlock" and self.topLevel or nil)
  if kind == "deadlock" then
    message, frames = nil, {}
  end
  return { kind = kind, message = message, frames = frames, waiting = waiting }
end

return Recorder
