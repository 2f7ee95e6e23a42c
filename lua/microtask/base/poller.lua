-- luv as the loop's poller.

local budget = require "microtask.base.budget"
local exit = require "microtask.base.exit"
local polling = require("microtask.core").polling
local uv = require "luv"
local waits = require "microtask.base.waits"

local poller = { uv = uv }
local descriptor = uv.backend_fd() or -1

local keeper

--- libuv polls nothing unless some handle is referenced, but ours never are.
---@return any handle
local function referenceKeeper()
  if not keeper or keeper:is_closing() then
    keeper = uv.new_async(function() end)
    exit.renewGuard()
  end
  keeper:ref()
  return keeper
end

---@return boolean
function poller.isAlive()
  if waits.any() then
    return true
  end
  referenceKeeper():unref()
  return uv.loop_alive()
end

---@return number
function poller.msUntilDue()
  referenceKeeper()
  uv.update_time()
  local ms = uv.backend_timeout()
  -- On Windows libuv has no descriptor to wait on, so it is asked every millisecond.
  return math.min(ms < 0 and math.huge or ms, descriptor < 0 and 1 or math.huge)
end

function poller.poll()
  local handle = referenceKeeper()
  budget.refill()
  waits.isPolling = true
  uv.run "nowait"
  waits.isPolling = false
  handle:unref()
end

--- Makes a handle that does not keep the loop alive, and that the state's end closes in time.
---@param kind string such as "tcp"
---@param ... any
---@return any handle, string? message
function poller.newHandle(kind, ...)
  exit.checkOpen()
  local handle, message = uv["new_" .. kind](...)
  if handle then
    uv.unref(handle)
    exit.renewGuard()
  end
  return handle, message
end

---@param handle any
local function closeIfOpen(handle)
  if not handle:is_closing() then
    handle:close()
  end
end

-- luv 1.44 frees a closing handle in its finalizer, while libuv still lists it, and then crashes.
-- So every handle is closed here, and libuv gets to finish with them all.
exit.add("release", function()
  uv.walk(function(handle)
    -- A program's own handle that is newer than the exit's guard is gone already.
    pcall(closeIfOpen, handle)
  end)
  uv.run()
end)

-- The step must also come before the finalizer of luv's loop.
exit.renewGuard()

polling.setPoller(poller --[[@as microtask.Poller]], descriptor)
return poller
