-- Turns what the core tells of into events. It holds no promise, job or value of the program's, so
-- it changes nothing about what is collected.

local Calls = require "microtask.trace.calls"
local Log = require "microtask.trace.log"
local Verdict = require "microtask.trace.verdict"
local core = require "microtask.core"
local ending = require "microtask.trace.ending"
local microtask = require "microtask"
local notes = require "microtask.trace.notes"
local values = require "microtask.trace.values"
local waits = require "microtask.base.waits"

local observer, realClock = core.observer, core.driver.realClock
local markedSource, virtualNow = observer.markedSource, observer.virtualNow

local BEGINNINGS = { jobEnd = "job", taskEnd = "task", checkpointEnd = "checkpoint" }

--- Later times would not fit the page's numbers, as microseconds.
local MAX_SKIPPED_MS = 9e12

--- What a task that is no timer is, to a call that waits for it.
local TASK_WAITS = { immediate = "the next turn", frame = "the next frame" }

--- Where a job or a task came from.
---@class microtask.TraceOrigin: microtask.TraceNote
---@field number integer? of its event, if the cause of that is yet to be learnt
---@field callback microtask.TraceCall? that it will run
---@field later microtask.TraceOrigin? of the same function, which has been queued again
---@field latest microtask.TraceOrigin? the last in that line

--- A task, a checkpoint or a job that is in progress.
---@class (private) microtask.OpenStep
---@field step string?
---@field kind string what is running: "job", a task's kind, or "the script"
---@field id integer|false
---@field origin microtask.TraceOrigin?
---@field promise microtask.TraceNote? that a job works for
---@field callDepth integer how many calls were running before it

---@alias microtask.TopLevelWait {place: string?, awaited: microtask.TraceNote?, event: integer}

---@class microtask.Recorder
---@field log microtask.TraceLog
---@field sources microtask.TraceSources
---@field package calls microtask.TraceCalls
---@field package verdict microtask.TraceVerdict
---@field package draft microtask.TraceShape
---@field package start number
---@field package virtualMs number? what a virtual clock said at the last event
---@field package skippedMs number how far virtual clocks have moved in all
---@field package depth integer
---@field package open microtask.OpenStep[] at each depth from 0
---@field package heldDepth integer that of the job which has woken the top level, or else 0
---@field package origins table<any, microtask.TraceOrigin> of the jobs and tasks that wait
---@field package promises table<any, microtask.TraceNote> and generators
---@field package unexplained integer[]? the events of the running I/O task, whose cause is unknown
---@field package queueNames table<microtask.Queue, string>
---@field package last table<string, integer>
---@field package topLevel microtask.TopLevelWait? while that awaits
---@field package isStuck boolean? that await has raised, and nothing shows yet that this is caught
---@field package knowsLoop boolean? whether it has been seen who runs the loop
local Recorder = {}
local recorderMeta = { __index = Recorder }

local WEAK_KEYS = { __mode = "k" }

---@param limit integer
---@param sources microtask.TraceSources
---@return microtask.Recorder
function Recorder.new(limit, sources)
  local log = Log.new(limit)
  return setmetatable({
    log = log,
    sources = sources,
    calls = Calls.new(sources),
    verdict = Verdict.new(log),
    draft = {},
    start = realClock:now(),
    virtualMs = virtualNow(),
    skippedMs = 0,
    depth = 0,
    open = { [0] = { kind = "the script", id = false, callDepth = 1 } },
    heldDepth = 0,
    origins = setmetatable({}, WEAK_KEYS),
    promises = setmetatable({}, WEAK_KEYS),
    queueNames = setmetatable({ [microtask.defaultQueue] = "the default queue" }, WEAK_KEYS),
    last = { job = 0, task = 0, promise = 0, queue = 0 },
  }, recorderMeta)
end

