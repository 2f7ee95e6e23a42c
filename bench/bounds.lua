-- The section for the default limits: what the largest input costs a server.
local measure = require "bench.measure"
local microtask = require "microtask"
local process = require "microtask.process"

local WORKLOAD = "lua5.4 bin/microtask bench/workloads/largest.lua "
local ROUNDS, CLIENTS = measure.limitRounds(3), 100
-- The server has this much address space, so a bound that fails cannot take the machine along.
local CAP_KB = 4 * 1024 * 1024

--- Gives the medians, over fresh servers, of the peak memory and of the longest task.
---@param kind string
---@param count integer of clients
---@return number megabytes, number longestMs
local function load(kind, count)
  local peaks, holds = {}, {}
  for round = 1, ROUNDS do
    local line = ("ulimit -v %d; exec %s serve"):format(CAP_KB, WORKLOAD)
    local server <close> = process.spawn({ "sh", "-c", line }, { stderr = "inherit" })
    local port = microtask.await(server.stdout:readLine())
    local report = measure.output(("%s %s %s %d"):format(WORKLOAD, kind, port, count))
    peaks[round], holds[round] = tonumber(report:match "^%d+"), tonumber(report:match " (%d+)")
  end
  return measure.median(peaks), measure.median(holds)
end

return function()
  for _, kind in ipairs { "message", "text", "json", "form" } do
    local megabytes, longestMs = load(kind, CLIENTS)
    measure.must(
      ("the largest %s from %d clients, peak MB"):format(kind, CLIENTS),
      megabytes,
      "<=",
      1000
    )
    measure.must(("the largest %s, ms that one holds the loop"):format(kind), longestMs, "<=", 1000)
  end
end
