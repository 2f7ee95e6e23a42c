-- A cluster: workers of one module that are kept running. It has a fixed number of places. Each
-- place has a supervisor, which is an async call outside every scope, and which fills it whenever
-- it has no live member.

local Member = require "microtask.worker.member"
local Outcome = require "microtask.worker.outcome"
local copies = require "microtask.worker.copies"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"

local Promise, await, spawn = microtask.Promise, microtask.await, microtask.spawn
local callOutside, check, realClock = lowlevel.callOutside, lowlevel.check, lowlevel.realClock

local FIRST_DELAY_MS, MAX_DELAY_MS = 100, 5000
local MAX_FAILED_STARTS = 5

---@class (private) microtask.Place
---@field member microtask.Member? the last that started here
---@field lock microtask.Semaphore held while one starts, by the supervisor or by a restart

---@class microtask.Cluster
---@field package name string
---@field package newMember fun(): microtask.Member
---@field package places microtask.Place[]
---@field package members table<microtask.Member, true> also those that are starting or stopping
---@field package restartLock microtask.Semaphore
---@field package outcome microtask.Outcome
---@field package changed microtask.Promise fulfilled and replaced by `announce`
---@field package resolveChanged function
---@field package refusal any why it takes no more calls, once it has begun to close
---@field package closed microtask.Promise? from then on; never rejected
---@field package closerCount integer how many calls of `close` are waiting
---@field package failedStop microtask.Promise? for one of those to raise
local Cluster = {}
local clusterMeta = { __name = "Cluster", __index = Cluster }

--- A member has started or ended, or the cluster has begun to close.
---@param self microtask.Cluster
local function announce(self)
  local resolve = self.resolveChanged
  self.changed, self.resolveChanged = callOutside(Promise.withResolvers)
  resolve()
end

---@param self microtask.Cluster
---@param failed microtask.Promise
---@param what string that has happened to the worker
local function report(self, failed, what)
  local reason, lines = copies.readFailure(failed)
  local note = ("(...in a worker of %s, which %s...)"):format(self.name, what)
  self.outcome:suppress(reason, lines and lines .. "\n\t" .. note or note)
end

--- A caller whose scope has closed the cluster gets that scope's reason.
---@param self microtask.Cluster
local function checkOpen(self)
  lowlevel.checkpoint()
  if self.refusal ~= nil then
    error(self.refusal, 0)
  end
end

---@param place microtask.Place
---@return boolean
local function isFilled(place)
  return place.member ~= nil and place.member.isAlive
end

-- Closing

---@param self microtask.Cluster
---@param member microtask.Member
local function stopAndClose(self, member)
  await(member:stop(function(failed)
    if self.failedStop then
      report(self, failed, "was stopping")
    else
      self.failedStop = failed
    end
  end))
  await(member:close())
end

