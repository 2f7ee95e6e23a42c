-- A pool's resources, and the line of those who wait for one.
--
-- Opening a resource, or checking one, is a task. Each waiter has a task begun for it if there is
-- room, but whatever is ready first goes to the oldest waiter. A task that no waiter needs any more
-- is abandoned: it goes on, since its resource will be of use, but nobody counts on it.
--
-- The program's `open`, `check` and `close` run outside every scope and have no AsyncLocal values,
-- so nothing of a resource belongs to the caller that happened to need it first.

local Fifo = require "microtask.base.fifo"
local driver = require("microtask.core").driver
local exit = require "microtask.base.exit"
local microtask = require("microtask.core").public
local ownership = require "microtask.base.ownership"

local await, callOutside, now = microtask.await, driver.callOutside, driver.programNow
local spawn = microtask.spawn

-- How long a task may go on once no waiter needs it.
local PATIENCE_MS = 2000
local UNTIL_THE_END = { endsWith = "state" }
local WEAK_VALUES = { __mode = "v" }

--- It is owned, so a resource is closed even if its pool, or its user, is dropped.
---@class microtask.PoolEntry: microtask.FifoEntry
---@field resource any
---@field supply microtask.PoolSupply
---@field idleSince number
---@field isClosed boolean

---@class microtask.PoolWaiter: microtask.FifoEntry
---@field wake fun() called once it has one of the next two, or the pool has closed
---@field entry microtask.PoolEntry|false
---@field failed microtask.Promise? rejected with why it gets none

---@class (private) microtask.PoolTask: microtask.FifoEntry
---@field scope microtask.CancelScope
---@field list microtask.Fifo that it is in
---@field timer microtask.Handle? once it is abandoned

---@class microtask.PoolSupply
---@field count integer of the resources, with those that are opening or closing
---@field idle microtask.Fifo of entries, longest idle first
---@field waiters microtask.Fifo
---@field closed microtask.Promise? once it is closing; fulfilled when no resource is left
---@field package options microtask.PoolOptions
---@field package site string? the "file:line" that made the pool
---@field package checks microtask.Fifo the tasks that are counted on, for the oldest waiters
---@field package openings microtask.Fifo and for those after them
---@field package abandoned microtask.Fifo the other tasks
---@field package timer microtask.Handle|false for the entry that has been idle longest
---@field package resolveClosed fun()?
---@field package hasLostRealm boolean?
local Supply = {}
local supplyMeta = { __index = Supply }

local dispatch

local function ignore() end

---@param self microtask.PoolSupply
---@param failed microtask.Promise
local function report(self, failed)
  microtask.reportSuppressed(driver.noteSite(failed, self.site))
end

-- Closing a resource

--- A resource has closed, or has failed to open.
---@param self microtask.PoolSupply
local function freeRoom(self)
  self.count = self.count - 1
  if self.count == 0 then
    microtask.clearTimeout(self.timer or nil)
    self.timer = false
    if self.resolveClosed then
      self.resolveClosed()
    end
  end
  dispatch(self)
end

--- An async call of a closed realm's function would never start, so that is called directly.
---@param self microtask.PoolSupply
---@param resource any
---@return microtask.Promise closed
local function callClose(self, resource)
  local close = self.options.close --[[@as function]]
  if not self.hasLostRealm then
    return spawn(close, resource)
  end
  local closed
  -- A stop at the time limit rejects that promise, and is then raised here as well.
  local _, reason = pcall(driver.callTimed, close, function()
    closed = spawn(function()
      return close(resource)
    end)
  end)
  return closed or microtask.Promise.reject(reason)
end

---@param entry microtask.PoolEntry
local function closeEntry(entry)
  local self = entry.supply
  entry.isClosed = true
  self.idle:remove(entry)
  local closed = callClose(self, entry.resource)
  local function onEnded()
    if closed:status() == "rejected" and not self.hasLostRealm then
      report(self, closed)
    end
    freeRoom(self)
  end
  if closed:status() == "pending" then
    closed:andThen(onEnded, onEnded)
  else
    closed:catch(ignore)
    onEnded()
  end
end

-- Idle resources

local startTimer

