-- luv as the loop's poller.

local budget = require "microtask.base.budget"
local check = require "microtask.base.check"
local command = require("microtask.core").command
local exit = require "microtask.base.exit"
local polling = require("microtask.core").polling
local uv = require "luv"
local waits = require "microtask.base.waits"

-- An exit waits this long for the calls that the threads of libuv's pool have begun.
local POOL_PATIENCE_MS = 2000

local poller = { uv = uv }
local descriptor = uv.backend_fd() or -1

-- On Windows libuv has no descriptor to wait on, so it is asked every millisecond.
local LONGEST_WAIT_MS = descriptor < 0 and 1 or math.huge

local keeper
-- Each of luv's calls on a handle costs as much as a short job, and a quiet server has a turn for
-- each request. So the wait and the poll that follows it share one reference.
local isKeeperReferenced = false

--- libuv polls nothing unless some handle is referenced, but ours never are.
local function referenceKeeper()
  if not keeper or uv.is_closing(keeper) then
    keeper = uv.new_async(function() end)
    exit.renewGuard()
  end
  uv.ref(keeper)
  isKeeperReferenced = true
end

local function releaseKeeper()
  if isKeeperReferenced then
    isKeeperReferenced = false
    uv.unref(keeper)
  end
end

---@return boolean
function poller.isAlive()
  if waits.any() then
    return true
  end
  releaseKeeper()
  return uv.loop_alive()
end

---@param willPoll boolean nothing of the program's runs before the next `poll`
---@return number
function poller.msUntilDue(willPoll)
  referenceKeeper()
  local ms = uv.backend_timeout()
  if ms > 0 then
    uv.update_time()
    ms = uv.backend_timeout()
  end
  if not willPoll then
    releaseKeeper()
  end
  return ms >= 0 and ms < LONGEST_WAIT_MS and ms or LONGEST_WAIT_MS
end

function poller.poll()
  if not isKeeperReferenced then
    referenceKeeper()
  end
  budget.refill()
  waits.isPolling = true
  uv.run "nowait"
  waits.isPolling = false
  releaseKeeper()
end

--- Makes a handle that does not keep the loop alive, and that the state's end closes in time.
---@param kind string such as "tcp"
---@param ... any
---@return any handle, string? message
function poller.newHandle(kind, ...)
  exit.checkOpen()
  local new = uv["new_" .. tostring(kind)]
  check.that("newHandle", 1, new, "a kind of handle expected, such as 'timer'")
  local handle, message = new(...)
  if handle then
    uv.unref(handle)
    exit.renewGuard()
  end
  return handle, message
end

--- Closing a handle cancels its requests, whose callbacks would take that for a failure. So if no
--- finalizer will run, it is only kept from holding up the loop.
---@param handle any
local function releaseHandle(handle)
  if exit.keepsState then
    handle:unref()
  elseif not handle:is_closing() then
    handle:close()
  end
end

--- libuv's destructor would wait for the thread too, so the process ends without it.
local function leaveStuckPool()
  command.exitAtOnce(exit.status --[[@as integer]])
end

-- luv 1.44 frees a closing handle in its finalizer, while libuv still lists it, and then crashes.
-- So every handle is closed here, and libuv gets to finish with them all. A state that closes in a
-- process that goes on must wait for the pool however long it takes, since that uses its memory.
exit.add("release", function()
  if exit.status and uv.loop_mode() then
    -- Inside a callback, libuv has work on the C stack that a second run would wait for in vain.
    -- So would luv's finalizers, and therefore the state is left open.
    os.exit(exit.status)
  end
  uv.walk(function(handle)
    -- A program's own handle that is newer than the exit's guard is gone already.
    pcall(releaseHandle, handle)
  end)
  local deadline = exit.status and uv.new_timer()
  if deadline then
    uv.update_time()
    deadline:start(POOL_PATIENCE_MS, 0, leaveStuckPool)
    deadline:unref()
    uv.run()
    deadline:close()
  end
  uv.run()
end)

polling.setPoller(poller --[[@as microtask.Poller]], descriptor)
return poller
