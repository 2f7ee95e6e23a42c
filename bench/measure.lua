-- Running contenders side by side, and printing what they measured.

local measure = {}

local DEFAULT_ROUNDS = 7
local MAX_ROUNDS = math.tointeger(tonumber(os.getenv "ROUNDS")) or math.maxinteger

--- ROUNDS, in the environment, makes a run shorter.
---@param rounds integer
---@return integer
function measure.limitRounds(rounds)
  return math.min(rounds, MAX_ROUNDS)
end

---@param command string
---@return string
function measure.output(command)
  local pipe = assert(io.popen(command .. " 2>&1"))
  local text = pipe:read "a"
  assert(pipe:close(), command .. " failed:\n" .. text)
  return text
end

---@param values number[] which it sorts
---@return number
function measure.median(values)
  table.sort(values)
  return values[(#values + 1) // 2]
end

---@param samples number[][]
---@return number[] medians of each column
function measure.medians(samples)
  local medians = {}
  for column in ipairs(samples[1]) do
    local values = {}
    for round, cells in ipairs(samples) do
      values[round] = cells[column]
    end
    medians[column] = measure.median(values)
  end
  return medians
end

--- Each command prints a cost as its last line. They take turns, so that noise falls on all alike.
---@param commands string[]
---@param rounds? integer
---@return number[] costs the median of each, number[][] samples the costs of each round
function measure.inTurns(commands, rounds)
  local samples = {}
  for round = 1, measure.limitRounds(rounds or DEFAULT_ROUNDS) do
    samples[round] = {}
    for index, command in ipairs(commands) do
      samples[round][index] =
        assert(tonumber(measure.output(command):match "([%d.]+)%s*$"), command)
    end
  end
  return measure.medians(samples), samples
end

--- A quantile, over the rounds, of one contender's cost divided by another's. Neighbours in
--- time share the machine's noise, so this can tell smaller differences than the medians can.
---@param samples number[][]
---@param column integer
---@param quantile number
---@param other? integer by default the first column
---@return number
function measure.pairedRatio(samples, column, quantile, other)
  local ratios = {}
  for round, costs in ipairs(samples) do
    ratios[round] = costs[column] / costs[other or 1]
  end
  table.sort(ratios)
  return ratios[math.ceil(#ratios * quantile)]
end

---@param label string
---@param cells (string|number)[]
function measure.row(label, cells)
  local line = { ("%-28s"):format(label) }
  for _, cell in ipairs(cells) do
    line[#line + 1] = (math.type(cell) and "%12.0f" or "%12s"):format(cell)
  end
  print(table.concat(line))
end

--- The labels of the bounds that were not kept.
---@type string[]
measure.misses = {}

--- Prints a ratio beside the bound that it must keep, and notes a miss.
---@param label string
---@param ratio number
---@param relation ">="|"<="
---@param bound number
function measure.must(label, ratio, relation, bound)
  local isMet = relation == ">=" and ratio >= bound or relation == "<=" and ratio <= bound
  local verdict = isMet and "met" or "MISSED"
  print(("  %-62s%8.2f  (must be %s %g: %s)"):format(label, ratio, relation, bound, verdict))
  if not isMet then
    table.insert(measure.misses, label)
  end
end

--- Prints a ratio that has no bound.
---@param label string
---@param ratio number
function measure.ratio(label, ratio)
  print(("  %-62s%8.2f"):format(label, ratio))
end

return measure
