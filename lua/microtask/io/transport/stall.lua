-- Telling a peer that is slow from one that has stopped. No event says that a peer has taken some
-- bytes, so its progress is looked at from time to time. The looks are counted and not timed, so a
-- loop that was blocked makes no peer seem slow.

local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"

---@class microtask.Stall
---@field private limitMs number
---@field private stalledMs number
---@field private first any the progress at the last look
---@field private second any
local Stall = { MS_BETWEEN_LOOKS = 100 }
local stallMeta = { __index = Stall }

---@param limitMs number
---@return microtask.Stall
function Stall.new(limitMs)
  return setmetatable({ limitMs = limitMs, stalledMs = 0 }, stallMeta)
end

---@param elapsedMs number since the last look
---@param first any with `second`, what changes when the peer makes progress
---@param second? any
---@return boolean hasStalled they have been the same for the whole limit
function Stall:look(elapsedMs, first, second)
  if first == self.first and second == self.second then
    self.stalledMs = self.stalledMs + elapsedMs
  else
    self.first, self.second, self.stalledMs = first, second, 0
  end
  return self.stalledMs >= self.limitMs
end

--- Awaits until the peer has stalled.
---@param limitMs number
---@param measure fun(): any, any gives its progress, as for `look`
function Stall.wait(limitMs, measure)
  local stall = Stall.new(limitMs)
  while not stall:look(Stall.MS_BETWEEN_LOOKS, measure()) do
    microtask.await(lowlevel.realClock:sleep(Stall.MS_BETWEEN_LOOKS))
  end
end

return Stall
