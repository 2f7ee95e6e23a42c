-- Argument checks. A public function calls these directly, so each error points at its caller.

local driver = require("microtask.core").driver

local check = {}

local CALLER = 4

---@param value any
---@return string
local function describe(value)
  if math.type(value) then
    return value ~= value and "NaN" or tostring(value)
  end
  local metatable = getmetatable(value)
  local name = type(metatable) == "table" and rawget(metatable, "__name")
  return type(name) == "string" and name or type(value)
end

---@param problem string
---@return string
local function hintFor(problem)
  if problem == "function expected, got Promise" then
    return ": the function has already been called; pass f itself, and not f(x)"
  end
  return problem:find ", got Promise$" and ": did you forget to await it?" or ""
end

--- A colon shifts every argument, so any other complaint would mislead.
---@param name string the function's
---@param place integer|string the argument's position, or the option's name
---@param problem string
local function refuse(name, place, problem)
  if driver.isCalledWithColon(CALLER - 1) then
    error(("'%s' is not a method: call it with a dot, not a colon"):format(name), CALLER)
  end
  local what = math.type(place) and "argument #" .. place or "option '" .. place .. "'"
  error(("bad %s to '%s' (%s)%s"):format(what, name, problem, hintFor(problem)), CALLER)
end

---@param expected string
---@param value any
---@return string
local function mismatch(expected, value)
  return ("%s expected, got %s"):format(expected, describe(value))
end

---@param value any
---@return boolean
function check.isCallable(value)
  if type(value) == "function" then
    return true
  end
  local metatable = getmetatable(value)
  return type(metatable) == "table" and rawget(metatable, "__call") ~= nil
end

--- Some objects raise when they are indexed with a name that they lack.
---@param value any
---@param name string
---@return boolean
function check.hasMethod(value, name)
  if type(value) ~= "table" and type(value) ~= "userdata" then
    return false
  end
  local ok, method = pcall(function()
    return value[name]
  end)
  return ok and check.isCallable(method)
end

--- Whether the system would take all of it.
---@param value any
---@return boolean
function check.isCString(value)
  return type(value) == "string" and not value:find("\0", 1, true)
end

---@param name string
---@param place integer|string
---@param isValid any
---@param problem string
function check.that(name, place, isValid, problem)
  if not isValid then
    refuse(name, place, problem)
  end
end

---@param name string
---@param place integer|string
---@param value any
---@param expected type
function check.type(name, place, value, expected)
  if type(value) ~= expected then
    refuse(name, place, mismatch(expected, value))
  end
end

---@param name string
---@param place integer|string
---@param value any
---@param expected type
function check.optional(name, place, value, expected)
  if value ~= nil and type(value) ~= expected then
    refuse(name, place, mismatch(expected, value))
  end
end

---@param name string
---@param place integer|string
---@param value any
function check.callable(name, place, value)
  if not check.isCallable(value) then
    refuse(name, place, mismatch("function", value))
  end
end

---@param name string
---@param place integer|string
---@param value any
---@param class table a metatable with a `__name`
function check.instance(name, place, value, class)
  if getmetatable(value) ~= class then
    refuse(name, place, mismatch(class.__name, value))
  end
end

---@param name string the method's
---@param value any
---@param class table a metatable with a `__name`
function check.self(name, value, class)
  if getmetatable(value) ~= class then
    local problem = mismatch(class.__name, value)
    error(("calling '%s' on bad self (%s): call it with a colon"):format(name, problem), CALLER - 1)
  end
end

---@param name string
---@param place integer|string
---@param value any
function check.nonNegative(name, place, value)
  if not (math.type(value) and value >= 0) then
    refuse(name, place, mismatch("non-negative number", value))
  end
end

---@param value any
---@param least integer
---@return string? problem
local function findCountProblem(value, least)
  if not (math.type(value) and value >= least and (value == math.huge or value % 1 == 0)) then
    return mismatch("whole number from " .. least, value)
  end
end

--- A whole number, or `math.huge` for no limit.
---@param name string
---@param place integer|string
---@param value any
---@param least integer
function check.count(name, place, value, least)
  local problem = findCountProblem(value, least)
  if problem then
    refuse(name, place, problem)
  end
end

--- A string that the system would not cut short.
---@param name string
---@param place integer|string
---@param value any
function check.cString(name, place, value)
  if type(value) ~= "string" then
    refuse(name, place, mismatch("string", value))
  elseif not check.isCString(value) then
    refuse(name, place, "it contains a NUL byte")
  end
end

local NO_OPTIONS = {}

---@param options any not nil
---@param known table<string, boolean>
---@return string? problem
local function findOptionsProblem(options, known)
  if type(options) ~= "table" then
    return mismatch("table of options", options)
  end
  for key in next, options do
    if not known[key] then
      return ("unknown option '%s'"):format(tostring(key))
    end
  end
end

---@param name string
---@param position integer
---@param options any
---@param known table<string, true>
---@return table options
function check.options(name, position, options, known)
  if options == nil then
    return NO_OPTIONS
  end
  local problem = findOptionsProblem(options, known)
  if problem then
    refuse(name, position, problem)
  end
  return options
end

--- For the arguments that are left over. Most do no harm, but a plain table with fields is options
--- that were meant to have an effect.
---@param name string
---@param position integer of the first
---@param ... any
function check.noOptions(name, position, ...)
  for index = 1, select("#", ...) do
    local extra = select(index, ...)
    local key = type(extra) == "table" and not getmetatable(extra) and next(extra)
    if key then
      refuse(name, position + index - 1, ("unknown option '%s'"):format(key))
    end
  end
end

--- Unlike `or`, it lets a mistaken `false` through to be refused.
---@generic T
---@param value T?
---@param default T
---@return T
function check.default(value, default)
  if value == nil then
    return default
  end
  return value
end

local LIMIT_OPTIONS = { maxBytes = true }

--- Reads options that hold nothing but `maxBytes`.
---@param name string
---@param position integer
---@param options any
---@param default number
---@return number maxBytes
function check.maxBytes(name, position, options, default)
  if options == nil then
    return default
  end
  local problem = findOptionsProblem(options, LIMIT_OPTIONS)
  if problem then
    refuse(name, position, problem)
  end
  local maxBytes = check.default(options.maxBytes, default)
  problem = findCountProblem(maxBytes, 0)
  if problem then
    refuse(name, "maxBytes", problem)
  end
  return maxBytes
end

return check
