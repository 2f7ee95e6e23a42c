-- A first come, first served line that anyone can leave in constant time.

---@class (private) microtask.Waiter
---@field previous microtask.Waiter?
---@field next microtask.Waiter?
---@field [string] any

--- The list is the head of a ring of waiters.
---@alias microtask.Waitlist microtask.Waiter

local waitlist = {}

---@return microtask.Waitlist
function waitlist.new()
  local list = {}
  list.previous, list.next = list, list
  return list
end

---@param list microtask.Waitlist
---@param waiter microtask.Waiter
---@return fun() leave
function waitlist.join(list, waiter)
  waiter.previous, waiter.next = list.previous, list
  list.previous.next, list.previous = waiter, waiter
  return function()
    waitlist.leave(waiter)
  end
end

--- Does nothing if the waiter has left already.
---@param waiter microtask.Waiter
function waitlist.leave(waiter)
  local previous, following = waiter.previous, waiter.next
  if previous and following then
    previous.next, following.previous = following, previous
    waiter.previous, waiter.next = nil, nil
  end
end

---@param list microtask.Waitlist
---@return microtask.Waiter? oldest
function waitlist.take(list)
  local waiter = list.next
  if waiter and waiter ~= list then
    waitlist.leave(waiter)
    return waiter
  end
end

return waitlist
