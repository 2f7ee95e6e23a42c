-- A program's values as text. It calls no `__tostring`, since that would run the program's code.
--
-- Any value may be part of a request, or made from one: a body that a call returns, a number from a
-- query, an error that quotes a header. Nothing can tell which are. So once a program has loaded a
-- module that can reach the network, a trace gives only the types of its values.

local plain = require "microtask.trace.plain"

local MAX_VALUE_BYTES = 60
--- A message begins with a path and a line, which are what a reader is looking for.
local MAX_REASON_BYTES = 5000

--- A worker may fetch on the program's behalf.
local NETWORK_MODULES = {
  "microtask.http.public",
  "microtask.io.fetch",
  "microtask.io.luasocket",
  "microtask.io.net",
  "microtask.worker.thread",
}

--- An error's name or code is shown only if it is one of the library's own kinds.
local ERROR_NAMES = {
  AbortError = true,
  AggregateError = true,
  ClosedError = true,
  DeadlockError = true,
  IOError = true,
  TimeoutError = true,
  TypeError = true,
}

local loaded, hasNetwork = package.loaded, false

local values = {}

---@return boolean
function values.arePrivate()
  for _, name in ipairs(NETWORK_MODULES) do
    hasNetwork = hasNetwork or loaded[name] ~= nil
  end
  return hasNetwork
end

---@param text string
---@return string text whose URLs have no user, password, query or fragment
function values.withoutSecrets(text)
  return (text:gsub("(://)[^/?#%s]*@", "%1"):gsub("(://[^?#%s]*)[?#]%S*", "%1"))
end

--- The chunks of a realm begin with its name, which stays.
---@param place string
---@return string place without its folders
function values.shortPlace(place)
  local realm, path = place:match "^(%[.-%] )(.*)"
  return (realm or "") .. (path or place):gsub("^.*[/\\]", "")
end

--- It cuts between two characters.
---@param text string
---@param most integer
---@return string
function values.shorten(text, most)
  if #text <= most then
    return text
  end
  local partial = text:sub(most - 2, most + 1):match "[\194-\244][\128-\191]+$" or " "
  return text:sub(1, most + 1 - #partial) .. "..."
end

---@param value any
---@param most integer
---@return string
local function describeFully(value, most)
  local kind = type(value)
  if kind == "string" then
    return '"' .. values.shorten(value, most) .. '"'
  elseif kind == "table" and type(rawget(value, "message")) == "string" then
    local name = rawget(value, "name")
    return (type(name) == "string" and name .. ": " or "") .. values.shorten(value.message, most)
  end
  return (kind == "number" or kind == "boolean" or kind == "nil") and tostring(value)
    or "a " .. kind
end

---@param value any
---@return string
local function describeType(value)
  local name = type(value) == "table" and rawget(value, "name")
  if not ERROR_NAMES[name] then
    return (value == nil or type(value) == "boolean") and tostring(value) or "a " .. type(value)
  end
  local code = rawget(value, "code")
  return type(code) == "string" and code:find "^E[%u_]+$" and ("%s (%s)"):format(name, code) or name
end

---@param value any
---@param most integer
---@return string
local function describe(value, most)
  return values.arePrivate() and describeType(value) or describeFully(value, most)
end

---@param value any
---@return string text for a report that is printed, and so may show what a trace may not
function values.show(value)
  return describeFully(value, MAX_VALUE_BYTES)
end

---@param reason any
---@return string
function values.describeReason(reason)
  return plain.strip(describe(reason, MAX_REASON_BYTES))
end

---@param state string?
---@param ... any as `peek` gives them
---@return string? state, string? text
function values.describeOutcome(state, ...)
  if state == "rejected" then
    return state, values.describeReason(...)
  end
  local text
  for index = 1, select("#", ...) do
    text = (text and text .. ", " or "") .. describe(select(index, ...), MAX_VALUE_BYTES)
  end
  return state, text
end

return values
