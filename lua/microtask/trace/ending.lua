-- How a recorded run ended, and what was still waiting then.

local microtask = require "microtask"
local notes = require "microtask.trace.notes"
local observer = require("microtask.core").observer
local values = require "microtask.trace.values"

--- A line of a traceback. One with no place is a heading, such as "(...awaited at...)". `event` is
--- the number of the event that it leads to.
---@alias microtask.TraceFrame {text: string, place: string?, event: integer?}

---@alias microtask.TraceWait {title: string, frames: microtask.TraceFrame[], count: integer}

--- A failure that was reported. `name` is that of its request or its named call.
---@class microtask.TraceReport
---@field message string
---@field name string?
---@field frames microtask.TraceFrame[]
---@field event integer

---@class microtask.TraceEnding
---@field kind "done"|"failure"|"deadlock"|"stopped"
---@field message string?
---@field frames microtask.TraceFrame[]
---@field waiting microtask.TraceWait[]
---@field reported microtask.TraceReport[] the latest of those that the run survived
---@field ms number
---@field topLevel microtask.TraceCall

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

--- The frames between two headings are one call's, and lead to the step at which its promise was
--- rejected. A call with no frame of the program's is in the chain, but not in the traceback.
---@param frames microtask.TraceFrame[]
---@param rejections {place: string?, event: integer}[] of the failure's chain, first cause first
---@param event integer for the frames of code that has no promise
function ending.link(frames, rejections, event)
  local first, current = 1, nil
  local function takeRejection(place)
    for index = first, #rejections do
      if rejections[index].place == place then
        first = index + 1
        return rejections[index].event
      end
    end
  end
  for _, frame in ipairs(frames) do
    if frame.place then
      current = current or takeRejection(frame.place) or event
      frame.event = current
    elseif frame.text:find "^%(%.%.%." then
      current = nil
    end
  end
end

--- Alike entries are counted.
---@param sources microtask.TraceSources
---@param notesByPromise table<any, microtask.TraceNote>
---@param topLevel microtask.TopLevelWait? if that is suspended
---@return microtask.TraceWait[]
function ending.listWaiting(sources, notesByPromise, topLevel)
  local list, known = {}, {}
  local function add(title, traceback, event)
    local key = title .. traceback
    if not known[key] then
      known[key] = { title = title, frames = select(2, ending.split(traceback)), count = 0 }
      list[#list + 1] = known[key]
      for _, frame in ipairs(known[key].frames) do
        event = frame.place and event
        frame.event = event
      end
    end
    known[key].count = known[key].count + 1
  end
  if topLevel then
    add(
      "The top level waits for "
        .. (topLevel.awaited and notes.describe(topLevel.awaited) or notes.TURN),
      ("stack traceback:\n\t%s: await"):format(topLevel.place or "?"),
      topLevel.event
    )
  end
  for _, entry in ipairs(observer.waitingCalls(true)) do
    local call, awaited = notesByPromise[entry.call], notesByPromise[entry.awaited]
    local what = awaited and notes.describeIfKnown(awaited) or entry.waitsFor
    local name = call
      and (call.name or call.owner and "The library, for " .. call.owner.name .. ",")
    local title = ("%s waits for %s"):format(name and name:gsub("^the ", "The ") or "A call", what)
    add(title, sources:unmark(entry.traceback), call and call.suspension)
  end
  for _, item in ipairs(microtask.inspect()) do
    -- A timer that no line of the program made, such as an idle pool's, explains nothing.
    if item.kind ~= "async" and not item.traceback:find "\t%?: where the timer" then
      add(
        item.kind == "io" and "I/O is open"
          or ("A %s is pending"):format(item.kind):gsub("A i", "An i"),
        item.kind == "io" and values.withoutSecrets(item.traceback) or item.traceback
      )
    end
  end
  return list
end

return ending
