-- Telling a peer that reads slowly from one that has stopped. A write ends only when the system has
-- all of it, so the bytes that the peer has yet to acknowledge are looked at too.

require("microtask.lowlevel").hideFrames()

---@class microtask.Progress
---@field job microtask.WriterJob|false|nil the write that was waiting at the last look
---@field unacknowledged integer?

---@param seen microtask.Progress which it brings up to date
---@param writer microtask.Writer
---@return boolean hasMoved since the last look
return function(seen, writer)
  local transport = writer.sink --[[@as microtask.Connected]]
  local job, unacknowledged = writer.current, transport:countUnacknowledged()
  local hasMoved = job ~= seen.job or unacknowledged ~= seen.unacknowledged
  seen.job, seen.unacknowledged = job, unacknowledged
  return hasMoved
end
