-- Text for a terminal, as plain text: without its colours and other control sequences.

local plain = {}

--- A sequence that has not ended after this many bytes is taken to be none.
local MAX_SEQUENCE_BYTES = 4096

---@param text string
---@param start integer of an escape
---@return integer? after the sequence, unless the text ends in the middle of it
local function skipSequence(text, start)
  local body = text:match("^%[[0-?]*[ -/]*()", start + 1)
  if not body and text:find("^[%]PX^_]", start + 1) then
    -- A title or a link, which ends with a bell or with "\27\\".
    local stop = text:find("[\a\27\n]", start + 2)
    return stop and (text:byte(stop) == 7 and stop + 1 or stop)
  end
  body = body or text:match("^[ -/]*()", start + 1)
  return text:match("^[0-~]()", body) or body <= #text and body or nil
end

---@param text string
---@return string whole, string rest a sequence that has not ended
local function removeSequences(text)
  local pieces, at = {}, 1
  while true do
    local start = text:find("\27", at, true)
    pieces[#pieces + 1] = text:sub(at, start and start - 1 or -1)
    local after = start and skipSequence(text, start)
    if not after and (not start or #text - start < MAX_SEQUENCE_BYTES) then
      return table.concat(pieces), start and text:sub(start) or ""
    end
    at = after or text:match("^.[^\27]?()", start)
  end
end

--- A line that is written over, as a progress bar is, becomes several.
---@param text string
---@return string
local function removeControls(text)
  return (text:gsub("\r\n?", "\n"):gsub("[\0-\8\11-\31\127]", ""):gsub("\194[\128-\159]", ""))
end

---@param text string
---@return string
function plain.strip(text)
  return removeControls((removeSequences(text)))
end

--- One write may end in the middle of a sequence, a character or "\r\n", and the next go on.
---@return fun(text: string): string
function plain.newFilter()
  -- `microtask.testing` loads this file too, and must work in a host that has no `utf8`.
  local utf8 = require "utf8"
  local held, wasReturn = "", false
  return function(text)
    text, held = removeSequences(held .. text)
    local partial = text:sub(-3):match "[\194-\244][\128-\191]*$"
    if partial and not utf8.len(partial) then
      text, held = text:sub(1, -#partial - 1), partial .. held
    end
    if text == "" then
      return text
    end
    local first = wasReturn and text:byte() == 10 and 2 or 1
    wasReturn = text:byte(-1) == 13
    return removeControls(text:sub(first))
  end
end

return plain
