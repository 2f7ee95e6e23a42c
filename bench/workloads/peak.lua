-- Prints the resident megabytes once a peak of 500 MB is freed: peak.lua tables|strings|calls
local microtask = require "microtask"

local PEAK_KB = 500 * 1024

local makers = {}

function makers.tables(number)
  return { id = number, name = "user " .. number }
end

function makers.strings(number)
  return ("x"):rep(number % 8000)
end

function makers.calls()
  local promise, resolve = microtask.Promise.withResolvers()
  microtask.spawn(microtask.await, promise)
  return resolve
end

-- A service makes some things at its busiest that it keeps, and they lie among all the rest.
local all, kept = {}, {}
while collectgarbage "count" < PEAK_KB do
  all[#all + 1] = makers[arg[1]](#all)
  kept[#kept + 1] = #all % 5000 == 0 and { #all } or nil
end
for index, item in ipairs(all) do
  all[index] = type(item) == "function" and item() or false
end
microtask.await(microtask.nextTurn())
all = nil -- luacheck: ignore
collectgarbage()
collectgarbage()

local status <close> = assert(io.open "/proc/self/status")
print(#kept, status:read("a"):match "VmRSS:%s*(%d+)" / 1024)
