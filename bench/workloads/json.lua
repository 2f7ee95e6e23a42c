-- Microseconds for each megabyte of a document: json.lua MODULE encode|decode [MEGABYTES] [SHAPE]
-- With `memory` it gives instead the peak kilobytes of the document, its text and a decoded copy.

local median = require("bench.measure").median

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

local shapes = {}

--- An API's reply.
function shapes.records()
  local users = {}
  for id = 1, math.floor(3000 * megabytes) do
    users[id] = newUser(id)
  end
  return { page = 1, users = users }
end

--- Floats that need all their digits.
function shapes.points()
  local points = {}
  math.randomseed(1)
  for index = 1, math.floor(25000 * megabytes) do
    points[index] = { math.random() * 360 - 180, math.random() * 180 - 90 }
  end
  return points
end

--- Long strings, with some escapes and some text past ASCII.
function shapes.prose()
  local articles = {}
  local paragraph =
    'The sign over the door said "Добро пожаловать", and so we went in to eat.\n'
  for index = 1, math.floor(500 * megabytes) do
    articles[index] = paragraph:rep(22) .. index
  end
  return articles
end

local function peakKilobytes()
  local status <close> = assert(io.open "/proc/self/status")
  return tonumber(status:read("a"):match "VmHWM:%s*(%d+)")
end

local before = peakKilobytes()
local value = shapes[arg[4] or "records"]()
local text = require("microtask.json").encode(value)
local times = {}
for round = 1, 5 do
  collectgarbage()
  local start = os.clock()
  assert(operation == "encode" and json.encode(value) or json.decode(text))
  times[round] = (os.clock() - start) * 1e6
end
print((operation == "memory" and peakKilobytes() - before or median(times)) / (#text / 1e6))
