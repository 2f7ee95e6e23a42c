-- Finding a schedule that fails in the same way with fewer departures.

local schedule = require "microtask.testing.schedule"

-- The effort is counted in turns and not in time, so that every machine finds the same schedule.
local MAX_RUNS, MAX_TURNS, MAX_HOLDS = 2000, 1000000, 100

---@param departures microtask.Departure[]
---@return integer
local function sumOptions(departures)
  local sum = 0
  for _, departure in ipairs(departures) do
    sum = sum + departure.option
  end
  return sum
end

---@param a microtask.Departure[]
---@param b microtask.Departure[]
---@return boolean
local function isSimpler(a, b)
  return #a < #b or #a == #b and sumOptions(a) < sumOptions(b)
end

--- Taking a departure out may take choices with it, so the later ones can be renumbered.
---@param departures microtask.Departure[]
---@param first integer
---@param count integer
---@param shift integer
---@return microtask.Departure[]
local function without(departures, first, count, shift)
  local rest = table.move(departures, 1, first - 1, 1, {})
  for position = first + count, #departures do
    local kind, index = departures[position].kind, departures[position].index
    local isShifted = kind ~= "h" and kind ~= "i"
    rest[#rest + 1] = {
      kind = kind,
      index = index + (isShifted and shift or 0),
      option = departures[position].option,
    }
  end
  return rest
end

---@param state {best: microtask.Run}
---@param try fun(departures: microtask.Departure[]): boolean
local function removeStretches(state, try)
  local count = #state.best.departures
  while count > 0 do
    local first = 1
    while first + count - 1 <= #state.best.departures do
      local departures = state.best.departures
      local isRemoved = try(without(departures, first, count, 0))
        or count == 1
          and first < #departures
          and (try(without(departures, first, 1, -1)) or try(without(departures, first, 1, 1)))
      first = isRemoved and first or first + count
    end
    count = count // 2
  end
end

---@param state {best: microtask.Run}
---@param try fun(departures: microtask.Departure[]): boolean
local function lowerOptions(state, try)
  for position = 1, #state.best.departures do
    local departure = state.best.departures[position]
    for option = 1, departure and math.min(departure.option - 1, 10) or 0 do
      local lowered = without(state.best.departures, 1, 0, 0)
      lowered[position].option = option
      if try(lowered) then
        break
      end
    end
  end
end

---@param failed microtask.Run
---@param perform fun(strategy: microtask.Strategy): microtask.Run
---@return microtask.Run simplest
return function(failed, perform)
  local state, runs, turns = { best = failed }, 0, 0
  local function try(departures)
    if runs >= MAX_RUNS or turns >= MAX_TURNS then
      return false
    end
    local run = perform(schedule.follow(departures))
    runs, turns = runs + 1, turns + run.turn
    local isAlike = run.failure and run.failure.kind == assert(failed.failure).kind
    state.best = isAlike and isSimpler(run.departures, state.best.departures) and run or state.best
    return state.best == run
  end
  repeat
    local before = state.best
    removeStretches(state, try)
    lowerOptions(state, try)
  until state.best == before
  for index = 1, math.min(state.best.counts.h, MAX_HOLDS) do
    if #state.best.departures < 2 or try { { kind = "h", index = index, option = 1 } } then
      break
    end
  end
  return state.best
end