--- Code takes real time and a virtual clock skips the waits, so the trace's time is their sum.
---@param self microtask.Recorder
---@return number ms
local function now(self)
  local virtualMs = virtualNow()
  if virtualMs and self.virtualMs and virtualMs > self.virtualMs then
    self.skippedMs = math.min(self.skippedMs + virtualMs - self.virtualMs, MAX_SKIPPED_MS)
  end
  self.virtualMs = virtualMs
  return realClock:now() - self.start + self.skippedMs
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
  shape.hasText = false
  return shape
end

---@param self microtask.Recorder
---@param id integer?
---@param text string|microtask.TraceNote|nil
---@param subject microtask.TraceNote?
---@param causeId integer|false|nil
---@param size integer?
local function add(self, id, text, subject, causeId, size)
  self.draft.hasText = self.draft.hasText or text ~= nil
  self.log:add(self.log:intern(self.draft), now(self), id, causeId, size, text, subject)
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
  local open = self.open[self.depth]
  return {
    id = nextNumber(self, series),
    causeKind = open.kind,
    causeId = open.id,
    at = findCaller(self),
    owner = self.calls:findOwner(),
  }
end

---@param self microtask.Recorder
---@param promise any
---@return microtask.TraceNote
local function noteOf(self, promise)
  self.promises[promise] = self.promises[promise] or { id = nextNumber(self, "promise") }
  return self.promises[promise]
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
---@param origin microtask.TraceOrigin?
---@param promise microtask.TraceNote?
local function enter(self, step, kind, id, origin, promise)
  self.depth = self.depth + 1
  local open = self.open[self.depth] or {}
  open.step, open.kind, open.id, open.origin, open.promise = step, kind, id, origin, promise
  open.callDepth, self.open[self.depth] = self.calls:measureDepth(), open
  if origin then
    self.calls:enter(origin.callback or origin.owner or false)
  end
end

---@param self microtask.Recorder
local function leave(self)
  local open = self.open[self.depth]
  local callback = open.origin and open.origin.callback
  if callback and open.promise and open.promise.state == "rejected" then
    callback.state = "rejected"
  end
  self.calls:leaveTo(open.callDepth)
  self.depth, self.unexplained = self.depth - 1, nil
  draft(self, open.step .. "End")
  add(self, nil, nil, callback)
  self.verdict.lastCallback = callback
end

--- What to do for each step that the core tells of.
local steps = {}

-- Jobs and tasks

--- A function that is queued with no node of its own may be in the queue many times.
---@param self microtask.Recorder
---@param job any
---@param origin microtask.TraceOrigin
local function putOrigin(self, job, origin)
  local first = type(job) == "function" and self.origins[job]
  if first then
    (first.latest or first).later, first.latest = origin, origin
  else
    self.origins[job] = origin
  end
end

---@param self microtask.Recorder
---@param job any
---@return microtask.TraceOrigin
local function takeOrigin(self, job)
  local origin = self.origins[job] or { id = nextNumber(self, "job") }
  self.origins[job] = origin.later
  if origin.later then
    origin.later.latest = origin.latest
  end
  return origin
end

---@param self microtask.Recorder
---@param step string
---@param origin microtask.TraceOrigin
---@param subject microtask.TraceNote?
local function addJob(self, step, origin, subject, kind, source, realm, queue, size, capacity)
  local shape = draft(self, step, kind, source, origin.at)
  shape.causeKind, shape.realm = origin.causeKind, realm and realm.name
  shape.queue, shape.capacity = nameOf(self, queue), capacity
  add(self, origin.id, nil, subject, origin.causeId, size)
end

---@param self microtask.Recorder
function steps.queued(self, step, job, kind, source, realm, queue, size, capacity, ...)
  local purpose, promise, adopted = ...
  local origin, note = newOrigin(self, "job"), promise and noteOf(self, promise)
  if note then
    origin.owner = note.owner
  end
  if purpose == "call" and source then
    local place = self.sources:unmark(source) --[[@as string]]
    origin.callback = self.calls:newCallback(origin.owner, place, "the callback", realm.name)
  end
  putOrigin(self, job, origin)
  if purpose == "resume" then
    note.isQueued = true
  end
  local subject = purpose == "resume" and note or purpose == "wake" and self.calls.top
  addJob(self, step, origin, subject or origin.callback, kind, source, realm, queue, size, capacity)
  if adopted and note and note.name then
    draft(self, "adopts")
    add(self, note.id, noteOf(self, adopted), note)
  elseif adopted and note then
    notes.follow(note, noteOf(self, adopted), now(self))
  end
