-- Work that libuv does on its thread pool, as cancellable promises. Work that a thread has already
-- begun cannot be stopped, so the two functions differ in what cancelling it then does.

local failures = require "microtask.io.backend.failures"
local handles = require "microtask.io.backend.handles"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"

local uv = handles.uv

local requests = {}

--- Calls a luv function with a callback, and `onEnded` in a completion.
---@param what string
---@param onEnded fun(failure: microtask.Error?, result: any)
---@param undo fun(result: any)? for a result that the state closes too soon to take
---@param call function
---@param ... any
---@return fun() withdraw takes the work off the pool's queue, if it is still there
local function submit(what, onEnded, undo, call, ...)
  handles.checkOpen()
  local wait, hasEnded = { what = what, site = lowlevel.callSite() }, false
  local arguments = table.pack(...)
  local function callback(message, result)
    hasEnded = true
    lowlevel.endWait(wait)
    local function release()
      return undo and not message and undo(result)
    end
    handles.releasesLast[release] = true
    lowlevel.queueCompletion(function()
      handles.releasesLast[release] = nil
      onEnded(message and failures.fromLuv(what, message), result)
    end)
  end
  arguments[arguments.n + 1] = callback
  lowlevel.beginWait(wait)
  local pending, message = call(table.unpack(arguments, 1, arguments.n + 1))
  if not handles.guard(pending) then
    callback(message)
  end
  return function()
    lowlevel.endWait(wait)
    if not hasEnded then
      uv.cancel(pending)
    end
  end
end

--- For work that changes nothing. Cancelling it rejects at once.
---@param what string
---@param call function
---@param ... any
---@return microtask.Promise
function requests.query(what, call, ...)
  local arguments = table.pack(...)
  return microtask.cancellable(function(resolve, reject)
    local function onEnded(failure, result)
      return (failure and reject or resolve)(failure or result)
    end
    local withdraw = submit(what, onEnded, nil, call, table.unpack(arguments, 1, arguments.n))
    return function()
      withdraw()
    end
  end)
end

--- For work with an effect. Cancelling it waits, and it is fulfilled if it did happen, unless
--- `undo` is there to take its result back.
---@param what string
---@param undo fun(result: any)?
---@param call function
---@param ... any
---@return microtask.Promise
function requests.change(what, undo, call, ...)
  local arguments = table.pack(...)
  return microtask.cancellable(function(resolve, reject)
    local cancellation
    local function onEnded(failure, result)
      if cancellation and undo and not failure then
        undo(result)
      elseif not failure then
        return resolve(result)
      end
      reject((cancellation or { failure })[1])
    end
    local withdraw = submit(what, onEnded, undo, call, table.unpack(arguments, 1, arguments.n))
    return function(reason)
      cancellation = { reason }
      withdraw()
      return true
    end
  end)
end

return requests
