-- The few values that were used last. Its owner hears of each one that leaves, and so can free at
-- once what OpenSSL has behind it, which the collector does not see.

---@class microtask.Cache
---@field private capacity integer
---@field private onLeave fun(value: any)?
---@field private values table
---@field private uses table<any, integer> when each key was last used
---@field private count integer
---@field private clock integer
local Cache = {}
local cacheMeta = { __index = Cache }

---@param capacity integer
---@param onLeave? fun(value: any)
---@return microtask.Cache
function Cache.new(capacity, onLeave)
  return setmetatable(
    { capacity = capacity, onLeave = onLeave, values = {}, uses = {}, count = 0, clock = 0 },
    cacheMeta
  )
end

---@param key any
---@return any value
function Cache:get(key)
  local value = self.values[key]
  if value then
    self.clock = self.clock + 1
    self.uses[key] = self.clock
  end
  return value
end

---@private
---@return any key
function Cache:findOldest()
  local oldest, earliest = nil, math.huge
  for key, use in pairs(self.uses) do
    if use < earliest then
      oldest, earliest = key, use
    end
  end
  return oldest
end

---@private
---@param key any
function Cache:remove(key)
  local value = self.values[key]
  self.values[key], self.uses[key], self.count = nil, nil, self.count - 1
  return self.onLeave and self.onLeave(value)
end

---@param key any
---@param value any in the place of any that the key has
function Cache:put(key, value)
  if self.values[key] then
    self:remove(key)
  elseif self.count == self.capacity then
    self:remove(self:findOldest())
  end
  self.clock, self.count = self.clock + 1, self.count + 1
  self.values[key], self.uses[key] = value, self.clock
end

return Cache
