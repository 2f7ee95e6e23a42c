-- Headers, between a table by lower-case name and the lines that travel.

local microtask = require "microtask"

local MAX_LENGTH_DIGITS = 18

local headers = { TOKEN = "^[%w!#$%%&'*+.^_`|~-]+$" }

---@alias microtask.Headers table<string, string|number|(string|number)[]>

--- Division gives a float, whose ".0" no peer would accept.
---@param value any
---@return string? text
local function toText(value)
  if math.type(value) and math.abs(value) < math.huge then
    return tostring(math.tointeger(value) or value)
  end
  return type(value) == "string" and value or nil
end

---@param byName table<string, string>
---@param name string in lower case
---@param value any
---@return string? problem
local function addValue(byName, name, value)
  local text, earlier = toText(value), byName[name]
  if not text then
    return "must be text, a finite number or a list of those"
  elseif text:find "[\0-\8\n-\31\127]" then
    return "must have no line break or other control byte"
  elseif name ~= "content-length" then
    byName[name] = earlier and earlier .. (name == "cookie" and "; " or ", ") .. text or text
  elseif #text <= MAX_LENGTH_DIGITS and text:find "^%d+$" and text == (earlier or text) then
    byName[name] = text
  else
    return "must be a whole number"
  end
end

---@param byName table<string, string>
---@param name string in lower case
---@param value any one value, or a list
---@return string? problem
local function addValues(byName, name, value)
  if type(value) ~= "table" then
    return addValue(byName, name, value)
  end
  -- Counting the keys makes a hole or a stray key show as an item that is nil.
  local index = 0
  for _ in next, value do
    index = index + 1
    local problem = addValue(byName, name, rawget(value, index))
    if problem then
      return problem
    end
  end
end

--- The server judges a response's headers by the same rule, in `csrc/http/wire/response.c`.
---@param given microtask.Headers
---@return table<string, string> byName
---@return string? problem
function headers.normalize(given)
  local byName = {}
  for name, value in pairs(given) do
    if type(name) ~= "string" or not name:find(headers.TOKEN) then
      return byName, ("%q is not a header's name"):format(tostring(name))
    end
    local problem = addValues(byName, name:lower(), value)
    if problem then
      return byName, ("the header %q %s"):format(name:lower(), problem)
    end
  end
  byName["user-agent"] = byName["user-agent"] or ("microtask/" .. microtask.version)
  return byName
end

--- In libcurl's notation "name;" is a header with no value, and "name:" turns one of its own off.
---@param byName table<string, string>
---@return string[]
function headers.toLines(byName)
  local lines = { not byName.expect and "expect:" or nil }
  for name, value in pairs(byName) do
    if name ~= "content-length" then
      lines[#lines + 1] = value:find "[^ \t]" and name .. ": " .. value or name .. ";"
    end
  end
  table.sort(lines)
  return lines
end

--- libcurl has checked the block. A line that begins with a space goes on from the one before.
---@param block string the status line, and then the headers
---@return table<string, string[]> values by lower-case name
function headers.fromBlock(block)
  -- Few blocks have such a line, and a plain search costs far less than the pattern.
  if block:find("\n ", 1, true) or block:find("\n\t", 1, true) then
    block = block:gsub("\r?\n[ \t]+", " ")
  end
  local values = {}
  for name, rest in block:gmatch "\n([^:\n]+):[ \t]*([^\n]*)" do
    local key = name:lower()
    values[key] = values[key] or {}
    table.insert(values[key], rest:match "^.*[^ \t\r]" or "")
  end
  return values
end

return headers
