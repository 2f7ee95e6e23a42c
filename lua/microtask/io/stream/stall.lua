-- Telling a peer that reads slowly from one that has stopped. A write ends only when the system has
-- all of it, so the bytes that the peer has yet to acknowledge are looked at too.

local lowlevel = require "microtask.lowlevel"
local timers = require "microtask.io.backend.timers"

local MS_BETWEEN_LOOKS = 100

local stall = { MS_BETWEEN_LOOKS = MS_BETWEEN_LOOKS }

---@class microtask.Progress
---@field job microtask.WriterJob|false|nil the write that was waiting at the last look
---@field unacknowledged integer?

---@param seen microtask.Progress which it brings up to date
---@param writer microtask.Writer
---@return boolean hasMoved since the last look
function stall.hasMoved(seen, writer)
  local transport = writer.sink --[[@as microtask.Connected]]
  local job, unacknowledged = writer.current, transport:countUnacknowledged()
  local hasMoved = job ~= seen.job or unacknowledged ~= seen.unacknowledged
  seen.job, seen.unacknowledged = job, unacknowledged
  return hasMoved
end

--- Calls back, in a completion, once the peer has taken nothing for that long. Looks are counted
--- and not timed, so a blocked loop makes no peer seem slow.
---@param writer microtask.Writer
---@param ms integer
---@param isExcused fun(): boolean asked at each look; true starts the time again
---@param onStalled fun()
---@return microtask.RealTimer timer which keeps the loop alive until it is closed
function stall.watch(writer, ms, isExcused, onStalled)
  local timer, seen, stalledMs = timers.new(true), {}, 0
  local function look()
    local hasMoved = stall.hasMoved(seen, writer)
    stalledMs = (isExcused() or hasMoved) and 0 or stalledMs + MS_BETWEEN_LOOKS
    if stalledMs >= ms then
      return lowlevel.queueCompletion(onStalled)
    end
    timer:start(MS_BETWEEN_LOOKS, look)
  end
  look()
  return timer
end

return stall
