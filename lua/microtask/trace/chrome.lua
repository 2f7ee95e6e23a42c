-- Chrome's trace-event format, which Perfetto and DevTools open.

local json = require "dkjson"
local words = require "microtask.trace.words"

local BEGINS = { job = true, task = true, checkpoint = true }
local ENDS = { jobEnd = true, taskEnd = true, checkpointEnd = true }
local FLOW_SERIES = { queued = "job", job = "job", scheduled = "task", task = "task" }

--- The format's state while it goes through the events. Each item is text at once, since a million
--- tables would take many times the memory.
---@class (private) microtask.ChromeTrace
---@field items string[]
---@field open {index: integer, start: integer, isScript: boolean}[] slices that have not ended
---@field flows table<string, integer> the start of each arrow that has no end yet
---@field flowCount integer
---@field time integer in microseconds

---@param text string
---@return string
local function quote(text)
  return json.quotestring(words.validUtf8(text))
end

--- DevTools ties an arrow only to events of its own category and time, so there is one category.
---@param trace microtask.ChromeTrace
---@param name string
---@param phase string
---@param time integer
---@param rest string its other members
local function add(trace, name, phase, time, rest)
  local item = '{"name":%s,"cat":"microtask","ph":"%s","ts":%d,"pid":1,"tid":1,%s}'
  trace.items[#trace.items + 1] = item:format(quote(name), phase, time, rest)
end

---@param event microtask.TraceEvent
---@return string
local function formatArguments(event)
  local members = { '"step":' .. quote(words.sentence(event) or "") }
  for _, field in ipairs { "kind", "source", "realm", "queue", "at" } do
    local value = event.shape[field]
    members[#members + 1] = value and ('"%s":%s'):format(field, quote(value))
  end
  return '"args":{' .. table.concat(members, ",") .. "}"
end

---@param trace microtask.ChromeTrace
---@param name string
---@param arguments string? none for the script's own code
local function beginSlice(trace, name, arguments)
  add(trace, name, "X", trace.time, arguments or '"args":{}')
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
    local name = (shape.kind or shape.step) .. (subject and " " .. subject or "")
    beginSlice(trace, name, formatArguments(event))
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
    add(trace, "queued", "s", start, '"id":' .. trace.flowCount)
    add(trace, "queued", "f", trace.time, '"bp":"e","id":' .. trace.flowCount)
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
  trace.time = math.max(math.floor(event.ms * 1000), trace.time + 1)
  trackSlices(trace, event)
  if not (BEGINS[step] or ENDS[step]) then
    -- DevTools knows an instant only by the capital letter. Perfetto takes either.
    add(trace, words.sentence(event) or step, "I", trace.time, '"s":"t","args":{}')
  end
  if FLOW_SERIES[step] then
    trackFlows(trace, event)
  end
  if event.size then
    add(
      trace,
      event.shape.queue or "",
      "C",
      trace.time,
      ('"args":{"waiting":%d}'):format(event.size)
    )
  end
end

---@param log microtask.TraceLog
---@param ending microtask.TraceEnding
---@return string
return function(log, ending)
  local trace = { items = {}, open = {}, flows = {}, flowCount = 0, time = 0 }
  add(trace, "thread_name", "M", 0, '"args":{"name":"microtask"}')
  for event in log:each() do
    addEvent(trace, event)
  end
  trace.time = trace.time + 1
  while #trace.open > 0 do
    endSlice(trace)
  end
  local otherData = json.encode {
    droppedEvents = select(2, log:measure()),
    notice = words.notice(log:measure()),
    ending = words.verdict(ending),
    message = ending.message and words.validUtf8(ending.message),
  }
  return ('{"traceEvents":[%s],"otherData":%s}\n'):format(table.concat(trace.items, ","), otherData)
end
