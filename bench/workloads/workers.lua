-- workers.lua WORKLOAD [COUNT]: prints the time of one operation, in ns.
local microtask = require "microtask"
local worker = require "microtask.worker"

local await, now = microtask.await, microtask.now

package.path = "bench/workloads/?.lua;" .. package.path
local tasks = require "worker_tasks"

local SHARES = 8

local function start()
  local w = worker.spawn "worker_tasks"
  await(w:call "echo")
  return w
end

--- Each gives the work to time, and how many operations that is.
local workloads = {}

--- With no worker, the main thread does the work.
function workloads.compute(count)
  local workers = {}
  for index = 1, count do
    workers[index] = start()
  end
  return function()
    local calls = {}
    for share = 1, SHARES do
      calls[share] = count == 0 and tasks.compute() or workers[share % count + 1]:call "compute"
    end
    await(microtask.Promise.all(calls))
  end,
    SHARES
end

local function echoing(times, ...)
  local w, values = start(), table.pack(...)
  return function()
    for _ = 1, times do
      await(w:call("echo", table.unpack(values, 1, values.n)))
    end
  end,
    times
end

function workloads.call()
  return echoing(20000)
end

function workloads.records()
  local records = {}
  for id = 1, 100000 do
    records[id] = { id = id, name = "user" .. id, score = id / 3, isActive = id % 2 == 0 }
  end
  return echoing(3, records)
end

--- Node's channel has no limit either.
function workloads.messages()
  local w, channel, count = start(), worker.channel(math.huge), 300000
  return function()
    w:call("produce", channel, count)
    local last
    await(microtask.spawn(function()
      for message in microtask.each(channel) do
        last = message.id
      end
    end))
    assert(last == count)
  end,
    count
end

function workloads.start()
  return function()
    for _ = 1, 20 do
      start()
    end
  end, 20
end

local function readPeakKb()
  local status <close> = assert(io.open "/proc/self/status")
  return tonumber(status:read("a"):match "VmHWM:%s*(%d+)")
end

--- Prints the growth of the peak, in KB, as a string of 100,000 KB goes to a worker. Joining two
--- halves leaves less garbage than `rep` would.
if arg[1] == "string" then
  local w, half = start(), ("x"):rep(50000 * 1024)
  collectgarbage()
  local text = half .. half
  local before = readPeakKb()
  assert(await(w:call("measure", text)) == 2 * #half)
  return print(readPeakKb() - before)
end

local work, operations = workloads[arg[1]](math.tointeger(arg[2]))
local began = now()
work()
print(("%.0f"):format((now() - began) * 1e6 / operations))
