-- The errors that `explore` raises.

local core = require "microtask.core"
local microtask = require "microtask"

local MAX_WAITING = 20

local HEADINGS = {
  ["uncaught error"] = "uncaught error: ",
  ["unhandled rejection"] = "unhandled rejection: ",
  ["suppressed error"] = "suppressed error: ",
}

local HINTS = {
  TimeoutError = "A latency may take all of its maxMs, so any shorter timeout can fire. "
    .. "Catch its TimeoutError, or lower maxMs.",
  AbortError = "The AbortError of cancelAnywhere comes in some run. The test must catch it.",
}

local REPLAY =
  'To replay it, give explore { replay = "%s" }. Add trace = "run.html" to see each step.'

local verdict = {}

--- It must be called before the run is tidied up.
---@param root microtask.CancelScope
---@return string
function verdict.listWaiting(root)
  local waitsFor, lines = {}, {}
  for _, call in ipairs(core.observer.waitingCalls()) do
    waitsFor[call.traceback] = "for " .. call.waitsFor
  end
  local items = core.runner.inspectScope(root)
  for index = 1, math.min(#items, MAX_WAITING) do
    local traceback, name = items[index].traceback, items[index].name
    lines[index] = ("\nstill waiting (%s), %s%s"):format(
      waitsFor[traceback] or items[index].kind,
      traceback,
      name and "\nduring " .. name or ""
    )
  end
  return table.concat(lines)
    .. (#items > MAX_WAITING and ("\nand %d more"):format(#items - MAX_WAITING) or "")
end

---@param failure microtask.RunFailure
---@return string?
local function findHint(failure)
  local name = type(failure.reason) == "table" and rawget(failure.reason, "name")
  if failure.kind == "endless" then
    return nil
  end
  return HINTS[name or (failure.report or ""):match "^[^\n]-(%a+Error)"]
end

---@param failure microtask.RunFailure of a run that was explained
---@param choices string
---@param text string the schedule
---@param runs integer? how many it took, unless it was a replay
---@return microtask.Error
function verdict.newScheduleError(failure, choices, text, runs)
  local lines = {
    ("%s. Its choices, with * for a departure from the natural order:"):format(
      runs and ("a schedule fails, found in run %d"):format(runs) or "the schedule fails"
    ),
    choices,
    (HEADINGS[failure.kind] or "") .. failure.report,
  }
  lines[#lines + 1] = findHint(failure)
  lines[#lines + 1] = REPLAY:format(text)
  local reason = microtask.newError("ScheduleError", table.concat(lines, "\n"))
  reason.reason, reason.schedule = failure.reason, text
  return reason
end

---@param how string
---@return string
function verdict.describeUnrepeatable(how)
  return "the test makes other choices when it is repeated: "
    .. how
    .. ". The likely causes are shared state that one run leaves to the next, "
    .. "and the order of pairs"
end

---@param wait microtask.Wait?
---@return string
function verdict.describeIo(wait)
  local what = wait and (" (%s, at %s)"):format(wait.what, wait.site or "?") or ""
  return ("real I/O inside explore%s: a run must repeat exactly, "):format(what)
    .. "so put a fake that awaits latency in its place"
end

return verdict
