-- One use of a row's resource: opening it, working on it, and judging the promises that result.
local microtask = require "microtask"

local await, spawn = microtask.await, microtask.spawn

local Use = {}
Use.__index = Use

-- The reasons that an ending may give to the work that it cuts short: a name, or an IOError's code.
local ENDED = {
  AbortError = true,
  ClosedError = true,
  ECONNREFUSED = true,
  ECONNRESET = true,
  EPIPE = true,
  PlannedError = true,
}

local function isEnded(reason)
  return type(reason) == "table" and ENDED[reason.code or reason.name]
end

-- Lua's `require` takes a file that it cannot open for one that is not there.
local LACKS = { "too many open files", "cannot make the pipe", "module '[%w._-]+' not found" }

--- Whether the reason is a lack of descriptors that the cell has brought about.
local function isPlannedLack(cell, reason)
  for _, pattern in ipairs(cell.freeDescriptors and LACKS or {}) do
    if tostring(reason):lower():find(pattern) then
      return true
    end
  end
  return false
end

--- `setting` has what the cells of a program share: `folder`, `host`, `peers` and `patienceMs`.
function Use.new(cell, setting)
  return setmetatable({ cell = cell, setting = setting, promises = {}, stages = {} }, Use)
end

--- It is loaded late, so that a worker can be the first state to load the row's modules.
function Use:row()
  return require(self.cell.module)
end

--- The promise must have settled after the ending, and not by an error of any other kind.
function Use:track(what, promise)
  self.promises[promise] = what
  promise:catch(microtask.mainRealm:bind(function(reason)
    if not (isEnded(reason) or isPlannedLack(self.cell, reason)) then
      io.stderr:write(("%s was rejected with %s\n"):format(what, promise:traceback()))
    end
  end))
  return promise
end

--- A worker that cannot start for lack of descriptors is rightly reported. Any other failure that
--- nothing handles fails the cell. Gives a guard.
function Use:hearFailures()
  local function report(reason, text)
    if not isPlannedLack(self.cell, reason) then
      io.stderr:write(text, "\n")
    end
  end
  local removeSuppressed = microtask.on("suppressedError", report)
  local removeUnhandled = microtask.on("unhandledRejection", function(reason, promise)
    report(reason, "unhandled rejection: " .. promise:traceback())
  end)
  return setmetatable({}, {
    __close = function()
      removeSuppressed()
      removeUnhandled()
    end,
  })
end

--- Calls `step` again and again, until it fails or gives false.
function Use:loop(what, step)
  local function run()
    while step() ~= false do
      await(microtask.nextTurn())
    end
  end
  self:track(what, spawn(run))
end

--- Lets the spec see whether this process outlives the program.
function Use.noteChild(_, pid)
  io.stderr:write(("@child %d\n"):format(pid))
end

function Use:open()
  local function open()
    self.resource = self:row().open(self)
  end
  self.stages[2] = self:track("the open", spawn(open))
  return self.stages[2]
end

--- The work begins as soon as the resource is open.
function Use:work()
  local function work()
    if self.stages[2]:status() == "pending" then
      await(self.stages[2])
    end
    if self.resource then
      self:row().works[self.cell.work](self.resource, self)
    end
  end
  self.stages[3] = self:track("the work", spawn(work))
end

function Use:start()
  self:open()
  self:work()
end

--- A resource that is still opening is closed as soon as it is there.
function Use:close()
  local function close()
    if self.stages[2]:status() == "pending" then
      await(self.stages[2])
    end
    if self.resource then
      await(self:row().close(self.resource))
    end
  end
  return self:track("the close", spawn(close))
end

--- Waits for a promise to settle either way. A server that has no descriptor for a client waits
--- until it gets one, so such a cell goes on from wherever it has come to.
function Use:reach(promise)
  if promise:status() == "pending" then
    local limitMs = self.cell.freeDescriptors and 100 or math.huge
    pcall(await, microtask.timeout(limitMs, await, promise))
  end
end

function Use:reachMoment()
  if self.stages[self.cell.stage] then
    self:reach(self.stages[self.cell.stage])
  end
  for _ = 1, self.cell.turns do
    await(microtask.nextTurn())
  end
  for _ = 1, self.cell.jobs do
    await(nil)
  end
end

--- Polls until `findProblems` gives an empty list, and raises the last list if it never does.
function Use:eventually(findProblems)
  local deadline = microtask.now() + (self.cell.patienceMs or self.setting.patienceMs)
  local polls = 0
  local problems = findProblems()
  while problems[1] do
    if microtask.now() > deadline then
      error(table.concat(problems, "\n"), 0)
    end
    polls = polls + 1
    await(polls < 4 and microtask.nextTurn() or microtask.sleep(polls // 4))
    problems = findProblems()
  end
end

function Use:expectSettled()
  self:eventually(function()
    local problems = {}
    for promise, what in pairs(self.promises) do
      if promise:status() == "pending" then
        table.insert(problems, ("%s has not settled: %s"):format(what, promise:traceback()))
      end
    end
    return problems
  end)
end

--- Checks that the resource "works", is "closed", or does "either" of those.
function Use:expect(wanted)
  if not self.resource then
    return
  end
  local probe = spawn(self:row().probe, self.resource, self)
  probe:catch(type)
  self:eventually(function()
    local isPending = probe:status() == "pending"
    return { isPending and "it neither works nor says that it is closed" or nil }
  end)
  local status, result = probe:status()
  if status == "rejected" and isPlannedLack(self.cell, result) then
    -- A worker is given at once, and finds only later that it cannot start.
    return
  elseif status == "rejected" and not isEnded(result) then
    error("the probe was rejected with " .. probe:traceback(), 0)
  end
  local works = status == "fulfilled" and result
  if wanted == "closed" and works then
    error("it still works, and should be closed", 0)
  elseif wanted == "works" and not works then
    error("it should still work, and the probe gave " .. tostring(result), 0)
  end
end

--- Lets go of the resource, and of the promises, which may hold it.
function Use:drop()
  self.resource, self.promises, self.stages = nil, {}, {}
end

return Use
