-- The program that runs cells: `program.lua PLAN`, where PLAN is JSON that has the `cells`
-- and their `setting`. On stderr it writes `@cell ID` before each, and `@passed` after the last.
-- Any text that is no such note is a failure of the current cell.
local Use = require "spec.endings.use"
local census = require "spec.endings.census"
local columns = require "spec.endings.columns"
local microtask = require "microtask"

local await = microtask.await

local plan = require("microtask.json").decode(arg[1])
local setting = plan.setting

--- Runs a step of a column as an async function, since the top level drains at each realm call.
local function perform(use, step)
  local done = microtask.spawn(function()
    await(nil)
    step(use)
  end)
  local _ <close> = microtask.setTimeout(function()
    error("the ending never finished:\n" .. microtask.dump(), 0)
  end, 2 * setting.patienceMs)
  await(done)
end

--- Some descriptors, threads and signal handlers are made at first use, and kept for good. This
--- also shows that the row's probe can succeed.
local function warmUp(cell)
  local use = Use.new({ module = cell.module, seed = cell.seed, usesTls = cell.usesTls }, setting)
  perform(use, function()
    await(require("microtask.fs").stat(setting.folder))
    await(require("microtask.process").run { "true" })
    await(require("microtask.worker").spawn("spec.endings.guest"):close())
    await(use:open())
    use:expect "works"
    if not use:row().belongsToState then
      await(use:close())
    end
  end)
  use:eventually(census.findWaits)
end

local function runCell(cell)
  local column, use = columns[cell.column], Use.new(cell, setting)
  local before = census.take(setting.folder)
  local _ <close> = use:hearFailures()
  collectgarbage "stop"
  do
    local _ <close> = census.leaveFree(cell.freeDescriptors)
    perform(use, column.run)
  end
  use:expectSettled()
  if column.check then
    perform(use, column.check)
    use:expectSettled()
  end
  use:eventually(function()
    if column.collects then
      collectgarbage()
    end
    return census.findLeft(setting.folder, before)
  end)
  -- What has ended must also be safe to finalize.
  use:drop()
  collectgarbage "restart"
  collectgarbage()
  await(microtask.nextTurn())
end

local function runCells()
  warmUp(plan.cells[1])
  for _, cell in ipairs(plan.cells) do
    io.stderr:write("@cell ", cell.id, "\n")
    runCell(cell)
  end
  io.stderr:write "@passed\n"
end

local function runExit(cell)
  local column = columns[cell.column]
  if column.needs then
    require(column.needs)
  end
  if not cell.isInWorker then
    require(cell.module)
  end
  -- These are kept where only the state's close can end them.
  package.loaded["spec.endings.program"] = plan
  plan.use, plan.held = Use.new(cell, setting), census.leaveFree(cell.freeDescriptors)
  plan.use:hearFailures()
  column.run(plan.use)
end

if columns[plan.cells[1].column].status then
  return runExit(plan.cells[1])
end
local ok, problem = pcall(runCells)
if not ok then
  io.stderr:write(tostring(problem), "\n")
  os.exit(1)
end
