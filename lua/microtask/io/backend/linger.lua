-- Closing a socket without losing what was written to it.
--
-- A write is done once the system has the bytes. But input that reaches a closed socket, or is
-- unread when it closes, makes the system reset the connection and drop the bytes that it still
-- holds. So the socket stays open, and discards its input, until the peer has them or a time has
-- passed.

require("microtask.lowlevel").hideFrames()
local handles = require "microtask.io.backend.handles"
local posix = require "microtask.io.posix"
local timers = require "microtask.io.backend.timers"

local MAX_STALLED_MS, MAX_TOTAL_MS = 5000, 30000
local MAX_MS_BETWEEN_LOOKS = 100

local function ignore() end

--- No event says that bytes have been acknowledged, so they are counted from time to time.
---@param handle any
---@param descriptor integer
local function waitForPeer(handle, descriptor)
  local timer, start = timers.new(true), timers.now()
  local delayMs, fewest, progressTime = 1, math.huge, start
  local function finish()
    timer:close()
    posix.discardInput(descriptor)
    handles.close(handle)
  end
  local function look()
    local left, now = posix.countOutput(descriptor), timers.now()
    if left < fewest then
      fewest, progressTime = left, now
    end
    if left == 0 or now - progressTime > MAX_STALLED_MS or now - start > MAX_TOTAL_MS then
      return finish()
    end
    delayMs = math.min(2 * delayMs, MAX_MS_BETWEEN_LOOKS)
    timer:start(delayMs, look)
  end
  handles.guard(handle:shutdown(ignore))
  handle:read_stop()
  if not handle:read_start(function(_, chunk)
    return chunk or finish()
  end) then
    return finish()
  end
  timer:start(delayMs, look)
end

--- Bytes that have been sent to a silent peer are safe, so most sockets still close at once. So
--- does a Unix socket, whose bytes are with the peer as soon as they are written.
---@param handle any
return function(handle)
  local descriptor = handle:fileno()
  local hasEnded, discarded = posix.discardInput(descriptor)
  if not hasEnded and handle:get_type() == "tcp" then
    local unacknowledged, unsent = posix.countOutput(descriptor)
    if unsent > 0 or unacknowledged > 0 and discarded > 0 then
      return waitForPeer(handle, descriptor)
    end
  end
  handles.close(handle)
end
