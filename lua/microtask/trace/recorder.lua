-- Turns what the core tells of into events, and keeps the latest of them. It holds no promise, job
-- or value of the program's, so it changes nothing about what is collected.

require "microtask.claim"()
local driver = require("microtask.core").driver
local microtask = require "microtask"

local callerSource, realNow = driver.callerSource, driver.realNow

local MAX_TEXT_BYTES, MAX_VALUE_BYTES, MAX_VALUES = 1000, 60, 4
local MAX_SOURCE_BYTES = 4 * 1024 * 1024
local BEGINNINGS = { jobEnd = "job", taskEnd = "task", checkpointEnd = "checkpoint" }

---@class microtask.TraceEvent
---@field step string
---@field ms number
---@field depth integer how many tasks, checkpoints and jobs it is inside
---@field id integer? of its job, task or promise
---@field kind string?
---@field source string? "file:line" of the code that it is about
---@field at string? "file:line" of the code that caused it
---@field causeKind string? what queued it: "the script", "job" or the kind of a task
---@field causeId integer?
---@field realm string?
---@field queue string?
---@field size integer? of the queue, afterwards
---@field capacity integer?
---@field text string?

--- An event is a row of these, in this order. A table for each is much slower.
local FIELDS = {
  "ms",
  "depth",
  "step",
  "id",
  "kind",
  "source",
  "at",
  "text",
  "causeKind",
  "causeId",
  "realm",
  "queue",
  "size",
  "capacity",
}
local ID, AT, CAUSE_KIND, CAUSE_ID, WIDTH = 4, 7, 9, 10, #FIELDS

---@class microtask.Recorder
---@field sources table<string, string> the text of chunks that are not files
---@field package rows any[] a ring
---@field package count integer how many events there have been
---@field package limit integer
---@field package sourceBytes integer
---@field package start number
---@field package depth integer
---@field package openSteps string[] the tasks, checkpoints and jobs in progress
---@field package openKinds string[] at each depth from 0, what is running: "job" or a task's kind
---@field package openIds integer[]
---@field package numbers table<any, integer> of promises and generators
---@field package queueNames table<microtask.Queue, string>
---@field package origins table<any, integer> the event that queued each job or task
---@field package last table<string, integer>
local Recorder = {}
local recorderMeta = { __index = Recorder }

---@param limit integer
---@param sources table<string, string>
---@return microtask.Recorder
function Recorder.new(limit, sources)
  return setmetatable({
    rows = {},
    count = 0,
    limit = limit,
    sources = sources,
    sourceBytes = 0,
    start = realNow(),
    depth = 0,
    openSteps = {},
    openKinds = { [0] = "the script" },
    openIds = {},
    numbers = setmetatable({}, { __mode = "k" }),
    queueNames = setmetatable({ [microtask.defaultQueue] = "the default queue" }, { __mode = "k" }),
    origins = setmetatable({}, { __mode = "k" }),
    last = { job = 0, task = 0, promise = 0, queue = 0 },
  }, recorderMeta)
end

---@param self microtask.Recorder
---@param step string
---@param id integer?
---@param kind string?
---@param source string?
---@param at string?
---@param text string?
---@return integer row the index before its first field
local function add(self, step, id, kind, source, at, text)
  local rows, row = self.rows, self.count % self.limit * WIDTH
  rows[row + 1], rows[row + 2], rows[row + 3] = realNow() - self.start, self.depth, step
  rows[row + 4], rows[row + 5], rows[row + 6] = id or false, kind or false, source or false
  rows[row + 7], rows[row + 8] = at or false, text or false
  for index = row + CAUSE_KIND, row + WIDTH do
    rows[index] = false
  end
  self.count = self.count + 1
  return row
end

---@param self microtask.Recorder
---@param series string
---@return integer
local function nextNumber(self, series)
  local number = self.last[series] + 1
  self.last[series] = number
  return number
end

---@param self microtask.Recorder
---@param promise any
---@return integer
local function numberOf(self, promise)
  local number = self.numbers[promise] or nextNumber(self, "promise")
  self.numbers[promise] = number
  return number
end

---@param self microtask.Recorder
---@param row integer
---@param realm microtask.Realm?
---@param queue microtask.Queue
---@param size integer
---@param capacity integer?
local function addQueue(self, row, realm, queue, size, capacity)
  local rows, name = self.rows, self.queueNames[queue]
  if not name then
    name = "queue " .. nextNumber(self, "queue")
    self.queueNames[queue] = name
  end
  rows[row + 11], rows[row + 12] = realm and realm.name or false, name
  rows[row + 13], rows[row + 14] = size, capacity or false
end

--- Adds the event that queues a job or a task.
---@param self microtask.Recorder
---@param series "job"|"task"
---@param step string
---@param object any
---@param kind string
---@param source string?
---@param text string?
---@return integer row
local function addOrigin(self, series, step, object, kind, source, text)
  local rows, depth = self.rows, self.depth
  self.origins[object] = self.count
  local row = add(self, step, nextNumber(self, series), kind, source, callerSource(), text)
  rows[row + CAUSE_KIND], rows[row + CAUSE_ID] = self.openKinds[depth], self.openIds[depth] or false
  return row
end

