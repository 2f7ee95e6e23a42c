-- The syntax of a multipart body, from RFC 2046. It never waits: `feed` bytes, and `pull` events.
--
-- A delimiter is CRLF, two dashes and the boundary. It counts only if its line ends there, but for
-- padding, and for two more dashes after the last part. Otherwise it is content. A chunk in which
-- no delimiter can begin is passed on without a copy, as nearly all those of a large file are.

local Body = require "microtask.http.body"
local errors = require("microtask.io.transport").errors
local head = require "microtask.http.multipart.head"

local MAX_PARTS, MAX_HEAD_BYTES, MAX_PADDING_BYTES = 1000, 16 * 1024, 1024
local CRLF, BLANK_LINE = "\r\n", "\r\n\r\n"

--- Each part is a "part", any number of "bytes", and a "partEnd". Last comes "end" or "failure".
---@alias microtask.MultipartEvent "part"|"bytes"|"partEnd"|"end"|"failure"

--- A state gives an event; or nil if it needs more bytes; or false if another state must go on.
---@alias microtask.MultipartState fun(self: microtask.MultipartParser): any, any, integer?

---@class microtask.MultipartParser
---@field package delimiter string
---@field isForm boolean
---@field package state microtask.MultipartState
---@field package text string
---@field package position integer of the first byte of the text that has not been used
---@field package lead integer so many bytes there may begin a delimiter, but are not content
---@field package searched integer so many bytes there do not begin the blank line after a head
---@field package count integer of the parts that have begun
---@field package hasEnded boolean no more will be fed
local Parser = {}
local parserMeta = { __index = Parser }

---@type microtask.MultipartState, microtask.MultipartState
local inContent, inHead

---@param problem string
---@return "failure", microtask.Error reason, integer status
local function malformed(problem)
  return "failure", errors.new("read " .. Body.name, "EPROTO", problem), 400
end

---@param problem string
---@return "failure", microtask.Error reason, integer status
local function tooLarge(problem)
  return "failure", errors.new("read " .. Body.name, "EFBIG", problem), 413
end

--- Says what the rest of its line makes of a delimiter.
---@param self microtask.MultipartParser
---@param after integer the position that follows the boundary
---@return "next"|"last"|"undecided"|"overlong"|nil verdict nil if it is content
---@return integer lineEnd
local function judge(self, after)
  local dashes, lineEnd = self.text:match("^(%-?%-?)[ \t]*()", after)
  local ending = self.text:sub(lineEnd, lineEnd + 1)
  if lineEnd - after > MAX_PADDING_BYTES then
    return "overlong", lineEnd
  elseif dashes == "" and ending == CRLF then
    return "next", lineEnd
  elseif dashes == "--" and (ending:find "^[\r\n]" or ending == "" and self.hasEnded) then
    return "last", lineEnd
  end
  return (ending == "" or ending == "\r") and "undecided" or nil, lineEnd
end

--- Finds where the bytes that are certainly content stop.
---@param self microtask.MultipartParser
---@return integer stop
---@return string verdict on what begins there
---@return integer? lineEnd
local function findDelimiter(self)
  local text, delimiter = self.text, self.delimiter
  local first, last = text:find(delimiter, self.position, true)
  while first do
    local verdict, lineEnd = judge(self, last + 1)
    if verdict then
      return first, verdict, lineEnd
    end
    first, last = text:find(delimiter, last + 1, true)
  end
  -- The last bytes may be the start of one.
  first = text:find("\r", math.max(self.position, #text - #delimiter + 2), true)
  while first and text:sub(first) ~= delimiter:sub(1, #text - first + 1) do
    first = text:find("\r", first + 1, true)
  end
  return first or #text + 1, "undecided"
end

---@type microtask.MultipartState
local function inEpilogue(self)
  self.text, self.position = "", 1
  return self.hasEnded and "end" or nil
end

--- Before the first part this reads the preamble, which is dropped.
function inContent(self)
  local stop, verdict, lineEnd = findDelimiter(self)
  if stop > self.position then
    local text, first = self.text, self.position + self.lead
    self.position, self.lead = stop, 0
    if self.count > 0 and stop > first then
      return "bytes", first == 1 and stop > #text and text or text:sub(first, stop - 1)
    end
  end
  if verdict == "undecided" then
    return nil
  elseif verdict == "overlong" then
    return malformed(("a boundary has over %d bytes of padding"):format(MAX_PADDING_BYTES))
  end
  self.state, self.position = verdict == "last" and inEpilogue or inHead, assert(lineEnd)
  return self.count > 0 and "partEnd"
end

--- It begins at the CRLF of the delimiter's line, so a head with no headers ends like any other.
function inHead(self)
  local text, first = self.text, self.position
  local stop = text:find(BLANK_LINE, first + self.searched, true)
  self.searched = stop and 0 or math.max(#text - first + 2 - #BLANK_LINE, 0)
  if self.count == MAX_PARTS then
    return tooLarge(("it has more than %d parts"):format(MAX_PARTS))
  elseif (stop and stop - first or self.searched) > MAX_HEAD_BYTES then
    return tooLarge(("a part's head has more than %d bytes"):format(MAX_HEAD_BYTES))
  elseif not stop then
    return nil
  end
  local part, problem = head.readPart(text:sub(first, stop - 1), self.isForm)
  if not part then
    return malformed(problem --[[@as string]])
  end
  -- A part with no content may share the blank line's CRLF with the next delimiter.
  self.state, self.position, self.lead, self.count = inContent, stop + #CRLF, #CRLF, self.count + 1
  return "part", part
end

---@type microtask.MultipartState
local function withNoBoundary()
  return malformed "its content-type has no valid boundary"
end

---@param contentType string of a multipart body
---@return microtask.MultipartParser
function Parser.new(contentType)
  local kind, boundary = head.readType(contentType)
  return setmetatable({
    delimiter = CRLF .. "--" .. (boundary or ""),
    isForm = kind == "multipart/form-data",
    state = boundary and inContent or withNoBoundary,
    -- The first delimiter needs no CRLF of its own.
    text = CRLF,
    position = 1,
    lead = #CRLF,
    searched = 0,
    count = 0,
    hasEnded = false,
  }, parserMeta)
end

---@param chunk string? nil at the end
function Parser:feed(chunk)
  if chunk then
    self.text, self.position = self.text:sub(self.position) .. chunk, 1
  else
    self.hasEnded = true
  end
end

--- Do not call it again after "end" or "failure".
---@return microtask.MultipartEvent? event nil if it must be fed first
---@return any value the part, the bytes, or the reason
---@return integer? status that a failure deserves
function Parser:pull()
  local event, value, status
  repeat
    event, value, status = self:state()
  until event ~= false
  if not event and self.hasEnded then
    return malformed "it ends before its last boundary"
  end
  return event, value, status
end

return Parser
