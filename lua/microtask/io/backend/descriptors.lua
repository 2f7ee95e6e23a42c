-- Waiting for a descriptor that belongs to someone else. libuv would make it non-blocking, so what
-- libuv watches is an epoll descriptor of our own, which watches that one.

local Readiness = require "microtask.io.backend.readiness"
local failures = require "microtask.io.backend.failures"
local handles = require "microtask.io.backend.handles"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local posix = require "microtask.io.posix"

local descriptors = {}

--- Calls back once, from the poller, and gives a function that releases what it holds.
---@param what string
---@param interests microtask.Interests
---@param onReady fun()
---@return fun() release
function descriptors.watch(what, interests, onReady)
  handles.checkOpen()
  local watcher, errno = posix.newWatcher(interests)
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

---@param what string
---@param descriptor integer
---@param isForWriting boolean
---@return microtask.Promise ready
function descriptors.wait(what, descriptor, isForWriting)
  local wait = { what = what, site = lowlevel.callSite() }
  wait.promise = microtask.cancellable(function(resolve)
    local release = descriptors.watch(
      what,
      { [descriptor] = isForWriting and "w" or "r" },
      function()
        lowlevel.queueCompletion(function()
          lowlevel.endWait(wait)
          resolve()
        end)
      end
    )
    lowlevel.beginWait(wait)
    return function()
      lowlevel.endWait(wait)
      release()
    end
  end)
  return lowlevel.noteSite(wait.promise)
end

return descriptors
