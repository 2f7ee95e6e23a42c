-- A first in, first out queue of tables, which any of them can leave in constant time. The entries
-- are linked in a ring through the queue itself, by their fields `previous` and `next`.

---@class microtask.FifoEntry
---@field previous microtask.FifoEntry?
---@field next microtask.FifoEntry?
---@field [string] any

---@class microtask.Fifo: microtask.FifoEntry
---@field count integer
local Fifo = {}
local fifoMeta = { __index = Fifo }

---@return microtask.Fifo
function Fifo.new()
  local self = setmetatable({ count = 0 }, fifoMeta)
  self.previous, self.next = self, self
  return self
end

---@param entry table which is in no queue
function Fifo:push(entry)
  local newest = self.previous
  entry.previous, entry.next = newest, self
  newest.next, self.previous, self.count = entry, entry, self.count + 1
end

---@param entry table
---@return boolean wasThere false if it has left already
function Fifo:remove(entry)
  local previous, following = entry.previous, entry.next
  if not previous then
    return false
  end
  previous.next, following.previous, self.count = following, previous, self.count - 1
  entry.previous, entry.next = nil, nil
  return true
end

---@return any oldest nil if it is empty
function Fifo:take()
  local oldest = self.next
  if oldest ~= self then
    self:remove(oldest --[[@as table]])
    return oldest
  end
end

return Fifo
