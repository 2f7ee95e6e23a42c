-- The endings. Each column has these:
--
--   seeds       how many it has in a run of depth 1. A cheap column has `rounds` instead, each
--               of one seed for every kind of work.
--   run(use)    starts the work, and ends it at the cell's moment. Descriptors may be scarce.
--   check(use)  follows once every promise has settled, and descriptors are plenty again.
--   usesWorker  the resource is a worker's.
--   isSlow      it mostly waits, so its cells get a program each, to run side by side.
--   collects    the collector runs while the matrix looks for what is left. Otherwise it is
--               stopped, so that it cannot hide a leak.
--
-- A column with a `status` is an exit. Its `run` is the rest of a script, under the command unless
-- `isPlain`. Its stderr may match `stderr`. Only one that `skipsClosing` may leave a child. The
-- module that it `needs` is loaded before descriptors are taken away.
local microtask = require "microtask"
local worker = require "microtask.worker"

local await = microtask.await

local columns = {}

--- Calls a method in a new scope, and gives a function that cancels that.
local function inScope(use, method)
  local scope, ended = microtask.CancelScope.new()
  use:track("the scope", ended)
  scope:spawn(method, use)
  return function()
    if not scope:isCancelled() then
      scope:cancel()
      scope:finish(microtask.Promise.resolve())
    end
  end
end

--- The same, in a realm.
local function inRealm(use, method)
  local realm = microtask.Realm.new { name = "plug-in" }
  realm:call(method, use)
  return function()
    realm:close()
  end
end

--- The resource is opened and used inside something that then ends.
local function endOwner(enter)
  return function(use)
    local finish = enter(use, use.start)
    use:reachMoment()
    finish()
  end
end

--- The resource is ours, and only the work is inside what ends.
local function endUser(enter)
  return function(use)
    use:reach(use:open())
    local finish = enter(use, use.work)
    use:reachMoment()
    finish()
  end
end

local function expectClosed(use)
  use:expect "closed"
end

--- Cancelling a write that has begun may close a stream, but cancelling a wait never does.
local function expectUsable(use)
  use:expect(use.cell.work:find "^waiting" and "works" or "either")
  use:close()
end

local function closeAtMoment(use)
  use:start()
  use:reachMoment()
  use:close()
end

columns.close = { rounds = 2, run = closeAtMoment, check = expectClosed }

columns["close-twice"] = {
  rounds = 1,
  run = function(use)
    closeAtMoment(use)
    use:close()
  end,
  check = function(use)
    await(use:close())
    expectClosed(use)
  end,
}

columns.cancel = {
  rounds = 2,
  run = endOwner(inScope),
  check = function(use)
    local row = use:row()
    use:expect(row.endsWithScope and "closed" or "either")
    if not row.endsWithScope then
      use:close()
    end
  end,
}

columns["cancel-user"] = { rounds = 2, run = endUser(inScope), check = expectUsable }

columns["realm-close"] = {
  rounds = 2,
  run = endOwner(inRealm),
  check = function(use)
    use:expect(use:row().belongsToState and "either" or "closed")
  end,
}

columns["realm-close-user"] = { rounds = 2, run = endUser(inRealm), check = expectUsable }

-- Three endings come to one resource. A single collection leaves a finalized object in weak keys.
columns["close-collect-realm-close"] = {
  seeds = 2,
  run = function(use)
    use.closeRealm = inRealm(use, use.start)
    use:reachMoment()
    use:close()
  end,
  check = function(use)
    use:drop()
    await(microtask.nextTurn())
    collectgarbage()
    use.closeRealm()
  end,
}

local function closeUnlessDroppable(use)
  if not use:row().mayBeDropped then
    use:close()
  end
end

-- The first collection comes while the work goes on, and must take nothing that it needs.
columns.collection = {
  rounds = 1,
  collects = true,
  run = function(use)
    use:open()
    local cancel = inScope(use, use.work)
    use:reachMoment()
    collectgarbage()
    cancel()
  end,
  check = function(use)
    use:expect(use.cell.work:find "^waiting" and "works" or "either")
    closeUnlessDroppable(use)
    use:expectSettled()
    use:drop()
  end,
}

