-- luv as the loop's poller, and the list of our own I/O that is waiting on it.

require "microtask.claim"()
local modules = require("microtask.core").modules
local polling = require("microtask.core").polling

if modules.shared.poller then
  return modules.shared.poller
end

local uv = require "luv"

local rootScope = polling.rootScope

-- luv closes its loop when the table that it first gave out is collected, and busted forgets
-- modules between files. So that table is kept, and is what `require` gives from now on.
function package.preload.luv()
  return uv
end

--- Something that keeps the loop alive, and that `inspect` lists.
---@class microtask.Wait
---@field what string such as "read 127.0.0.1:80"
---@field site string? the "file:line" that opened or started it

--- Each wait, and the root scope that it belongs to, or else true.
---@type table<microtask.Wait, microtask.CancelScope|true>
local waits = {}
local waitCount = 0

local poller = { uv = uv }

---@param wait microtask.Wait
function poller.beginWait(wait)
  waitCount = waitCount + (waits[wait] and 0 or 1)
  waits[wait] = rootScope() or true
end

---@param wait microtask.Wait
function poller.endWait(wait)
  if waits[wait] then
    waits[wait], waitCount = nil, waitCount - 1
  end
end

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
  if waitCount > 0 then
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
  return ms < 0 and math.huge or ms
end

function poller.poll()
  local handle = referenceKeeper()
  uv.run "nowait"
  handle:unref()
end

---@param list microtask.Waiting[]
---@param root microtask.CancelScope?
function poller.inspect(list, root)
  for wait, owner in pairs(waits) do
    if not root or owner == root then
      local traceback = ("stack traceback:\n\t%s: %s"):format(wait.site or "?", wait.what)
      list[#list + 1] = { kind = "io", traceback = traceback }
    end
  end
end

polling.setPoller(poller --[[@as microtask.Poller]], uv.backend_fd())
modules.shared.poller = poller
return poller
