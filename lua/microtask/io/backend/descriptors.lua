-- Waiting for descriptors that belong to someone else. libuv would make them non-blocking, so what
-- libuv watches is an epoll descriptor of our own, which watches those.

local Readiness = require "microtask.io.backend.readiness"
local failures = require "microtask.io.backend.failures"
local lowlevel = require "microtask.lowlevel"
local posix = require "microtask.io.posix"
local uv = require("microtask.io.backend.handles").uv

local ENDS_WITH_STATE = { endsWith = "state" }

local descriptors = {}

--- Gives a readiness that is readable when one of these is ready. Close it with `lowlevel.close`.
---@param what string
---@param interests microtask.Interests
---@return microtask.Readiness? readiness nil for a regular file, which is always ready
function descriptors.newReadiness(what, interests)
  lowlevel.checkOpen()
  local watcher, errno = posix.newWatcher(interests)
  if not watcher then
    local failure = failures.fromErrno(what, errno)
    if failure.code ~= "EPERM" then
      error(failure)
    end
    return nil
  end
  local ok, readiness = pcall(Readiness.new, what, watcher)
  if not ok then
    uv.fs_close(watcher)
    error(readiness, 0)
  end
  return lowlevel.own(readiness, function()
    readiness:close()
    uv.fs_close(watcher)
  end, ENDS_WITH_STATE)
end

--- Calls back once, and gives a function that releases what it holds.
---@param what string
---@param interests microtask.Interests
---@param onReady fun() called from the poller, or in a completion
---@param onError fun(raised: any)
---@return fun() release
function descriptors.watch(what, interests, onReady, onError)
  local readiness = descriptors.newReadiness(what, interests)
  local function release()
    lowlevel.close(readiness)
  end
  if readiness then
    readiness:start(function()
      release()
      onReady()
    end, onError)
  else
    lowlevel.queueCompletion(onReady)
  end
  return release
end

---@param what string
---@param descriptor integer
---@param isForWriting boolean
---@return microtask.Promise ready
---@nodiscard
function descriptors.wait(what, descriptor, isForWriting)
  return lowlevel.operation(what, function(resolve, reject)
    return descriptors.watch(what, { [descriptor] = isForWriting and "w" or "r" }, resolve, reject)
  end)
end

return descriptors
