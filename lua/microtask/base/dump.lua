-- `dump`: all that waits, as a tree of scopes. A server has thousands of calls that differ only in
-- their peer, their name and their age, so entries that are alike are printed once, with their
-- count, the range of their ages, and the names of the oldest.

local microtask = require("microtask.core").public
local observer = require("microtask.core").observer
local waits = require "microtask.base.waits"

-- Scopes may nest without limit, so those below this depth are shown at it.
local MAX_DEPTH = 32
local MAX_NAMES = 8

---@class (private) microtask.DumpEntry
---@field title string
---@field likeness string? the part of the title that alike entries share, if not all of it
---@field traceback string?
---@field entries microtask.DumpEntry[]?
---@field depth integer? of a scope
---@field work {name: string?, outerName: string?, waitedMs: number?}?

--- Entries that are alike. In alike scopes, it stands for those of them all.
---@class (private) microtask.DumpKind
---@field title string that of the entry that has waited longest
---@field waitedMs number of that entry
---@field isMixed boolean? the entries' titles differ
---@field frames string
---@field likeness string
---@field count integer in one scope
---@field inside microtask.DumpKind[]
---@field works table[] those of its entries

---@param wait microtask.Wait
---@return string
local function verbOf(wait)
  return waits.describe(wait):match "^%S*"
end

--- Of many reads from different peers, the oldest is the one to look at.
---@param kind microtask.DumpKind
---@param other {title: string, waitedMs: number, isMixed: boolean?}
local function addTitle(kind, other)
  kind.isMixed = kind.isMixed or other.isMixed or other.title ~= kind.title
  local isOlder = other.waitedMs > kind.waitedMs
  if isOlder or other.waitedMs == kind.waitedMs and other.title < kind.title then
    kind.title, kind.waitedMs = other.title, other.waitedMs
  end
end