--- Adds a later event of a job or a task, with what queued it if that is still known.
---@param self microtask.Recorder
---@param series "job"|"task"
---@param step string
---@param object any
---@param kind string
---@param source string?
---@return integer row
local function addFollowUp(self, series, step, object, kind, source)
  local rows, origin = self.rows, self.origins[object]
  if not origin or self.count - origin >= self.limit then
    return add(self, step, nextNumber(self, series), kind, source)
  end
  local from = origin % self.limit * WIDTH
  local row = add(self, step, rows[from + ID], kind, source, rows[from + AT])
  rows[row + CAUSE_KIND], rows[row + CAUSE_ID] = rows[from + CAUSE_KIND], rows[from + CAUSE_ID]
  return row
end

---@param self microtask.Recorder
---@param step string
---@param kind string
---@param id integer?
local function enter(self, step, kind, id)
  local depth = self.depth + 1
  self.depth, self.openSteps[depth], self.openKinds[depth], self.openIds[depth] =
    depth, step, kind, id
end

---@type table<string, fun(self: microtask.Recorder, step: string, ...)>
local steps = {}

function steps.queued(self, step, job, kind, source, ...)
  addQueue(self, addOrigin(self, "job", step, job, kind, source), ...)
end

function steps.job(self, step, job, kind, source, ...)
  local row = addFollowUp(self, "job", step, job, kind, source)
  addQueue(self, row, ...)
  self.origins[job] = nil
  if step == "job" then
    enter(self, step, step, self.rows[row + ID])
  end
end
steps.skipped = steps.job

function steps.scheduled(self, step, task, kind, source, delay)
  local hasDelay = kind == "timer" or kind == "interval"
  addOrigin(self, "task", step, task, kind, source, hasDelay and ("%.14g ms"):format(delay) or nil)
end

function steps.task(self, step, task, kind, source)
  local row = addFollowUp(self, "task", step, task, kind, source)
  if step == "task" then
    enter(self, step, kind, self.rows[row + ID])
  end
end
steps.unscheduled = steps.task

function steps.checkpoint(self, step, queue)
  addQueue(self, add(self, step), nil, queue, queue:stats().size)
  local depth = self.depth
  if step == "checkpoint" then
    enter(self, step, self.openKinds[depth], self.openIds[depth])
  end
end
steps.terminated = steps.checkpoint

--- A recording may have begun inside the thing that is ending.
function steps.jobEnd(self, step)
  if self.depth > 0 and self.openSteps[self.depth] == BEGINNINGS[step] then
    self.depth = self.depth - 1
    add(self, step)
  end
end
steps.taskEnd, steps.checkpointEnd = steps.jobEnd, steps.jobEnd

function steps.start(self, step, call, source)
  add(self, step, numberOf(self, call), nil, source)
end
for _, step in ipairs { "suspend", "resume", "cancel", "end" } do
  steps[step] = steps.start
end

function steps.failed() end
function steps.deadlock() end
function Recorder.chose() end
function Recorder.ended() end
function steps.compiled(self, _, chunk, text)
  if self.sourceBytes + #text <= MAX_SOURCE_BYTES then
    self.sources[debug.getinfo(chunk, "S").short_src] = text
    self.sourceBytes = self.sourceBytes + #text
  end
end

---@param step string
---@param ... any
function Recorder:step(step, ...)
  return steps[step](self, step, ...)
end

---@param text string
---@param most integer
---@return string
local function shorten(text, most)
  return #text > most and text:sub(1, most) .. "..." or text
end

--- It calls no `__tostring`, since that would run the program's code.
---@param value any
---@return string
local function describe(value)
  local kind = type(value)
  if kind == "string" then
    return '"' .. shorten(value, MAX_VALUE_BYTES) .. '"'
  elseif kind == "table" and type(rawget(value, "message")) == "string" then
    return shorten(value.message, MAX_VALUE_BYTES)
  end
  return (kind == "number" or kind == "boolean" or kind == "nil") and tostring(value)
    or "a " .. kind
end

---@param promise microtask.Promise
---@param parent microtask.Promise?
function Recorder:made(promise, parent)
  local text = parent and "promise " .. numberOf(self, parent)
  add(self, "made", numberOf(self, promise), nil, nil, callerSource(), text)
end

---@param promise microtask.Promise
function Recorder:settled(promise)
  local status, text = table.pack(promise:status()), nil
  for index = 2, math.min(status.n, MAX_VALUES + 1) do
    text = text and text .. ", " .. describe(status[index]) or describe(status[index])
  end
  add(self, "settled", numberOf(self, promise), status[1], nil, callerSource(), text)
end

---@param text string
function Recorder:printed(text)
  add(self, "printed", nil, nil, nil, callerSource(), shorten(text, MAX_TEXT_BYTES))
end

---@return microtask.TraceEvent[] events oldest first
---@return integer dropped
function Recorder:list()
  local kept, events = math.min(self.count, self.limit), {}
  for index = 1, kept do
    local row, event = (self.count - kept + index - 1) % self.limit * WIDTH, {}
    for column, field in ipairs(FIELDS) do
      event[field] = self.rows[row + column] or nil
    end
    events[index] = event
  end
  return events, self.count - kept
end

return Recorder
