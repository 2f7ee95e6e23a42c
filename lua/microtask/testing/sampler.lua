-- Random schedules. Most bugs need few departures, so most runs get one to three, at places that
-- are drawn beforehand from how many choices an earlier run made. Some runs are random throughout.

require "microtask.base.claim"()

-- Holding back is the one departure that gets past a heartbeat, so it is drawn twice as often.
local KINDS = { "h", "h", "o", "t", "i", "c" }
local MAX_FIRST_HOLDS = 50

---@class microtask.Sampler
---@field private state integer
---@field private natural table<microtask.ChoiceKind, integer> the counts of the natural run
---@field private latest table<microtask.ChoiceKind, integer>
---@field private most table<microtask.ChoiceKind, integer>
---@field private rareWaits table<integer, integer> the most rare moments that a run has had
---@field private runs integer
local Sampler = {}
local samplerMeta = { __index = Sampler }

---@param seed integer
---@return microtask.Sampler
function Sampler.new(seed)
  local self = { state = seed, most = {}, rareWaits = { [1] = 2, [3] = 2 }, runs = 0 }
  return setmetatable(self, samplerMeta)
end

--- SplitMix64, since the test has `math.random` to itself.
---@private
---@param count integer
---@return integer number from 1 to `count`
function Sampler:draw(count)
  self.state = self.state + 0x9E3779B97F4A7C15
  local bits = (self.state ~ self.state >> 30) * 0xBF58476D1CE4E5B9
  bits = (bits ~ bits >> 27) * 0x94D049BB133111EB
  return ((bits ~ bits >> 31) >> 1) % count + 1
end

---@param counts table<microtask.ChoiceKind, integer> of a run that has ended
function Sampler:learn(counts)
  self.natural, self.latest = self.natural or counts, counts
  for kind, count in pairs(counts) do
    self.most[kind] = math.max(self.most[kind] or 0, count)
  end
end

---@private
---@return table<microtask.ChoiceKind, table<integer, true>> places
function Sampler:drawPlaces()
  local places, kinds = { c = {}, h = {}, i = {}, o = {}, t = {} }, {}
  for _, kind in ipairs(KINDS) do
    kinds[#kinds + 1] = self.most[kind] > 0 and kind or nil
  end
  repeat
    local kind = kinds[self:draw(#kinds)]
    local count = (self:draw(2) == 1 and self.natural or self.latest)[kind]
    places[kind][self:draw(count > 0 and count or self.most[kind])] = true
  until self:draw(5) <= 2
  return places
end

--- Says when a latency that is held back goes after all. Among a thousand beats of a heartbeat, the
--- moments that matter are the rare ones: those of timers that have fired once, or three times. In
--- five runs of eight it goes at one such moment, in one at any moment, and in two never.
---@private
---@return fun(timerRepeats: integer): boolean
function Sampler:newRelease()
  local eighth, maxRepeats = self:draw(8), self:draw(4) == 1 and 3 or 1
  local goesAtRareMoment, goesByChance = eighth <= 5, eighth == 6
  local oneIn, place, count = 1 << self:draw(9), self:draw(self.rareWaits[maxRepeats]), 0
  return function(timerRepeats)
    local isRare = timerRepeats <= maxRepeats
    count = count + (isRare and 1 or 0)
    self.rareWaits[maxRepeats] = math.max(self.rareWaits[maxRepeats], count)
    return goesAtRareMoment and isRare and count == place or goesByChance and self:draw(oneIn) == 1
  end
end

---@return microtask.Strategy
function Sampler:nextStrategy()
  self.runs = self.runs + 1
  local held = self.runs
  if held <= math.min(self.natural.h, MAX_FIRST_HOLDS) then
    return function(kind, index)
      return kind == "h" and index == held and 1 or 0
    end
  end
  local places, isReleased = self:drawPlaces(), self:newRelease()
  local isWild = self:draw(8) == 1
  return function(kind, index, count, detail)
    if isWild and kind ~= "c" and kind ~= "h" and kind ~= "w" then
      return self:draw(count) - 1
    end
    local departs = kind == "w" and isReleased(detail) or kind ~= "w" and places[kind][index]
    return departs and self:draw(count - 1) or 0
  end
end

return Sampler
