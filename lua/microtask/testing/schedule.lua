-- A schedule is the departures of a run from the natural order. People paste its text into specs,
-- so that has a version, and what the choices of a version mean never changes.

--- A run's choices are counted by kind, so that one departure seldom renumbers the others.
---@alias microtask.ChoiceKind
---| "c" # whether to cancel, before a job or task
---| "h" # whether to hold a new latency back: 1 until it is overdue, 2 for longer
---| "i" # an item of `choose`
---| "o" # which latency goes next, or else time
---| "t" # whether another latency ties, in this turn
---| "w" # "o" or "t" while every latency is held back

--- The natural option is 0.
---@alias microtask.Departure {kind: microtask.ChoiceKind, index: integer, option: integer}

--- Gives the option for a choice.
---@alias microtask.Strategy fun(kind: string, index: integer, count: integer, detail: any): integer

local schedule = {}

--- Such as "v1:7:h2,o3.2": the version, the seed, and each departure, with its option unless 1.
---@param seed integer
---@param departures microtask.Departure[]
---@return string
function schedule.format(seed, departures)
  local words = {}
  for position, departure in ipairs(departures) do
    local option = departure.option > 1 and "." .. departure.option or ""
    words[position] = departure.kind .. departure.index .. option
  end
  return ("v1:%d:%s"):format(seed, table.concat(words, ","))
end

---@param word string
---@return microtask.Departure?
local function parseDeparture(word)
  local whole = word:find "%." and word or word .. ".1"
  local kind, index, option = whole:match "^([chiotw])(%d+)%.(%d+)$"
  index, option = math.tointeger(tonumber(index)), math.tointeger(tonumber(option))
  local isGood = index and option and index > 0 and option > 0
  return isGood and { kind = kind, index = index, option = option } or nil
end

---@param text string
---@return integer? seed
---@return microtask.Departure[]|string departures or else the problem
function schedule.parse(text)
  local version, rest = text:match "^%s*v(%d+):(.*)"
  if version and version ~= "1" then
    return nil, ("it is a schedule of version %s, and this release reads version 1"):format(version)
  end
  local seed, words = (rest or ""):match "^(%-?%d+):(%S*)%s*$"
  local departures, isGood, isTaken = {}, true, {}
  for word in ((words or "") ~= "" and words .. "," or ""):gmatch "([^,]*)," do
    local departure = parseDeparture(word)
    local choice = departure and departure.kind .. departure.index or ""
    isGood = isGood and departure ~= nil and not isTaken[choice]
    departures[#departures + 1], isTaken[choice] = departure, true
  end
  seed = isGood and math.tointeger(tonumber(seed)) or nil
  return seed, seed and departures or "it is no schedule, such as 'v1:1:h2,o3'"
end

--- A departure that the test no longer offers is left out, so a schedule outlives its bug.
---@param departures microtask.Departure[]
---@return microtask.Strategy
function schedule.follow(departures)
  local options = {}
  for _, departure in ipairs(departures) do
    options[departure.kind] = options[departure.kind] or {}
    options[departure.kind][departure.index] = departure.option
  end
  return function(kind, index, count)
    local option = options[kind] and options[kind][index] or 0
    return option < count and option or 0
  end
end

return schedule
