-- Nanoseconds for each line of a 100 MB log: lines.lua microtask|io

local BYTES = 100 * 1000 * 1000

local path = os.tmpname()
local _ <close> = setmetatable({}, {
  __close = function()
    os.remove(path)
  end,
})

local function writeLog()
  local lines = {}
  for index = 1, 10000 do
    lines[index] = ("2025-01-01T00:00:00Z GET /items/%d 200 %s\n"):format(
      index * 7919,
      ("x"):rep(index % 40)
    )
  end
  local block = table.concat(lines)
  local file <close> = assert(io.open(path, "wb"))
  for _ = 1, BYTES // #block do
    assert(file:write(block))
  end
end

local microtask = require "microtask"
local openLines = {}

function openLines.microtask()
  return microtask.await(require("microtask.fs").open(path)):lines()
end

function openLines.io()
  return io.lines(path)
end

writeLog()
local start, count = microtask.now(), 0
for _ in openLines[arg[1]]() do
  count = count + 1
end
print((microtask.now() - start) * 1e6 / count)
