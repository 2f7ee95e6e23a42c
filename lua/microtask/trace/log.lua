-- The latest events of a recording. Two million are kept by default, so they are stored in columns,
-- and all that alike events have in common is stored once, as their shape.

---@class microtask.TraceShape
---@field step string
---@field depth integer how many tasks, checkpoints and jobs it is inside
---@field kind string?
---@field source string? "file:line" of the code that it is about
---@field at string? "file:line" of the code that caused it
---@field causeKind string? what queued it: "the script", "I/O", "job" or the kind of a task
---@field realm string?
---@field queue string?
---@field capacity integer? of the queue
---@field hasText boolean

---@class microtask.TraceEvent
---@field shape microtask.TraceShape
---@field ms number
---@field id integer|false of its job, task or promise
---@field causeId integer|false
---@field size integer|false of the queue, afterwards
---@field text string|microtask.TraceNote|false a note stands for the words that describe it
---@field subject microtask.TraceNote|false the call or the promise that it is about

---@class microtask.TraceLog
---@field count integer how many events there have been
---@field private limit integer
---@field private columns table<string, any[]> each a ring
---@field private shapes table<string, microtask.TraceShape>
---@field private early table<string, microtask.TraceEvent> dropped, though it was still waiting
---@field private abandoned table<string, true> the keys of those that `sweep` has found to be so
local Log = {}
local logMeta = { __index = Log }

--- No event has both a size and a text, so its detail is either.
local COLUMNS = { "shape", "ms", "id", "causeId", "detail", "subject" }

--- The steps that begin a wait, and those that end one, with the series of their ids.
local BEGINS =
  { queued = "job", scheduled = "task", suspend = "call", found = "call", loop = "loop" }
local ENDS = {
  job = "job",
  skipped = "job",
  task = "task",
  unscheduled = "task",
  resume = "call",
  settled = "call",
  loopEnd = "loop",
}

---@param limit integer
---@return microtask.TraceLog
function Log.new(limit)
  local columns = {}
  for _, name in ipairs(COLUMNS) do
    columns[name] = {}
  end
  local shapes = setmetatable({}, { __mode = "v" })
  return setmetatable(
    { count = 0, limit = limit, columns = columns, shapes = shapes, early = {}, abandoned = {} },
    logMeta
  )
end

--- Lua is slow to turn a number into text, and these are few: depths, and powers of two.
local NUMERALS = setmetatable({}, {
  __index = function(numerals, number)
    numerals[number] = tostring(number)
    return numerals[number]
  end,
})

--- The draft may be used again.
---@param draft microtask.TraceShape
---@return microtask.TraceShape
function Log:intern(draft)
  local key = draft.step
    .. NUMERALS[draft.depth]
    .. (draft.hasText and "\0" or "\1")
    .. (draft.kind or "")
    .. "\0"
    .. (draft.source or "")
    .. "\0"
    .. (draft.at or "")
    .. "\0"
    .. (draft.causeKind or "")
  if draft.queue then
    key = key
      .. "\0"
      .. draft.queue
      .. "\0"
      .. NUMERALS[draft.capacity or 0]
      .. "\0"
      .. (draft.realm or "")
  end
  local shape = self.shapes[key]
  if not shape then
    shape = {} --[[@as any]]
    for name, value in pairs(draft) do
      shape[name] = value
    end
    self.shapes[key] = shape
  end
  return shape
end

---@private
---@param place integer
---@param event table
---@return microtask.TraceEvent event
function Log:read(place, event)
  local columns = self.columns
  event.shape, event.ms, event.id = columns.shape[place], columns.ms[place], columns.id[place]
  event.causeId, event.subject = columns.causeId[place], columns.subject[place]
  local detail = columns.detail[place]
  local isSize = type(detail) == "number"
  event.size, event.text = isSize and detail, not isSize and detail
  return event
end

---@private
---@param place integer
function Log:drop(place)
  local shape, id = self.columns.shape[place], self.columns.id[place]
  if BEGINS[shape.step] then
    self.early[BEGINS[shape.step] .. id] = self:read(place, {})
  elseif ENDS[shape.step] and not (shape.step == "task" and shape.kind == "interval") then
    self.early[ENDS[shape.step] .. id] = nil
  elseif shape.step == "terminated" then
    for key, event in pairs(self.early) do
      self.early[key] = event.shape.queue ~= shape.queue and event or nil
    end
  end
end

---@param shape microtask.TraceShape
---@param ms number
---@param id integer?
---@param causeId integer|false|nil
---@param size integer?
---@param text string|microtask.TraceNote|nil
---@param subject microtask.TraceNote?
function Log:add(shape, ms, id, causeId, size, text, subject)
  local columns, place = self.columns, self.count % self.limit + 1
  if self.count >= self.limit then
    self:drop(place)
  end
  columns.shape[place], columns.ms[place], columns.id[place] = shape, ms, id or false
  columns.causeId[place], columns.detail[place] = causeId or false, size or text or false
  columns.subject[place], self.count = subject or false, self.count + 1
end

--- Some waits never end, as that of a generator that is dropped. Whatever has been collected has no
--- more events, so once those that it had are dropped too, the beginning of its wait can go.
---@param isAlive table<integer, true> by id
---@return integer count before which there must be no other sweep
function Log:sweep(isAlive)
  local early, abandoned = {}, {}
  for key, event in pairs(self.early) do
    if isAlive[event.id] or not self.abandoned[key] then
      early[key], abandoned[key] = event, not isAlive[event.id] or nil
    end
  end
  self.early, self.abandoned = early, abandoned
  return self.count + self.limit
end

--- Gives an earlier event another cause, unless it has been dropped.
---@param number integer the count after it was added
---@param causeKind string
---@param causeId integer|false
---@param at string?
function Log:correctCause(number, causeKind, causeId, at)
  if self.count - number < self.limit then
    local place, draft = (number - 1) % self.limit + 1, {}
    for name, value in pairs(self.columns.shape[place]) do
      draft[name] = value
    end
    draft.causeKind, draft.at = causeKind, at
    self.columns.shape[place], self.columns.causeId[place] = self:intern(draft), causeId
  end
end

--- The same for its text.
---@param number integer
---@param text string
function Log:correctText(number, text)
  if self.count - number < self.limit then
    self.columns.detail[(number - 1) % self.limit + 1] = text
  end
end

---@return number ms at which the events that are kept begin
function Log:findOriginMs()
  return self.count > self.limit and self.columns.ms[self.count % self.limit + 1] or 0
end

---@return integer kept, integer dropped
function Log:measure()
  return math.min(self.count, self.limit), math.max(self.count - self.limit, 0)
end

--- Oldest first. It gives the same table each time.
---@return fun(): microtask.TraceEvent?
function Log:each()
  local number, event = select(2, self:measure()), {}
  return function()
    number = number + 1
    return number <= self.count and self:read((number - 1) % self.limit + 1, event) or nil
  end
end

---@return microtask.TraceEvent[] events that were dropped, and began a wait that outlasted them
function Log:listEarly()
  local events = {}
  for _, event in pairs(self.early) do
    events[#events + 1] = event
  end
  table.sort(events, function(a, b)
    return a.ms < b.ms
  end)
  return events
end

return Log