--- The timer holds the pool weakly, so one that is dropped need not wait for it.
---@param weak {[1]: microtask.PoolSupply?}
local function closeExpired(weak)
  local self = weak[1]
  if not self then
    return
  end
  self.timer = false
  while self.idle.count > 0 and self.idle.next.idleSince + self.options.idleMs <= now() do
    ownership.close(self.idle:take())
  end
  startTimer(self)
end

---@param self microtask.PoolSupply
function startTimer(self)
  local idleMs = self.options.idleMs
  if not self.timer and self.idle.count > 0 and idleMs < math.huge then
    local ms = math.max(self.idle.next.idleSince + idleMs - now(), 0)
    local weak = setmetatable({ self }, WEAK_VALUES)
    self.timer = callOutside(microtask.setTimeout, closeExpired, ms, weak)
    self.timer:unref()
  end
end

--- The newest is used first, so that those which a peak has left over grow old and are closed.
---@param self microtask.PoolSupply
---@return microtask.PoolEntry
local function takeIdle(self)
  local entry = self.idle.previous --[[@as microtask.PoolEntry]]
  self.idle:remove(entry)
  return entry
end

--- Takes back a resource that is fit for more use.
---@param entry microtask.PoolEntry
function Supply:giveBack(entry)
  if self.closed or entry.isClosed then
    ownership.close(entry)
    return
  end
  entry.idleSince = now()
  self.idle:push(entry)
  if self.waiters.count > 0 then
    dispatch(self)
  end
  if not self.timer then
    startTimer(self)
  end
end

-- Tasks

--- Gives a resource that has just been opened or checked to the oldest waiter.
---@param self microtask.PoolSupply
---@param entry microtask.PoolEntry
local function deliver(self, entry)
  local waiter = self.waiters:take()
  if not waiter then
    return self:giveBack(entry)
  end
  waiter.entry = entry
  waiter.wake()
end

--- One that hangs would keep its room for ever, and would keep the loop alive.
---@param self microtask.PoolSupply
---@param task microtask.PoolTask?
local function abandon(self, task)
  if not task then
    return
  end
  task.list = self.abandoned
  task.list:push(task)
  task.timer = driver.realClock:setTimeout(task.scope.cancel, PATIENCE_MS, task.scope)
  task.timer:unref()
end

--- Awaits the end of `fn`, in a scope of its own. The task is still in its list afterwards.
---@param list microtask.Fifo
---@param fn function
---@param ... any
---@return microtask.PoolTask task, microtask.Promise ended
local function runTask(list, fn, ...)
  local scope, ended = microtask.CancelScope.new()
  local task = { scope = scope, list = list, previous = false, next = false }
  list:push(task)
  scope:finish(scope:spawn(fn, ...))
  pcall(await, ended)
  microtask.clearTimeout(task.timer)
  return task, ended
end

---@param self microtask.PoolSupply
---@param task microtask.PoolTask
---@param ended microtask.Promise
local function reportIfFailed(self, task, ended)
  if ended:status() == "rejected" and not (task.scope:isCancelled() or self.hasLostRealm) then
    report(self, ended)
  end
end

---@param self microtask.PoolSupply
---@param entry microtask.PoolEntry
local function checkEntry(self, entry)
  local task, ended = runTask(self.checks, self.options.check, entry.resource)
  task.list:remove(task)
  local status, isFit = ended:status()
  if status == "fulfilled" and isFit and not task.scope:isCancelled() then
    deliver(self, entry)
  else
    ownership.close(entry)
  end
  dispatch(self)
  reportIfFailed(self, task, ended)
end

--- Lua's libraries give nil and a message where others raise.
---@param open function
---@return any resource
local function callOpen(open)
  local resource, problem = await(spawn(open))
  if not resource then
    error(problem or "the pool's 'open' has given no resource", 0)
  end
  return resource
end

--- Gives the waiter whose place in the line is that of the opening among the tasks.
---@param self microtask.PoolSupply
---@param task microtask.PoolTask
---@return microtask.PoolWaiter? waiter unless it has been abandoned
local function findWaiter(self, task)
  if task.list == self.abandoned then
    return nil
  end
  local waiter, opening = self.waiters.next, self.openings.next ---@type any, any
  for _ = 1, self.checks.count do
    waiter = waiter.next
  end
  while opening ~= task do
    waiter, opening = waiter.next, opening.next
  end
  return waiter
