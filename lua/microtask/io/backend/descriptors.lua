-- Waiting for a descriptor that belongs to someone else. libuv would make it non-blocking, so what
-- libuv watches is an epoll descriptor of our own, which watches that one.

require("microtask.lowlevel").hideFrames()
local Readiness = require "microtask.io.backend.readiness"
local failures = require "microtask.io.backend.failures"
local handles = require "microtask.io.backend.handles"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local posix = require "microtask.io.posix"

--- Calls back once, and gives a function that releases what it holds.
---@param what string
---@param descriptor integer
---@param isForWriting boolean
---@param onReady fun()
---@return fun() release
local function watch(what, descriptor, isForWriting, onReady)
  handles.checkOpen()
  local watcher, errno = posix.newWatcher(descriptor, isForWriting)
  if not watcher then
    local failure = failures.fromErrno(what, errno)
    -- epoll refuses a regular file, which is always ready.
    if failure.code ~= "EPERM" then
      error(failure)
    end
    onReady()
    return function() end
  end
  local readiness = Readiness.new(what, watcher)
  local function release()
    if handles.releasesAtExit[release] then
      handles.releasesAtExit[release] = nil
      readiness:close()
      handles.uv.fs_close(watcher)
    end
  end
  handles.releasesAtExit[release] = true
  readiness:start(function()
    release()
    onReady()
  end)
  return release
end

local descriptors = {}

---@param what string
---@param descriptor integer
---@param isForWriting boolean
---@return microtask.Promise ready
function descriptors.wait(what, descriptor, isForWriting)
  local wait = { what = what, site = lowlevel.callSite() }
  wait.promise = microtask.cancellable(function(resolve)
    local release = watch(what, descriptor, isForWriting, function()
      lowlevel.queueCompletion(function()
        lowlevel.endWait(wait)
        resolve()
      end)
    end)
    lowlevel.beginWait(wait)
    return function()
      lowlevel.endWait(wait)
      release()
    end
  end)
  return lowlevel.noteSite(wait.promise)
end

return descriptors
