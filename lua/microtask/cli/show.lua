-- A value as the REPL shows it. Penlight lays tables out, but knows no limit and no `__tostring`.
-- So it is given a sketch: a copy of bounded size, in which a value that has a text is that text.

local microtask = require "microtask"
local pretty = require "pl.pretty"
local shorten = require("microtask.trace.values").shorten

local MAX_DEPTH, MAX_ENTRIES, MAX_ENTRIES_IN_ALL, MAX_LINE = 6, 100, 1000, 72
local MAX_STRING_BYTES = 1000

---@class (private) microtask.Sketching
---@field depth integer
---@field entriesLeft integer
---@field isOpen table<any, true> the tables and promises that the current value is inside
---@field texts string[] what each mark in the sketch stands for

local describe

--- Penlight would quote a text, so it gets a mark that is replaced afterwards.
---@param state microtask.Sketching
---@param text string
---@return string mark
local function mark(state, text)
  state.texts[#state.texts + 1] = text
  return ("%p:%d"):format(state, #state.texts)
end

---@param state microtask.Sketching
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

local sketch

--- Penlight writes names and numbers well, and would quote any other key.
---@param state microtask.Sketching
---@param key any
---@return any
local function sketchKey(state, key)
  local isSimple = math.type(key) or type(key) == "string" and key:find "^[%w_]+$"
  return isSimple and key or mark(state, describe(state, key))
end

---@param state microtask.Sketching
---@param value table
---@return table
local function sketchTable(state, value)
  local copy, count = {}, 0
  for key, item in next, value do
    count = count + 1
    if count > MAX_ENTRIES or state.entriesLeft == 0 then
      copy[#copy + 1] = mark(state, "...")
      break
    end
    state.entriesLeft = state.entriesLeft - 1
    copy[sketchKey(state, key)] = sketch(state, item)
  end
  return copy
end

--- An object with a name, such as a channel, is not shown by its insides.
---@param value any
---@return boolean
local function isPlainTable(value)
  local metatable = debug.getmetatable(value) or {}
  local hasText = rawget(metatable, "__tostring") or rawget(metatable, "__name")
  return type(value) == "table" and not hasText
end

---@param state microtask.Sketching
---@param value any
---@return any
function sketch(state, value)
  local isPromise = microtask.Promise.is(value)
  if type(value) == "string" then
    return mark(state, (("%q"):format(shorten(value, MAX_STRING_BYTES)):gsub("\n", "n")))
  elseif not (isPromise or isPlainTable(value)) then
    local ok, text = pcall(tostring, value)
    return mark(state, ok and text or "<its __tostring fails>")
  elseif not isPromise and next(value) == nil then
    return mark(state, "{}")
  elseif state.isOpen[value] or state.depth == MAX_DEPTH then
    return mark(state, state.isOpen[value] and "<cycle>" or "{...}")
  end
  state.depth, state.isOpen[value] = state.depth + 1, true
  local copy = isPromise and mark(state, describePromise(state, value)) or sketchTable(state, value)
  state.depth, state.isOpen[value] = state.depth - 1, nil
  return copy
end

---@param state microtask.Sketching
---@param value any
---@return string text on one line, if that is short
function describe(state, value)
  local text = pretty.write(sketch(state, value))
  text = text:gsub(("[\"']%p:(%%d+)[\"']"):format(state), function(number)
    return state.texts[tonumber(number)]
  end)
  local line = text:gsub("\n *", " ")
  return #line <= MAX_LINE and line or text
end

---@param value any
---@return string
return function(value)
  if not (microtask.Promise.is(value) or isPlainTable(value)) then
    return tostring(value)
  end
  return describe({ depth = 0, entriesLeft = MAX_ENTRIES_IN_ALL, isOpen = {}, texts = {} }, value)
end
