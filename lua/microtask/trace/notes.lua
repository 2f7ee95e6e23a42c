-- What a recording knows of each promise, and so what a call that awaits one is waiting for.
--
-- A note holds nothing of the program's. A promise that follows another, as one made by `andThen`
-- does, has that one's note as its `source`. So has a call of the library's, which a person does
-- not know: to await it is to wait for whatever it waits for. When a promise settles, its source
-- becomes the end of the chain that took longest, so no chain outlives the work.

local values = require "microtask.trace.values"

---@class microtask.TraceNote
---@field id integer
---@field causeKind string? what made it, as in a shape
---@field causeId integer|false|nil
---@field at string? "file:line" of the code that made it
---@field owner microtask.TraceCall? the program's call for which it was made
---@field serial integer? if it is a call: by age, so a parent's is below its children's
---@field name string? if it is a call that the timeline shows
---@field what string? such as "a timer of 100 ms"
---@field dueMs number? of a timer
---@field source microtask.TraceNote?
---@field sinceMs number? when it began to follow its source
---@field longest microtask.TraceNote? of the sources that it has had before
---@field longestMs number?
---@field rule string? of a combinator or a group, while it is pending
---@field items microtask.TraceNote[]? all of a combinator's, or the first few of a group's
---@field count integer? of those
---@field group microtask.TraceNote? that it is a child of, while it is pending
---@field decider microtask.TraceNote? the item or the call that settled it
---@field state string? once it has settled
---@field isQueued boolean? it is a call, and the job that resumes it is queued
---@field order integer? in which it settled

local notes = {
  --- What an await of a plain value, or of a promise that has settled, waits for.
  TURN = "its turn",
}

local MAX_CHAIN, MAX_ITEMS_NAMED, MAX_ITEM_BYTES = 32, 3, 120

local RULES = {
  all = "all of %d",
  allSettled = "all of %d",
  any = "any of %d",
  race = "a race of %d",
  group = "a group of %d",
}

local PRIMITIVES = {
  acquire = "a semaphore",
  receive = "a message from a channel",
  send = "room in a channel",
}

--- A wait is given as a verb and its subject. These make it a noun.
local NOUNS = {
  call = "a call of ",
  close = "the closing of ",
  connect = "a connection to ",
  copy = "a copy of ",
  fetch = "a fetch of ",
  open = "the opening of ",
  read = "a read of ",
  receive = "a message ",
  run = "a run of ",
  write = "a write to ",
}

---@param what string such as "read 127.0.0.1:80"
---@return string
function notes.describeIo(what)
  what = values.withoutSecrets(what)
  local verb, subject = what:match "^(%S+) (.*)"
  return NOUNS[verb] and NOUNS[verb] .. subject or what:match "^wait for (.*)" or "I/O to " .. what
end

---@param note microtask.TraceNote
---@return boolean
local function isDescribed(note)
  return (note.name or note.what or note.rule) ~= nil
end

--- Follows sources to the note that says most. A promise of the program's says more than a
--- nameless one inside the library.
---@param note microtask.TraceNote
---@return microtask.TraceNote
local function findEnd(note)
  local best = note
  for _ = 1, MAX_CHAIN do
    if isDescribed(note) then
      return note
    elseif note.at or note.decider or not best.at then
      best = note
    end
    if not note.source then
      break
    end
    note = note.source
  end
  return best
end

local describe

