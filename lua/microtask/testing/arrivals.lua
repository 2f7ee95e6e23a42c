-- The I/O phase of a run: which latencies settle in it, and whether time passes first.

local steering = require("microtask.core").steering

--- A latency or a timer that has been passed over in this many turns goes next.
local MAX_PASSES = 1000
--- Long holds may add this many turns to a run: three default latencies beside a heartbeat of 1 ms.
local MAX_LONG_TURNS = 200000

---@param run microtask.Run
---@param latency microtask.Latency
---@param how string?
local function settle(run, latency, how)
  if run.story then
    run.story:settles(latency, run.latencies.oldest, run.now, how)
  end
  run.latencies:remove(latency)
  steering.complete(latency.resolve)
  run:runQueued()
end

--- Each latency that was pending as the phase began may settle in it too.
---@param run microtask.Run
---@param how string
local function offerTies(run, how)
  local latencies = run.latencies
  while not run.failure do
    local kind = latencies:areAllHeld() and "w" or "t"
    local option = run:pick(kind, latencies:countBy(run.turn) + 1, run.timerRepeats)
    if option == 0 then
      return
    end
    settle(run, assert(latencies:at(option)), how)
  end
end

---@param run microtask.Run
---@param time number
local function jump(run, time)
  run.now, run.stalledSince = run.latencies:advance(time), nil
  local delays = steering.jump(run.now)
  run.timerRepeats = (run.timersSeen[delays] or 0) + 1
  run.timersSeen[delays] = run.timerRepeats
end

--- While time stands still, the timers that were there when it stopped are being passed over.
---@param run microtask.Run
---@param hasTimers boolean
---@param serial integer
local function noteStall(run, hasTimers, serial)
  if not hasTimers then
    run.stalledSince = nil
  elseif not run.stalledSince then
    run.stalledSince, run.stalledSerial = run.turn, serial
  elseif run.turn - run.stalledSince >= MAX_PASSES then
    local deadline = steering.firstDeadline(run.stalledSerial)
    run.hurriesUntil, run.stalledSince = deadline < math.huge and deadline or run.now, nil
  end
end

--- The options are the latencies by age and then passing, with the natural one moved to the front.
---@param run microtask.Run
---@param canPass boolean
---@return microtask.Latency? latency nil to pass
---@return boolean isDeparture
local function pickNext(run, canPass)
  local latencies = run.latencies
  local unheld = latencies:firstUnheld()
  local natural = unheld
  if not (unheld or canPass) then
    natural = latencies.oldest
  end
  local option =
    run:pick(unheld and "o" or "w", latencies.count + (canPass and 1 or 0), run.timerRepeats)
  if option == 0 then
    return natural, false
  end
  return latencies:at(option, natural), true
end

--- A long hold is for getting to a far timer, so it does not count while time stands still.
---@param run microtask.Run
---@return microtask.Latency? latency
local function findOverdue(run)
  local latency = run.latencies.oldest
  while latency and run.turn - latency.turn >= MAX_PASSES do
    local couldLast = run.now > latency.start and run.now < latency.deadline
    if not (couldLast and latency.isHeldLong and run.longTurns < MAX_LONG_TURNS) then
      run.hasCutShort = run.hasCutShort or couldLast
      return latency
    end
    run.longTurns = run.longTurns + (latency == run.latencies.oldest and 1 or 0)
    latency = run.latencies:after(latency)
  end
end

--- Passing lets the tasks that are ready go first. If there are none, it lets time pass.
---@param run microtask.Run
---@param due number
---@return microtask.Latency? latency that settles now
---@return string? how
local function decide(run, due)
  local latencies, oldest = run.latencies, run.latencies.oldest
  local overdue = findOverdue(run)
  if overdue then
    return overdue, "overdue"
  elseif run.now < run.hurriesUntil and latencies:canAdvance(run.hurriesUntil) then
    local nextTimer = math.max(steering.firstDeadline(math.maxinteger), run.now)
    jump(run, math.min(run.hurriesUntil, nextTimer))
    return nil
  end
  local latency, isDeparture = pickNext(run, due <= run.now or latencies:canAdvance(due))
  if latency then
    return latency, isDeparture and "departure" or nil
  elseif due > run.now then
    jump(run, due)
  end
  if isDeparture and run.story then
    run.story:passes(assert(oldest), run.now)
  end
end

--- Runs the rest of an I/O phase.
---@param run microtask.Run
---@param due number
---@param hasTimers boolean
---@param serial integer
return function(run, due, hasTimers, serial)
  noteStall(run, hasTimers, serial)
  local start = run.now
  local latency, how = decide(run, due)
  if not latency and run.now > start and run.now < due then
    -- Time has reached a latency's deadline, and no task's.
    latency, how = decide(run, due)
  end
  if latency then
    settle(run, latency, how)
    offerTies(run, "tie")
  elseif run.now > start then
    offerTies(run, "timer")
  end
end
