-- Where the time went: each of the program's calls, as spans of running, being ready and waiting.
-- The page and the JSON both draw this.
--
-- It is a set of parallel columns. Every index counts from 0, and -1 means none. A time is whole
-- microseconds since the oldest event that is kept.
--
--   texts            the strings that the columns marked * index
--   calls            in order of their start, so a parent comes before its children
--     parents        the call or request that started it. A request has none
--     names *
--     places *       "file:line" of its function
--     realms *
--     outcomes *     "fulfilled", "rejected", "cancelled" or "unfinished"
--     areCut         1 if it began before the oldest event, and otherwise 0
--     firstSpans     a call's spans are from here up to the next call's. It has one more entry
--   spans            those of one call are in order, with no gaps
--     states         0 running, with the calls that it starts; 1 ready but queued; 2 waiting
--     starts, ends
--     whats *        what a wait was for
--     places *       "file:line" where it waits, or goes on from
--     steps          the step at which it begins. Only events that have a sentence are steps
--     awaited        the call that it waited for

local notes = require "microtask.trace.notes"
local words = require "microtask.trace.words"

local RUNNING, READY, WAITING = 0, 1, 2
local NONE = -1

--- A bar keeps its spans in one flat list, since a table for each would double the memory.
local STATE, START, WHAT, PLACE, STEP, FIELD_COUNT = 1, 2, 3, 4, 5, 5

local UNKNOWN_WAIT = "something that began before the oldest event"
local OUTCOMES_OF_TOP_LEVEL = { done = "fulfilled", failure = "rejected" }

---@class (private) microtask.TraceBar
---@field call microtask.TraceCall
---@field spans any[]
---@field state integer?
---@field finish integer? when it ended
---@field outcome string?
---@field isCut boolean? it began before the oldest event

---@class (private) microtask.TimelineBuilder
---@field bars microtask.TraceBar[]
---@field barOf table<microtask.TraceNote, microtask.TraceBar>
---@field originMs number
---@field time integer of the event at hand
---@field step integer of the same
---@field isAwaiting boolean? the top level is

---@param ms number
---@param originMs number
---@return integer
local function toTime(ms, originMs)
  return math.max(math.floor((ms - originMs) * 1000), 0)
end

---@param builder microtask.TimelineBuilder
---@param bar microtask.TraceBar
---@param state integer
---@param place string?
---@param what microtask.TraceNote|string|false|nil
---@param time integer?
local function move(builder, bar, state, place, what, time)
  local spans, at = bar.spans, #bar.spans
  spans[at + STATE], spans[at + START], spans[at + WHAT] =
    state, time or builder.time, what or false
  spans[at + PLACE], spans[at + STEP] = place or false, builder.step
  bar.state = state
end