---@param note microtask.TraceNote
---@param depth integer
---@return string
local function describeItems(note, depth)
  local items, texts, isListed = note.items or {}, {}, {}
  local head = RULES[note.rule]:format(note.count)
  if depth > 1 or #items == 0 then
    return head
  end
  for index = 1, math.min(#items, MAX_ITEMS_NAMED) do
    local text = values.shorten(describe(items[index], depth + 1), MAX_ITEM_BYTES)
    texts[#texts + 1], isListed[text] = not isListed[text] and text or nil, true
  end
  texts[#texts + 1] = note.count > MAX_ITEMS_NAMED and "..." or nil
  return ("%s (%s)"):format(head, table.concat(texts, ", "))
end

---@param note microtask.TraceNote
---@param depth integer
---@return string
function describe(note, depth)
  note = findEnd(note)
  if note.rule then
    return describeItems(note, depth)
  end
  local made = note.at and "a promise made at " .. values.shortPlace(note.at) or "a promise"
  return note.name
    or note.what
    or note.decider and ("%s, which %s settled"):format(made, note.decider.name)
    or made
end

---@param note microtask.TraceNote
---@return string what a call that awaits it waits for
function notes.describe(note)
  return describe(note, 1)
end

---@param note microtask.TraceNote
---@return string? what unless nothing is known of it
function notes.describeIfKnown(note)
  return isDescribed(findEnd(note)) and describe(note, 1) or nil
end

---@param note microtask.TraceNote
---@return microtask.TraceNote? call the program's, for which a call that awaits this waits
function notes.findCall(note)
  note = findEnd(note)
  return note.name and note or note.decider
end

---@param note microtask.TraceNote
---@param kind string as the step "waits" gives it
---@param items microtask.TraceNote[]? of a combinator
---@param count integer?
function notes.setKind(note, kind, items, count)
  if RULES[kind] then
    note.rule, note.items, note.count = kind, items, count
  else
    note.what = PRIMITIVES[kind]
  end
end

--- A group may have children without end, so only the first few are kept.
---@param group microtask.TraceNote
---@param child microtask.TraceNote
function notes.addToGroup(group, child)
  if not group.rule then
    notes.setKind(group, "group", {}, 0)
  end
  group.count, child.group = group.count + 1, group
  if group.count <= MAX_ITEMS_NAMED then
    table.insert(group.items, child)
  end
end

--- Ends the wait for the present source, if there is one, and begins another.
---@param note microtask.TraceNote
---@param source microtask.TraceNote?
---@param ms number
function notes.follow(note, source, ms)
  if note.source and ms - note.sinceMs >= (note.longestMs or 0) then
    note.longest, note.longestMs = findEnd(note.source), ms - note.sinceMs
  end
  note.source, note.sinceMs = source, source and ms
end

---@param note microtask.TraceNote of a combinator or a group that has just settled
---@return microtask.TraceNote? item, string how
local function findDecider(note)
  local isFulfilled = note.state == "fulfilled"
  local tookAll = note.rule ~= "race" and isFulfilled == (note.rule ~= "any")
  if note.rule == "group" then
    return note.decider, "came last"
  end
  local found
  for _, item in ipairs(note.items) do
    if item.order and (tookAll or note.rule == "race" or item.state == note.state) then
      found = (not found or (item.order > found.order) == tookAll) and item or found
    end
  end
  return found, tookAll and "came last" or isFulfilled and "came first" or "failed first"
end

---@param note microtask.TraceNote
local function summarizeItems(note)
  local item, how = findDecider(note)
  local what = describeItems(note, 1)
  if item and note.count > 1 then
    what = ("%s, of which %s %s"):format(
      what,
      values.shorten(describe(item, 2), MAX_ITEM_BYTES),
      how
    )
  end
  note.what, note.rule, note.items = what, nil, nil
  note.decider = item and notes.findCall(item)
end

---@param note microtask.TraceNote
---@param state string?
---@param order integer
---@param ms number
function notes.settle(note, state, order, ms)
  note.state, note.order = state, order
  if note.group and note.group.rule then
    note.group.decider = note
  end
  if note.rule then
    summarizeItems(note)
  end
  notes.follow(note, nil, ms)
  local source = not isDescribed(note) and note.longest or nil
  note.longest, note.longestMs, note.group = nil, nil, nil
  if source and isDescribed(source) then
    note.source = source
  elseif source then
    note.at, note.decider = source.at or note.at, source.decider
  end
end

return notes
