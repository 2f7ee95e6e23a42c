-- Timers on the real clock, since the system does not know of virtual time.

local handles = require "microtask.io.backend.handles"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"

local uv = handles.uv

---@class microtask.RealTimer
---@field private handle any
local Timer = {}
local timerMeta = { __index = Timer }

--- Replaces any earlier start.
---@param ms integer
---@param callback fun() called from the poller
function Timer:start(ms, callback)
  uv.update_time()
  self.handle:start(ms, 0, callback)
end

function Timer:stop()
  self.handle:stop()
end

function Timer:close()
  handles.close(self.handle)
end

timerMeta.__close = Timer.close

local timers = {}

---@param keepsLoopAlive? boolean while it is started
---@return microtask.RealTimer
function timers.new(keepsLoopAlive)
  local handle = handles.new "timer"
  if keepsLoopAlive then
    handle:ref()
  end
  return setmetatable({ handle = handle }, timerMeta)
end

---@return number ms
function timers.now()
  return uv.hrtime() / 1e6
end

---@param what string what is being waited for
---@param ms integer
---@return microtask.Promise
function timers.sleep(what, ms)
  return microtask.cancellable(function(resolve)
    local timer, wait = timers.new(), { what = what, site = lowlevel.callSite() }
    local function stop()
      timer:close()
      lowlevel.endWait(wait)
    end
    lowlevel.beginWait(wait)
    timer:start(ms, function()
      stop()
      lowlevel.queueCompletion(resolve)
    end)
    return stop
  end)
end

return timers
