-- A value as the REPL shows it. The text is bounded, however large the value is.

local microtask = require "microtask"
local shorten = require("microtask.trace.values").shorten

local MAX_DEPTH, MAX_ENTRIES, MAX_ENTRIES_IN_ALL, MAX_LINE = 6, 100, 1000, 72
local MAX_STRING_BYTES = 1000

---@class (private) microtask.Showing
---@field depth integer
---@field entriesLeft integer
---@field isOpen table<any, true> the tables and promises that the current value is inside

local describe

---@param state microtask.Showing
---@param promise microtask.Promise
---@return string
local function describePromise(state, promise)
  local status = table.pack(promise:status())
  local values = {}
  for index = 2, status.n do
    values[index - 1] = " " .. describe(state, status[index])
  end
  return ("Promise { <%s>%s }"):format(status[1], table.concat(values, ","))
end

---@param state microtask.Showing
---@param key any
---@return string
local function describeKey(state, key)
  local isName = type(key) == "string" and key:find "^[%a_][%w_]*$" and load("local " .. key)
  return isName and shorten(key, MAX_STRING_BYTES) or ("[%s]"):format(describe(state, key))
end

--- The list's items come first, and then the other entries in alphabetical order.
---@param state microtask.Showing
---@param value table
---@return string text on one line, if that is short
local function describeTable(state, value)
  local entries, others, isCut = {}, {}, false
  local function takeRoom()
    isCut = #entries + #others == MAX_ENTRIES or state.entriesLeft == 0
    state.entriesLeft = math.max(state.entriesLeft - 1, 0)
    return not isCut
  end
  while rawget(value, #entries + 1) ~= nil and takeRoom() do
    entries[#entries + 1] = describe(state, rawget(value, #entries + 1))
  end
  for key, item in next, value do
    if not entries[key] then
      if not takeRoom() then
        break
      end
      others[#others + 1] = describeKey(state, key) .. " = " .. describe(state, item)
    end
  end
  table.sort(others)
  table.move(others, 1, #others, #entries + 1, entries)
  entries[#entries + 1] = isCut and "..." or nil
  local line = ("{ %s }"):format(table.concat(entries, ", "))
  if #line <= MAX_LINE and not line:find "\n" then
    return line
  end
  return ("{\n  %s\n}"):format((table.concat(entries, ",\n"):gsub("\n", "\n  ")))
end

--- An object with a name, such as a channel, is not shown by its insides.
---@param value any
---@return boolean
local function isPlainTable(value)
  local metatable = debug.getmetatable(value) or {}
  local hasText = rawget(metatable, "__tostring") or rawget(metatable, "__name")
  return type(value) == "table" and not hasText
end

---@param state microtask.Showing
---@param value any
---@return string
function describe(state, value)
  local isPromise = microtask.Promise.is(value)
  if type(value) == "string" then
    return (("%q"):format(shorten(value, MAX_STRING_BYTES)):gsub("\n", "n"))
  elseif not (isPromise or isPlainTable(value)) then
    local ok, text = pcall(tostring, value)
    return ok and text or "<its __tostring fails>"
  elseif not isPromise and next(value) == nil then
    return "{}"
  elseif state.isOpen[value] or state.depth == MAX_DEPTH then
    return state.isOpen[value] and "<cycle>" or "{...}"
  end
  state.depth, state.isOpen[value] = state.depth + 1, true
  local text = isPromise and describePromise(state, value) or describeTable(state, value)
  state.depth, state.isOpen[value] = state.depth - 1, nil
  return text
end

---@param value any
---@return string
return function(value)
  if not (microtask.Promise.is(value) or isPlainTable(value)) then
    return tostring(value)
  end
  return describe({ depth = 0, entriesLeft = MAX_ENTRIES_IN_ALL, isOpen = {} }, value)
end
