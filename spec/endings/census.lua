-- What this process holds, as the system sees it, and taking away its free descriptors.
local lfs = require "lfs"
local microtask = require "microtask"

local census = {}

--- Gives "" for the file of a process that has just gone.
local function read(path)
  local file <close> = io.open(path)
  return file and file:read "a" or ""
end

local function list(folder)
  local names = {}
  for name in lfs.dir(folder) do
    if name ~= "." and name ~= ".." then
      table.insert(names, name)
    end
  end
  return names
end

local SIGURG = 23
local OWN_PID = read("/proc/self/stat"):match "%d+"

--- The processes that the last search found to be another's, which need not be read again.
local strangers = {}

local function addChildren(add)
  local known = strangers
  strangers = {}
  for _, pid in ipairs(list "/proc") do
    local stat = not known[pid] and pid:find "^%d" and read("/proc/" .. pid .. "/stat") or ""
    local name, state, parent = stat:match "(%(.*%)) (%S) (%d+)"
    if parent == OWN_PID then
      add(("%s %s %s"):format(state == "Z" and "zombie" or "child", pid, name))
    else
      strangers[pid] = true
    end
  end
end

--- The numbers of the signals in a mask of the process's status, as a set.
local function readSignals(field)
  local mask, numbers = tonumber(read("/proc/self/status"):match(field .. ":%s*(%x+)"), 16), {}
  for number = 1, 31 do
    numbers[number] = mask & 1 << number - 1 ~= 0 or nil
  end
  return numbers
end

function census.isCaught(signalNumber)
  return readSignals("SigCgt")[signalNumber]
end

local function addSignals(add)
  for number in pairs(readSignals "SigCgt") do
    -- The first worker that is stopped gives SIGURG a handler, for all the later ones.
    if number ~= SIGURG then
      add("handler of signal " .. number)
    end
  end
  for number in pairs(readSignals "SigIgn") do
    add("signal that is ignored, number " .. number)
  end
end

--- Counts each thing by its description. `folder` is the only one that the process writes to.
function census.take(folder)
  local counts = {}
  local function add(thing)
    counts[thing] = (counts[thing] or 0) + 1
  end
  for _, number in ipairs(list "/proc/self/fd") do
    local target = lfs.symlinkattributes("/proc/self/fd/" .. number, "target")
    if target then
      add("descriptor of " .. target)
    end
  end
  for _, id in ipairs(list "/proc/self/task") do
    add("thread " .. id)
  end
  for _, name in ipairs(list(folder)) do
    add("file " .. name)
  end
  addSignals(add)
  addChildren(add)
  return counts
end

--- All that waits. Call it at the top level, where the caller is not among that.
function census.findWaits()
  local problems = {}
  for _, wait in ipairs(microtask.inspect()) do
    table.insert(problems, ("left: a wait (%s) %s"):format(wait.kind, wait.traceback))
  end
  return problems
end

--- All that waits, and all that the process holds and did not hold `before`.
function census.findLeft(folder, before)
  local problems = census.findWaits()
  for thing, count in pairs(census.take(folder)) do
    if count > (before[thing] or 0) then
      table.insert(problems, "left: a " .. thing)
    end
  end
  return problems
end

--- Holds all the descriptors but `free` until the result is closed, or none if that is nil.
function census.leaveFree(free)
  local held = {}
  local function release(count)
    for _ = 1, count do
      table.remove(held):close()
    end
  end
  if free then
    repeat
      local file = io.open "/dev/null"
      held[#held + 1] = file
    until not file
    release(free)
  end
  return setmetatable({}, {
    __close = function()
      release(#held)
    end,
  })
end

return census
