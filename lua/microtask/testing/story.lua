-- A run's choices in words, for the text of its failure and for its trace.

local observer = require("microtask.core").observer
local values = require "microtask.trace.values"

--- Of each stretch of natural choices, only this many from each end are listed.
local KEPT = 5

local HOW = {
  tie = ", in the same turn as the last",
  timer = ", just before a timer of that time",
  overdue = ", having been passed over 1,000 times",
}

---@class microtask.Story
---@field private lines string[]
---@field private naturals string[] the current stretch, without its middle
---@field private skipped integer
---@field private start number
local Story = {}
local storyMeta = { __index = Story }

---@param start number
---@return microtask.Story
function Story.new(start)
  local self = { lines = {}, naturals = {}, skipped = 0, start = start }
  return setmetatable(self, storyMeta)
end

---@private
function Story:endStretch()
  if self.skipped > 0 then
    table.insert(
      self.naturals,
      KEPT + 1,
      ("    (%d more in the natural order)"):format(self.skipped)
    )
  end
  table.move(self.naturals, 1, #self.naturals, #self.lines + 1, self.lines)
  self.naturals, self.skipped = {}, 0
end

---@private
---@param site string?
---@param isDeparture boolean
---@param text string
function Story:add(site, isDeparture, text)
  observer.tell("chose", text, site, isDeparture)
  local line = ("  %s %s: %s"):format(isDeparture and "*" or " ", site or "?", text)
  if isDeparture then
    self:endStretch()
    self.lines[#self.lines + 1] = line
    return
  elseif #self.naturals == 2 * KEPT then
    table.remove(self.naturals, KEPT + 1)
    self.skipped = self.skipped + 1
  end
  self.naturals[#self.naturals + 1] = line
end

---@param latency microtask.Latency
---@return string
local function nameOf(latency)
  return latency.label ~= nil and ('latency "%s"'):format(latency.label) or "a latency"
end

---@param latency microtask.Latency
function Story:holds(latency)
  local how = latency.isHeldLong and ", however many timers fire" or ""
  self:add(latency.site, true, nameOf(latency) .. " is held back for as long as it can be" .. how)
end

---@param latency microtask.Latency
---@param oldest microtask.Latency?
---@param now number
---@param how string?
function Story:settles(latency, oldest, now, how)
  local text = ("%s settles at %.14g ms%s"):format(
    nameOf(latency),
    now - self.start,
    HOW[how] or ""
  )
  if oldest and oldest ~= latency then
    text = ("%s, ahead of %s (%s)"):format(text, nameOf(oldest), oldest.site or "?")
  end
  self:add(latency.site, how ~= nil and how ~= "overdue", text)
end

---@param latency microtask.Latency
---@param now number
function Story:passes(latency, now)
  local text = "%s is passed over, and it is then %.14g ms"
  self:add(latency.site, true, text:format(nameOf(latency), now - self.start))
end

---@param position integer
---@param item any
---@param site string?
function Story:chooses(position, item, site)
  local shown = values.show(item)
  self:add(site, position > 1, ("choose gives item %d, %s"):format(position, shown))
end

---@param site string?
---@param traceback string of the call that is cancelled
function Story:cancels(site, traceback)
  local place = traceback:match "\n\t([^\n]-:%d+): in "
  self:add(
    site,
    true,
    "cancelAnywhere cancels its function" .. (place and ", which is at " .. place or "")
  )
end

---@return string
function Story:text()
  self:endStretch()
  return self.lines[1] and table.concat(self.lines, "\n") or "    (it made none)"
end

return Story
