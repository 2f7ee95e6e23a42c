-- Waiting for sockets of LuaSocket's: until one is ready or is closed, or the time is up.

local descriptors = require "microtask.io.backend.descriptors"
local errors = require "microtask.io.errors"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"

--- The system says nothing when a descriptor is closed, so whoever closes one calls these.
---@type table<integer, table<fun(isReady: boolean), true>>
local wakers = {}

local waiting = {}

---@param interests microtask.Interests
---@param wake fun(isReady: boolean)
---@param isListed true?
local function listWaker(interests, wake, isListed)
  for descriptor in pairs(interests) do
    local set = wakers[descriptor] or {}
    set[wake] = isListed
    lowlevel.setShared(wakers, descriptor, next(set) and set)
  end
end

--- Suspends, and raises the reason if it is cancelled.
---@param what string
---@param interests microtask.Interests
---@param ms number which may be `math.huge`
---@return boolean isReady or else the time is up
function waiting.forAny(what, interests, ms)
  return microtask.await(lowlevel.operation(what, function(resolve, reject)
    local release, timer, wake
    local function stop()
      release()
      microtask.clearTimeout(timer)
      listWaker(interests, wake, nil)
    end
    function wake(isReady)
      stop()
      resolve(isReady)
    end
    release = descriptors.watch(what, interests, function()
      wake(true)
    end, function(raised)
      reject(errors.fromRaised(what, raised))
      stop()
    end)
    -- The timeout is the program's own, so it may be virtual. But no peer pauses with a game.
    if ms < math.huge then
      timer = lowlevel.callOnProgramClock(microtask.setTimeout, wake, ms, false)
    end
    listWaker(interests, wake, true)
    return stop
  end))
end

---@param descriptor number
function waiting.noteClosed(descriptor)
  for wake in pairs(wakers[descriptor] or {}) do
    wake(true)
  end
end

-- A call that finds its socket ready does not suspend, so a fast peer could hold the loop for ever.
local LONGEST_TASK_MS = 5

--- Clean-up in a cancelled scope may still use a socket that is ready, however long its task is.
---@return microtask.Promise? turn what to await first, if the task has been long
function waiting.findTurn()
  local turn = microtask.isCancelled() and microtask.shield(microtask.yieldAfter, LONGEST_TASK_MS)
    or microtask.yieldAfter(LONGEST_TASK_MS)
  return turn:status() ~= "fulfilled" and turn or nil
end

return waiting
