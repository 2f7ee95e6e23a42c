-- luv as the loop's poller.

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
  uv.run "nowait"
  handle:unref()
end

--- luv 1.44 crashes as the state closes if a handle has been closed and its loop has not turned
--- since. The program's other handles are closed first, so that no callback of theirs runs.
function poller.finishClosing()
  local open, isAnyClosing = {}, false
  uv.walk(function(handle)
    isAnyClosing = isAnyClosing or handle:is_closing()
    open[#open + 1] = not handle:is_closing() and handle:has_ref() and handle or nil
  end)
  if isAnyClosing then
    for _, handle in ipairs(open) do
      handle:close()
    end
    uv.run "nowait"
  end
end

polling.setPoller(poller --[[@as microtask.Poller]], descriptor)
return poller