end

---@param self microtask.PoolSupply
---@param waiter microtask.PoolWaiter
---@param failed microtask.Promise
local function refuse(self, waiter, failed)
  self.waiters:remove(waiter)
  waiter.failed = failed
  waiter.wake()
end

--- A failure goes to one waiter alone. Those behind it have a try of their own.
---@param self microtask.PoolSupply
local function openEntry(self)
  self.count = self.count + 1
  local task, ended = runTask(self.openings, callOpen, self.options.open)
  local status, resource = ended:status()
  local waiter = status == "rejected" and findWaiter(self, task)
  task.list:remove(task)
  if waiter then
    refuse(self, waiter, driver.noteSite(ended, self.site))
    return freeRoom(self)
  elseif status == "rejected" then
    freeRoom(self)
    return reportIfFailed(self, task, ended)
  end
  local entry = { resource = resource, supply = self, idleSince = 0, isClosed = false }
  ownership.own(entry, closeEntry, UNTIL_THE_END)
  if task.scope:isCancelled() then
    ownership.close(entry)
  else
    deliver(self, entry)
  end
  dispatch(self)
end

--- Follows each change in the waiters or the resources. An idle resource is preferred even to an
--- opening that has begun, since that may be slow.
---@param self microtask.PoolSupply
function dispatch(self)
  if exit.stage then
    return
  end
  local waiters, checks, openings = self.waiters, self.checks, self.openings
  while self.idle.count > 0 and waiters.count > checks.count do
    if self.options.check then
      callOutside(spawn, checkEntry, self, takeIdle(self))
    else
      deliver(self, takeIdle(self))
    end
  end
  while waiters.count > checks.count + openings.count and self.count < self.options.size do
    callOutside(spawn, openEntry, self)
  end
  while waiters.count < checks.count + openings.count do
    abandon(self, openings:take() or checks:take())
  end
end

-- What the pool calls

--- For a caller that has nobody ahead of it. Gives an idle resource, if that needs no check.
---@return microtask.PoolEntry?
function Supply:takeAtOnce()
  if self.idle.count > 0 and not self.options.check then
    return takeIdle(self)
  end
end

---@param waiter microtask.PoolWaiter
function Supply:join(waiter)
  self.waiters:push(waiter)
  dispatch(self)
end

--- The oldest waiter's task is abandoned even if others wait. Otherwise one that hangs would be
--- counted on for as long as new callers came.
---@param waiter microtask.PoolWaiter
function Supply:leave(waiter)
  if self.waiters.next == waiter then
    abandon(self, self.checks:take() or self.openings:take())
  end
  if self.waiters:remove(waiter) then
    dispatch(self)
  end
end

---@return microtask.Promise closed
function Supply:close()
  if not self.closed then
    self.closed, self.resolveClosed = callOutside(microtask.Promise.withResolvers)
    while self.waiters.count > 0 do
      self.waiters:take().wake()
    end
    dispatch(self)
    for entry in self.idle.take, self.idle do
      ownership.close(entry)
    end
    if self.count == 0 then
      self.resolveClosed()
    end
  end
  return self.closed
end

function Supply:cancelAbandoned()
  local task = self.abandoned.next ---@type any
  while task ~= self.abandoned do
    task.scope:cancel()
    task = task.next
  end
end

--- What the realm's functions then fail with only repeats that it has closed.
---@param self microtask.PoolSupply
local function loseRealm(self)
  self.hasLostRealm = true
  self:close()
end

---@param options microtask.PoolOptions which have been checked
---@return microtask.PoolSupply
function Supply.new(options)
  local self = setmetatable({
    options = options,
    site = driver.callerSource(),
    count = 0,
    idle = Fifo.new(),
    waiters = Fifo.new(),
    checks = Fifo.new(),
    openings = Fifo.new(),
    abandoned = Fifo.new(),
    timer = false,
  }, supplyMeta)
  return driver.closeWithRealm(self, loseRealm)
end

return Supply
