-- Turns what the core tells of into events. The files of `steps/` have most of the handlers, and
-- those for failures, output and the end of a run are here.

local awaitSteps = require "microtask.trace.steps.awaits"
local ending = require "microtask.trace.ending"
local jobSteps = require "microtask.trace.steps.jobs"
local observer = require("microtask.core").observer
local promiseSteps = require "microtask.trace.steps.promises"
local waits = require "microtask.base.waits"

local recorder = {}

--- What to do for each step that the core tells of.
local steps = {}
for _, handlers in ipairs { awaitSteps, jobSteps, promiseSteps } do
  for step, handler in pairs(handlers) do
    steps[step] = handler
  end
end

---@param self microtask.TraceState
function steps.compiled(self, _, chunk, text)
  self.sources:add(chunk, text)
end

---@param self microtask.TraceState
function steps.failed(self, step, kind, report, isHeard, failures, messageBytes)
  local isPrinted = kind == "suppressed error" and not isHeard
  local text, place = self.verdict:noteFailure(
    kind,
    self.sources:unmark(report:sub(1, messageBytes)) --[[@as string]],
    self.sources:unmark(report:sub(messageBytes + 1)) --[[@as string]],
    isPrinted,
    failures
  )
  self:draft(step, kind, place)
  self:add(nil, text)
end

---@param self microtask.TraceState
function steps.chose(self, step, text, site, isDeparture)
  self:draft(step, isDeparture and "departure" or nil, site)
  self:add(nil, text)
end

--- Once the script has unwound, nothing waits any more.
---@param self microtask.TraceState
function steps.stopping(self, _, report)
  self.verdict:noteStop(report, ending.listWaiting(self, self.topLevel))
end

---@param self microtask.TraceState
function steps.ended(self, _, kind, report, mayBeCaught)
  self.verdict:noteEnd(kind, report, not mayBeCaught)
end

---@param self microtask.TraceState
---@param text string
---@param kind "stderr"|"worker"|nil
function steps.printed(self, step, text, kind)
  self:draft(step, kind, nil, kind ~= "worker" and self:findCaller() or nil)
  self:add(nil, text)
end

---@param self microtask.TraceState
---@param step string
---@param ... any
function recorder.step(self, step, ...)
  -- The program goes on, so it has caught what the top level's await raised.
  if self.isStuck and step ~= "ended" and step ~= "stopping" then
    steps.woken(self, "woken", assert(self.topLevel).place)
  end
  return steps[step](self, step, ...)
end

--- A timer that was set before the recording began tells its delay only when it fires.
---@param self microtask.TraceState
---@param awaited microtask.Promise?
---@param waitsFor string?
local function noteOldTimer(self, awaited, waitsFor)
  if waitsFor and waitsFor:find "^a timer" then
    self:noteOf(awaited).what = waitsFor
  end
end

--- Learns of the work that is under way, as it is in a running service. The outermost calls come
--- first, since the first call that carries a name is taken to be the one that has it.
---@param self microtask.TraceState
function recorder.findWork(self)
  self.calls:noteOuterLabel(select(2, observer.nameOf()))
  for _, wait in ipairs(waits.list()) do
    if wait.promise then
      steps.waits(self, "waits", "io", wait.promise, wait)
    end
  end
  local awaited, source, waitsFor = observer.topLevelWait()
  if awaited then
    noteOldTimer(self, awaited, waitsFor)
    steps.await(self, "found", source, awaited)
  end
  local entries, isAwaited = observer.waitingCalls(), {}
  for _, entry in ipairs(entries) do
    isAwaited[entry.awaited or entry] = true
    noteOldTimer(self, entry.awaited, entry.waitsFor)
  end
  for _, isInner in ipairs { false, true } do
    for _, entry in ipairs(entries) do
      if entry.call and (isAwaited[entry.call] or false) == isInner then
        observer.tell("found", entry.call)
      end
    end
  end
end

---@param self microtask.TraceState
---@return microtask.TraceEnding
function recorder.describeEnding(self)
  local result = self.verdict:describe()
  result.waiting = result.waiting
    or ending.listWaiting(self, result.kind ~= "done" and self.topLevel or nil)
  result.ms, result.topLevel = self:now(), self.calls.top
  return result
end

return recorder
