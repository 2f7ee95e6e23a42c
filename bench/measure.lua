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

--- Each command prints a cost as its last line. They take turns, so that noise falls on all alike,
--- and the least cost of each counts, since noise only ever adds.
---@param commands string[]
---@param rounds? integer
---@return number[] costs, number[][] samples the costs of each round
function measure.best(commands, rounds)
  local costs, samples = {}, {}
  for round = 1, measure.limitRounds(rounds or DEFAULT_ROUNDS) do
    samples[round] = {}
    for index, command in ipairs(commands) do
      local cost = assert(tonumber(measure.output(command):match "([%d.]+)%s*$"), command)
      costs[index], samples[round][index] = math.min(costs[index] or cost, cost), cost
    end
  end
  return costs, samples
end

---@param values number[] which it sorts
---@return number
function measure.median(values)
  table.sort(values)
  return values[(#values + 1) // 2]
end

--- A quantile, over the rounds, of one contender's cost divided by the first one's. Neighbours in
--- time share the machine's noise, so this can tell smaller differences than the least costs can.
---@param samples number[][]
---@param column integer
---@param quantile number
---@return number
function measure.pairedRatio(samples, column, quantile)
  local ratios = {}
  for round, costs in ipairs(samples) do
    ratios[round] = costs[column] / costs[1]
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
