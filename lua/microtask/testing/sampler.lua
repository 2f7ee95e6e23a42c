-- Random schedules. Most bugs need few departures, so most runs get one to three, at places that
-- are drawn beforehand from how many choices an earlier run made. Some runs are random throughout.

-- Holding back is the one departure that gets past a heartbeat, so it is drawn twice as often.
local KINDS = { "h", "h", "o", "t", "i", "c" }
local MAX_FIRST_HOLDS = 50
-- A long hold takes thousands of turns, so it is tried only once a plain one has been cut short,
-- and only until the long holds have taken this many.
local MAX_LONG_TURNS = 500000
local HOLD, LONG_HOLD = 1, 2

---@class microtask.Sampler
---@field private state integer
---@field private natural table<microtask.ChoiceKind, integer> the counts of the natural run
---@field private latest table<microtask.ChoiceKind, integer>
---@field private most table<microtask.ChoiceKind, integer>
---@field private rareWaits table<integer, integer> the most rare moments that a run has had
---@field private runs integer
---@field private longTurns integer
---@field private firstHold integer? the latency that the last run held alone, with a plain hold
---@field private toHoldLong integer? the one that the next run holds alone, with a long hold
---@field private hasHeldAllLong boolean?
---@field hasCutShort boolean? some run has, so there are schedules that no listing offers
local Sampler = {}
local samplerMeta = { __index = Sampler }

---@param seed integer
---@return microtask.Sampler
function Sampler.new(seed)
  local self = { state = seed, most = {}, rareWaits = { [1] = 2, [3] = 2 }, runs = 0 }
  self.longTurns = 0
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

---@param run microtask.Run that has ended
function Sampler:learn(run)
  local counts = run.counts
  self.hasCutShort, self.longTurns =
    self.hasCutShort or run.hasCutShort, self.longTurns + run.longTurns
  self.toHoldLong, self.firstHold = run.hasCutShort and self.firstHold or nil, nil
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

---@param held integer
---@param hold integer
---@return microtask.Strategy
local function holdOnly(held, hold)
  return function(kind, index)
    return kind == "h" and index == held and hold or 0
  end
end

--- Some timeouts are longer than any one latency.
---@type microtask.Strategy
local function holdFirstOnesLong(kind, index)
  return kind == "h" and index <= MAX_FIRST_HOLDS and LONG_HOLD or 0
end

---@return microtask.Strategy
function Sampler:nextStrategy()
  local firstHolds = math.min(self.natural.h, MAX_FIRST_HOLDS)
  local mayHoldLong = self.hasCutShort and self.longTurns < MAX_LONG_TURNS
  if mayHoldLong and self.toHoldLong then
    return holdOnly(self.toHoldLong, LONG_HOLD)
  elseif mayHoldLong and not self.hasHeldAllLong and self.runs >= firstHolds then
    self.hasHeldAllLong = true
    return holdFirstOnesLong
  end
  self.runs = self.runs + 1
  if self.runs <= firstHolds then
    self.firstHold = self.runs
    return holdOnly(self.runs, HOLD)
  end
  local places, isReleased = self:drawPlaces(), self:newRelease()
  local isWild = self:draw(8) == 1
  local hold = mayHoldLong and self:draw(2) == 1 and LONG_HOLD or HOLD
  return function(kind, index, count, detail)
    if isWild and kind ~= "c" and kind ~= "h" and kind ~= "w" then
      return self:draw(count) - 1
    end
    local departs
    if kind == "w" then
      departs = isReleased(detail)
    else
      departs = places[kind][index]
    end
    if not departs then
      return 0
    end
    local option = self:draw(count - 1)
    return kind == "h" and hold or option
  end
end

return Sampler