end

--- The top level goes on only after its job has ended. It is shown inside that job, as a call is.
---@param self microtask.Recorder
function steps.job(self, step, job, kind, source, realm, queue, size, capacity, purpose, promise)
  local origin = takeOrigin(self, job)
  addJob(self, step, origin, origin.callback, kind, source, realm, queue, size, capacity)
  if step == "job" then
    enter(self, step, step, origin.id, origin, promise and noteOf(self, promise))
    self.heldDepth = purpose == "wake" and self.depth or self.heldDepth
  end
end
steps.skipped = steps.job

---@param kind string
---@param delay number
---@param clock string?
---@return string? text such as "100 ms"
local function describeDelay(kind, delay, clock)
  local hasDelay = kind == "timer" or kind == "interval"
  return hasDelay and ("%.14g ms%s"):format(delay, clock and " of " .. clock or "") or nil
end

--- Says what a task is, in the words of a call that waits for it.
---@param self microtask.Recorder
---@param origin microtask.TraceOrigin
local function describeTask(self, origin, kind, delay, clock, purpose, subject)
  local delayText = describeDelay(kind == "io" and delay > 0 and "timer" or kind, delay, clock)
  local what = purpose == "serve" and type(subject) == "table" and subject.what
  origin.what = delayText and "a timer of " .. delayText
    or TASK_WAITS[kind]
    or type(what) == "string" and notes.describeIo(what)
    or nil
  if purpose == "fulfil" then
    noteOf(self, subject).what = origin.what
  end
end

--- A completion comes from the poller. Which code began the I/O shows when it settles a promise.
---@param self microtask.Recorder
function steps.scheduled(self, step, task, kind, source, delay, clock, purpose, subject)
  local before, origin = self.origins[task], newOrigin(self, "task")
  self.origins[task] = origin
  describeTask(self, origin, kind, delay, clock, purpose, subject)
  if kind == "io" and self.depth == 0 then
    origin.causeKind, origin.at = "I/O", nil
    origin.number = not origin.what and self.log.count + 1 or nil
  end
  local delayText = describeDelay(kind, delay, clock)
  if purpose == "fulfil" and delayText and not clock then
    noteOf(self, subject).dueMs = now(self) + delay
  elseif purpose == "call" then
    local noun = delayText and "the timer's function" or "the callback"
    local place = self.sources:unmark(source) --[[@as string]]
    origin.callback = before and before.callback
      or self.calls:newCallback(origin.owner, place, noun)
    origin.callback.timer = {
      what = origin.what,
      delay = delayText and not clock and delay or nil,
      repeats = kind == "interval",
    }
  end
  draft(self, step, kind, source, origin.at).causeKind = origin.causeKind
  add(self, origin.id, kind == "io" and origin or delayText, origin.callback, origin.causeId)
end

---@param self microtask.Recorder
function steps.task(self, step, task, kind, source, delay, clock, purpose, subject)
  local origin = self.origins[task]
  if not origin then
    origin = { id = nextNumber(self, "task") }
    describeTask(self, origin, kind, delay, clock, purpose, subject)
    if purpose == "call" and step == "task" then
      local place = self.sources:unmark(source) --[[@as string]]
      origin.callback = self.calls:newCallback(nil, place, "the callback")
      origin.callback.timer = { repeats = false }
    end
  end
  if step == "unscheduled" or kind ~= "interval" then
    self.origins[task] = nil
  end
  draft(self, step, kind, source, origin.at).causeKind = origin.causeKind
  add(self, origin.id, kind == "io" and origin or nil, origin.callback, origin.causeId)
  if step == "task" then
    self.unexplained = origin.number and { origin.number, self.log.count }
    enter(self, step, kind, origin.id, origin)
  end