--- The two lists are of alike scopes, and so have the same shape.
---@param kinds microtask.DumpKind[]
---@param others microtask.DumpKind[]
local function addWorks(kinds, others)
  for index, other in ipairs(others) do
    local works = kinds[index].works
    table.move(other.works, 1, #other.works, #works + 1, works)
    addTitle(kinds[index], other)
    addWorks(kinds[index].inside, other.inside)
  end
end

---@param entries microtask.DumpEntry[]
---@return microtask.DumpKind[] kinds, string likeness
local function sortIntoKinds(entries)
  local kinds, byLikeness = {}, {}
  for _, entry in ipairs(entries) do
    local frames = (entry.traceback or ""):gsub("^stack traceback:", "")
    local inside, insideLikeness = sortIntoKinds(entry.entries or {})
    local likeness = (entry.likeness or entry.title) .. frames .. "\n" .. insideLikeness
    local kind = byLikeness[likeness]
    local waitedMs = entry.work and entry.work.waitedMs or 0
    if kind then
      kind.count = kind.count + 1
      addTitle(kind, { title = entry.title, waitedMs = waitedMs })
      addWorks(kind.inside, inside)
    else
      kind = { title = entry.title, frames = frames, likeness = likeness, count = 1 }
      kind.inside, kind.works, kind.waitedMs = inside, {}, waitedMs
      kinds[#kinds + 1], byLikeness[likeness] = kind, kind
    end
    kind.works[#kind.works + 1] = entry.work
  end
  table.sort(kinds, function(a, b)
    return a.likeness < b.likeness
  end)
  local counted = {}
  for index, kind in ipairs(kinds) do
    counted[index] = ("%d(%s)"):format(kind.count, kind.likeness)
  end
  return kinds, table.concat(counted)
end

---@param ms number
---@return string
local function formatTime(ms)
  if ms < 999.5 then
    return ("%.0f ms"):format(ms)
  elseif ms < 120e3 then
    return ("%.1f s"):format(ms / 1e3)
  elseif ms < 120 * 60e3 then
    return ("%.1f min"):format(ms / 60e3)
  end
  return ("%.1f h"):format(ms / 3600e3)
end

---@param works table[]
---@return string line or nothing
local function describeTimes(works)
  local least, most = math.huge, -1
  for _, work in ipairs(works) do
    if work.waitedMs then
      least, most = math.min(least, work.waitedMs), math.max(most, work.waitedMs)
    end
  end
  if most < 0 then
    return ""
  end
  local from, to = formatTime(least), formatTime(most)
  return "\nwaited " .. (from == to and to or from .. " to " .. to)
end

---@param works table[]
---@return string lines those that have waited longest come first
local function describeNames(works)
  local names, longestMs = {}, {}
  for _, work in ipairs(works) do
    local name = work.outerName and work.name .. ", in " .. work.outerName or work.name
    if name then
      if not longestMs[name] then
        names[#names + 1] = name
      end
      longestMs[name] = math.max(longestMs[name] or -1, work.waitedMs or -1)
    end
  end
  table.sort(names, function(a, b)
    return longestMs[a] > longestMs[b] or longestMs[a] == longestMs[b] and a < b
  end)
  local lines = {}
  for index = 1, math.min(#names, MAX_NAMES) do
    local ms = longestMs[names[index]]
    local time = #works > 1 and ms >= 0 and " (" .. formatTime(ms) .. ")" or ""
    lines[index] = "\nduring " .. names[index] .. time
  end
  if #names > MAX_NAMES then
    lines[#lines + 1] = ("\nand %d more"):format(#names - MAX_NAMES)
  end
  return table.concat(lines)
end

---@param kind microtask.DumpKind
---@return string
local function describeCount(kind)
  if kind.isMixed then
    return (" (one of %d alike)"):format(#kind.works)
  end
  return kind.count > 1 and (" (%d alike)"):format(kind.count) or ""
end

---@param kinds microtask.DumpKind[]
---@param indent string
---@return string
local function render(kinds, indent)
  local texts = {}
  for index, kind in ipairs(kinds) do
    local details = kind.frames .. describeTimes(kind.works) .. describeNames(kind.works)
    texts[index] = indent
      .. kind.title
      .. describeCount(kind)
      .. details:gsub("\n\t?", "\n  " .. indent)
      .. "\n"
      .. render(kind.inside, indent .. "  ")
  end
  return table.concat(texts)
end

--- Gives the entry of a scope, after making it and those around it if they are new.
---@param scope microtask.CancelScope?
---@param known table<microtask.CancelScope, microtask.DumpEntry>
---@param root microtask.DumpEntry
---@return microtask.DumpEntry
local function entryOfScope(scope, known, root)
  local missing = {}
  while scope and not known[scope] do
    local facts = observer.scopeFacts(scope)
    local title = facts.timeoutMs and ("a timeout of %g ms"):format(facts.timeoutMs) or "a scope"
    missing[#missing + 1] = { scope, title .. (scope:isCancelled() and ", cancelled" or "") }
    scope = facts.parent
  end
  local outer = scope and known[scope] or root
  for index = #missing, 1, -1 do
    if outer.depth < MAX_DEPTH then
      local entry = { title = missing[index][2], entries = {}, depth = outer.depth + 1 }
      table.insert(outer.entries, entry)
      outer = entry
    end
    known[missing[index][1]] = outer
  end
  return outer
end

---@param root microtask.DumpEntry
---@param unawaited table<any, microtask.Wait> by promise; loses those that a call awaits
local function addCalls(root, unawaited)
  local known, awaited = {}, {}
  for _, call in ipairs(observer.waitingCalls()) do
    local entry = { title = "a call waits for " .. call.waitsFor, traceback = call.traceback }
    entry.work = call
    local wait = unawaited[call.awaited] or awaited[call.awaited]
    local description = waits.descriptions[call.awaited]
    if wait then
      unawaited[call.awaited], awaited[call.awaited] = nil, wait
      entry.title, entry.likeness =
        "a call waits to " .. waits.describe(wait), "a call waits to " .. verbOf(wait)
    elseif description then
      entry.title = "a call waits for " .. description
    end
    table.insert(entryOfScope(call.scope, known, root).entries, entry)
  end
end

---@return string
local function dump()
  local root, unawaited = { title = "", entries = {}, depth = 0 }, {}
  for _, wait in ipairs(waits.list()) do
    unawaited[wait.promise or wait] = wait
  end
  addCalls(root, unawaited)
  for _, wait in pairs(unawaited) do
    local entry = { title = "I/O: " .. waits.describe(wait), likeness = "I/O: " .. verbOf(wait) }
    entry.traceback = wait.site and "\n" .. wait.site
    entry.work = { name = waits.nameOf(wait) }
    table.insert(root.entries, entry)
  end
  for _, item in ipairs(microtask.inspect()) do
    if item.kind ~= "async" and item.kind ~= "io" then
      local title = item.isPaused and "a paused timer" or "a pending " .. item.kind
      table.insert(root.entries, { title = title, traceback = item.traceback, work = item })
    end
  end
  return root.entries[1] and render(sortIntoKinds(root.entries), "") or "nothing is waiting\n"
end

return dump
