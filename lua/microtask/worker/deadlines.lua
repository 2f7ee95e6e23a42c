-- Deadlines on the real clock. The loop's own timers may be virtual, or go with their realm, and a
-- thread's time is real.

local lowlevel = require "microtask.lowlevel"
local threads = require "microtask.worker.threads"

local deadlines = { TICK_MS = 25 }

---@type table<any, {tick: integer, action: function}>
local entries = {}
local tick, isTicking = 0, false

--- With no thread to be had for a clock, time passes at once. That is better than a hang.
local function keepTicking()
  if not isTicking and next(entries) then
    isTicking = true
    if not threads.tick(deadlines.TICK_MS) then
      lowlevel.queueCompletion(deadlines.onTick)
    end
  end
end

--- A key that has a deadline keeps it.
---@param key any
---@param ms integer
---@param action function
function deadlines.set(key, ms, action)
  -- A tick that is under way may be about to end.
  local ticks = ms // deadlines.TICK_MS + (isTicking and 1 or 0)
  entries[key] = entries[key] or { tick = tick + ticks, action = action }
  keepTicking()
end

---@param key any
function deadlines.clear(key)
  entries[key] = nil
end

function deadlines.onTick()
  tick, isTicking = tick + 1, false
  local overdue = {}
  for key, entry in pairs(entries) do
    overdue[key] = entry.tick <= tick and entry or nil
  end
  for key, entry in pairs(overdue) do
    if entries[key] == entry then
      entries[key] = nil
      entry.action()
    end
  end
  keepTicking()
end

return deadlines
