-- Work that libuv does on its thread pool, as operations. Work that a thread has already begun
-- cannot be stopped, so the functions differ in what cancelling it then does.

local failures = require "microtask.io.backend.failures"
local lowlevel = require "microtask.lowlevel"
local posix = require "microtask.io.posix"
local uv = require("microtask.io.backend.handles").uv

local requests = {}

---@param what string
---@param hasEffect boolean
---@param held microtask.Held?
---@param convert (fun(result: any): any)?
---@param call function of luv's
---@param ... any its arguments, but for the callback
---@return microtask.Start
local function newStart(what, hasEffect, held, convert, call, ...)
  local arguments, count = { ... }, select("#", ...) + 1
  return function(resolve, reject)
    local hasPool, errno = posix.checkPool()
    if not hasPool then
      return reject(failures.fromErrno(what, errno))
    end
    local function onEnded(message, result)
      if held then
        held:endUse(result)
      end
      if message then
        return reject(failures.fromLuv(what, message))
      end
      resolve(convert and convert(result) or result)
    end
    arguments[count] = lowlevel.protect(onEnded, reject)
    local request, message = call(table.unpack(arguments, 1, count))
    if not request then
      return onEnded(message)
    elseif held then
      held:beginUse()
    end
    return function()
      uv.cancel(request)
      return hasEffect
    end
  end
end

--- For work that changes nothing. Cancelling it rejects at once.
---@param what string
---@param convert (fun(result: any): any)?
---@param call function
---@param ... any
---@return microtask.Promise
function requests.query(what, convert, call, ...)
  return lowlevel.operation(what, newStart(what, false, nil, convert, call, ...))
end

--- For work with an effect. Cancelling it waits, and it is fulfilled if it did happen, unless
--- `undo` is there to take its result back.
---@param what string
---@param undo fun(result: any)?
---@param call function
---@param ... any
---@return microtask.Promise
function requests.change(what, undo, call, ...)
  local options = undo and { discard = undo }
  return lowlevel.operation(what, newStart(what, true, nil, nil, call, ...), options)
end

--- The same, for work that opens or uses something which must not be released meanwhile.
---@param what string
---@param held microtask.Held
---@param call function
---@param ... any
---@return microtask.Promise
function requests.use(what, held, call, ...)
  return lowlevel.operation(what, newStart(what, true, held, nil, call, ...))
end

return requests
