-- Events in words, for all three formats.

local notes = require "microtask.trace.notes"
local utf8 = require "utf8"

local words = {}

local REPLACEMENT = "\u{FFFD}"
local PLACES_OF_OUTPUT = { stderr = " to stderr", worker = " in a worker" }
local ESCAPES = { ["\n"] = "\\n", ["\t"] = "\\t", ["\r"] = "\\r" }

--- JSON and HTML must be valid UTF-8, and a Lua string need not be.
---@param text string
---@return string
function words.validUtf8(text)
  local _, invalid = utf8.len(text)
  if not invalid then
    return text
  end
  local pieces, start = {}, 1
  while invalid do
    pieces[#pieces + 1], start = text:sub(start, invalid - 1), invalid + 1
    _, invalid = utf8.len(text, start)
  end
  pieces[#pieces + 1] = text:sub(start)
  return table.concat(pieces, REPLACEMENT)
end

---@param text string
---@return string text that fits one line, and cannot command a terminal
local function oneLine(text)
  if text:find "^[ -~]*$" then
    return text
  end
  return (
    words.validUtf8(text):gsub("[\0-\31\127]", function(byte)
      return ESCAPES[byte] or ("\\" .. byte:byte())
    end)
  )
end

---@param format string
---@param value any
---@return string
local function optional(format, value)
  return value and format:format(value) or ""
end

-- A shape's sentence has these bytes in the places of what differs between its events.
local ID, CAUSE_ID, SIZE, TEXT = "\1", "\2", "\3", "\4"
local FIELDS = { [ID] = "id", [CAUSE_ID] = "causeId", [SIZE] = "size", [TEXT] = "text" }

---@param shape microtask.TraceShape
---@return string
local function job(shape)
  local realm = optional(", in realm %s", shape.realm ~= "main" and shape.realm or nil)
  return ("job %s (%s%s%s)"):format(ID, shape.kind, optional(" at %s", shape.source), realm)
end

---@param shape microtask.TraceShape
---@return string
local function task(shape)
  if shape.kind == "io" then
    return "I/O" .. TEXT .. optional(" (%s)", shape.source)
  end
  return ("%s %s%s"):format(shape.kind, ID, optional(" (%s)", shape.source))
end

---@param shape microtask.TraceShape
---@return string
local function origin(shape)
  local cause = shape.causeKind
  local hasId = cause and cause ~= "the script" and cause ~= "I/O" and cause ~= "io"
  local verb = shape.kind == "io" and cause ~= "I/O" and "begun" or "queued"
  return optional(", " .. verb .. " by %s", cause == "io" and "I/O" or cause)
    .. (hasId and " " .. CAUSE_ID or "")
    .. optional(" at %s", shape.at)
end

---@param shape microtask.TraceShape
---@param before string
---@return string
local function optionalText(shape, before)
  return shape.hasText and before .. TEXT or ""
end

--- Its text says which call it is, and what that does.
---@param shape microtask.TraceShape
---@return string
local function call(shape)
  return TEXT .. optional(", at %s", shape.step ~= "start" and shape.source or nil)
end

--- The end of a task, a checkpoint or a job has no sentence: the indentation shows it.
---@type table<string, fun(shape: microtask.TraceShape): string>
local sentences = { start = call, suspend = call, resume = call, cancel = call, ["end"] = call }

function sentences.queued(shape)
  return ("queue %s on %s"):format(job(shape), shape.queue)
end

function sentences.job(shape)
  return "run " .. job(shape) .. origin(shape)
end

function sentences.skipped(shape)
  return ("drop %s: its realm was closed or stopped"):format(job(shape))
end

function sentences.checkpoint(shape)
  return ("checkpoint of %s, with %s waiting"):format(shape.queue, SIZE)
end

function sentences.terminated(shape)
  return ("terminate %s, dropping its jobs"):format(shape.queue)
end

function sentences.scheduled(shape)
  return "schedule " .. task(shape) .. (shape.kind == "io" and "" or optionalText(shape, " in "))
end

function sentences.unscheduled(shape)
  return "cancel " .. task(shape)
end

function sentences.task(shape)
  return "run " .. task(shape) .. origin(shape)
end

function sentences.made(shape)
  return ("make promise %s%s%s"):format(
    ID,
    optionalText(shape, " from "),
    optional(" at %s", shape.at)
  )
end

function sentences.settled()
  return ("promise %s %s"):format(ID, TEXT)
end

function sentences.printed(shape)
  return ('print "%s"%s%s'):format(
    TEXT,
    PLACES_OF_OUTPUT[shape.kind] or "",
    optional(" at %s", shape.at)
  )
end

function sentences.failed(shape)
  return ("%s: %s"):format(shape.kind, TEXT)
end

function sentences.chose(shape)
  return ("%s: %s"):format(shape.kind == "departure" and "choice, a departure" or "choice", TEXT)
end

---@type table<microtask.TraceShape, string|false>
local templates = setmetatable({}, { __mode = "k" })

---@param shape microtask.TraceShape
---@return string|false
function words.template(shape)
  if templates[shape] == nil then
    local clean = {}
    for name, value in pairs(shape) do
      clean[name] = type(value) == "string" and oneLine(value) or value
    end
    templates[shape] = sentences[shape.step] and sentences[shape.step](clean) or false
  end
  return templates[shape]
end

local VERBS = { start = "starts", resume = "goes on", cancel = "is cancelled", ["end"] = "ends" }

---@param note microtask.TraceNote
---@return string
local function nameCall(note)
  return note.name or ("the library" .. optional(", for %s,", note.owner and note.owner.name))
end

--- A name or a wait may be learnt after its event, so these words are chosen only now.
---@param event microtask.TraceEvent
---@return string|false text for the place of TEXT in its template
function words.textOf(event)
  local shape, text, subject = event.shape, event.text, event.subject
  if not shape.hasText then
    return false
  elseif shape.step == "suspend" then
    local what = type(text) == "table" and notes.describe(text) or text
    return ("%s waits for %s"):format(nameCall(subject --[[@as microtask.TraceNote]]), what)
  elseif subject and VERBS[shape.step] then
    return ("%s %s%s"):format(nameCall(subject), VERBS[shape.step], optional(", with %s", text))
  elseif shape.step == "settled" then
    local what = subject and notes.describeIfKnown(subject)
    return ("%sis %s%s"):format(optional("(%s) ", what), shape.kind, optional(" with %s", text))
  elseif type(text) == "table" then
    local what = notes.describeIfKnown(text) or "the library"
    return what:match "^I/O( to .*)" or (" for " .. what)
  end
  return text --[[@as string]]
end

--- Each template as a format, and the fields that fill it, since `gsub` would look at every byte.
---@type table<microtask.TraceShape, {format: string, [integer]: string}>
local forms = setmetatable({}, { __mode = "k" })

---@param template string
---@return {format: string, [integer]: string}
local function compile(template)
  local form = {}
  form.format = template:gsub("%%", "%%%%"):gsub("[\1-\4]", function(byte)
    form[#form + 1] = FIELDS[byte]
    return byte == TEXT and "%s" or "%d"
  end)
  return form
end

---@param event microtask.TraceEvent
---@param field string?
---@return any
local function fill(event, field)
  if field ~= "text" then
    return event[field]
  end
  local text = words.textOf(event) --[[@as string]]
  return oneLine(event.shape.step == "printed" and text:gsub("\n$", "") or text)
end

--- No template has more than three fields.
---@param event microtask.TraceEvent
---@return string|false
function words.sentence(event)
  local template = words.template(event.shape)
  if not template then
    return false
  end
  local form = forms[event.shape] or compile(template)
  forms[event.shape] = form
  return form.format:format(fill(event, form[1]), fill(event, form[2]), fill(event, form[3]))
end

local VERDICTS = {
  done = "The run ended well.",
  failure = "The run failed.",
  deadlock = "The run ended in a deadlock: nothing was left that could settle what it awaited.",
  stopped = "The run was stopped.",
}

---@param ending microtask.TraceEnding
---@return string
function words.verdict(ending)
  return VERDICTS[ending.kind]
end

---@param kept integer
---@param dropped integer
---@return string?
function words.notice(kept, dropped)
  local notice = "Only the latest %d events are kept: %d earlier ones were dropped."
  return dropped > 0 and notice:format(kept, dropped) or nil
end

---@param frames microtask.TraceFrame[]
---@return string?
local function findPlace(frames)
  for _, frame in ipairs(frames) do
    if frame.place then
      return oneLine(frame.place)
    end
  end
end

---@param log microtask.TraceLog
---@param ending microtask.TraceEnding
---@return string
function words.account(log, ending)
  local lines = { (words.notice(log:measure())) }
  for event in log:each() do
    local sentence = words.sentence(event)
    lines[#lines + 1] = sentence and ("  "):rep(event.shape.depth) .. sentence or nil
  end
  if ending.kind ~= "done" then
    lines[#lines + 1] = words.verdict(ending)
      .. optional(" %s", ending.message and oneLine(ending.message))
      .. optional(" (%s)", ending.kind == "stopped" and findPlace(ending.frames))
    for _, wait in ipairs(ending.waiting) do
      local count = optional(" (%d alike)", wait.count > 1 and wait.count)
      lines[#lines + 1] = "  "
        .. oneLine(wait.title)
        .. optional(", at %s", findPlace(wait.frames))
        .. count
    end
  end
  lines[#lines + 1] = ""
  return table.concat(lines, "\n")
end

return words
