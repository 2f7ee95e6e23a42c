-- Argument checks, and the schemas that describe tables of options. A public function calls a check
-- directly, so each error points at its caller.

local driver = require("microtask.core").driver

--- Gives the problem with an option's value, or else nil and, if it converts it, the value to keep.
---@alias microtask.Rule fun(value: any, key: any): string?, any

--- Maps each option's name to a rule, to `{ rule, default = value }`, or to true for any value. Its
--- list items are rules for the whole table, which run afterwards and may complete it.
---@alias microtask.Schema table<string|integer, microtask.Rule|table|true>

local rules = {}
local check = { rules = rules }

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

--- A tail call leaves no frame of its caller. The frame in its place may be the library's, such as
--- the one that has called a handler, and a message must not point there.
---@param level integer for `error`, of the public function's caller
---@return integer level which is 0 for no position
local function unlessOurs(level)
  -- A host need not open this library.
  local debug = package.loaded.debug
  if not debug then
    return level
  end
  local called, caller = debug.getinfo(level, "t"), debug.getinfo(level + 1, "Sl")
  if not (called and called.istailcall and caller) then
    return level
  end
  return driver.callerSource() == caller.short_src .. ":" .. caller.currentline and level or 0
end

--- A colon shifts every argument, so any other complaint would mislead.
---@param name string the function's
---@param place integer|string the argument's position, or the option's name
---@param problem string
local function refuse(name, place, problem)
  if driver.isCalledWithColon(CALLER - 1) then
    error(
      ("'%s' is not a method: call it with a dot, not a colon"):format(name),
      unlessOurs(CALLER)
    )
  end
  local what = math.type(place) and "argument #" .. place or "option '" .. place .. "'"
  local message = ("bad %s to '%s' (%s)%s"):format(what, name, problem, hintFor(problem))
  error(message, unlessOurs(CALLER))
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

---@param value any
---@param key any
---@return any
local function getField(value, key)
  return value[key]
end

--- Some objects raise when they are indexed with a name that they lack.
---@param value any
---@param name string
---@return boolean
function check.hasMethod(value, name)
  if type(value) ~= "table" and type(value) ~= "userdata" then
    return false
  end
  local ok, method = pcall(getField, value, name)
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
    local message = ("calling '%s' on bad self (%s): call it with a colon"):format(name, problem)
    error(message, unlessOurs(CALLER - 1))
  end
end

---@param expected string
---@param test fun(value: any): any
---@return microtask.Rule
function rules.expect(expected, test)
  return function(value)
    if not test(value) then
      return mismatch(expected, value)
    end
  end
end

---@param description string
---@param test fun(value: any): any
---@return microtask.Rule
function rules.mustBe(description, test)
  return function(value, key)
    if not test(value) then
      return ("'%s' must be %s"):format(key, description)
    end
  end
end

---@param expected type
---@return microtask.Rule
function rules.type(expected)
  return rules.expect(expected, function(value)
    return type(value) == expected
  end)
end

---@param description string
---@param isItem fun(item: any): any
---@return microtask.Rule
function rules.list(description, isItem)
  return rules.mustBe(description, function(list)
    local length = type(list) == "table" and driver.listLength(list)
    for index = 1, length or 0 do
      if not isItem(list[index]) then
        return false
      end
    end
    return length
  end)
end

---@param value any
---@param least integer
---@return string? problem
local function findCountProblem(value, least)
  if not (math.type(value) and value >= least and (value == math.huge or value % 1 == 0)) then
    return mismatch("whole number from " .. least, value)
  end
end

---@param least integer
---@return microtask.Rule
function rules.count(least)
  return function(value)
    return findCountProblem(value, least)
  end
end

---@type microtask.Rule
function rules.cString(value)
  if type(value) ~= "string" then
    return mismatch("string", value)
  elseif value:find("\0", 1, true) then
    return "it contains a NUL byte"
  end
end

---@type microtask.Rule
function rules.callable(value)
  if type(value) ~= "function" and not check.isCallable(value) then
    return mismatch("function", value)
  end
end

rules.nonNegative = rules.expect("non-negative number", function(value)
  return math.type(value) and value >= 0
end)

---@type microtask.Rule
function rules.positive(value)
  if not (math.type(value) and value > 0) then
    return "positive number expected; math.huge is no limit"
  end
end

---@param rule fun(value: any, detail: any): string?
---@return fun(name: string, place: integer|string, value: any, detail: any)
local function checkBy(rule)
  return function(name, place, value, detail)
    local problem = rule(value, detail)
    if problem then
      refuse(name, place, problem)
    end
  end
