-- Records promises as they are made and settled, and learns what each stands for.

local microtask = require "microtask"
local notes = require "microtask.trace.notes"
local observer = require("microtask.core").observer
local values = require "microtask.trace.values"

local steps = {}

---@param self microtask.TraceState
function steps.waits(self, _, kind, promise, detail)
  local note = self:noteOf(promise)
  if kind == "io" then
    note.what = type(detail.what) == "string" and notes.describeIo(detail.what) or nil
    return
  end
  local items, count = {}, detail and (rawget(detail, "n") or rawlen(detail))
  for index = 1, math.type(count) and count or 0 do
    local item = rawget(detail, index)
    items[#items + 1] = microtask.Promise.is(item) and self:noteOfAwaited(item) or nil
  end
  notes.setKind(note, kind, items, math.tointeger(count) or #items)
end

---@param self microtask.TraceState
---@param promise microtask.Promise
---@param parent microtask.Promise?
local function noteMade(self, promise, parent)
  local source = parent and self:noteOfAwaited(parent)
  local note = self:newOrigin("promise")
  self.promises[promise] = note
  if source then
    notes.follow(note, source, self:now())
  end
  self:draft("made", nil, nil, note.at)
  self:add(note.id, source and "promise " .. source.id)
end

--- A promise that code settles by hand stands for the task, the handler's promise or the call that
--- does so.
---@param self microtask.TraceState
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
    notes.follow(note, cause, self:now())
  elseif self.calls:findOwner() ~= note.owner then
    note.decider = self.calls:findOwner()
  end
end

--- An I/O task is known by the first promise that it settles.
---@param self microtask.TraceState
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

---@param self microtask.TraceState
---@param promise microtask.Promise
local function noteSettled(self, promise)
  local note, state, text =
    self:noteOfAwaited(promise), values.describeOutcome(observer.peek(promise))
  ---@cast note microtask.TraceNote
  explainTask(self, note)
  if not (note.what or note.source or note.rule or note.serial) then
    explainBySettler(self, note)
  end
  self.suspended[note] = nil
  notes.settle(note, state, self.log.count, self:now())
  local source = state == "rejected" and observer.markedSource(promise) or nil
  local shape = self:draft("settled", state, source, self:findCaller())
  shape.hasText = true
  self:add(note.id, text, (note.name or note.what) and note or nil)
  if state == "rejected" then
    self.verdict:noteRejection(promise, shape.source)
  end
end

---@param self microtask.TraceState
function steps.promise(self, _, change, promise, parent)
  if change == "made" then
    noteMade(self, promise, parent)
  else
    noteSettled(self, promise)
  end
end

return steps