end
steps.unscheduled = steps.task

---@param self microtask.Recorder
function steps.checkpoint(self, step, queue)
  draft(self, step).queue = nameOf(self, queue)
  add(self, nil, nil, nil, nil, queue:stats().size)
  if step == "checkpoint" then
    enter(self, step, self.open[self.depth].kind, self.open[self.depth].id)
  end
end
steps.terminated = steps.checkpoint

--- A recording may have begun inside the thing that is ending, and so with the loop running.
---@param self microtask.Recorder
function steps.jobEnd(self, step)
  if self.depth > self.heldDepth and self.open[self.depth].step == BEGINNINGS[step] then
    leave(self)
  elseif self.depth == 0 and not self.knowsLoop then
    steps.loop(self, "loop")
  end
end
steps.taskEnd, steps.checkpointEnd = steps.jobEnd, steps.jobEnd

-- Calls

---@param self microtask.Recorder
---@param step string
---@param call microtask.TraceNote
---@param source string?
---@param text string|microtask.TraceNote|nil
local function addCallStep(self, step, call, source, text)
  draft(self, step, nil, source).hasText = true
  add(self, call.id, text, call)
end

---@param self microtask.Recorder
---@param promise any
---@return microtask.TraceNote?
local function noteOfAwaited(self, promise)
  local note = promise and noteOf(self, promise)
  if note and not note.what then
    note.what = waits.descriptions[promise]
  end
  return note
end

---@param self microtask.Recorder
---@param promise any
---@return microtask.TraceNote? note unless an await of it waits only for its turn
local function noteIfPending(self, promise)
  return promise and not observer.peek(promise) and noteOfAwaited(self, promise) or nil
end

--- Gives the note of a call, which it first enrols if that is new.
---@param self microtask.Recorder
---@param step string
---@return microtask.TraceCall
local function meetCall(self, step, subject, source, realm, served, servedKind)
  local call, place = noteOf(self, subject), self.sources:unmark(source)
  ---@cast call microtask.TraceCall
  if not call.serial then
    call.isGenerator = servedKind == "generator"
    call.owner = call.owner or step == "start" and self.calls:findOwner() or nil
    local name, label
    if not call.isGenerator then
      name, label = observer.nameOf(subject)
    end
    self.calls:add(call, realm.name, step == "start", place, name, label)
    if servedKind == "group" then
      notes.addToGroup(noteOf(self, served), call)
    end
  end
  if servedKind and servedKind ~= "group" and served and noteOf(self, served).source ~= call then
    notes.follow(noteOf(self, served), call, now(self))
  end
  self.calls:noteLine(call, place)
  return call
end

---@param self microtask.Recorder
function steps.start(self, step, subject, source, _, realm, served, servedKind)
  local call = meetCall(self, step, subject, source, realm, served, servedKind)
  if not self.calls:isRunning(call) then
    self.calls:enter(call)
  end
  call.isQueued = nil
  notes.follow(call, nil, now(self))
  addCallStep(self, step, call, source)
end
steps.resume = steps.start

---@param self microtask.Recorder
function steps.suspend(self, step, subject, source, awaited, realm, served, servedKind)
  self.calls:findOwner()
  local call = meetCall(self, step, subject, source, realm, served, servedKind)
  if self.calls:isRunning(call) then
    self.calls:leaveTo(self.calls:measureDepth() - 1)
  end
  if step == "end" then
    return addCallStep(self, step, call, source)
  end
  local note, isYield = noteIfPending(self, awaited), call.isGenerator and not call.isQueued
  if not call.name then
    notes.follow(call, note, now(self))
  end
  addCallStep(self, step, call, source, note or isYield and "its next request" or notes.TURN)
  call.suspension = self.log.count
