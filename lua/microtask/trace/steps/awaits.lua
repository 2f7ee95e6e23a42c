-- Records calls and the top level as they start, await, go on and end.

local notes = require "microtask.trace.notes"
local observer = require("microtask.core").observer
local values = require "microtask.trace.values"

local steps = {}

---@param self microtask.TraceState
---@param step string
---@param call microtask.TraceNote
---@param source string?
---@param text string|microtask.TraceNote|nil
local function addCallStep(self, step, call, source, text)
  self:draft(step, nil, source).hasText = true
  self:add(call.id, text, call)
end

---@param self microtask.TraceState
---@param promise any
---@return microtask.TraceNote? note unless an await of it waits only for its turn
local function noteIfPending(self, promise)
  return promise and not observer.peek(promise) and self:noteOfAwaited(promise) or nil
end

--- Gives the note of a call, which it first enrols if that is new.
---@param self microtask.TraceState
---@param step string
---@return microtask.TraceCall
local function meetCall(self, step, subject, source, realm, served, servedKind)
  local call, place = self:noteOf(subject), self.sources:unmark(source)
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
      notes.addToGroup(self:noteOf(served), call)
    end
  end
  if servedKind and servedKind ~= "group" and served and self:noteOf(served).source ~= call then
    notes.follow(self:noteOf(served), call, self:now())
  end
  self.calls:noteLine(call, place, subject)
  return call
end

---@param self microtask.TraceState
function steps.start(self, step, subject, source, _, realm, served, servedKind)
  local call = meetCall(self, step, subject, source, realm, served, servedKind)
  if not self.calls:isRunning(call) then
    self.calls:enter(call)
  end
  call.isQueued, self.suspended[call] = nil, nil
  notes.follow(call, nil, self:now())
  addCallStep(self, step, call, source)
end
steps.resume = steps.start

---@param self microtask.TraceState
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
    notes.follow(call, note, self:now())
  end
  addCallStep(self, step, call, source, note or isYield and "its next request" or notes.TURN)
  self.suspended[call] =
    { place = self.sources:unmark(source), awaited = note, event = self.log.count }
end
steps["end"] = steps.suspend

--- A call that was waiting already when a recording began. Another recording may know it.
---@param self microtask.TraceState
function steps.found(self, step, subject, ...)
  if not (self.promises[subject] or {}).serial then
    steps.suspend(self, step, subject, ...)
  end
end

---@param self microtask.TraceState
function steps.cancel(self, step, subject, _, reason, source)
  local call = self:noteOf(subject) --[[@as microtask.TraceCall]]
  call.wasCancelled = true
  addCallStep(self, step, call, source, values.describeReason(reason))
end

-- The top level

--- The step is "found" for an await that began before the recording did.
---@param self microtask.TraceState
function steps.await(self, step, source, promise)
  local top, awaited = self.calls.top, noteIfPending(self, promise)
  local place = self.sources:unmark(source)
  top.place = top.place or place
  addCallStep(self, step == "found" and step or "suspend", top, source, awaited or notes.TURN)
  self.topLevel = { place = place, awaited = awaited, event = self.log.count }
end

---@param self microtask.TraceState
function steps.woken(self, _, source)
  self.topLevel, self.isStuck = nil, false
  if self.depth > 0 then
    self.calls:enter(self.calls.top)
  end
  addCallStep(self, "resume", self.calls.top, source)
end

--- If the error ends the run, the top level is to be shown as it was: waiting.
---@param self microtask.TraceState
function steps.stuck(self)
  self.isStuck = self.topLevel ~= nil
end

return steps
