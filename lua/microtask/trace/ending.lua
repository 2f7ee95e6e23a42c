-- How a recorded run ended, and what was still waiting then.

local microtask = require "microtask"
local observer = require("microtask.core").observer
local waits = require "microtask.base.waits"

--- A line of a traceback. One with no place is a heading, such as "(...awaited at...)".
---@alias microtask.TraceFrame {text: string, place: string?}

---@alias microtask.TraceWait {title: string, frames: microtask.TraceFrame[], count: integer}

---@class microtask.TraceEnding
---@field kind "done"|"failure"|"deadlock"|"stopped"
---@field message string?
---@field frames microtask.TraceFrame[]
---@field waiting microtask.TraceWait[]

local ending = {}

--- A message may quote a traceback, so the report's own is the last.
---@param report string?
---@return string? message, microtask.TraceFrame[] frames
function ending.split(report)
  local message, lines = ("\n" .. (report or "")):match "^\n?(.*)\nstack traceback:(.*)"
  local frames = {}
  for line in (lines or ""):gsub("\n[^\t].*", ""):gmatch "\n\t([^\n]*)" do
    frames[#frames + 1] = { text = line, place = line:match "^(.-:%d+): " }
  end
  return message or report, frames
end

--- Alike entries are counted.
---@param sources microtask.TraceSources
---@param topLevel {place: string?, waitsFor: string}?
---@return microtask.TraceWait[]
function ending.listWaiting(sources, topLevel)
  local list, known, operations = {}, {}, {}
  local function add(title, traceback)
    local key = title .. traceback
    if not known[key] then
      known[key] = { title = title, frames = select(2, ending.split(traceback)), count = 0 }
      list[#list + 1] = known[key]
    end
    known[key].count = known[key].count + 1
  end
  if topLevel then
    add(
      "The top level waits for " .. topLevel.waitsFor,
      ("stack traceback:\n\t%s: await"):format(topLevel.place or "?")
    )
  end
  for _, wait in ipairs(waits.list()) do
    operations[wait.promise or wait] = "to " .. wait.what
  end
  for _, call in ipairs(observer.waitingCalls(true)) do
    add(
      "A call waits " .. (operations[call.awaited] or ("for " .. call.waitsFor)),
      sources:unmark(call.traceback)
    )
  end
  for _, item in ipairs(microtask.inspect()) do
    if item.kind ~= "async" then
      add(
        item.kind == "io" and "I/O is open"
          or ("A %s is pending"):format(item.kind):gsub("A i", "An i"),
        item.traceback
      )
    end
  end
  return list
end

return ending