---@param self microtask.Cluster
local function shutDown(self)
  local closings = {}
  for member in pairs(self.members) do
    closings[#closings + 1] = spawn(stopAndClose, self, member)
  end
  await(Promise.all(closings))
  if self.failedStop and self.closerCount == 0 then
    report(self, self.failedStop, "was stopping")
    self.failedStop = nil
  end
  lowlevel.disown(self)
  if not self.outcome.failure then
    self.outcome:settle()
  end
end

---@param self microtask.Cluster
---@return microtask.Promise closed
local function beginClosing(self)
  if not self.closed then
    if self.refusal == nil then
      self.refusal = microtask.newError("ClosedError", self.name .. " is closed")
    end
    self.closed = callOutside(spawn, shutDown, self)
    announce(self)
  end
  return self.closed
end

---@param self microtask.Cluster
local function closeMembers(self)
  for member in pairs(self.members) do
    member:close()
  end
end

--- A scope or a realm that ends must not wait long. But a `close` that it has not cancelled, such
--- as one in a shield, has chosen to wait.
---@param self microtask.Cluster
local function closeWithOwner(self)
  local _ <close> = realClock:setTimeout(function()
    if self.closerCount == 0 then
      closeMembers(self)
    end
  end, Member.GRACE_MS)
  await(beginClosing(self))
end

---@param self microtask.Cluster
local function close(self)
  self.closerCount = self.closerCount + 1
  local ok, reason = pcall(await, beginClosing(self))
  self.closerCount = self.closerCount - 1
  if not ok then
    closeMembers(self)
    await(microtask.shield(await, self.closed))
    error(reason, 0)
  end
  local failedStop = self.failedStop
  self.failedStop = nil
  await(failedStop)
end

-- Supervising

--- The failure of a start is left to whoever has asked for that start.
---@param self microtask.Cluster
---@param member microtask.Member
local function watch(self, member)
  local hasDied = not pcall(await, member.ended)
  member.isAlive, self.members[member] = false, nil
  announce(self)
  if hasDied and pcall(await, member.started) then
    report(self, member.ended, "has died")
  end
end

--- Starts a member and gives it the place, unless the cluster closes first.
---@param self microtask.Cluster
---@param place microtask.Place
local function fill(self, place)
  local member = callOutside(self.newMember)
  self.members[member] = true
  callOutside(spawn, watch, self, member)
  local ok, result = pcall(await, member.started)
  if not ok then
    member:close()
    error(result, 0)
  elseif self.refusal == nil then
    place.member = member
    announce(self)
  end
end

--- It does not await a lock that is free, so a new cluster has its workers when it is returned.
---@param self microtask.Cluster
---@param place microtask.Place
local function fillIfEmpty(self, place)
  local acquired = place.lock:acquire()
  local _, permit = acquired:status()
  local _ <close> = permit or await(acquired)
  if self.refusal == nil and not isFilled(place) then
    fill(self, place)
  end
end

---@param self microtask.Cluster
---@param failed microtask.Promise
local function giveUp(self, failed)
  local reason, lines = copies.readFailure(failed)
  self.refusal = reason == nil and "nil" or reason
  self.outcome:fail(self.refusal, lines)
  beginClosing(self)
  -- The calls that are waiting get their chance to hear of it first.
  await(microtask.nextTurn())
  self.outcome:settle()
end

---@param self microtask.Cluster
---@param place microtask.Place
---@return number ms how long it has stayed filled
local function waitWhileFilled(self, place)
  local since = realClock:now()
  while self.refusal == nil and isFilled(place) do
    await(self.changed)
  end
  return realClock:now() - since
end

---@param self microtask.Cluster
local function waitWhileOpen(self)
  while self.refusal == nil do
    await(self.changed)
  end
end

---@param self microtask.Cluster
---@param place microtask.Place
local function supervise(self, place)
  local delayMs, failedStarts = FIRST_DELAY_MS, 0
  while self.refusal == nil do
    local filled = spawn(fillIfEmpty, self, place)
    failedStarts = pcall(await, filled) and 0 or failedStarts + 1
    if failedStarts == MAX_FAILED_STARTS and self.refusal == nil then
      return giveUp(self, filled)
    elseif failedStarts > 0 then
      report(self, filled, "has failed to start")
    elseif waitWhileFilled(self, place) >= MAX_DELAY_MS then
      -- A good start alone proves little, since a worker may die just after each.
      delayMs = FIRST_DELAY_MS
    end
    pcall(await, realClock:timeout(delayMs, waitWhileOpen, self))
    delayMs = math.min(2 * delayMs, MAX_DELAY_MS)
  end
end

-- Calling and restarting

---@param self microtask.Cluster
---@param place microtask.Place
---@param arguments table the function's name and its arguments, as from `table.pack`
---@return any ...
local function callPlace(self, place, arguments)
  while true do
    checkOpen(self)
    local call = isFilled(place) and place.member:call(table.unpack(arguments, 1, arguments.n))
    if call then
      return await(call)
    end
    await(self.changed)
  end
end

---@param self microtask.Cluster
---@param arguments table
---@return any[] results
local function callAll(self, arguments)
  local calls = {}
  for index, place in ipairs(self.places) do
    calls[index] = spawn(callPlace, self, place, arguments)
  end
  local ok, result = pcall(await, Promise.all(calls))
  if ok then
    return result
  elseif rawequal(result, self.refusal) then
    self.outcome:noteHeard()
  end
  error(result, 0)
end

--- Its successor is serving already, so a `stop` that raises is no reason to end the restart.
---@param self microtask.Cluster
---@param member microtask.Member
local function retire(self, member)
  local _ <close> = setmetatable({}, {
    __close = function()
      member:close()
    end,
  })
  await(member:stop(function(failed)
    report(self, failed, "was stopping")
  end))
  member:finishCalls()
  await(member:close())
end

---@param self microtask.Cluster
---@param place microtask.Place
---@return microtask.Member? old
local function replace(self, place)
  local _ <close> = await(place.lock:acquire())
  checkOpen(self)
  local old = place.member
  fill(self, place)
  -- Once it has lost its place it must be retired, even by a restart that has been cancelled.
  if self.refusal ~= nil then
    checkOpen(self)
  end
  return old
end

---@param self microtask.Cluster
local function restart(self)
  local _ <close> = await(self.restartLock:acquire())
  for _, place in ipairs(self.places) do
    local old = replace(self, place)
    if old then
      retire(self, old)
    end
  end
end

--- Cancelling it cancels each worker's call.
---@param name string of a function of the module
---@param ... any
---@return microtask.Promise<any[]> results the first of each worker's
---@nodiscard
function Cluster:call(name, ...)
  check.self("call", self, clusterMeta)
  check.type("call", 1, name, "string")
  return lowlevel.noteSite(spawn(callAll, self, copies.snapshot("argument", name, ...)))
end

--- Cancelling it closes the worker that is starting or stopping, and leaves the rest as they are.
---@return microtask.Promise restarted
---@nodiscard
function Cluster:restart(...)
  check.self("restart", self, clusterMeta)
  check.noOptions("restart", 1, ...)
  return lowlevel.noteSite(spawn(restart, self))
end

--- Cancelling it cancels each `stop`, and closes the workers at once.
---@return microtask.Promise closed
function Cluster:close(...)
  check.self("close", self, clusterMeta)
  check.noOptions("close", 1, ...)
  return lowlevel.noteSite(spawn(close, self))
end

--- Cancelling it only stops waiting.
---@return microtask.Promise ended fulfilled once it has been closed, or rejected with its failure
---@nodiscard
function Cluster:wait(...)
  check.self("wait", self, clusterMeta)
  check.noOptions("wait", 1, ...)
  return self.outcome:wait()
end

--- It does not wait, so it works where `await` does not.
clusterMeta.__close = beginClosing

---@param spawnWorker fun(moduleName: string): microtask.Worker
---@param moduleName string
---@param size integer
---@param arguments table for each `start`, as from `table.pack`
---@return microtask.Cluster
return function(spawnWorker, moduleName, size, arguments)
  local name = ("the cluster '%s'"):format(moduleName)
  local self =
    setmetatable({ name = name, places = {}, members = {}, closerCount = 0 }, clusterMeta)
  self.outcome, self.restartLock = Outcome.new(name, false), microtask.Semaphore.new(1)
  self.changed, self.resolveChanged = callOutside(Promise.withResolvers)
  function self.newMember()
    return Member.new(spawnWorker(moduleName), arguments)
  end
  lowlevel.own(self, microtask.async(closeWithOwner), { endsWith = "scope", what = "run " .. name })
  for index = 1, size do
    self.places[index] = { lock = microtask.Semaphore.new(1) }
    callOutside(spawn, supervise, self, self.places[index])
  end
  return self
end
