-- Going through every schedule, those with the fewest departures first. Each run offers the
-- schedules that add one departure after its last, so none comes twice.

-- With more runs than this on offer, the newest goes first. That keeps memory flat.
local MAX_BREADTH = 200

local NAMES = { c = "a job or task", h = "a latency", i = "a choose", o = "an order", t = "a tie" }
local WIDTH = 3

--- A run, and which of the schedules that it offers is next.
---@class microtask.Offer
---@field trail any[] the kind, the count and the label of each of its choices
---@field options table<integer, integer> its departures, by position among its choices
---@field position integer
---@field option integer

---@class microtask.Systematic
---@field mismatch string? how a run differed from the one that it repeats
---@field private budget integer
---@field private known integer how many schedules are known to exist
---@field private offers table<integer, microtask.Offer>
---@field private first integer
---@field private last integer
---@field private current microtask.Offer?
---@field private parent microtask.Offer?
local Systematic = {}
local systematicMeta = { __index = Systematic }

---@param budget integer
---@return microtask.Systematic
function Systematic.new(budget)
  return setmetatable(
    { budget = budget, known = 1, offers = {}, first = 1, last = 0 },
    systematicMeta
  )
end

--- Holding back is only a shorthand for other departures, and so adds no schedule.
---@param offer microtask.Offer
---@return boolean hasMore
local function moveOn(offer)
  local trail, position, option = offer.trail, offer.position, offer.option + 1
  while
    trail[position * WIDTH + 1]
    and (option >= trail[position * WIDTH + 2] or trail[position * WIDTH + 1] == "h")
  do
    position, option = position + 1, 1
  end
  offer.position, offer.option = position, option
  return trail[position * WIDTH + 1] ~= nil
end

---@param trail any[]
---@param at integer
---@return string
local function describe(trail, at)
  local kind, count, label = table.unpack(trail, at + 1, at + WIDTH)
  if not kind then
    return "the end"
  end
  return NAMES[kind]
    .. (
      kind == "h" and (label and (" %q"):format(label) or "") or (" with %d options"):format(count)
    )
end

---@private
---@param at integer
function Systematic:noteMismatch(at)
  local was, is = describe(assert(self.parent).trail, at), describe(assert(self.current).trail, at)
  self.mismatch = self.mismatch or ("it came to %s, where it had come to %s"):format(is, was)
end

--- Once there are known to be too many, only the single departures are finished.
---@private
---@return microtask.Offer?
function Systematic:takeOffer()
  while self.first <= self.last and (self.known <= self.budget or self.first == 1) do
    local key = self.last - self.first < MAX_BREADTH and self.first or self.last
    if moveOn(self.offers[key]) then
      return self.offers[key]
    end
    self.offers[key] = nil
    if key == self.first then
      self.first = key + 1
    else
      self.last = key - 1
    end
  end
end

---@return microtask.Strategy? strategy nil if there is no more to do here
function Systematic:nextStrategy()
  local parent, options, trail, at = self.current and self:takeOffer(), {}, {}, 0
  if self.current and not parent then
    return nil
  end
  local sharedUntil = parent and parent.position * WIDTH or -1
  if parent then
    for position, option in pairs(parent.options) do
      options[position] = option
    end
    options[parent.position] = parent.option
  end
  local position = parent and parent.position + 1 or 0
  self.parent, self.current =
    parent, { trail = trail, options = options, position = position, option = 0 }
  local expected = parent and parent.trail or trail
  return function(kind, _, count, detail)
    local label = kind == "h" and detail or false
    trail[at + 1], trail[at + 2], trail[at + 3] = kind, count, label
    if
      at <= sharedUntil
      and (expected[at + 1] ~= kind or expected[at + 2] ~= count or expected[at + 3] ~= label)
    then
      self:noteMismatch(at)
    end
    at = at + WIDTH
    return not self.mismatch and options[at // WIDTH - 1] or 0
  end
end

--- Takes note of what the last run offers.
function Systematic:endRun()
  local offer = assert(self.current)
  local trail, before = offer.trail, self.known
  if #trail < offer.position * WIDTH then
    self:noteMismatch(#trail)
  end
  for at = offer.position * WIDTH, #trail - 1, WIDTH do
    self.known = self.known + (trail[at + 1] == "h" and 0 or trail[at + 2] - 1)
  end
  if self.known > before and (before <= self.budget or not self.parent) then
    self.last = self.last + 1
    self.offers[self.last] = offer
  end
end

---@return integer count of the schedules that are known to exist
function Systematic:countKnown()
  return self.known
end

return Systematic
