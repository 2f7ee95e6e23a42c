-- Runs cells in programs of their own, and judges what those write and how they end.
local cells = require "spec.endings.cells"
local columns = require "spec.endings.columns"
local helpers = require "spec.support.io"
local json = require "microtask.json"
local lfs = require "lfs"
local microtask = require "microtask"
local process = require "microtask.process"
local support = require "spec.support.init"
local uv = require "luv"

local await = microtask.await

local supervisor = {}

local PROGRAMS_AT_ONCE = 4
-- The plan is one argument, which Linux limits to 128 KiB.
local CELLS_PER_PROGRAM = 200
local FILES = { "data", "copy" }

local programCount = 0

--- An address of the loopback network for one program's servers. A client that comes after such a
--- server has closed then cannot reach another that was given the same port.
local function newHost()
  local pid = math.tointeger(uv.os_getpid())
  programCount = programCount + 1
  return ("127.%d.%d.%d"):format(pid % 250 + 1, pid // 250 % 256, programCount % 250 + 1)
end

local function launch(batch, setting)
  local column = columns[batch[1].column]
  local runner = column.status and not column.isPlain and support.command or support.lua
  local line = ('ulimit -n 128; exec %s spec/endings/program.lua "$0"'):format(runner)
  if column.skipsClosing and batch[1].freeDescriptors then
    -- The leak checker needs descriptors of its own, and only the state's close gives them back.
    line = "export ASAN_OPTIONS=detect_leaks=0; " .. line
  end
  local plan = json.encode { cells = batch, setting = setting }
  return process.spawn { "env", "TMPDIR=" .. setting.folder, "sh", "-c", line, plan }
end

--- Gives a program its own output as its input. It reads on even if the program does not.
local function echo(child)
  local chunk = await(child.stdout:read())
  while chunk do
    child.stdin:write(chunk):catch(type)
    chunk = await(child.stdout:read())
  end
end

--- Reads stderr up to the end, or up to the end of the first cell that has written any text.
local function follow(child, report, patienceMs)
  while true do
    local line = await(microtask.timeout(3 * patienceMs, child.stderr.readLine, child.stderr))
    local note, value = (line or ""):match "^@(%l+) ?(.*)"
    if not line then
      report.exit = await(microtask.timeout(patienceMs, child.wait, child))
      return
    elseif note == "cell" and report.text ~= "" then
      return
    elseif note == "cell" then
      report.begun, report.children = report.begun + 1, {}
    elseif note == "child" then
      table.insert(report.children, tonumber(value))
    elseif note == "passed" then
      report.hasPassed = report.text == ""
    else
      report.text = report.text .. line .. "\n"
    end
  end
end

local function findLeftAfterExit(cell, report, setting)
  local problems, patienceMs = {}, cell.patienceMs or setting.patienceMs
  for _, pid in ipairs(report.children) do
    local gone = microtask.timeout(patienceMs, helpers.eventually, function()
      return not helpers.isRunning(pid)
    end)
    if not pcall(await, gone) then
      table.insert(problems, "left: a child that outlives the program")
    end
  end
  for name in lfs.dir(setting.folder) do
    if name ~= "." and name ~= ".." and name ~= FILES[1] and name ~= FILES[2] then
      table.insert(problems, "left: a file " .. name)
    end
  end
  return problems
end

local function judge(cell, report, setting)
  local column, problems = columns[cell.column], {}
  if report.exit and column.status and not column.skipsClosing then
    problems = findLeftAfterExit(cell, report, setting)
  end
  local withoutFrames = report.text:gsub("\n\t[^\n]*", "")
  if report.text ~= "" and not (column.stderr and withoutFrames:find(column.stderr)) then
    table.insert(problems, report.text)
  end
  if report.hasHung then
    table.insert(problems, "the program hangs")
  elseif report.exit and report.exit.code ~= (column.status or 0) then
    table.insert(problems, "the program ended with " .. (report.exit.signal or report.exit.code))
  elseif report.exit and not (column.status or report.hasPassed or problems[1]) then
    table.insert(problems, "the program ended before its last cell")
  end
  return problems
end

--- Runs one program. Gives its report, and the problems of the last cell that it began.
local function runProgram(batch, shared)
  local directory <close> = support.directory()
  for _, name in ipairs(FILES) do
    directory.write(name, "")
  end
  local setting = { folder = directory.path, host = newHost() }
  setting.peers, setting.patienceMs = shared.peers, shared.patienceMs
  local report = { text = "", begun = 0, children = {} }
  local child = launch(batch, setting)
  microtask.spawn(echo, child):catch(type)
  local ok, reason = pcall(follow, child, report, setting.patienceMs)
  assert(ok or reason.name == "TimeoutError", reason)
  report.hasHung = not ok
  local problems = judge(batch[1], report, setting)
  await(child:close())
  for _, pid in ipairs(report.children) do
    if helpers.isRunning(pid) then
      uv.kill(-pid, "sigkill")
    end
  end
  return report, problems
end

local runBatch

--- A leak of memory shows only at the exit, so the cells are halved until one is left to blame.
local function findCulprit(batch, shared, failures)
  local known, middle = #failures, #batch // 2
  runBatch(table.move(batch, 1, middle, 1, {}), shared, failures)
  if #failures == known then
    runBatch(table.move(batch, middle + 1, #batch, 1, {}), shared, failures)
  end
  return #failures > known
end

--- A failure spoils its program, so the columns that remain get a new one.
function runBatch(batch, shared, failures)
  local report, problems = runProgram(batch, shared)
  if not problems[1] then
    return
  end
  local cell = batch[math.max(report.begun, 1)]
  local heading = "ENDINGS_CELL=" .. cells.describe(cell)
  if report.hasPassed and batch[2] then
    if findCulprit(batch, shared, failures) then
      return
    end
    heading = ("the exit after the cells from %s to %s"):format(batch[1].id, cell.id)
  end
  table.insert(failures, heading .. "\n" .. table.concat(problems, "\n"))
  local rest = {}
  for index = report.begun + 1, #batch do
    if batch[index].column ~= cell.column then
      table.insert(rest, batch[index])
    end
  end
  if rest[1] and report.begun > 0 then
    runBatch(rest, shared, failures)
  end
end

--- Cells share a program where they can. Those that take longest come first.
local function divide(list)
  local batches, open = {}, {}
  for _, cell in ipairs(list) do
    local column = columns[cell.column]
    local group = column.usesWorker and "workers" or "main"
    if column.isSlow then
      table.insert(batches, 1, { cell })
    elseif column.status or require(cell.module).belongsToState then
      table.insert(batches, { cell })
    elseif open[group] and #open[group] < CELLS_PER_PROGRAM then
      table.insert(open[group], cell)
    else
      open[group] = { cell }
      table.insert(batches, 1, open[group])
    end
  end
  return batches
end

--- Gives a text for each failure. `shared` has `peers`, and `patienceMs`, which bounds each wait.
--- A cell's own `patienceMs` bounds only the checks that follow its ending.
function supervisor.run(list, shared)
  local failures = {}
  await(microtask.map(divide(list), function(batch)
    local found = {}
    runBatch(batch, shared, found)
    table.move(found, 1, #found, #failures + 1, failures)
  end, { concurrency = PROGRAMS_AT_ONCE }))
  return failures
end

return supervisor
