-- Closing a socket without losing what was written to it.
--
-- A write is done once the system has the bytes. But input that reaches a closed socket, or is
-- unread when it closes, makes the system reset the connection and drop the bytes that it still
-- holds. So the socket stays open, and discards its input, until the peer has them or has stalled.

local Stall = require "microtask.io.transport.stall"
local errors = require "microtask.io.errors"
local handles = require "microtask.io.backend.handles"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local posix = require "microtask.io.posix"

local MAX_STALLED_MS, MAX_STALLED_MS_AT_EXIT, MAX_TOTAL_MS = 5000, 2000, 30000

--- The sockets that have been closed, and are still delivering.
---@type table<microtask.Socket, true>
local lingering = {}

---@param socket microtask.Socket
local function sendLastBytes(socket)
  local count, failure = socket:tryWrite(socket.lastBytes)
  if failure or count == #socket.lastBytes then
    socket.lastBytes = nil
  else
    socket.lastBytes = socket.lastBytes:sub(count + 1)
  end
end

--- Once the peer's input has ended, nothing can cause a reset. And the bytes of a Unix socket are
--- with the peer as soon as they are written.
---@param socket microtask.Socket
---@return integer unacknowledged bytes that a reset could still destroy
---@return boolean expectsReset because some are unsent, or the peer is talking
local function countUnsafeBytes(socket)
  local descriptor = socket.handle:fileno()
  local hasEnded, discarded = posix.discardInput(descriptor)
  if hasEnded or socket.peer.path then
    return 0, false
  end
  local unacknowledged, unsent = posix.countOutput(descriptor)
  return unacknowledged, unsent > 0 or unacknowledged > 0 and discarded > 0
end

---@param socket microtask.Socket
---@return integer left how many bytes the peer has yet to take
local function advance(socket)
  if socket.lastBytes then
    sendLastBytes(socket)
  end
  return countUnsafeBytes(socket) + #(socket.lastBytes or "")
end

--- No event says that bytes have been acknowledged, so they are counted from time to time.
---@param sockets table<microtask.Socket, true>
---@param maxStalledMs number
---@param sleep fun(ms: integer)
local function waitForPeers(sockets, maxStalledMs, sleep)
  local stall, delayMs, totalMs = Stall.new(maxStalledMs), 1, 0
  while next(sockets) and totalMs < MAX_TOTAL_MS do
    sleep(delayMs)
    local left = 0
    for socket in pairs(sockets) do
      left = left + advance(socket)
    end
    if left == 0 or stall:look(delayMs, left) then
      return
    end
    delayMs, totalMs = math.min(2 * delayMs, Stall.MS_BETWEEN_LOOKS), totalMs + delayMs
  end
end

---@param ms integer
local function awaitSleep(ms)
  microtask.await(lowlevel.realClock:sleep(ms))
end

---@param socket microtask.Socket
local function deliver(socket)
  local handle = socket.handle
  if not socket.lastBytes then
    handle:shutdown(errors.ignore)
  end
  -- The peer may have to finish a long write of its own before it reads.
  handle:read_stop()
  handle:read_start(errors.ignore)
  waitForPeers({ [socket] = true }, MAX_STALLED_MS, awaitSleep)
end

--- Owning the wait is what makes `dump` list it, and the command allow time for it.
---@param socket microtask.Socket
local function linger(socket)
  local wait = lowlevel.own(
    {},
    errors.ignore,
    { what = "close " .. socket.name, endsWith = "state" }
  )
  lingering[socket] = true
  pcall(deliver, socket)
  lingering[socket] = nil
  handles.close(socket.handle)
  lowlevel.close(wait)
end

-- The loop will not turn again, so here all the sockets wait together, and block.
lowlevel.atExit("deliver", function()
  waitForPeers(lingering, MAX_STALLED_MS_AT_EXIT, handles.uv.sleep)
end)

--- Bytes that have been sent to a silent peer are safe, so most sockets still close at once.
---@param socket microtask.Socket
return function(socket)
  if socket.lastBytes then
    sendLastBytes(socket)
  end
  local _, expectsReset = countUnsafeBytes(socket)
  if expectsReset or socket.lastBytes then
    microtask.spawn(linger, socket)
  else
    handles.close(socket.handle)
  end
end
