-- Chrome's trace-event format, which Perfetto and DevTools open. The first thread has the steps,
-- and the others have the timeline's calls.

local buildTimeline = require "microtask.trace.timeline"
local json = require "dkjson"
local quote = require "microtask.trace.quote"
local words = require "microtask.trace.words"

local BEGINS = { job = true, task = true, checkpoint = true }
local ENDS = { jobEnd = true, taskEnd = true, checkpointEnd = true }
local STATE_NAMES = { [0] = '"runs"', '"is ready, but queued"', '"waits"' }
local FLOW_SERIES = { queued = "job", job = "job", scheduled = "task", task = "task" }

--- The format's state while it goes through the events. Each item is text at once, since a million
--- tables would take many times the memory.
---@class (private) microtask.ChromeTrace
---@field items string[]
---@field open {index: integer, start: integer, isScript: boolean}[] slices that have not ended
---@field flows table<string, integer> the start of each arrow that has no end yet
---@field members table<microtask.TraceShape, string> of the arguments that its events share
---@field flowCount integer
---@field originMs number
---@field time integer in microseconds

--- DevTools ties an arrow only to events of its own category and time, so there is one category.
---@param trace microtask.ChromeTrace
---@param name string quoted
---@param phase string
---@param time integer
---@param rest string its other members
---@param thread integer?
local function add(trace, name, phase, time, rest, thread)
  local item = '{"name":%s,"cat":"microtask","ph":"%s","ts":%d,"pid":1,"tid":%d,%s}'
  trace.items[#trace.items + 1] = item:format(name, phase, time, thread or 1, rest)
end

---@param name string
---@param quoted string?
---@return string member that follows another, or nothing
local function formatMember(name, quoted)
  return quoted and ',"' .. name .. '":' .. quoted or ""
end

---@param shape microtask.TraceShape
---@return string
local function formatShape(shape)
  local members = ""
  for _, field in ipairs { "kind", "source", "realm", "queue", "at" } do
    members = members .. formatMember(field, shape[field] and quote(shape[field]))
  end
  return members
end

---@param trace microtask.ChromeTrace
---@param event microtask.TraceEvent
---@return string
local function formatArguments(trace, event)
  local members = trace.members[event.shape] or formatShape(event.shape)
  trace.members[event.shape] = members
  return '"args":{"step":' .. quote(words.sentence(event) or "") .. members .. "}"
end

---@param trace microtask.ChromeTrace
---@param name string
---@param arguments string? none for the script's own code
local function beginSlice(trace, name, arguments)
  add(trace, quote(name), "X", trace.time, arguments or '"args":{}')
  trace.open[#trace.open + 1] =
    { index = #trace.items, start = trace.time, isScript = not arguments }
end

---@param trace microtask.ChromeTrace
local function endSlice(trace)
  local slice = table.remove(trace.open)
  local item = trace.items[slice.index]
  trace.items[slice.index] = ('%s,"dur":%d}'):format(item:sub(1, -2), trace.time - slice.start)
end

--- An arrow needs a slice at each end, so code outside every task and job gets one too.
---@param trace microtask.ChromeTrace
---@param event microtask.TraceEvent
local function trackSlices(trace, event)
  local inner, shape = trace.open[#trace.open], event.shape
  if inner and (BEGINS[shape.step] and inner.isScript or ENDS[shape.step]) then
    endSlice(trace)
  end
  if BEGINS[shape.step] then
    local subject = shape.step == "checkpoint" and "of " .. shape.queue or shape.source
    local name = shape.kind == "io" and "I/O" .. words.textOf(event)
      or (shape.kind or shape.step) .. (subject and " " .. subject or "")
    beginSlice(trace, name, formatArguments(trace, event))
  elseif not inner and not ENDS[shape.step] then
    beginSlice(trace, "script")
  end
end

--- An arrow is written only once it has both of its ends.
---@param trace microtask.ChromeTrace
---@param event microtask.TraceEvent
local function trackFlows(trace, event)
  local key = FLOW_SERIES[event.shape.step] .. event.id
  local start = trace.flows[key]
  if not BEGINS[event.shape.step] then
    trace.flows[key] = trace.time
  elseif start then
    trace.flowCount, trace.flows[key] = trace.flowCount + 1, nil
    add(trace, '"queued"', "s", start, '"id":' .. trace.flowCount)
    add(trace, '"queued"', "f", trace.time, '"bp":"e","id":' .. trace.flowCount)
  end
end

---@param trace microtask.ChromeTrace
---@param event microtask.TraceEvent
local function addEvent(trace, event)
  local step = event.shape.step
  if not (ENDS[step] or words.template(event.shape)) then
    return
  end
  -- Whole microseconds, and never the same twice, so that slices nest exactly.
  trace.time = math.max(math.floor((event.ms - trace.originMs) * 1000), trace.time + 1)
  trackSlices(trace, event)
  if not (BEGINS[step] or ENDS[step]) then
    -- DevTools knows an instant only by the capital letter. Perfetto takes either.
    add(trace, quote(words.sentence(event) or step), "I", trace.time, '"s":"t","args":{}')
  end
  if FLOW_SERIES[step] then
    trackFlows(trace, event)
  end
  if event.size then
    add(
      trace,
      quote(event.shape.queue or ""),
      "C",
      trace.time,
      ('"args":{"waiting":%d}'):format(event.size)
    )
  end
end

--- The slices of one thread must nest, so calls that overlap each need one. A thread is used again
--- once its call has ended.
---@param starts integer[] in order
---@param ends integer[]
---@return integer[] lanes from 1
---@return integer count
local function assignLanes(starts, ends)
  local byEnd, lanes, free, count, freed = {}, {}, {}, 0, 0
  for call = 1, #starts do
    byEnd[call] = call
  end
  table.sort(byEnd, function(a, b)
    return ends[a] < ends[b] or ends[a] == ends[b] and a < b
  end)
  for call, start in ipairs(starts) do
    while ends[byEnd[freed + 1]] < start do
      freed = freed + 1
      free[#free + 1] = lanes[byEnd[freed]]
    end
    count = free[1] and count or count + 1
    lanes[call] = table.remove(free) or count
  end
  return lanes, count
end

---@param trace microtask.ChromeTrace
---@param spans table<string, integer[]>
---@param texts table<integer, string> the timeline's, quoted, from 0
---@param span integer from 1
---@param thread integer
local function addSpan(trace, spans, texts, span, thread)
  local what, length = texts[spans.whats[span]], spans.ends[span] - spans.starts[span]
  if length > 0 or what then
    local name = what and '"waits for ' .. what:sub(2) or STATE_NAMES[spans.states[span]]
    local at = formatMember("at", texts[spans.places[span]]):sub(2)
    local rest = ('"dur":%d,"args":{%s}'):format(length, at)
    add(trace, name, "X", spans.starts[span], rest, thread)
  end
end

---@param trace microtask.ChromeTrace
---@param timeline microtask.Timeline
local function addCalls(trace, timeline)
  local calls, starts, ends = timeline.calls, {}, {}
  for call = 1, #calls.names do
    starts[call] = timeline.spans.starts[calls.firstSpans[call] + 1]
    ends[call] = timeline.spans.ends[calls.firstSpans[call + 1]]
  end
  local texts = {}
  for index, text in ipairs(timeline.texts) do
    texts[index - 1] = quote(text)
  end
  local lanes, count = assignLanes(starts, ends)
  for lane = 1, count do
    add(trace, '"thread_name"', "M", 0, ('"args":{"name":"calls %d"}'):format(lane), lane + 1)
  end
  for call, start in ipairs(starts) do
    local rest = ('"dur":%d,"args":{"outcome":%s%s%s%s}'):format(
      ends[call] - start,
      texts[calls.outcomes[call]],
      formatMember("parent", texts[calls.names[calls.parents[call] + 1]]),
      formatMember("realm", texts[calls.realms[call]]),
      formatMember("source", texts[calls.places[call]])
    )
    add(trace, texts[calls.names[call]], "X", start, rest, lanes[call] + 1)
    for span = calls.firstSpans[call] + 1, calls.firstSpans[call + 1] do
      addSpan(trace, timeline.spans, texts, span, lanes[call] + 1)
    end
  end
end

---@param log microtask.TraceLog
---@param ending microtask.TraceEnding
---@return string
return function(log, ending)
  local trace = { items = {}, open = {}, flows = {}, members = {}, flowCount = 0, time = 0 }
  trace.originMs = log:findOriginMs()
  add(trace, '"thread_name"', "M", 0, '"args":{"name":"microtask"}')
  for event in log:each() do
    addEvent(trace, event)
  end
  trace.time = trace.time + 1
  while #trace.open > 0 do
    endSlice(trace)
  end
  addCalls(trace, (buildTimeline(log, ending)))
  local otherData = json.encode {
    droppedEvents = select(2, log:measure()),
    notice = words.notice(log:measure()),
    ending = words.verdict(ending),
    message = ending.message and words.validUtf8(ending.message),
  }
  -- The text may be hundreds of megabytes, so it is put together only once.
  local items = trace.items
  items[1] = '{"traceEvents":[' .. items[1]
  items[#items] = ('%s],"otherData":%s}\n'):format(items[#items], otherData)
  return table.concat(items, ",")
end
