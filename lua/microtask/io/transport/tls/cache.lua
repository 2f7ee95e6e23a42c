-- The few values that were used last. Its owner hears of each one that leaves, and so can free at
-- once what OpenSSL has behind it, which the collector does not see.

local newFifo = require("microtask.lowlevel").newFifo

---@class microtask.Cache
---@field private capacity integer
---@field private onLeave fun(value: any)?
---@field private entries table<any, {key: any, value: any}>
---@field private byUse microtask.Fifo of the entries, the one that was used last at its end
local Cache = {}
local cacheMeta = { __index = Cache }

---@param capacity integer
---@param onLeave? fun(value: any)
---@return microtask.Cache
function Cache.new(capacity, onLeave)
  local self = { capacity = capacity, onLeave = onLeave, entries = {}, byUse = newFifo() }
  return setmetatable(self, cacheMeta)
end

---@param key any
---@return any value
function Cache:get(key)
  local entry = self.entries[key]
  if entry then
    self.byUse:remove(entry)
    self.byUse:push(entry)
    return entry.value
  end
end

---@param key any
---@param value any in the place of any that the key has
function Cache:put(key, value)
  local entry = { key = key, value = value, previous = false, next = false }
  local leaving = self.entries[key] or self.byUse.count == self.capacity and self.byUse:take()
  if leaving then
    self.byUse:remove(leaving)
    self.entries[leaving.key] = nil
    if self.onLeave then
      self.onLeave(leaving.value)
    end
  end
  self.entries[key] = entry
  self.byUse:push(entry)
end

return Cache
