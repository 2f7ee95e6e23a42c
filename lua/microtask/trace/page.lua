-- The HTML page: its three source files and the recording, put together in one file.

require "microtask.claim"()
local json = require "dkjson"
local modules = require("microtask.core").modules
local words = require "microtask.trace.words"

local FOLDER = debug.getinfo(1, "S").source:match "^@(.*)page%.lua$"
local MAX_FILE_BYTES = 4 * 1024 * 1024
local CUT_NOTICE = "\n-- The page holds only the first 4 MiB of this file."
local DATA_TAG = '<script id="recording" type="application/json">'
local TEXT_FIELDS = { "step", "kind", "source", "at", "realm", "queue", "text" }

---@param path string
---@return string?
local function readFile(path)
  local file <close> = io.open(path, "rb")
  local text = file and file:read(MAX_FILE_BYTES)
  return file and file:read(0) and text .. CUT_NOTICE or text
end

--- A host that has embedded the library has these files in memory.
---@param extension string
---@return string
local function readPart(extension)
  local path = FOLDER .. "page." .. extension
  return (modules.shared.embeddedFiles or {})[path]
    or assert(readFile(path), "cannot read " .. path)
end

--- Lua shows only the end of a long path, after three dots.
---@param name string
---@param known table<string, string>
---@return string?
local function findSource(name, known)
  local tail = name:match "^%.%.%.(.+)"
  for path, text in pairs(known) do
    if path == name or tail and path:sub(-#tail) == tail then
      return text
    end
  end
  return name:find "%.a?lua$" and readFile(name) or nil
end

---@param events microtask.TraceEvent[]
---@param known table<string, string>
---@return table<string, string|false>
local function gatherSources(events, known)
  local sources = setmetatable({}, { __jsontype = "object" })
  for _, event in ipairs(events) do
    for _, place in pairs { event.source, event.at } do
      local name = place:match "^(.*):%d+$"
      if sources[words.validUtf8(name)] == nil then
        local text = findSource(name, known)
        sources[words.validUtf8(name)] = text ~= nil and words.validUtf8(text)
      end
    end
  end
  return sources
end

---@param event microtask.TraceEvent
---@return table
local function forPage(event)
  ---@type table<string, any>
  local item = { id = event.id, depth = event.depth, size = event.size, capacity = event.capacity }
  for _, field in ipairs(TEXT_FIELDS) do
    item[field] = event[field] and words.validUtf8(event[field])
  end
  item.sentence = words.sentence(event)
  return item
end

---@param events microtask.TraceEvent[]
---@param dropped integer
---@param known table<string, string>
---@return string
return function(events, dropped, known)
  local items = {}
  for index, event in ipairs(events) do
    items[index] = forPage(event)
  end
  local data = json.encode {
    events = items,
    sources = gatherSources(events, known),
    notice = words.notice(#events, dropped),
  }
  local parts = {
    ['<link rel="stylesheet" href="page.css" />'] = "<style>\n" .. readPart "css" .. "</style>",
    ['<script src="page.js">'] = "<script>\n" .. readPart "js",
    -- With no "<" in it, nothing in the data can end its element.
    [DATA_TAG] = DATA_TAG .. data:gsub("<", "\\u003c"),
  }
  return (readPart("html"):gsub("%b<>", parts))
end
