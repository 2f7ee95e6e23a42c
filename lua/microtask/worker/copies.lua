-- Values and failures, on their way from one state to another.

local functions = require "microtask.worker.functions"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local threads = require "microtask.worker.threads"

local MAX_KEYS_SHOWN, MAX_KEY_BYTES = 20, 40

local copies = {}

---@param key any
---@return string
local function describeKey(key)
  if type(key) ~= "string" then
    return ("[%s]"):format((math.type(key) or type(key) == "boolean") and key or "a " .. type(key))
  end
  local isName = #key <= MAX_KEY_BYTES and key:find "^[%a_][%w_]*$"
  return isName and "." .. key or ("[%q]"):format(key:sub(1, MAX_KEY_BYTES))
end

--- Raises a TypeError that names the path of whatever cannot be copied.
---@param role string what each value is, such as "argument"
---@param ... any
---@return microtask.Packed
function copies.pack(role, ...)
  local packed, problem, path = threads.pack(...)
  if packed then
    return packed
  end
  local place = { ("%s #%d"):format(role, table.remove(path)) }
  while path[1] ~= nil and #place <= MAX_KEYS_SHOWN do
    place[#place + 1] = describeKey(table.remove(path))
  end
  place[#place + 1] = path[1] ~= nil and "..." or nil
  local message = "%s cannot be copied to another thread, at %s"
  error(microtask.newError("TypeError", message:format(problem, table.concat(place))))
end

--- A value whose metatable has `__restore` is made anew by the module that this names.
---@param packed microtask.Packed
---@param isKept? boolean it is not used up
---@return any ...
function copies.unpack(packed, isKept)
  return threads.unpack(packed, functions.lookUp, isKept)
end

--- Copies values that will be sent later, so that no change to them meanwhile has any effect.
---@param role string
---@param ... any
---@return table values as from `table.pack`
function copies.snapshot(role, ...)
  return table.pack(copies.unpack(copies.pack(role, ...)))
end

---@param traceback string
---@return string? text, string? lines
local function splitTraceback(traceback)
  return traceback:match "^(.*)\nstack traceback:\n\t(.*)"
end

---@param failed microtask.Promise
---@return any reason, string? lines of its traceback
function copies.readFailure(failed)
  local _, reason = failed:status()
  local _, lines = splitTraceback(failed:traceback())
  return reason, lines
end

--- A reason that cannot be copied becomes a TypeError, which quotes it.
---@param reason any
---@param traceback string? as `microtask.traceback` gives it
---@return microtask.Packed
function copies.packFailure(reason, traceback)
  local text, lines = splitTraceback(traceback or "")
  ---@type boolean, any
  local ok, result = pcall(copies.pack, "reason", reason, lines)
  if ok then
    return result
  elseif type(result) == "table" and traceback then
    result.message = ("%s: %s"):format(result.message, text or traceback)
  end
  return copies.pack("reason", result, lines)
end

--- Gives the reason, and the lines of its traceback if it has any.
---@param packed microtask.Packed
---@return any reason, string? lines
function copies.unpackFailure(packed)
  local ok, reason, lines = pcall(copies.unpack, packed)
  return reason, ok and lines or nil
end

---@param promise microtask.Promise
---@param reject fun(reason: any) the promise's
---@param reason any
---@param lines string? from the other state
function copies.reject(promise, reject, reason, lines)
  reject(reason)
  if lines then
    lowlevel.noteFrames(promise, lines)
  end
end

return copies
