-- Fairness. A loop whose reads and writes never have to wait would keep every other task from its
-- turn. So each such call spends from one budget, and the call that uses it up waits for a turn.

local CALLS_PER_TURN = 64

local left = CALLS_PER_TURN

local budget = {}

---@param calls? integer how many this one counts as
---@return boolean isSpent the caller must give its result in a later turn
function budget.spend(calls)
  left = left - (calls or 1)
  if left > 0 then
    return false
  end
  left = CALLS_PER_TURN
  return true
end

--- The poller calls this on each turn.
function budget.refill()
  left = CALLS_PER_TURN
end

return budget
