-- Closing a socket without losing what was written to it.
--
-- A write is done once the system has the bytes. But input that reaches a closed socket, or is
-- unread when it closes, makes the system reset the connection and drop the bytes that it still
-- holds. So the socket stays open, and discards its input, until the peer has them or a time has
-- passed.

local handles = require "microtask.io.backend.handles"
local posix = require "microtask.io.posix"
local timers = require "microtask.io.backend.timers"

local MAX_STALLED_MS, MAX_STALLED_MS_AT_EXIT, MAX_TOTAL_MS = 5000, 2000, 30000
local MAX_MS_BETWEEN_LOOKS = 100

local function ignore() end

--- No event says that bytes have been acknowledged, so they are counted from time to time.
---@param maxStalledMs number
---@return fun(left: integer): integer? gives the time until the next look, or nil if there is none
local function newPacer(maxStalledMs)
  local start = timers.now()
  local delayMs, fewest, progressTime = 1, math.huge, start
  return function(left)
    local now = timers.now()
    if left < fewest then
      fewest, progressTime = left, now
    end
    delayMs = math.min(2 * delayMs, MAX_MS_BETWEEN_LOOKS)
    local isOver = left == 0 or now - progressTime > maxStalledMs or now - start > MAX_TOTAL_MS
    return not isOver and delayMs or nil
  end
end

---@param handle any
---@param descriptor integer
local function waitForPeer(handle, descriptor)
  local timer, pace = timers.new(true), newPacer(MAX_STALLED_MS)
  local function finish()
    timer:close()
    posix.discardInput(descriptor)
    handles.close(handle)
  end
  local function look()
    local delayMs = pace((posix.countOutput(descriptor)))
    if not delayMs then
      return finish()
    end
    timer:start(delayMs, look)
  end
  local function discard(_, chunk)
    return chunk or finish()
  end
  handles.guard(handle:shutdown(ignore))
  handle:read_stop()
  if not handle:read_start(discard) then
    return finish()
  end
  timer:start(1, look)
end

--- A socket that is in the middle of a write has nothing whole to deliver.
---@param handle any
---@return integer? descriptor
local function findDelivering(handle)
  local isIdle = not handle:is_closing()
    and handle:get_type() == "tcp"
    and handle:get_write_queue_size() == 0
  return isIdle and handle:fileno() or nil
end

--- The loop will not turn again, so here all the sockets wait together, and block.
local function lingerAtExit()
  local descriptors, pace = {}, newPacer(MAX_STALLED_MS_AT_EXIT)
  handles.uv.walk(function(handle)
    -- A program's own handle may be gone already.
    local isThere, descriptor = pcall(findDelivering, handle)
    descriptors[#descriptors + 1] = isThere and descriptor or nil
  end)
  repeat
    local left = 0
    for send in pairs(handles.sendsAtExit) do
      left = left + send()
    end
    for _, descriptor in ipairs(descriptors) do
      left = left
        + (posix.discardInput(descriptor) and 0 or select(2, posix.countOutput(descriptor)))
    end
    local delayMs = pace(left)
    handles.uv.sleep(delayMs or 0)
  until not delayMs
end

handles.releasesAtExit[lingerAtExit] = true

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
