-- A module for the clusters of the specs. Its workers share a folder. Each takes a number there,
-- logs its steps, and at each step runs the code in the file of that name, if there is one.
local lfs = require "lfs"
local microtask = require "microtask"

local clustered = {}
local folder, number, arguments

local function log(text)
  local file <close> = assert(io.open(folder .. "/log", "a"))
  file:write(("%s %d\n"):format(text, number))
end

local function waitFor(name)
  while not lfs.attributes(folder .. "/" .. name) do
    microtask.await(microtask.sleep(2))
  end
end

local function run(source)
  local names = { number = number, log = log, waitFor = waitFor, arguments = arguments }
  return assert(load(source, "=step", "t", setmetatable(names, { __index = _G })))()
end

local function step(name)
  local file <close> = io.open(folder .. "/" .. name)
  if file then
    run(file:read "a")
  end
  log(name)
end

function clustered.start(given, ...)
  folder, number, arguments = given, 1, table.pack(...)
  while not lfs.mkdir(folder .. "/" .. number) do
    number = number + 1
  end
  step "start"
end

function clustered.stop()
  step "stop"
end

clustered.run = run

return clustered