end
steps["end"] = steps.suspend

--- A call that was waiting already when a recording began. Another recording may know it.
---@param self microtask.Recorder
function steps.found(self, step, subject, ...)
  if not (self.promises[subject] or {}).serial then
    steps.suspend(self, step, subject, ...)
  end
end

---@param self microtask.Recorder
function steps.cancel(self, step, subject, _, reason, source)
  local call = noteOf(self, subject) --[[@as microtask.TraceCall]]
  call.wasCancelled = true
  addCallStep(self, step, call, source, values.describeReason(reason))
end

---@param self microtask.Recorder
function steps.waits(self, _, kind, promise, detail)
  local note = noteOf(self, promise)
  if kind == "io" then
    note.what = type(detail.what) == "string" and notes.describeIo(detail.what) or nil
    return
  end
  local items, count = {}, detail and (rawget(detail, "n") or rawlen(detail))
  for index = 1, math.type(count) and count or 0 do
    local item = rawget(detail, index)
    items[#items + 1] = microtask.Promise.is(item) and noteOfAwaited(self, item) or nil
  end
  notes.setKind(note, kind, items, math.tointeger(count) or #items)
end

-- The top level

---@param self microtask.Recorder
function steps.loop(self, step, source)
  self.heldDepth, self.knowsLoop = 0, true
  while step == "loop" and self.depth > 0 do
    leave(self)
  end
  self.calls:setOutermost(false)
  draft(self, step, nil, source)
  add(self, 0, nil, self.calls.top)
end

---@param self microtask.Recorder
function steps.loopEnd(self, step, source)
  self.calls:setOutermost(true)
  draft(self, step, nil, source)
  add(self, 0, nil, self.calls.top)
end

---@param self microtask.Recorder
function steps.await(self, _, source, promise)
  local top, awaited = self.calls.top, noteIfPending(self, promise)
  local place = self.sources:unmark(source)
  self.calls:noteLine(top, place)
  addCallStep(self, "suspend", top, source, awaited or notes.TURN)
  self.topLevel = { place = place, awaited = awaited, event = self.log.count }
end

---@param self microtask.Recorder
function steps.woken(self, _, source)
  self.topLevel, self.isStuck = nil, false
  if self.depth > 0 then
    self.calls:enter(self.calls.top)
  end
  addCallStep(self, "resume", self.calls.top, source)
end

--- If the error ends the run, the top level is to be shown as it was: waiting.
---@param self microtask.Recorder
function steps.stuck(self)
  self.isStuck = self.topLevel ~= nil
end

---@param self microtask.Recorder
local function unstick(self)
  if self.isStuck then
    steps.woken(self, "woken", assert(self.topLevel).place)
  end
end

-- The rest

---@param self microtask.Recorder
function steps.compiled(self, _, chunk, text)
  self.sources:add(chunk, text)
end

---@param self microtask.Recorder
function steps.failed(self, step, kind, report, isHeard, failures)
  local isPrinted = kind == "suppressed error" and not isHeard
  local text, place = self.verdict:noteFailure(
    kind,
    self.sources:unmark(report) --[[@as string]],
    isPrinted,
    failures
  )
  draft(self, step, kind, place)
  add(self, nil, text)
end

---@param self microtask.Recorder
function steps.chose(self, step, text, site, isDeparture)
  draft(self, step, isDeparture and "departure" or nil, site)
  add(self, nil, text)
end

---@param self microtask.Recorder
---@param topLevel microtask.TopLevelWait?
---@return microtask.TraceWait[]
local function listWaiting(self, topLevel)
  return ending.listWaiting(self.sources, self.promises, topLevel)
end

--- Once the script has unwound, nothing waits any more.
---@param self microtask.Recorder
function steps.stopping(self, _, report)
  self.verdict:noteStop(report, listWaiting(self, self.topLevel))
end

---@param self microtask.Recorder
function steps.ended(self, _, kind, report, mayBeCaught)
  self.verdict:noteEnd(kind, report, not mayBeCaught)
end

---@param step string
---@param ... any
function Recorder:step(step, ...)
  if step ~= "ended" and step ~= "stopping" then
    unstick(self)
  end
  return steps[step](self, step, ...)
end

--- Learns of the work that is under way, as it is in a running service. The outermost calls come
--- first, since the first call that carries a name is taken to be the one that has it.
function Recorder:findWork()
  self.calls:noteOuterLabel(select(2, observer.nameOf()))
  for _, wait in ipairs(waits.list()) do
    if wait.promise then
      steps.waits(self, "waits", "io", wait.promise, wait)
    end
  end
  local entries, isAwaited = observer.waitingCalls(), {}
  for _, entry in ipairs(entries) do
    isAwaited[entry.awaited or entry] = true
  end
  for _, isInner in ipairs { false, true } do
    for _, entry in ipairs(entries) do
      if entry.call and (isAwaited[entry.call] or false) == isInner then
        observer.tell("found", entry.call)
      end
    end
  end
end

---@param promise microtask.Promise
---@param parent microtask.Promise?
function Recorder:made(promise, parent)
  unstick(self)
  local source = parent and noteOfAwaited(self, parent)
  local note = newOrigin(self, "promise")
  self.promises[promise] = note
  if source then
    notes.follow(note, source, now(self))
  end
  draft(self, "made", nil, nil, note.at)
  add(self, note.id, source and "promise " .. source.id)
end

--- A promise that code settles by hand stands for the task, the handler's promise or the call that
--- does so.
---@param self microtask.Recorder
---@param note microtask.TraceNote
local function explainBySettler(self, note)
  local open = self.open[self.depth]
  local cause = open.step == "task" and open.origin or open.promise
  local isInCall = self.calls:measureDepth() > open.callDepth + 1
  if
    cause
    and cause ~= note
    and not isInCall
    and not cause.serial
    and notes.describeIfKnown(cause)
  then
    notes.follow(note, cause, now(self))
  elseif self.calls:findOwner() ~= note.owner then
    note.decider = self.calls:findOwner()
  end
end

--- An I/O task is known by the first promise that it settles.
---@param self microtask.Recorder
---@param note microtask.TraceNote
local function explainTask(self, note)
  local open = self.open[self.depth]
  if open.kind == "io" and open.origin and not open.origin.what then
    open.origin.what = note.what
  end
  if self.unexplained and note.causeKind then
    for _, number in ipairs(self.unexplained) do
      self.log:correctCause(number, note.causeKind, note.causeId, note.at)
    end
    self.unexplained = nil
  end
end

---@param promise microtask.Promise
function Recorder:settled(promise)
  unstick(self)
  local note, state, text =
    noteOfAwaited(self, promise), values.describeOutcome(observer.peek(promise))
  ---@cast note microtask.TraceNote
  explainTask(self, note)
  if not (note.what or note.source or note.rule or note.serial) then
    explainBySettler(self, note)
  end
  notes.settle(note, state, self.log.count, now(self))
  local source = state == "rejected" and markedSource(promise) or nil
  local shape = draft(self, "settled", state, source, findCaller(self))
  shape.hasText = true
  add(self, note.id, text, (note.name or note.what) and note or nil)
  if state == "rejected" then
    self.verdict:noteRejection(promise, shape.source)
  end
end

---@param text string
---@param kind "stderr"|"worker"|nil
function Recorder:printed(text, kind)
  unstick(self)
  draft(self, "printed", kind, nil, kind ~= "worker" and findCaller(self) or nil)
  add(self, nil, text)
end

---@return microtask.TraceEnding
function Recorder:describeEnding()
  local result = self.verdict:describe()
  result.waiting = result.waiting
    or listWaiting(self, result.kind ~= "done" and self.topLevel or nil)
  result.ms, result.topLevel = now(self), self.calls.top
  return result
end

return Recorder