end

check.callable = checkBy(rules.callable)
check.nonNegative = checkBy(rules.nonNegative)
--- A whole number from the fourth argument, or `math.huge` for no limit.
check.count = checkBy(findCountProblem)
--- A string that the system would not cut short.
check.cString = checkBy(rules.cString)

---@param given any
---@param schema microtask.Schema
---@return string? problem
local function findUnknown(given, schema)
  if type(given) ~= "table" then
    return mismatch("table of options", given)
  end
  for key in next, given do
    if not schema[key] or type(key) ~= "string" then
      return ("unknown option '%s'"):format(tostring(key))
    end
  end
end

---@class (private) microtask.ParsedSchema
---@field rules table<string, microtask.Rule>
---@field defaults table
---@field hasRules boolean
---@field forNil table? the options that all the calls that give none share

---@type table<microtask.Schema, microtask.ParsedSchema>
local parsedSchemas = setmetatable({}, { __mode = "k" })

---@param schema table
---@return microtask.ParsedSchema
local function parse(schema)
  local parsed = { rules = {}, defaults = {}, hasRules = false }
  for key, rule in next, schema do
    if type(rule) == "table" then
      parsed.defaults[key], rule = rule.default, rule[1]
    end
    parsed.rules[key] = rule ~= true and rule or nil
    parsed.hasRules = parsed.hasRules or schema[key] ~= true
  end
  parsedSchemas[schema] = parsed
  return parsed
end

---@param given table which has no unknown option
---@param schema microtask.Schema
---@return string? problem, table options, string? key of the option that has the problem
local function applyRules(given, schema)
  local parsed, options = parsedSchemas[schema] or parse(schema), {}
  for key, default in next, parsed.defaults do
    options[key] = default
  end
  -- A table may inherit options, and then only the schema can list them.
  for key in next, getmetatable(given) and schema or given do
    local value, rule = given[key], parsed.rules[key]
    if value ~= nil and rule then
      local problem, converted = rule(value, key)
      if problem then
        return problem, options, key --[[@as string]]
      end
      options[key] = converted or value
    elseif value ~= nil then
      options[key] = value
    end
  end
  for index = 1, #schema do
    local problem = schema[index](options)
    if problem then
      return problem, options
    end
  end
  return nil, options
end

--- For an option that is itself a table of options.
---@param title string such as "a TLS server"
---@param schema microtask.Schema
---@return microtask.Rule
function rules.nested(title, schema)
  return function(given, key)
    if type(given) ~= "table" then
      return ("'%s' must be a table"):format(key)
    end
    local unknown = findUnknown(given, schema)
    if unknown then
      return ("%s of %s"):format(unknown, title)
    end
    local problem, options, inner = applyRules(given, schema)
    if problem and inner and not problem:find(inner, 1, true) then
      return ("'%s': %s"):format(inner, problem)
    end
    return problem, options
  end
end

---@param base microtask.Schema
---@param more microtask.Schema
---@return microtask.Schema both
function check.extend(base, more)
  local both = {}
  for key, rule in next, base do
    both[key] = rule
  end
  for key, rule in next, more do
    both[math.type(key) and #base + key or key] = rule
  end
  return both
end

---@param name string
---@param position integer
---@param given any
---@param schema microtask.Schema
---@return table options a copy, if the schema has rules; for nil, one that calls share
function check.options(name, position, given, schema)
  local parsed = parsedSchemas[schema] or parse(schema)
  if given == nil and parsed.forNil then
    return parsed.forNil
  end
  local unknown = given ~= nil and findUnknown(given, schema)
  if unknown then
    refuse(name, position, unknown)
  elseif given and not parsed.hasRules then
    return given
  end
  local problem, options, key = applyRules(given or {}, schema)
  if problem then
    local needsName = key and not problem:find("'" .. key .. "'", 1, true)
    refuse(name, needsName and key or position, problem)
  elseif given == nil then
    parsed.forNil = options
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

--- Reads options that hold nothing but `maxBytes`. It makes no table, since each read may call it.
---@param name string
---@param position integer
---@param options any
---@param default number
---@return number maxBytes
function check.maxBytes(name, position, options, default)
  if options == nil then
    return default
  end
  local unknown = findUnknown(options, LIMIT_OPTIONS)
  if unknown then
    refuse(name, position, unknown)
  end
  local maxBytes = check.default(options.maxBytes, default)
  local problem = findCountProblem(maxBytes, 0)
  if problem then
    refuse(name, "maxBytes", problem)
  end
  return maxBytes
end

return check
