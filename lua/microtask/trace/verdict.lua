-- The failures of a recorded run, and whether one of them ended it. A failure that is raised may
-- yet be caught, so only whoever runs the code can say that: the command, `explore`, or the
-- recording's own `<close>`.

local ending = require "microtask.trace.ending"
local observer = require("microtask.core").observer
local plain = require "microtask.trace.plain"
local values = require "microtask.trace.values"

local MAX_REPORTS = 200
local WITHHELD = "(its message is left out, since it may quote a request)"

---@class (private) microtask.NotedFailure: microtask.TraceReport
---@field kind string
---@field fullMessage string

---@class microtask.TraceVerdict
---@field lastCallback microtask.TraceCall? the one that the last job or task ran
---@field private log microtask.TraceLog
---@field private rejections table<any, {place: string?, event: integer}> by failure, which is weak
---@field private failures microtask.NotedFailure[]
---@field private stop {message: string?, frames: table[], waiting: microtask.TraceWait[]}?
---@field private result {kind: string, message: string?, frames: microtask.TraceFrame[]}
local Verdict = {}
local verdictMeta = { __index = Verdict }

---@param log microtask.TraceLog
---@return microtask.TraceVerdict
function Verdict.new(log)
  return setmetatable({
    log = log,
    rejections = setmetatable({}, { __mode = "k" }),
    failures = {},
    result = { kind = "done", frames = {} },
  }, verdictMeta)
end

---@param report string
---@return string
local function clean(report)
  return values.withoutSecrets(plain.strip(report))
end

---@param message string?
---@param isPrinted boolean
---@return string?
local function disclose(message, isPrinted)
  return message and not isPrinted and values.arePrivate() and WITHHELD or message
end

---@param message string?
---@param name string?
---@return string
local function withName(message, name)
  return name and ("%s, during %s"):format(message, name) or tostring(message)
end

--- Hears of the latest event. Promises pass a failure on, and the first is where it happened.
---@param promise microtask.Promise
---@param place string?
function Verdict:noteRejection(promise, place)
  local failure = observer.failureOf(promise)
  self.rejections[failure] = self.rejections[failure] or { place = place, event = self.log.count }
end

--- Hears of a failure whose event is the next.
---@param kind string
---@param message string which may quote anything, even what looks like the rest
---@param rest string of its report: the traceback and the names
---@param isPrinted boolean
---@param failures any[] the failure and its causes
---@return string text, string? place for that event
function Verdict:noteFailure(kind, message, rest, isPrinted, failures)
  message, rest = clean(message), clean(rest)
  -- A failure that has passed through several named calls names each. The last is the outermost.
  local name = rest:match "^.*\nduring ([^\n]*)$"
  local _, frames = ending.split(rest)
  local rejections, event = {}, self.log.count + 1
  for index = #failures, 1, -1 do
    rejections[#rejections + 1] = self.rejections[failures[index]]
  end
  ending.link(frames, rejections, event)
  if kind == "uncaught error" and self.lastCallback and #rejections == 0 then
    self.lastCallback.state = "rejected"
  end
  local shown = disclose(message, isPrinted) --[[@as string]]
  if #self.failures == MAX_REPORTS then
    table.remove(self.failures, 1)
  end
  self.failures[#self.failures + 1] = {
    kind = kind,
    message = shown,
    fullMessage = message,
    name = name,
    frames = frames,
    event = event,
  }
  local frame = frames[1] and frames[1].place and frames[1] or frames[2]
  return withName(shown, name), frame and frame.place
end

--- Only the first stop counts.
---@param report string why the run stops, and the traceback of the code that is running
---@param waiting microtask.TraceWait[]
function Verdict:noteStop(report, waiting)
  local message, frames = ending.split(report)
  self.stop = self.stop or { message = message, frames = frames, waiting = waiting }
end

--- A failure that the recorder has seen has frames that tell chunks apart, and lead to steps.
---@param kind string
---@param report string?
---@param isPrinted boolean
function Verdict:noteEnd(kind, report, isPrinted)
  report = report and clean(report)
  local last = self.failures[#self.failures]
  local isLast = last and last.kind ~= "suppressed error" and kind == "failure"
  if isLast and assert(report):find(last.fullMessage, 1, true) then
    table.remove(self.failures)
    local text = withName(disclose(last.fullMessage, isPrinted), last.name)
    self.log:correctText(last.event, text)
    self.result = { kind = kind, message = last.kind .. ": " .. text, frames = last.frames }
  elseif kind == "deadlock" then
    self.result = { kind = kind, frames = {} }
  else
    local message, frames = ending.split(report)
    local shown = disclose(message, isPrinted)
    -- A traceback in an error's own text may be a quotation like any other.
    self.result = { kind = kind, message = shown, frames = shown == message and frames or {} }
  end
end

---@return table ending with a field `waiting` only if the run was stopped
function Verdict:describe()
  local result, reported = self.result, {}
  -- A stop unwinds the script with an error, which the run has not survived.
  local stopMessage = self.stop and ("AbortError: %s"):format(self.stop.message)
  for _, failure in ipairs(self.failures) do
    if failure.fullMessage ~= stopMessage then
      reported[#reported + 1] = {
        message = failure.message,
        name = failure.name,
        frames = failure.frames,
        event = failure.event,
      }
    end
  end
  local stop = (result.kind == "stopped" or result.kind == "done") and self.stop or nil
  return {
    kind = result.kind,
    message = stop and stop.message or result.message,
    frames = stop and stop.frames or result.frames,
    waiting = stop and stop.waiting,
    reported = reported,
  }
end

return Verdict
