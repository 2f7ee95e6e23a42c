-- explore.lua rate|memory|races
local microtask = require "microtask"
local testing = require "microtask.testing"

local await, spawn = microtask.await, microtask.spawn

local function newTest(count, onRun)
  local function request()
    await(testing.latency "reply")
  end
  return function()
    onRun()
    local calls = {}
    for index = 1, count do
      calls[index] = spawn(request)
    end
    await(microtask.Promise.all(calls))
  end
end

local workloads = {}

--- Prints the time of one schedule, in ns.
function workloads.rate()
  local test, runs, start = newTest(3, os.time), 0, microtask.now()
  while runs < 30000 do
    runs = runs + testing.explore(test).runs
  end
  print(("%.0f"):format((microtask.now() - start) * 1e6 / runs))
end

--- Prints the most memory over 100,000 runs, in hundredths of the most over the first 10,000.
function workloads.memory()
  local runs, early, most = 0, 0, 0
  testing.explore(
    newTest(8, function()
      runs = runs + 1
      if runs % 1000 == 0 then
        collectgarbage()
        most = math.max(most, collectgarbage "count")
        early = runs <= 10000 and most or early
      end
    end),
    { runs = 100000 }
  )
  print(("%.0f"):format(100 * most / early))
end

--- Prints the most runs that each planted bug took over 20 seeds, and raises if a twin is accused.
function workloads.races()
  local races = require "spec.support.races"
  for _, race in ipairs(races) do
    local most = { 0, 0 }
    for seed = 1, 20 do
      for column, hasHeartbeat in ipairs { false, true } do
        local runs = races.countRuns(races.newTest(race, false, hasHeartbeat), seed)
        most[column] = math.max(most[column], runs)
        testing.explore(races.newTest(race, true, hasHeartbeat), { seed = seed })
      end
    end
    print(("%-44s%8d%12d"):format(race.name, most[1], most[2]))
  end
end

workloads[arg[1]]()
