-- JSON. The work is done in C; this file has the arguments, the marks and the errors.

local bindCodec = require("microtask.io.codec").bind
local check = require("microtask.lowlevel").check
local microtask = require "microtask"
local setShared = require("microtask.lowlevel").setShared
local utf8 = require "utf8"

local DECODE_OPTIONS = { null = true }
local MAX_STEPS_SHOWN, MAX_KEY_SHOWN = 20, 40

-- With `__restore`, the copy that a worker gets is the same kind of value.
local MODULE = "microtask.io.json"
local arrayMeta = { __jsontype = "array", __restore = { MODULE, "array" } }
local objectMeta = { __jsontype = "object", __restore = { MODULE, "object" } }
local integerMeta = { __name = "LargeInteger", __restore = { MODULE, "decode" } }
local nullMeta = { __restore = { MODULE, "null" } }

local marks = setmetatable({}, { __mode = "k" })
local integers = setmetatable({}, { __mode = "v" })

---@param key any
---@return string
local function describeStep(key)
  if type(key) ~= "string" then
    return ("[%s]"):format(key)
  elseif key:find "^[%a_][%w_]*$" and #key <= MAX_KEY_SHOWN then
    return "." .. key
  end
  local shown = key:sub(1, MAX_KEY_SHOWN):gsub('[%c"\\\128-\255]', function(byte)
    return ("\\%03d"):format(byte:byte())
  end)
  return ('["%s"]'):format(
    utf8.len(key) and #key <= MAX_KEY_SHOWN and not key:find '[%c"]' and key or shown
  )
end

---@param problem string
---@param path any[]
---@return microtask.Error
local function newTypeError(problem, path)
  local steps = {}
  for index = 1, math.min(#path, MAX_STEPS_SHOWN) do
    steps[index] = describeStep(path[index])
  end
  local place = "value" .. table.concat(steps) .. (#path > MAX_STEPS_SHOWN and "..." or "")
  return microtask.newError("TypeError", ("JSON cannot hold %s, at %s"):format(problem, place))
end

---@param problem string
---@param text string
---@param position integer
---@return microtask.Error
local function newSyntaxError(problem, text, position)
  local line, lineStart = 1, 1
  for after in text:sub(1, position - 1):gmatch "\n()" do
    line, lineStart = line + 1, after --[[@as integer]]
  end
  local place = ("position %d (line %d, column %d)"):format(
    position,
    line,
    position - lineStart + 1
  )
  local reason = microtask.newError("SyntaxError", ("bad JSON at %s: %s"):format(place, problem))
  reason.position = position
  return reason
end

---@param problem string
---@param pathOrText any
---@param position integer?
local function raise(problem, pathOrText, position)
  error(
    position and newSyntaxError(problem, pathOrText, position) or newTypeError(problem, pathOrText)
  )
end

local codec = bindCodec(arrayMeta, objectMeta, marks, integerMeta, integers, raise, setShared)

function nullMeta.__tostring()
  return "null"
end
nullMeta.__tojson = nullMeta.__tostring

---@class microtask.json
local json = {
  ---@type fun(value: any): string
  encode = codec.encode,
  --- Stands for null where nil cannot. dkjson can encode it too.
  null = setmetatable({}, nullMeta),
}

---@param text string
---@param options? {null: any} what null becomes; nil by default
---@return any
function json.decode(text, options)
  -- The checks would add much to the time that a short text takes.
  if options == nil and type(text) == "string" then
    return codec.decode(text)
  end
  check.type("decode", 1, text, "string")
  return codec.decode(text, check.options("decode", 2, options, DECODE_OPTIONS).null)
end

--- A table that has a metatable of its own keeps it.
---@param t table
---@param meta table
---@return table t
local function mark(t, meta)
  local current = getmetatable(t)
  if current == nil or current == arrayMeta or current == objectMeta then
    return setmetatable(t, meta)
  end
  setShared(marks, t, meta)
  return t
end

---@param t? table
---@return table t
function json.array(t, ...)
  check.noOptions("array", 2, ...)
  check.optional("array", 1, t, "table")
  return mark(t or {}, arrayMeta)
end

---@param t? table
---@return table t
function json.object(t, ...)
  check.noOptions("object", 2, ...)
  check.optional("object", 1, t, "table")
  return mark(t or {}, objectMeta)
end

return json
