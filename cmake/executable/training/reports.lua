-- A tool that reads a log, and reports on it. Most of its work is plain Lua.
local fs = require "microtask.fs"
local json = require "microtask.json"
local microtask = require "microtask"
local worker = require "microtask.worker"

local await = microtask.await

local PAGES = { "/", "/cart", "/search?q=lamp", "/item/%d", "/item/%d/reviews", "/café/menu" }

local Summary = {}
Summary.__index = Summary

function Summary.new(page)
  return setmetatable({ page = page, times = {}, bytes = 0, failures = 0 }, Summary)
end

function Summary:add(status, bytes, ms)
  table.insert(self.times, ms)
  self.bytes, self.failures = self.bytes + bytes, self.failures + (status >= 500 and 1 or 0)
end

function Summary:describe()
  table.sort(self.times)
  local sum, squares = 0, 0
  for _, ms in ipairs(self.times) do
    sum, squares = sum + ms, squares + ms * ms
  end
  local mean = sum / #self.times
  local spread = math.sqrt(math.abs(squares / #self.times - mean ^ 2))
  return { page = self.page, mean = mean, spread = spread, median = self.times[#self.times // 2] }
end

local function writeLog(path)
  local lines = {}
  for number = 1, 30000 do
    local page = PAGES[math.random(#PAGES)]:format(math.random(300))
    local status = math.random(50) == 1 and 503 or 200
    lines[number] = ("GET %s %d %d %.2f\n"):format(page, status, math.random(9999), math.random())
  end
  await(fs.writeFile(path, table.concat(lines)))
end

local function checksum(text)
  local hash = 5381
  for index = 1, #text do
    hash = ((hash << 5) + hash ~ text:byte(index)) & 0xffffffff
  end
  return hash
end

local function lines(text)
  return coroutine.wrap(function()
    for line in text:gmatch "[^\n]+" do
      coroutine.yield(line)
    end
  end)
end

return function()
  local path, summaries, report = os.tmpname(), {}, {}
  math.randomseed(1)
  writeLog(path)
  local file <close> = await(fs.open(path))
  for line in file:lines() do
    local page, status, bytes, ms = line:match "^%u+ (%S+) (%d+) (%d+) (%S+)"
    page = page:gsub("%?.*", ""):lower()
    summaries[page] = summaries[page] or Summary.new(page)
    summaries[page]:add(tonumber(status), tonumber(bytes), tonumber(ms))
  end
  for _, summary in pairs(summaries) do
    report[#report + 1] = summary:describe()
  end
  for _ = 1, 20 do
    report = json.decode(json.encode(report))
    table.sort(report, function(one, other)
      return one.mean > other.mean
    end)
  end
  local text, sums = await(fs.readFile(path)), 0
  for line in lines(text) do
    sums = sums + checksum(line) % 7
  end
  assert(sums > 0 and await(worker.run(checksum, text)) == checksum(text))
  os.remove(path)
end
