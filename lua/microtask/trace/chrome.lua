-- Chrome's trace-event format, which Perfetto and DevTools open.

require "microtask.claim"()
local json = require "dkjson"
local words = require "microtask.trace.words"

local BEGINS = { job = true, task = true, checkpoint = true }
local ENDS = { jobEnd = true, taskEnd = true, checkpointEnd = true }
local FLOW_SERIES = { queued = "job", job = "job", scheduled = "task", task = "task" }
local KEY_ORDER = { "name", "cat", "ph", "ts", "dur", "pid", "tid", "id" }

--- The format's state while it goes through the events.
---@class (private) microtask.ChromeTrace
---@field list table[]
---@field open table[] slices that have not ended
---@field flows table<string, table> the start of each arrow that has no end yet
---@field flowCount integer
---@field time number in microseconds

---@param trace microtask.ChromeTrace
---@param item table
---@return table item
local function add(trace, item)
  item.ts, item.pid, item.tid = item.ts or trace.time, 1, 1
  trace.list[#trace.list + 1] = item
  return item
end

---@param event microtask.TraceEvent
---@return table
local function argumentsOf(event)
  local arguments = { step = words.sentence(event) }
  for _, field in ipairs { "kind", "source", "realm", "queue", "at" } do
    arguments[field] = event[field] and words.validUtf8(event[field])
  end
  return arguments
end

---@param trace microtask.ChromeTrace
local function endSlice(trace)
  local slice = table.remove(trace.open)
  slice.dur = trace.time - slice.ts
end

--- An arrow needs a slice at each end, so code outside every task and job gets one too.
---@param trace microtask.ChromeTrace
---@param event microtask.TraceEvent
local function trackSlices(trace, event)
  local inner = trace.open[#trace.open]
  if inner and (BEGINS[event.step] and inner.cat == "script" or ENDS[event.step]) then
    endSlice(trace)
  end
  if BEGINS[event.step] then
    local name =
      words.validUtf8((event.kind or event.step) .. " " .. (event.source or event.queue or ""))
    trace.open[#trace.open + 1] =
      add(trace, { name = name, cat = event.step, ph = "X", args = argumentsOf(event) })
  elseif not inner and not ENDS[event.step] then
    trace.open[1] = add(trace, { name = "script", cat = "script", ph = "X" })
  end
end

--- An arrow is written only once it has both of its ends.
---@param trace microtask.ChromeTrace
---@param event microtask.TraceEvent
local function trackFlows(trace, event)
  local key = FLOW_SERIES[event.step] .. event.id
  local start = trace.flows[key]
  if not BEGINS[event.step] then
    trace.flows[key] = { name = "queued", cat = "cause", ph = "s", ts = trace.time }
  elseif start then
    trace.flowCount, trace.flows[key] = trace.flowCount + 1, nil
    add(trace, start).id = trace.flowCount
    add(trace, { name = "queued", cat = "cause", ph = "f", bp = "e", id = trace.flowCount })
  end
end

---@param events microtask.TraceEvent[]
---@param dropped integer
---@return string
return function(events, dropped)
  local trace = { list = {}, open = {}, flows = {}, flowCount = 0, time = 0 }
  add(trace, { name = "thread_name", ph = "M", args = { name = "microtask" } })
  for _, event in ipairs(events) do
    -- Whole microseconds, and never the same twice, so that slices nest exactly.
    trace.time = math.max(math.floor(event.ms * 1000), trace.time + 1)
    trackSlices(trace, event)
    if not (BEGINS[event.step] or ENDS[event.step]) then
      add(trace, { name = words.sentence(event), cat = event.step, ph = "i", s = "t" })
    end
    if FLOW_SERIES[event.step] then
      trackFlows(trace, event)
    end
    if event.size then
      add(trace, { name = event.queue, ph = "C", args = { waiting = event.size } })
    end
  end
  trace.time = trace.time + 1
  while #trace.open > 0 do
    endSlice(trace)
  end
  local otherData = { droppedEvents = dropped, notice = words.notice(#events, dropped) }
  return json.encode({ traceEvents = trace.list, otherData = otherData }, { keyorder = KEY_ORDER })
    .. "\n"
end
