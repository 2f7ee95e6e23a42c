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

--- The collector frees a call that nothing can resume, which may be the very one that a reader is
--- looking for. Its note lasts as long as its events do.
---@param state microtask.TraceState
---@return microtask.TraceCall[] calls in the order in which they began to wait
local function listFreedCalls(state)
  local isAlive, calls, suspended = {}, {}, state.suspended
  for _, note in pairs(state.promises) do
    isAlive[note] = true
  end
  for call in pairs(suspended) do
    ---@cast call microtask.TraceCall
    calls[#calls + 1] = call.name and not call.isGenerator and not isAlive[call] and call or nil
  end
  table.sort(calls, function(a, b)
    return suspended[a].event < suspended[b].event
  end)
  return calls
end

---@param name string?
---@param what string
---@return string
local function entitle(name, what)
  return ("%s waits for %s"):format(name and name:gsub("^the ", "The ") or "A call", what)
end

--- Alike entries are counted.
---@param state microtask.TraceState
---@param topLevel microtask.TraceSuspension? if that is suspended
---@return microtask.TraceWait[]
function ending.listWaiting(state, topLevel)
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
  local function addSuspension(call, suspension)
    add(
      entitle(call.name, suspension.awaited and notes.describe(suspension.awaited) or notes.TURN),
      ("stack traceback:\n\t%s: await"):format(suspension.place or "?"),
      suspension.event
    )
  end
  if topLevel then
    addSuspension(state.calls.top, topLevel)
  end
  for _, entry in ipairs(observer.waitingCalls(true)) do
    local call, awaited = state.promises[entry.call], state.promises[entry.awaited]
    local what = awaited and notes.describeIfKnown(awaited) or entry.waitsFor
    local name = call
      and (call.name or call.owner and "The library, for " .. call.owner.name .. ",")
    local suspension = state.suspended[call]
    add(entitle(name, what), state.sources:unmark(entry.traceback), suspension and suspension.event)
  end
  for _, call in ipairs(listFreedCalls(state)) do
    addSuspension(call, state.suspended[call])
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
