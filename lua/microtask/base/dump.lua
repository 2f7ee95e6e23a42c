-- `dump`: all that waits, as a tree of scopes. A server has thousands of calls that differ only in
-- their peer, so entries that are alike are printed once, with their count.

local microtask = require("microtask.core").public
local observer = require("microtask.core").observer
local waits = require "microtask.base.waits"

-- Scopes may nest without limit, so those below this depth are shown at it.
local MAX_DEPTH = 32

---@class (private) microtask.DumpEntry
---@field title string
---@field likeness string? the part of the title that alike entries share, if not all of it
---@field traceback string?
---@field entries microtask.DumpEntry[]?
---@field depth integer? of a scope

---@param wait microtask.Wait
---@return string
local function verbOf(wait)
  return wait.what:match "^%S*"
end

---@param entries microtask.DumpEntry[]
---@param indent string
---@return string text, string likeness
local function render(entries, indent)
  local kinds, counts, likenesses = {}, {}, {}
  for _, entry in ipairs(entries) do
    local frames = (entry.traceback or "")
      :gsub("^stack traceback:", "")
      :gsub("\n\t?", "\n  " .. indent)
    local inside, insideLikeness = render(entry.entries or {}, indent .. "  ")
    local likeness = (entry.likeness or entry.title) .. frames .. "\n" .. insideLikeness
    if not counts[likeness] then
      likenesses[#likenesses + 1] = likeness
      kinds[likeness] = { title = entry.title, rest = frames .. "\n" .. inside }
    end
    counts[likeness] = (counts[likeness] or 0) + 1
  end
  table.sort(likenesses)
  local texts, counted = {}, {}
  for index, likeness in ipairs(likenesses) do
    local kind, count = kinds[likeness], counts[likeness]
    texts[index] = indent
      .. kind.title
      .. (count > 1 and " (" .. count .. " alike)" or "")
      .. kind.rest
    counted[index] = count .. indent .. likeness
  end
  return table.concat(texts), table.concat(counted)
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
  local known = {}
  for _, call in ipairs(observer.waitingCalls()) do
    local entry = { title = "a call waits for " .. call.waitsFor, traceback = call.traceback }
    local wait, description = unawaited[call.awaited], waits.descriptions[call.awaited]
    if wait then
      unawaited[call.awaited] = nil
      entry.title, entry.likeness =
        "a call waits to " .. wait.what, "a call waits to " .. verbOf(wait)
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
    local entry = { title = "I/O: " .. wait.what, likeness = "I/O: " .. verbOf(wait) }
    entry.traceback = wait.site and "\n" .. wait.site
    table.insert(root.entries, entry)
  end
  for _, item in ipairs(microtask.inspect()) do
    if item.kind ~= "async" and item.kind ~= "io" then
      local title = item.isPaused and "a paused timer" or "a pending " .. item.kind
      table.insert(root.entries, { title = title, traceback = item.traceback })
    end
  end
  return root.entries[1] and (render(root.entries, "")) or "nothing is waiting\n"
end

return dump
