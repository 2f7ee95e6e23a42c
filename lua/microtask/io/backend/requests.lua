-- Work that libuv does on its thread pool, as operations. Work that a thread has already begun
-- cannot be stopped, so the kinds of request differ in what cancelling one then does.

local failures = require "microtask.io.backend.failures"
local lowlevel = require "microtask.lowlevel"
local posix = require "microtask.io.posix"
local uv = require("microtask.io.backend.handles").uv

---@class microtask.RequestKind
---@field hasEffect boolean? cancelling it waits, and it is fulfilled if it did happen
---@field held microtask.Held? what it opens or uses, which must not be released meanwhile
---@field convert (fun(result: any): any)?
---@field options microtask.OperationOptions?

---@param what string
---@param kind microtask.RequestKind
---@param call function of luv's
---@param ... any its arguments, but for the callback
---@return microtask.Promise
return function(what, kind, call, ...)
  local arguments, count, held = { ... }, select("#", ...) + 1, kind.held
  return lowlevel.operation(what, function(resolve, reject)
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
      resolve(kind.convert and kind.convert(result) or result)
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
      return kind.hasEffect
    end
  end, kind.options)
end
