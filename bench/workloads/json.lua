-- Microseconds for each megabyte of an API's reply: json.lua MODULE encode|decode [MEGABYTES]
-- With `memory` it gives instead the peak kilobytes of the document, its text and a decoded copy.

local json, operation, megabytes = require(arg[1]), arg[2], tonumber(arg[3] or 1)

local function newUser(id)
  return {
    id = id,
    name = "Zoë Example " .. id,
    email = ("user%d@example.com"):format(id),
    active = id % 3 ~= 0,
    balance = id * 37 % 100000 / 100,
    tags = { "reader", "tier-" .. id % 5, "region-" .. id % 11 },
    address = {
      street = id .. " Long Road",
      city = "Springfield",
      lat = 48 + id / 7919,
      zip = id % 99999,
    },
    about = 'Says "hello" to everyone,\nand then writes a sentence or two about nothing much.',
  }
end

local function newDocument()
  local users = {}
  for id = 1, math.floor(3000 * megabytes) do
    users[id] = newUser(id)
  end
  return { page = 1, users = users }
end

local function peakKilobytes()
  local status <close> = assert(io.open "/proc/self/status")
  return tonumber(status:read("a"):match "VmHWM:%s*(%d+)")
end

local before = peakKilobytes()
local value = newDocument()
local text = require("microtask.json").encode(value)
local least = math.huge
for _ = 1, 3 do
  collectgarbage()
  local start = os.clock()
  assert(operation == "encode" and json.encode(value) or json.decode(text))
  least = math.min(least, os.clock() - start)
end
print((operation == "memory" and peakKilobytes() - before or least * 1e6) / (#text / 1e6))
