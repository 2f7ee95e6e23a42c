-- A program's values as text. It calls no `__tostring`, since that would run the program's code.

local MAX_VALUES, MAX_VALUE_BYTES = 4, 60
--- A message begins with a path and a line, which are what a reader is looking for.
local MAX_REASON_BYTES = 5000

local values = {}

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
local function describe(value, most)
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

---@param reason any
---@return string
function values.describeReason(reason)
  return describe(reason, MAX_REASON_BYTES)
end

---@param state string
---@param ... any as `status` gives them
---@return string state, string? text
function values.describeOutcome(state, ...)
  if state == "rejected" then
    return state, values.describeReason(...)
  end
  local text
  for index = 1, math.min(select("#", ...), MAX_VALUES) do
    text = (text and text .. ", " or "") .. describe(select(index, ...), MAX_VALUE_BYTES)
  end
  return state, text
end

return values
