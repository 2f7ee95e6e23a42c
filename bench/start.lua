-- The section for the time that it takes to start and print a line.
local measure = require "bench.measure"
local uv = require "luv"

local ROUNDS = measure.limitRounds(301)
local HELLO = "bench/workloads/hello"

--- No shell comes between, since one would take a good part of the time.
---@param contender microtask.bench.Starter
---@return number microseconds
local function timeOnce(contender)
  local pipe, printed = assert(uv.new_pipe()), ""
  local options = { args = { contender.script }, env = contender.env, stdio = { 0, pipe, 2 } }
  local began, ended = uv.hrtime(), nil
  local child = assert(uv.spawn(contender.command, options, function(status)
    ended = status == 0 and uv.hrtime()
  end))
  pipe:read_start(function(_, text)
    printed = printed .. (text or "")
    return text or pipe:close()
  end)
  uv.run()
  child:close()
  -- luv 1.44 crashes at the exit if a handle has not finished closing.
  uv.run()
  assert(ended and printed == "hello\n", contender.command .. " failed")
  return (ended - began) / 1000
end

---@class microtask.bench.Starter
---@field command string
---@field script string
---@field env string[]

--- The checkout's modules are kept out of its environment.
---@param command string
---@param extension string
---@param ... string more of the environment
---@return microtask.bench.Starter
local function starter(command, extension, ...)
  local env = { "PATH=" .. os.getenv "PATH", "HOME=" .. uv.os_homedir(), ... }
  return { command = command, script = HELLO .. extension, env = env }
end

---@param tree string
---@return microtask.bench.Starter
local function installedIn(tree)
  local path = ("LUA_PATH=%s/share/lua/5.4/?.lua;;"):format(tree)
  local cpath = ("LUA_CPATH=%s/lib/lua/5.4/?.so;;"):format(tree)
  return starter(tree .. "/bin/microtask", ".lua", path, cpath)
end

--- The two take turns. It prints the median of each, and gives our share of the peer's time.
---@param names string[]
---@param ours microtask.bench.Starter
---@param peer microtask.bench.Starter
---@return number
local function compare(names, ours, peer)
  local ourTimes, peerTimes = {}, {}
  for round = 1, ROUNDS do
    ourTimes[round], peerTimes[round] = timeOnce(ours), timeOnce(peer)
  end
  local medians = { measure.median(ourTimes), measure.median(peerTimes) }
  measure.row("µs", names)
  measure.row("start and print a line", medians)
  return medians[1] / medians[2]
end

return function()
  local tree, releaseTree = os.getenv "TREE", os.getenv "RELEASE_TREE"
  if tree and releaseTree then
    local ratio = compare({ "today", "release" }, installedIn(tree), installedIn(releaseTree))
    measure.must("the installed rock, times the last release's time", ratio, "<=", 0.6)
  else
    print "The last release is not in this copy's history, so the rock is not measured."
  end
  local executable = starter(assert(os.getenv "EXECUTABLE"), ".lua")
  local ratio =
    compare({ "executable", "Bun" }, executable, starter(assert(os.getenv "BUN"), ".js"))
  measure.must("the executable, times Bun's time", ratio, "<=", 1.2)
end
