-- Events in words, for all three formats.

require "microtask.claim"()

local words = {}

local REPLACEMENT = "\u{FFFD}"
local ESCAPES = { ["\n"] = "\\n", ["\t"] = "\\t", ["\r"] = "\\r" }

--- JSON and HTML must be valid UTF-8, and a Lua string need not be.
---@param text string
---@return string
function words.validUtf8(text)
  local pieces, start = {}, 1
  local _, invalid = utf8.len(text)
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
  return (
    words.validUtf8(text):gsub("[\0-\31\127]", function(byte)
      return ESCAPES[byte] or ("\\" .. byte:byte())
    end)
  )
end

---@param format string
---@param value string|integer|nil
---@return string
local function optional(format, value)
  return value and format:format(value) or ""
end

---@param event microtask.TraceEvent
---@return string
local function job(event)
  local realm = event.realm ~= "main" and event.realm or nil
  return ("job %d (%s%s%s)"):format(
    event.id,
    event.kind,
    optional(" at %s", event.source),
    optional(", in realm %s", realm)
  )
end

---@param event microtask.TraceEvent
---@return string
local function task(event)
  return ("%s %d%s"):format(event.kind, event.id, optional(" (%s)", event.source))
end

---@param event microtask.TraceEvent
---@return string
local function origin(event)
  return optional(", queued by %s", event.causeKind)
    .. optional(" %d", event.causeId)
    .. optional(" at %s", event.at)
end

---@param verb string
---@return fun(event: microtask.TraceEvent): string
local function call(verb)
  return function(event)
    return ("async call %d %s%s"):format(event.id, verb, optional(" at %s", event.source))
  end
end

--- The end of a task, a checkpoint or a job has no sentence: the indentation shows it.
---@type table<string, fun(event: microtask.TraceEvent): string>
local sentences = {
  start = call "starts",
  suspend = call "waits",
  resume = call "goes on",
  cancel = call "is cancelled",
  ["end"] = call "ends",
}

function sentences.queued(event)
  return ("queue %s on %s"):format(job(event), event.queue)
end

function sentences.job(event)
  return "run " .. job(event) .. origin(event)
end

function sentences.skipped(event)
  return ("drop %s: its realm was closed or stopped"):format(job(event))
end

function sentences.checkpoint(event)
  return ("checkpoint of %s, with %d waiting"):format(event.queue, event.size)
end

function sentences.terminated(event)
  return ("terminate %s, dropping its jobs"):format(event.queue)
end

function sentences.scheduled(event)
  return "schedule " .. task(event) .. optional(" in %s", event.text)
end

function sentences.unscheduled(event)
  return "cancel " .. task(event)
end

function sentences.task(event)
  return "run " .. task(event) .. origin(event)
end

function sentences.made(event)
  return ("make promise %d%s%s"):format(
    event.id,
    optional(" from %s", event.text),
    optional(" at %s", event.at)
  )
end

function sentences.settled(event)
  return ("promise %d is %s%s"):format(event.id, event.kind, optional(" with %s", event.text))
end

function sentences.printed(event)
  return ('print "%s"%s'):format((assert(event.text):gsub("\n$", "")), optional(" at %s", event.at))
end

---@param event microtask.TraceEvent
---@return string?
function words.sentence(event)
  local sentence = sentences[event.step]
  return sentence and oneLine(sentence(event))
end

---@param kept integer
---@param dropped integer
---@return string?
function words.notice(kept, dropped)
  local notice = "Only the latest %d events are kept: %d earlier ones were dropped."
  return dropped > 0 and notice:format(kept, dropped) or nil
end

---@param events microtask.TraceEvent[]
---@param dropped integer
---@return string
function words.account(events, dropped)
  local lines = { words.notice(#events, dropped) }
  for _, event in ipairs(events) do
    local sentence = words.sentence(event)
    lines[#lines + 1] = sentence and ("  "):rep(event.depth) .. sentence
  end
  lines[#lines + 1] = ""
  return table.concat(lines, "\n")
end

return words
