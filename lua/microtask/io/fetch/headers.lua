-- Headers, between a table by lower-case name and the lines that travel.

require("microtask.lowlevel").hideFrames()
local microtask = require "microtask"

local headers = { TOKEN = "^[%w!#$%%&'*+.^_`|~-]+$" }

---@param given table
---@return table<string, string> byName
---@return string? problem
function headers.normalize(given)
  local byName = {}
  for name, value in pairs(given) do
    if type(name) ~= "string" or not name:find(headers.TOKEN) then
      return byName, ("%q is not a header's name"):format(tostring(name))
    elseif not math.type(value) and (type(value) ~= "string" or value:find "[\r\n\0]") then
      return byName, ("the value of '%s' must be text with no line break or NUL"):format(name)
    elseif
      name:lower() == "content-length"
      and not (tostring(value):find "^%d+$" and math.tointeger(tonumber(value)))
    then
      return byName, "the value of 'content-length' must be a whole number"
    end
    local earlier = byName[name:lower()]
    byName[name:lower()] = (earlier and earlier .. ", " or "") .. value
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
  local values = {}
  for name, rest in block:gsub("\r?\n[ \t]+", " "):gmatch "\n([^:\n]+):[ \t]*([^\n]*)" do
    local key = name:lower()
    values[key] = values[key] or {}
    table.insert(values[key], rest:match "^.*[^ \t\r]" or "")
  end
  return values
end

return headers
