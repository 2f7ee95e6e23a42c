-- A function on its way to a worker: its bytecode, and for each upvalue the name of a module or of
-- a module's field, which the worker loads for itself.

local debug = require "debug"
local microtask = require "microtask"

--- A module's name, and the key of its field unless it is the module itself.
---@alias microtask.Name {[1]: string, [2]: string?}

---@class microtask.FunctionDescription
---@field name microtask.Name? if it travels by name
---@field code string?
---@field [integer] microtask.Name its upvalues

local GLOBALS = { "_G" }

---@type table<any, microtask.Name>
local knownNames = setmetatable({}, { __mode = "k" })
---@type table<function, string>
local knownCode = setmetatable({}, { __mode = "k" })

local functions = {}

---@param fn function
---@return boolean
local function isC(fn)
  return debug.getinfo(fn, "S").what == "C"
end

--- A whole module beats a field, the globals come last, and otherwise any fixed order will do.
---@param name microtask.Name
---@return string
local function rank(name)
  return ("%d %04d %s %s"):format(
    name[2] and (name[1] == "_G" and 2 or 1) or 0,
    #name[1],
    name[1],
    name[2]
  )
end

--- Of the globals only Lua's own functions count, since a worker has none of the program's.
---@param value table|function|userdata
---@return microtask.Name?
local function search(value)
  local best
  local function consider(name)
    if not best or rank(name) < rank(best) then
      best = name
    end
  end
  local isBuiltIn = type(value) == "function" and isC(value)
  for moduleName, module in pairs(package.loaded) do
    if type(moduleName) == "string" and rawequal(module, value) then
      consider { moduleName }
    elseif
      type(moduleName) == "string"
      and type(module) == "table"
      and (module ~= _G or isBuiltIn)
    then
      for key, field in next, module do
        if rawequal(field, value) and type(key) == "string" then
          consider { moduleName, key }
        end
      end
    end
  end
  return best
end

--- A module may have been unloaded since, or its field replaced.
---@param name microtask.Name
---@param value any
---@return boolean
local function stillNames(name, value)
  local module = package.loaded[name[1]]
  if name[2] and type(module) == "table" then
    return rawequal(rawget(module, name[2]), value)
  end
  return rawequal(module, value)
end

---@param value any
---@return microtask.Name?
local function findName(value)
  if type(value) ~= "table" and type(value) ~= "function" then
    return nil
  end
  local name = knownNames[value]
  if not (name and stillNames(name, value)) then
    knownNames[value] = search(value)
  end
  return knownNames[value]
end

---@param fn function a Lua one
---@return microtask.FunctionDescription? description, string? problem
local function describeCode(fn)
  local description = {}
  for index = 1, debug.getinfo(fn, "u").nups do
    local upvalue, value = debug.getupvalue(fn, index)
    description[index] = upvalue == "_ENV" and GLOBALS or findName(value)
    if not description[index] then
      local problem = "its upvalue '%s' is no module or field of one: pass it as an argument"
      return nil, problem:format(upvalue)
    end
  end
  knownCode[fn] = knownCode[fn] or string.dump(fn)
  description.code = knownCode[fn]
  return description
end

--- A function whose code cannot travel may still be a module's field.
---@param fn any
---@return microtask.FunctionDescription? description, string? problem
function functions.describe(fn)
  ---@type microtask.FunctionDescription?, string?
  local description, problem = nil, "it is not written in Lua, and is no field of a module"
  if type(fn) == "function" and not isC(fn) then
    description, problem = describeCode(fn)
  end
  local name = not description and findName(fn)
  return description or name and { name = name } or nil, problem
end

---@param name microtask.Name
---@return any
function functions.lookUp(name)
  local value = require(name[1])
  if name[2] then
    value = value[name[2]]
  end
  if value == nil then
    local problem = "the module '%s' has no field '%s' when a worker loads it"
    error(microtask.newError("TypeError", problem:format(name[1], name[2])))
  end
  return value
end

---@param description microtask.FunctionDescription
---@return function
function functions.rebuild(description)
  if description.name then
    return functions.lookUp(description.name)
  end
  local fn = assert(load(description.code, nil, "b"))
  for index, name in ipairs(description) do
    debug.setupvalue(fn, index, functions.lookUp(name))
  end
  return fn
end

--- For `dump` and traces.
---@param fn function
---@return string
function functions.name(fn)
  local info = debug.getinfo(fn, "S")
  local hasLine = info.linedefined > 0
  return hasLine and ("the function at %s:%d"):format(info.short_src, info.linedefined)
    or "a function"
end

return functions