--- Has a worker open the resource and work on it. Gives the worker at the cell's moment, a
--- function that cancels a call of it, and whether it came that far.
local function startWorker(use, fate)
  local guest, cancel
  local function start()
    guest = worker.spawn "spec.endings.guest"
    use:track("the worker's end", guest:wait())
    cancel = inScope(use, function()
      use:track("the worker's call", guest:call("waitForEver", fate == "spin"))
    end)
    await(guest:call("start", use.cell, use.setting, fate))
  end
  local hasStarted = pcall(await, use:track("the worker's start", microtask.spawn(start)))
  return guest, cancel, hasStarted
end

local function endWorker(fate, finish)
  return function(use)
    local guest, cancel, hasStarted = startWorker(use, fate)
    if hasStarted then
      finish(guest, cancel)
    elseif guest then
      guest:close()
    end
    if guest then
      pcall(await, guest:wait())
      cancel()
    end
  end
end

local closeWorker = endWorker(nil, function(guest)
  await(guest:close())
end)

columns["worker-close"] = { seeds = 2, usesWorker = true, run = closeWorker }

columns["worker-error"] = { seeds = 1, usesWorker = true, run = endWorker("fail", function() end) }

columns["worker-stop"] = {
  seeds = 1,
  usesWorker = true,
  isSlow = true,
  run = endWorker("spin", function(_, cancel)
    cancel()
  end),
}

-- Two states have one each. Ours is opened first, and is closed first for an even seed.
columns["worker-close-beside"] = {
  seeds = 2,
  usesWorker = true,
  run = function(use)
    use:reach(use:open())
    endWorker(nil, function(guest)
      if use.cell.seed % 2 == 0 then
        use:reach(use:close())
        use.isClosed = true
      end
      await(guest:close())
    end)(use)
  end,
  check = function(use)
    use:expect(use.isClosed and "closed" or "works")
    use:close()
  end,
}

local function reachExit(use)
  if use.cell.isInWorker then
    use.guest = startWorker(use)
  else
    use:start()
    use:reachMoment()
  end
end

local function addExit(name, column, exit)
  column.seeds = 1
  function column.run(use)
    reachExit(use)
    exit()
  end
  columns[name] = column
end

-- The command runs the loop until it is empty, so the work is cancelled. The resource stays open.
columns["exit-end"] = {
  seeds = 1,
  status = 0,
  run = function(use)
    if use.cell.isInWorker then
      local started = microtask.spawn(function()
        use.guest = worker.spawn "spec.endings.guest"
        await(use.guest:call("start", use.cell, use.setting))
      end)
      return pcall(await, use:track("the worker's start", started))
    end
    use:open()
    local cancel = inScope(use, use.work)
    use:reachMoment()
    cancel()
    closeUnlessDroppable(use)
  end,
}

local WORK_LEFT = "^microtask: the script ended with work left[^\n]*\n$"
addExit("exit-plain-lua", { status = 0, isPlain = true, stderr = WORK_LEFT }, function() end)

addExit("exit-process", { status = 6, needs = "microtask.process" }, function()
  require("microtask.process").exit(6)
end)

addExit("exit-os", { status = 7, skipsClosing = true }, function()
  os.exit(7)
end)

addExit("exit-os-closing", { status = 8, stderr = WORK_LEFT }, function()
  os.exit(8, true)
end)

-- The frames of a traceback are taken out before the text is matched.
local TRACEBACK = "^microtask: the script fails\nstack traceback:\n$"
addExit("exit-error", { status = 1, stderr = TRACEBACK }, function()
  error("the script fails", 0)
end)

for signal, status in pairs { sigint = 130, sigterm = 143 } do
  addExit("exit-" .. signal, { status = status, needs = "luv" }, function()
    local uv = require "luv"
    uv.kill(uv.os_getpid(), signal)
    await(microtask.sleep(1e9))
  end)
end

return columns
