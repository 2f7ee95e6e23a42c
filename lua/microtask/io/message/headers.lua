-- Headers, as a table by lower-case name. `fetch`, the server and WebSocket all read them here.

local fields = require "microtask.io.fields"
local microtask = require "microtask"

local headers = { TOKEN = "^[%w!#$%%&'*+.^_`|~-]+$" }

---@alias microtask.Headers table<string, string|number|(string|number)[]>

local NO_REPEATS = {}

---@param byName table<string, string> the first value of each name
---@param repeats table<string, string[]>?
---@return table<string, string> byName, table<string, string[]> repeats
local function join(byName, repeats)
  for name, values in pairs(repeats or NO_REPEATS) do
    byName[name] = table.concat(values, name == "cookie" and "; " or ", ")
  end
  return byName, repeats or NO_REPEATS
end

--- Checks the headers that a client is to send, and adds our `user-agent`.
---@param given microtask.Headers
---@return table<string, string> byName
---@return string? problem
function headers.normalize(given)
  local plain = {}
  for name, value in pairs(given) do
    plain[name] = value
  end
  local byName, repeats, name = fields.readTable(plain)
  if not byName then
    return {}, repeats:format(tostring(name):lower())
  end
  byName["user-agent"] = byName["user-agent"] or ("microtask/" .. microtask.version)
  return (join(byName, repeats))
end

---@param given microtask.Headers
---@return table<string, string>? byName with repeats joined; nil if one of them may not be sent
function headers.read(given)
  local byName, repeats = fields.readTable(given)
  return byName and (join(byName, repeats)) or nil
end

--- Whoever has read the head has checked it.
---@param head string a first line, and then the headers
---@return table<string, string> byName with repeats joined
---@return table<string, string[]> repeats every value of each name that has several
function headers.parse(head)
  return join(fields.readHead(head))
end

--- Whether a list with commas holds a word.
---@param value string?
---@param word string
---@return boolean
function headers.lists(value, word)
  for item in (value or ""):gmatch "[^, \t]+" do
    if item == word then
      return true
    end
  end
  return false
end

return headers
