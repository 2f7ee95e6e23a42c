-- One worker of a cluster, from its `start` to its `stop`. It belongs to no scope or realm, since
-- only its cluster may decide when it ends.

local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"

local await, callOutside, spawn = microtask.await, lowlevel.callOutside, microtask.spawn

---@class microtask.Member
---@field isAlive boolean it takes calls, as far as we know
---@field started microtask.Promise of true, or of false if it was closed first
---@field ended microtask.Promise rejected if it has died
---@field package worker microtask.Worker
---@field package calls table<microtask.Promise, true> those that are under way
---@field package stopped microtask.Promise?
---@field package isClosed boolean?
local Member = {
  --- How long a `start` or a `stop` may go on when nobody has chosen to wait for it.
  GRACE_MS = 1000,
}
local memberMeta = { __index = Member }

local function ignore() end

---@param self microtask.Member
---@param arguments table as from `table.pack`
---@return boolean hasStarted
local function start(self, arguments)
  local call = self.worker:call("start", table.unpack(arguments, 1, arguments.n))
  local ok, reason = pcall(await, call)
  if ok or self.isClosed then
    return not self.isClosed
  end
  self:close()
  error(reason, 0)
end

--- Call this outside every scope and realm.
---@param worker microtask.Worker
---@param arguments table as from `table.pack`
---@return microtask.Member
function Member.new(worker, arguments)
  local self = { worker = worker, calls = {}, isAlive = true }
  setmetatable(self, memberMeta)
  self.ended = worker:wait()
  self.started = spawn(start, self, arguments)
  self.started:catch(ignore)
  return self
end

--- A worker that has failed refuses a call at once, some time before its end is known.
---@param self microtask.Member
---@param call microtask.Promise
---@return microtask.Promise? call nil if it has died, so that nothing was called
local function track(self, call)
  local function forget()
    self.calls[call] = nil
  end
  self.calls[call] = true
  callOutside(call.andThen, call, forget, forget)
  if call:status() ~= "rejected" then
    return call
  end
  lowlevel.checkpoint()
  self.isAlive = false
end

---@param name string
---@param ... any
---@return microtask.Promise? results nil if it has died
function Member:call(name, ...)
  return track(self, self.worker:call(name, ...))
end

--- Awaits the end of the calls that are under way.
function Member:finishCalls()
  while next(self.calls) do
    await(microtask.Promise.allSettled { (next(self.calls)) })
  end
end

---@param self microtask.Member
---@return boolean
local function startsInTime(self)
  local _ <close> = lowlevel.realClock:setTimeout(self.close, Member.GRACE_MS, self)
  local ok, hasStarted = pcall(await, self.started)
  return ok and hasStarted
end

---@param self microtask.Member
---@param onFailure fun(failed: microtask.Promise)
local function stop(self, onFailure)
  local call = startsInTime(self) and track(self, self.worker.thread:callIfDefined "stop")
  if not call then
    return
  end
  local ok = pcall(await, call)
  local wasCutShort = self.isClosed or self.ended:status() ~= "pending"
  if not (ok or wasCutShort) then
    onFailure(call)
  end
end

--- Calls the module's `stop`, once, and only after its `start` has returned.
---@param onFailure fun(failed: microtask.Promise) hears if it raises
---@return microtask.Promise stopped never rejected
function Member:stop(onFailure)
  self.stopped = self.stopped or callOutside(spawn, stop, self, onFailure)
  return self.stopped
end

--- Cancels whatever it is doing.
---@return microtask.Promise closed never rejected
function Member:close()
  self.isAlive, self.isClosed = false, true
  return self.worker:close()
end

return Member
