-- Records jobs, tasks and checkpoints: where each came from, and which are in progress.

local notes = require "microtask.trace.notes"

local BEGINNINGS = { jobEnd = "job", taskEnd = "task", checkpointEnd = "checkpoint" }

--- What a task that is no timer is, to a call that waits for it.
local TASK_WAITS = { immediate = "the next turn", frame = "the next frame" }

local steps = {}

---@param self microtask.TraceState
---@param queue microtask.Queue
---@return string
local function nameOf(self, queue)
  self.queueNames[queue] = self.queueNames[queue] or ("queue " .. self:nextNumber("queue"))
  return self.queueNames[queue]
end

---@param self microtask.TraceState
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

---@param self microtask.TraceState
local function leave(self)
  local open = self.open[self.depth]
  local callback = open.origin and open.origin.callback
  if callback and open.promise and open.promise.state == "rejected" then
    callback.state = "rejected"
  end
  self.calls:leaveTo(open.callDepth)
  self.depth, self.unexplained = self.depth - 1, nil
  self:draft(open.step .. "End")
  self:add(nil, nil, callback)
  self.verdict.lastCallback = callback
end

---@param self microtask.TraceState
---@param step string
---@param origin microtask.TraceOrigin
---@param subject microtask.TraceNote?
local function addJob(self, step, origin, subject, kind, source, realm, queue, size, capacity)
  local shape = self:draft(step, kind, source, origin.at)
  shape.causeKind, shape.realm = origin.causeKind, realm and realm.name
  shape.queue, shape.capacity = nameOf(self, queue), capacity
  self:add(origin.id, nil, subject, origin.causeId, size)
end

---@param self microtask.TraceState
function steps.queued(self, step, job, kind, source, realm, queue, size, capacity, ...)
  local purpose, promise, adopted = ...
  local origin, note = self:newOrigin("job"), promise and self:noteOf(promise)
  if note then
    origin.owner = note.owner
  end
  if purpose == "call" and source then
    local place = self.sources:unmark(source) --[[@as string]]
    origin.callback = self.calls:newCallback(origin.owner, place, "the callback", realm.name)
  end
  self.origins[job] = origin
  if purpose == "resume" then
    note.isQueued = true
  end
  local subject = purpose == "resume" and note or purpose == "wake" and self.calls.top
  addJob(self, step, origin, subject or origin.callback, kind, source, realm, queue, size, capacity)
  if adopted and note and note.name then
    self:draft("adopts")
    self:add(note.id, self:noteOf(adopted), note)
  elseif adopted and note then
    notes.follow(note, self:noteOf(adopted), self:now())
  end
end

--- The top level goes on only after its job has ended. It is shown inside that job, as a call is.
---@param self microtask.TraceState
function steps.job(self, step, job, kind, source, realm, queue, size, capacity, purpose, promise)
  local origin = self.origins[job] or { id = self:nextNumber "job" }
  self.origins[job] = nil
  addJob(self, step, origin, origin.callback, kind, source, realm, queue, size, capacity)
  if step == "job" then
    enter(self, step, step, origin.id, origin, promise and self:noteOf(promise))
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
---@param self microtask.TraceState
---@param origin microtask.TraceOrigin
local function describeTask(self, origin, kind, delay, clock, purpose, subject)
  local delayText = describeDelay(kind == "io" and delay > 0 and "timer" or kind, delay, clock)
  local what = purpose == "serve" and type(subject) == "table" and subject.what
  origin.what = delayText and "a timer of " .. delayText
    or TASK_WAITS[kind]
    or type(what) == "string" and notes.describeIo(what)
    or nil
  if purpose == "fulfil" then
    self:noteOf(subject).what = origin.what
  end
end

--- A completion comes from the poller. Which code began the I/O shows when it settles a promise.
---@param self microtask.TraceState
function steps.scheduled(self, step, task, kind, source, delay, clock, purpose, subject)
  local before, origin = self.origins[task], self:newOrigin("task")
  self.origins[task] = origin
  describeTask(self, origin, kind, delay, clock, purpose, subject)
  if kind == "io" and self.depth == 0 then
    origin.causeKind, origin.at = "I/O", nil
    origin.number = not origin.what and self.log.count + 1 or nil
  end
  local delayText = describeDelay(kind, delay, clock)
  if purpose == "fulfil" and delayText and not clock then
    self:noteOf(subject).dueMs = self:now() + delay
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
  self:draft(step, kind, source, origin.at).causeKind = origin.causeKind
  self:add(origin.id, kind == "io" and origin or delayText, origin.callback, origin.causeId)
end

---@param self microtask.TraceState
function steps.task(self, step, task, kind, source, delay, clock, purpose, subject)
  local origin = self.origins[task]
  if not origin then
    origin = { id = self:nextNumber("task") }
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
  self:draft(step, kind, source, origin.at).causeKind = origin.causeKind
  self:add(origin.id, kind == "io" and origin or nil, origin.callback, origin.causeId)
  if step == "task" then
    self.unexplained = origin.number and { origin.number, self.log.count }
    enter(self, step, kind, origin.id, origin)
  end
end
steps.unscheduled = steps.task

---@param self microtask.TraceState
function steps.checkpoint(self, step, queue)
  self:draft(step).queue = nameOf(self, queue)
  self:add(nil, nil, nil, nil, queue:stats().size)
  if step == "checkpoint" then
    enter(self, step, self.open[self.depth].kind, self.open[self.depth].id)
  end
end
steps.terminated = steps.checkpoint

--- A recording may have begun inside the thing that is ending, and so with the loop running.
---@param self microtask.TraceState
function steps.jobEnd(self, step)
  if self.depth > self.heldDepth and self.open[self.depth].step == BEGINNINGS[step] then
    leave(self)
  elseif self.depth == 0 and not self.knowsLoop then
    steps.loop(self, "loop")
  end
end
steps.taskEnd, steps.checkpointEnd = steps.jobEnd, steps.jobEnd

-- The loop, which the top level runs

---@param self microtask.TraceState
function steps.loop(self, step, source)
  self.heldDepth, self.knowsLoop = 0, true
  while self.depth > 0 do
    leave(self)
  end
  self.calls:setOutermost(false)
  self:draft(step, nil, source)
  self:add(0, nil, self.calls.top)
end

---@param self microtask.TraceState
function steps.loopEnd(self, step, source)
  self.calls:setOutermost(true)
  self:draft(step, nil, source)
  self:add(0, nil, self.calls.top)
end

return steps