---@param bar microtask.TraceBar
---@param field integer
---@return any
local function latest(bar, field)
  return bar.spans[#bar.spans - FIELD_COUNT + field]
end

--- A call whose start is not among the events has been as it now is from the beginning.
---@param builder microtask.TimelineBuilder
---@param bar microtask.TraceBar
---@param state integer
local function assume(builder, bar, state)
  if not bar.state then
    move(builder, bar, state, nil, state == WAITING and UNKNOWN_WAIT, 0)
    bar.spans[STEP], bar.isCut = 0, true
  end
end

--- A call whose timer is due is ready, however long other code keeps the loop from it.
---@param builder microtask.TimelineBuilder
---@param bar microtask.TraceBar
---@param dueTime integer?
local function becomeReady(builder, bar, dueTime)
  local time = math.max(math.min(dueTime or builder.time, builder.time), latest(bar, START))
  move(builder, bar, READY, latest(bar, PLACE), nil, time)
end

---@param builder microtask.TimelineBuilder
---@param bar microtask.TraceBar
local function awaitTimer(builder, bar)
  local timer = assert(bar.call.timer)
  move(builder, bar, timer.what and WAITING or READY, bar.call.place, timer.what)
end

--- Each step's handler gets the builder, the bar of the event's subject, and the event.
---@type table<string, fun(builder: any, bar: microtask.TraceBar, event: any)>
local handlers = { scheduled = awaitTimer }

function handlers.start(builder, bar, event)
  move(builder, bar, RUNNING, event.shape.source)
end

function handlers.resume(builder, bar, event)
  assume(builder, bar, WAITING)
  if bar.state ~= RUNNING then
    move(builder, bar, RUNNING, event.shape.source)
  end
  builder.isAwaiting = builder.isAwaiting and bar.call.serial ~= 0
end

function handlers.found(builder, bar, event)
  move(builder, bar, WAITING, event.shape.source, event.text, 0)
  bar.isCut = true
  builder.isAwaiting = builder.isAwaiting or bar.call.serial == 0
end

function handlers.suspend(builder, bar, event)
  if builder.time > 0 then
    assume(builder, bar, RUNNING)
  end
  local state = event.text == notes.TURN and READY or WAITING
  move(builder, bar, state, event.shape.source, state == WAITING and event.text)
  builder.isAwaiting = builder.isAwaiting or bar.call.serial == 0
end

function handlers.queued(builder, bar)
  if bar.call.isCallback then
    return move(builder, bar, READY, bar.call.place)
  end
  assume(builder, bar, WAITING)
  local awaited = latest(bar, WHAT)
  if bar.state == WAITING then
    local dueMs = type(awaited) == "table" and awaited.dueMs
    becomeReady(builder, bar, dueMs and toTime(math.min(dueMs, 9e12), builder.originMs) or nil)
  end
end

function handlers.job(builder, bar)
  move(builder, bar, RUNNING, bar.call.place)
end

function handlers.task(builder, bar)
  local delay = assert(bar.call.timer).delay
  if bar.state == WAITING and delay then
    becomeReady(builder, bar, latest(bar, START) + toTime(math.min(delay, 9e12), 0))
  end
  move(builder, bar, RUNNING, bar.call.place)
end

function handlers.jobEnd(builder, bar)
  assume(builder, bar, RUNNING)
  if bar.call.timer and bar.call.timer.repeats and not bar.outcome then
    return awaitTimer(builder, bar)
  end
  bar.finish, bar.outcome = builder.time, bar.call.state or "fulfilled"
end
handlers.taskEnd = handlers.jobEnd

function handlers.unscheduled(builder, bar)
  assume(builder, bar, WAITING)
  bar.finish, bar.outcome = builder.time, "cancelled"
end
handlers.skipped = handlers.unscheduled

handlers["end"] = function(builder, bar)
  assume(builder, bar, RUNNING)
  bar.finish = builder.time
  bar.outcome = bar.call.isGenerator and (bar.call.state or "fulfilled") or nil
end

--- A call that has returned a promise goes on until that settles.
function handlers.adopts(builder, bar, event)
  assume(builder, bar, RUNNING)
  move(builder, bar, WAITING, bar.call.place, event.text, bar.finish)
  bar.finish = nil
end

function handlers.settled(builder, bar, event)
  assume(builder, bar, WAITING)
  local state = event.shape.kind
  bar.finish = builder.time
  bar.outcome = state == "rejected" and bar.call.wasCancelled and "cancelled" or state
end

function handlers.loop(builder, bar, event)
  if not builder.isAwaiting and bar.state ~= WAITING then
    move(builder, bar, WAITING, event.shape.source, "the loop, which runs the rest of the program")
  end
end

function handlers.loopEnd(builder, bar, event)
  if not builder.isAwaiting then
    move(builder, bar, RUNNING, event.shape.source)
  end
end

---@param builder microtask.TimelineBuilder
---@param call microtask.TraceCall
---@return microtask.TraceBar
local function findBar(builder, call)
  local bar = builder.barOf[call]
  if not bar then
    bar = { call = call, spans = {} }
    builder.barOf[call], builder.bars[#builder.bars + 1] = bar, bar
  end
  return bar
end

---@param builder microtask.TimelineBuilder
---@param event microtask.TraceEvent
local function addEvent(builder, event)
  local call, handler = event.subject, handlers[event.shape.step]
  if handler and call and call.name then
    handler(builder, findBar(builder, call --[[@as microtask.TraceCall]]), event)
  end
end

---@param a microtask.TraceBar
---@param b microtask.TraceBar
---@return boolean
local function startsEarlier(a, b)
  if a.spans[START] ~= b.spans[START] then
    return a.spans[START] < b.spans[START]
  end
  return a.call.serial < b.call.serial
end

---@param texts string[]
---@return fun(text: string|false|nil): integer
local function newTextIndex(texts)
  local indexes = {}
  return function(text)
    if text and not indexes[text] then
      indexes[text], texts[#texts + 1] = #texts, words.validUtf8(text)
    end
    return text and indexes[text] or NONE
  end
end

---@class microtask.Timeline
---@field texts string[]
---@field calls table<string, integer[]>
---@field spans table<string, integer[]>

---@param spans table<string, integer[]>
---@param bar microtask.TraceBar
---@param finish integer
---@param indexOfText fun(text: string|false|nil): integer
---@param indexOfCall table<integer, integer> by serial
local function addSpans(spans, bar, finish, indexOfText, indexOfCall)
  local flat, index = bar.spans, #spans.states
  for at = 0, #flat - 1, FIELD_COUNT do
    local what, awaited = flat[at + WHAT], nil
    if type(what) == "table" then
      awaited = notes.findCall(what)
      what = notes.describe(what)
    end
    index = index + 1
    spans.states[index], spans.starts[index] = flat[at + STATE], flat[at + START]
    spans.ends[index], spans.steps[index] =
      flat[at + FIELD_COUNT + START] or finish, flat[at + STEP]
    spans.whats[index], spans.places[index] = indexOfText(what), indexOfText(flat[at + PLACE])
    spans.awaited[index] = awaited and indexOfCall[awaited.serial] or NONE
  end
end

---@param bars microtask.TraceBar[] in order
---@param endTime integer
---@return microtask.Timeline
local function toColumns(bars, endTime)
  local texts, indexOfCall = {}, {}
  local indexOfText = newTextIndex(texts)
  local calls = {
    parents = {},
    names = {},
    places = {},
    realms = {},
    outcomes = {},
    areCut = {},
    firstSpans = {},
  }
  local spans =
    { states = {}, starts = {}, ends = {}, whats = {}, places = {}, steps = {}, awaited = {} }
  for index, bar in ipairs(bars) do
    indexOfCall[bar.call.serial] = index - 1
  end
  for index, bar in ipairs(bars) do
    local call = bar.call
    local parent = indexOfCall[call.parentSerial] or NONE
    calls.parents[index], calls.names[index] =
      parent < index - 1 and parent or NONE, indexOfText(call.name)
    calls.places[index], calls.realms[index] = indexOfText(call.place), indexOfText(call.realm)
    calls.outcomes[index] = indexOfText(bar.outcome or "unfinished")
    calls.areCut[index] = bar.isCut and 1 or 0
    calls.firstSpans[index] = #spans.states
    addSpans(spans, bar, bar.finish or endTime, indexOfText, indexOfCall)
  end
  calls.firstSpans[#bars + 1] = #spans.states
  return { texts = texts, calls = calls, spans = spans }
end

---@param log microtask.TraceLog
---@param ending microtask.TraceEnding
---@return microtask.Timeline, integer[] times of the steps, and then of the ending
return function(log, ending)
  local builder = { bars = {}, barOf = {}, originMs = log:findOriginMs(), time = 0, step = 0 }
  local top, times = findBar(builder, ending.topLevel), {}
  for _, event in ipairs(log:listEarly()) do
    addEvent(builder, event)
  end
  for _, bar in ipairs(builder.bars) do
    bar.isCut = true
  end
  assume(builder, top, RUNNING)
  top.isCut = select(2, log:measure()) > 0
  for event in log:each() do
    builder.time, builder.step = toTime(event.ms, builder.originMs), #times
    addEvent(builder, event)
    times[#times + 1] = words.template(event.shape) and builder.time or nil
  end
  times[#times + 1] = math.max(toTime(ending.ms, builder.originMs), builder.time)
  top.outcome = OUTCOMES_OF_TOP_LEVEL[ending.kind]
  table.sort(builder.bars, startsEarlier)
  return toColumns(builder.bars, times[#times]), times
end
