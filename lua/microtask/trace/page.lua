-- The HTML page: the files of `page/` and the recording, put together in one file.

local buildTimeline = require "microtask.trace.timeline"
local debug = require "debug"
local json = require "dkjson"
local modules = require("microtask.core").modules
local quote = require "microtask.trace.quote"
local words = require "microtask.trace.words"

--- The folder lies beside this file. A preloaded module may have a chunk name that is no path.
---@return string
local function findFolder()
  local path = debug.getinfo(1, "S").source:match "^@(.*page%.lua)$"
    or package.searchpath("microtask.trace.page", package.path)
    or error("the trace page needs the files of microtask/trace/page/ on package.path", 0)
  return path:sub(1, -#".lua" - 1) .. "/"
end

--- A host that has embedded the library has these files in memory.
---@param name string
---@return string
local function readPart(name)
  local path = findFolder() .. name
  local embedded = modules.embedded[path]
  local file <close> = not embedded and assert(require("io").open(path, "rb")) or nil
  return embedded or file and file:read "a"
end

--- Copies a value, with each string made valid UTF-8, and notes the files that it names.
---@param value any
---@param files table<string, true>
---@return any
local function clean(value, files)
  if type(value) ~= "table" then
    return type(value) == "string" and words.validUtf8(value) or value
  end
  local copy = {}
  for key, field in pairs(value) do
    copy[key] = clean(field, files)
    if key == "source" or key == "at" or key == "place" then
      files[field:match "^(.*):%d+$" or ""] = true
    end
  end
  return copy
end

--- The page's form of the events: columns. `textNumbers` has an entry only for a step that has a
--- text. It indexes `texts`, which has each text once.
---@class (private) microtask.PageData
---@field shapes table[]
---@field shapeNumbers table<microtask.TraceShape, integer>
---@field textNumbers table<string, integer>
---@field columns table<string, (integer|string)[]>

---@param data microtask.PageData
---@param event microtask.TraceEvent
local function addStep(data, event)
  local shape, columns, text = event.shape, data.columns, words.textOf(event)
  if not data.shapeNumbers[shape] then
    data.shapeNumbers[shape] = #data.shapes
    data.shapes[#data.shapes + 1] = { shape, words.template(shape) }
  end
  local index = #columns.ids + 1
  columns.shapeNumbers[index], columns.ids[index] = data.shapeNumbers[shape], event.id or 0
  columns.causeIds[index], columns.sizes[index] = event.causeId or 0, event.size or 0
  if text and not data.textNumbers[text] then
    data.textNumbers[text] = #columns.texts
    columns.texts[#columns.texts + 1] = quote(text)
  end
  columns.textNumbers[#columns.textNumbers + 1] = data.textNumbers[text]
end

--- A frame knows its event by number, and the page counts only the events that are steps.
---@param ending table a copy
---@return table<integer, table[]> those that are to get a `step`, by the number of its event
local function indexLinks(ending)
  local links = {}
  local function add(item)
    if item.event then
      links[item.event] = links[item.event] or {}
      table.insert(links[item.event], item)
      item.event = nil
    end
    for _, frame in ipairs(item.frames or {}) do
      add(frame)
    end
  end
  add(ending)
  for _, list in ipairs { ending.waiting, ending.reported } do
    for _, item in ipairs(list) do
      add(item)
    end
  end
  return links
end

---@param log microtask.TraceLog
---@param links table<integer, table[]>
---@return microtask.PageData, integer earlyCount
local function listSteps(log, links)
  local columns =
    { shapeNumbers = {}, ids = {}, causeIds = {}, sizes = {}, textNumbers = {}, texts = {} }
  local data = { shapes = {}, shapeNumbers = {}, textNumbers = {}, columns = columns }
  for _, event in ipairs(log:listEarly()) do
    if words.template(event.shape) then
      addStep(data, event)
    end
  end
  local earlyCount, _, number = #columns.ids, log:measure()
  for event in log:each() do
    number = number + 1
    if words.template(event.shape) then
      for index = 1, links[number] and #links[number] or 0 do
        links[number][index].step = #columns.ids - earlyCount
      end
      addStep(data, event)
    end
  end
  return data, earlyCount
end

--- The numbers of a column that grows are far shorter as differences.
---@param column integer[]
local function toDifferences(column)
  for index = #column, 2, -1 do
    column[index] = column[index] - column[index - 1]
  end
end

--- dkjson would take many times as long over so many numbers.
---@param columns table<string, (integer|string)[]>
---@return string members
local function encodeColumns(columns)
  local members = {}
  for name, column in pairs(columns) do
    members[#members + 1] = ('"%s":[%s]'):format(name, table.concat(column, ","))
  end
  return table.concat(members, ",")
end

---@param timeline microtask.Timeline
---@param files table<string, true> gets those that it names
---@return string
local function encodeTimeline(timeline, files)
  local isPlace, quoted = {}, {}
  for _, places in ipairs { timeline.calls.places, timeline.spans.places } do
    for _, index in ipairs(places) do
      isPlace[index + 1] = true
    end
  end
  for index, text in ipairs(timeline.texts) do
    quoted[index] = quote(text)
    files[isPlace[index] and text:match "^(.*):%d+$" or ""] = true
  end
  return ('{%s,"calls":{%s},"spans":{%s}}'):format(
    encodeColumns { texts = quoted },
    encodeColumns(timeline.calls),
    encodeColumns(timeline.spans)
  )
end

---@param log microtask.TraceLog
---@param ending microtask.TraceEnding
---@param sources microtask.TraceSources
---@return table<string, string> texts of JSON by the id of their element
local function encode(log, ending, sources)
  local files = {}
  local head =
    { ending = {}, verdict = words.verdict(ending), notice = words.notice(log:measure()) }
  for _, field in ipairs { "kind", "message", "frames", "waiting", "reported" } do
    head.ending[field] = clean(ending[field], files)
  end
  local data, earlyCount = listSteps(log, indexLinks(head.ending))
  local timeline, times = buildTimeline(log, ending)
  local timelineText = encodeTimeline(timeline, files)
  -- `times` runs beside the other columns, which begin with the steps that were dropped.
  data.columns.times = table.move(times, 1, #times, earlyCount + 1, {})
  for index = 1, earlyCount do
    data.columns.times[index] = 0
  end
  toDifferences(data.columns.times)
  head.shapes, head.earlyCount = clean(data.shapes, files), earlyCount
  head.sources = setmetatable({}, { __jsontype = "object" })
  for name in pairs(files) do
    head.sources[words.validUtf8(name)] = clean(sources:read(name), files)
  end
  local headText = json.encode(head) --[[@as string]]
  local shapeNumbers = encodeColumns { shapeNumbers = data.columns.shapeNumbers }
  data.columns.shapeNumbers = nil
  return {
    recording = ('%s,"timeline":%s,%s}'):format(headText:sub(1, -2), timelineText, shapeNumbers),
    ["step-columns"] = ("{%s}"):format(encodeColumns(data.columns)),
  }
end

---@param log microtask.TraceLog
---@param ending microtask.TraceEnding
---@param sources microtask.TraceSources
---@return string
return function(log, ending, sources)
  local texts = encode(log, ending, sources)
  return (
    readPart("page.html"):gsub("%b<>", function(tag)
      local script, style = tag:match '^<script src="(.*)">', tag:match 'stylesheet" href="(.*)"'
      local data = texts[tag:match '^<script id="(.-)"']
      -- With no "<" in it, nothing in the data can end its element.
      return data and tag .. data:gsub("<", "\\u003c")
        or script and "<script>\n" .. readPart(script)
        or style and "<style>\n" .. readPart(style) .. "</style>"
    end)
  )
end
