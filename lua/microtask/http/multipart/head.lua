-- The headers that describe a multipart body, and each of its parts.

local headers = require("microtask.io.message").headers
local percent = require("microtask.io.message").percent

local MAX_BOUNDARY_BYTES = 200
-- Browsers escape these three in a name, and nothing else: not even `%` itself.
local BROWSER_ESCAPES = { ["%22"] = '"', ["%0D"] = "\r", ["%0A"] = "\n" }

---@class microtask.Part
---@field name string? only a body that is no form may lack it
---@field filename string? with no folder or control byte; nil unless it is a file
---@field type string
---@field headers table<string, string> by lower-case name
---@field body microtask.Stream

local head = {}

--- Each of these two reads from just after an opening quote.
---@alias microtask.ReadQuoted fun(text: string, first: integer): string?, integer?

---@type microtask.ReadQuoted
local function readLiterally(text, first)
  return text:match('^([^"]*)"()', first)
end

---@type microtask.ReadQuoted
local function readWithBackslashes(text, first)
  local position = text:find('["\\]', first)
  while position and text:sub(position, position) == "\\" do
    position = text:find('["\\]', position + 2)
  end
  if position then
    return text:sub(first, position - 1):gsub('\\(["\\])', "%1"), position + 1
  end
end

---@param text string
---@param position integer of the first semicolon, or past the end
---@param readQuoted microtask.ReadQuoted
---@return table<string, string>? parameters by lower-case name
local function readParameters(text, position, readQuoted)
  local parameters = {}
  while not text:find("^[ \t;]*$", position) do
    local name, first = text:match('^[ \t]*;[ \t;]*([^ \t;="]+)[ \t]*=[ \t]*()', position)
    if not name or parameters[name:lower()] then
      return nil
    end
    local value, after
    if text:sub(first, first) == '"' then
      value, after = readQuoted(text, first + 1)
    else
      value, after = text:match('^([^;"]*)()', first)
      value = value:match "^.*[^ \t]" or ""
    end
    if not after then
      return nil
    end
    parameters[name:lower()], position = value, after
  end
  return parameters
end

--- To browsers, curl and Node a backslash is a byte like any other, as in a path of Windows. Other
--- clients escape a quote with it, and such a header makes sense only if it is read their way.
---@param text string such as `form-data; name="a"`
---@return string kind in lower case
---@return table<string, string>? parameters unless they are malformed
local function split(text)
  local kind, position = text:match "^([^ \t;]*)()"
  local parameters = readParameters(text, position, readLiterally)
    or readParameters(text, position, readWithBackslashes)
  return kind:lower(), parameters
end

---@param contentType string
---@return string kind such as "multipart/form-data"
---@return string? boundary unless it is missing or bad
function head.readType(contentType)
  local kind, parameters = split(contentType)
  local boundary = parameters and parameters.boundary or ""
  return kind, boundary ~= "" and #boundary <= MAX_BOUNDARY_BYTES and boundary or nil
end

---@param name string?
---@return string?
local function unescapeName(name)
  return name and (name:gsub("%%%x%x", BROWSER_ESCAPES))
end

---@param byte string
---@return string
local function latinToUtf8(byte)
  return utf8.char(byte:byte())
end

--- Reads RFC 8187's form of a value, such as `UTF-8''%C3%A9.txt`.
---@param value string
---@return string? text nil if its character set is unknown
local function readExtended(value)
  local charset, encoded = value:match "^([^']*)'[^']*'(.*)"
  charset = charset and charset:lower()
  if charset == "utf-8" then
    return percent.decode(encoded)
  elseif charset == "iso-8859-1" then
    return (percent.decode(encoded):gsub("[\128-\255]", latinToUtf8))
  end
end

--- Gives a name that cannot lead out of a folder that it is joined to, nor end a header.
---@param parameters table<string, string>
---@return string? filename
local function findFilename(parameters)
  local extended = parameters["filename*"]
  local path = extended and readExtended(extended) or unescapeName(parameters.filename)
  if not path then
    return extended and ""
  end
  local name = path:gsub("[\0-\31\127]", ""):gsub("^.*[/\\]", "")
  return (name == "." or name == "..") and "" or name
end

---@param text string lines that each begin with CRLF
---@return table<string, string>? byName
local function readHeaders(text)
  local unfolded = text:gsub("\r\n[ \t]", " ")
  local position = 1
  while position <= #unfolded do
    local name, after = unfolded:match("^\r\n([^:]*):[^\0\r\n]*()", position)
    if not (name and name:find(headers.TOKEN)) then
      return nil
    end
    position = after
  end
  return (headers.parse(unfolded))
end

---@param text string lines that each begin with CRLF
---@param isForm boolean so the part must have a name
---@return microtask.Part? part with no body yet
---@return string? problem
function head.readPart(text, isForm)
  local byName = readHeaders(text)
  if not byName then
    return nil, "a part has a malformed header"
  end
  local kind, parameters = split(byName["content-disposition"] or "")
  if not parameters then
    return nil, "a part has a malformed content-disposition"
  elseif isForm and not (kind == "form-data" and parameters.name) then
    return nil, "a part has no content-disposition of form-data with a name"
  end
  return {
    name = unescapeName(parameters.name),
    filename = findFilename(parameters),
    type = byName["content-type"] or "text/plain",
    headers = byName,
  }
end

return head
