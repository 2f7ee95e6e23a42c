-- The latencies that are pending in a run, oldest first.

local Fifo = require "microtask.base.fifo"

---@class microtask.Latency: microtask.FifoEntry
---@field label any
---@field site string? known only while a run is being explained
---@field deadline number
---@field turn integer the first in whose I/O phase it could settle
---@field start number
---@field isHeld boolean
---@field isHeldLong boolean even beside a heartbeat
---@field resolve function

---@class microtask.Latencies
---@field oldest microtask.Latency?
---@field count integer
---@field private line microtask.Fifo
---@field private now number
---@field private dueCount integer how many have reached their deadlines
---@field private unheldCount integer
---@field private boundedCount integer how many have a deadline at all
local Latencies = {}
local latenciesMeta = { __index = Latencies }

---@param now number
---@return microtask.Latencies
function Latencies.new(now)
  return setmetatable(
    { line = Fifo.new(), count = 0, dueCount = 0, unheldCount = 0, boundedCount = 0, now = now },
    latenciesMeta
  )
end

---@param entry microtask.FifoEntry
---@return microtask.Latency? newer
function Latencies:after(entry)
  return entry.next ~= self.line and entry.next --[[@as microtask.Latency]] or nil
end

---@private
---@param latency microtask.Latency
---@param change integer
function Latencies:tally(latency, change)
  self.count, self.oldest = self.line.count, self:after(self.line)
  self.dueCount = self.dueCount + (latency.deadline <= self.now and change or 0)
  self.unheldCount = self.unheldCount + (latency.isHeld and 0 or change)
  self.boundedCount = self.boundedCount + (latency.deadline < math.huge and change or 0)
end

---@param latency microtask.Latency
function Latencies:add(latency)
  self.line:push(latency)
  self:tally(latency, 1)
end

---@param latency microtask.Latency
function Latencies:remove(latency)
  if self.line:remove(latency) then
    self:tally(latency, -1)
  end
end

---@param position integer from 1
---@param skipped microtask.Latency? is not counted
---@return microtask.Latency?
function Latencies:at(position, skipped)
  local latency = self.oldest
  while latency and (position > 1 or latency == skipped) do
    position, latency = position - (latency == skipped and 0 or 1), self:after(latency)
  end
  return latency
end

---@return microtask.Latency?
function Latencies:firstUnheld()
  local latency = self.unheldCount > 0 and self.oldest or nil
  while latency and latency.isHeld do
    latency = self:after(latency)
  end
  return latency
end

---@param turn integer
---@return integer count of those that could settle in that turn
function Latencies:countBy(turn)
  local count, latency = self.count, self.line.previous ---@type integer, any
  while count > 0 and latency.turn > turn do
    count, latency = count - 1, latency.previous
  end
  return count
end

---@return boolean
function Latencies:areAllHeld()
  return self.unheldCount == 0
end

---@param time number which may be `math.huge`
---@return boolean canPass no latency is due now, and time has somewhere to stop
function Latencies:canAdvance(time)
  return self.dueCount == 0 and (time < math.huge or self.boundedCount > 0)
end

--- Moves time on, but no further than the first deadline.
---@param time number
---@return number reached
function Latencies:advance(time)
  local latency, dueCount = self.oldest, 0
  while latency do
    if latency.deadline < time then
      time, dueCount = latency.deadline, 0
    end
    dueCount, latency = dueCount + (latency.deadline == time and 1 or 0), self:after(latency)
  end
  self.now, self.dueCount = time, dueCount
  return time
end

return Latencies
