-- Lets luacov see the lines that workers run.
--
-- A worker does not load luacov, since each copy would rewrite the one file of counts, at the same
-- time as the others, and a program's exit does not wait for its workers. It counts for itself, and
-- sends the counts ahead of each answer. Its maker adds them to luacov's, or passes them on.

local copies = require "microtask.worker.copies"
local microtask = require "microtask"
local threads = require "microtask.worker.threads"

local coverage = {}

--- How often each line has run, by the name of its chunk.
---@alias microtask.LineCounts table<string, table<integer, integer>>

--- Those that are yet to be sent, in a worker that counts.
---@type microtask.LineCounts?
local unsent

---@return table? runner luacov's, if it is running
local function findRunner()
  local runner = package.loaded["luacov.runner"]
  return type(runner) == "table" and runner.initialized and runner or nil
end

---@return boolean
function coverage.isOn()
  return unsent ~= nil or findRunner() ~= nil
end

---@param chunk string
---@param line integer
---@param hits integer
local function count(chunk, line, hits)
  ---@cast unsent -nil
  local lines = unsent[chunk] or {}
  unsent[chunk], lines[line] = lines, (lines[line] or 0) + hits
end

--- Begins to count this worker's lines.
---@return fun() send
function coverage.start()
  local getinfo = require("debug").getinfo
  unsent = {}
  microtask.setHook(function(_, line)
    -- A function that was dumped without its debug information has no lines.
    if line then
      count(getinfo(2, "S").source, line, 1)
    end
  end, "l")
  return function()
    local counts = unsent
    unsent = {}
    threads.reply("covered", 0, copies.pack("result", counts))
  end
end

---@param runner table
---@param chunk string
---@param lines table<integer, integer>
local function giveToLuacov(runner, chunk, lines)
  -- This is how luacov's own hook names a file.
  local path = chunk:match "^@%.[/\\](.*)" or chunk:match "^@(.*)"
  path = path and path:gsub("[/\\]", package.config:sub(1, 1))
  if not (path and runner.file_included(path)) then
    return
  end
  local file = runner.data[path] or { max = 0, max_hits = 0 }
  runner.data[path] = file
  for line, hits in pairs(lines) do
    file[line] = (file[line] or 0) + hits
    file.max, file.max_hits = math.max(file.max, line), math.max(file.max_hits, file[line])
  end
end

---@param counts microtask.LineCounts a worker's
function coverage.add(counts)
  local runner = findRunner()
  for chunk, lines in pairs(counts) do
    if unsent then
      for line, hits in pairs(lines) do
        count(chunk, line, hits)
      end
    elseif runner then
      giveToLuacov(runner, chunk, lines)
    end
  end
end

return coverage
