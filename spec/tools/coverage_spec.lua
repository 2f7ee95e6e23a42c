-- The manual's recipes for coverage. Neither Debian nor conda-forge has luacov, so these run a
-- stand-in, which hooks, exits and keeps its counts as luacov's runner does.
local support = require "spec.support.init"

local RUNNER = [[
local runner = { data = {}, configuration = { exclude = {} } }
function runner.file_included(path)
  return path:find "^%a+%.a?lua$" or path:find "^%a+_spec"
end
local function hook(_, line)
  local path = debug.getinfo(2, "S").source:gsub("^@%.?/?", "")
  if runner.file_included(path) then
    local file = runner.data[path] or { max = 0, max_hits = 0 }
    runner.data[path], file[line] = file, (file[line] or 0) + 1
    file.max = math.max(file.max, line)
  end
end
local function save()
  for path, file in pairs(runner.data) do
    for line = 1, file.max do
      io.write(file[line] and ("%s:%d=%d\n"):format(path, line, file[line]) or "")
    end
  end
  runner.data = {}
end
return setmetatable(runner, { __gc = save, __call = function()
  local exit = os.exit
  function os.exit(...)
    save()
    exit(...)
  end
  local create = coroutine.create
  function coroutine.create(fn)
    local thread = create(fn)
    debug.sethook(thread, hook, "l")
    return thread
  end
  runner.initialized = true
  debug.sethook(hook, "l")
end })
]]

local JOBS = [[
local microtask = require "microtask"
local jobs = {}
async function jobs.double(n)
  await microtask.sleep(1)
  if n < 0 then
    return 0
  end
  return 2 * n
end
function jobs.nest()
  return require("microtask.worker").run(function()
    return 1
  end)
end
return jobs
]]

local USE = [[
local worker = require "microtask.worker"
local w <close> = worker.spawn "jobs"
await require("jobs").double(1)
await w:call("double", 2)
await w:call("double", 3)
await w:call "nest"
await worker.run(function()
  return 1
end)
]]

local function expectCounts(line, name, source)
  local directory <close> = support.directory()
  directory.write("luacov/runner.lua", RUNNER)
  directory.write("luacov.lua", 'require "luacov.runner"()')
  directory.write("jobs.alua", JOBS)
  directory.write(name, source)
  local result = directory.shell(line)
  assert.same({ 0, "" }, { result.status, result.stderr })
  for _, count in ipairs { "jobs.alua:2=2", "jobs.alua:8=3", "jobs.alua:12=1", name .. ":8=1" } do
    support.contains(result.stdout, count .. "\n")
  end
  assert.is_nil(result.stdout:find("jobs.alua:6=", 1, true))
end

describe("coverage counts async calls, workers, and their own workers", function()
  for name, ending in pairs { ["its end"] = "", ["os.exit"] = "os.exit(0)" } do
    it("under the command, up to " .. name, function()
      local line = [[LUA_INIT%s='require "luacov"' %s main.alua]]
      expectCounts(line:format(support.versionSuffix, support.command), "main.alua", USE .. ending)
    end)
  end

  it("under busted", function()
    local line = "%s %s/spec/support/busted.lua --coverage --helper=microtask.busted a_spec.alua"
    local source = ('it("works", function() %s end)'):format(USE)
    expectCounts(line:format(support.lua, support.root), "a_spec.alua", source)
  end)
end)
