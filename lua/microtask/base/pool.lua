-- `Pool`: lends resources that are costly to open, each to one call at a time. This file has a
-- caller's side, and `pool/supply.lua` the resources.

local Supply = require "microtask.base.pool.supply"
local check = require "microtask.base.check"
local driver = require("microtask.core").driver
local microtask = require("microtask.core").public
local ownership = require "microtask.base.ownership"
local waits = require "microtask.base.waits"

local await, isCancelled, spawn = microtask.await, microtask.isCancelled, microtask.spawn
local currentRealm, hasRealm, mainRealm =
  microtask.currentRealm, driver.hasRealm, microtask.mainRealm

--- Each function may await.
---@class microtask.PoolOptions
---@field open fun(): any, any gives a resource, or nil and a message
---@field close (fun(resource: any): any)? by default the resource's own `close`, if it has one
---@field check (fun(resource: any): any)? gives whether an idle resource is fit for use
---@field size number? 10 by default
---@field idleMs number? 60,000 by default

---@param resource any
---@return any closed
local function closeByMethod(resource)
  return check.hasMethod(resource, "close") and resource:close()
end

local OPTIONS = {
  open = check.rules.callable,
  close = { check.rules.callable, default = closeByMethod },
  check = check.rules.callable,
  size = { check.rules.count(1), default = 10 },
  idleMs = { check.rules.nonNegative, default = 60000 },
  function(options)
    return not options.open and "the option 'open' is needed" or nil
  end,
}

---@class microtask.Pool
---@field package supply microtask.PoolSupply
---@field package lineCount integer of the callers that have had to wait, and have yet to go on
local Pool = {}
local poolMeta = { __name = "Pool", __index = Pool }

--- One call of `use`.
---@class (private) microtask.Lease: microtask.PoolWaiter
---@field pool microtask.Pool
---@field site string? the "file:line" of a call that has to wait
---@field isInLine boolean?
---@field isSpoiled boolean the resource may be in any state
local leaseMeta = {}

---@param lease microtask.Lease
local function leaveLine(lease)
  if lease.isInLine then
    lease.isInLine, lease.pool.lineCount = false, lease.pool.lineCount - 1
    lease.pool.supply:leave(lease)
  end
end

--- It may be called again, and then does nothing.
---@param lease microtask.Lease
local function endLease(lease)
  local entry = lease.entry
  lease.entry = false
  if lease.isInLine then
    leaveLine(lease)
  end
  if entry and lease.isSpoiled then
    ownership.close(entry)
  elseif entry then
    lease.pool.supply:giveBack(entry)
  end
end
leaseMeta.__close = endLease

--- Awaits until the lease has a resource, or raises why it gets none.
---@param lease microtask.Lease
local function waitForTurn(lease)
  local pool = lease.pool
  if not pool.supply.closed then
    local turn = microtask.cancellable(function(resolve)
      lease.wake, lease.isInLine, pool.lineCount = resolve, true, pool.lineCount + 1
      pool.supply:join(lease)
      return function()
        leaveLine(lease)
      end
    end)
    waits.descriptions[turn] = "a resource of a pool"
    await(driver.noteSite(turn, lease.site))
    leaveLine(lease)
  end
  -- A wait that had ended keeps its result, but `fn` could only spoil the resource now.
  if lease.failed or isCancelled() then
    await(lease.failed)
  elseif not lease.entry then
    error(microtask.newError("ClosedError", "the pool is closed"))
  end
end

--- A function that has caught its cancellation may have left a request without its reply.
---@param lease microtask.Lease
---@param ... any the results
---@return any ...
local function noteSuccess(lease, ...)
  lease.isSpoiled = isCancelled()
  return ...
end

--- A function that gives a promise is using the resource until that has settled.
---@param lease microtask.Lease
---@param ... any what it has given
---@return any ...
local function finishUse(lease, ...)
  local kind = type((...))
  if (kind == "userdata" or kind == "table") and check.hasMethod(..., "andThen") then
    return noteSuccess(lease, await(...))
  end
  return noteSuccess(lease, ...)
end

---@type fun(lease: microtask.Lease, fn: function, ...): microtask.Promise
local lend = microtask.async(function(lease, fn, ...)
  local _ <close> = lease
  if not lease.entry then
    waitForTurn(lease)
  end
  lease.isSpoiled = true
  if hasRealm(fn) then
    return finishUse(lease, spawn(fn, lease.entry.resource, ...))
  end
  return finishUse(lease, fn(lease.entry.resource, ...))
end)

--- A realm that is closed, or stopped at its time limit, may end a call without its `<close>`. So
--- the call is watched from outside. It always waits for its turn, and so is watched before `fn`.
---@type fun(lease: microtask.Lease, fn: function, ...): microtask.Promise
local lendInRealm = microtask.async(function(lease, fn, ...)
  local function onEnded()
    endLease(lease)
  end
  local lent = lend(lease, fn, ...)
  driver.callOutside(lent.andThen, lent, onEnded, onEnded)
  return await(driver.noteSite(lent, lease.site))
end)

---@param fn fun(resource: any, ...): ... runs as an async function
---@param ... any
---@return microtask.Promise results
---@nodiscard
function Pool:use(fn, ...)
  if getmetatable(self) ~= poolMeta or type(fn) ~= "function" then
    check.self("use", self, poolMeta)
    check.callable("use", 1, fn)
  end
  local lease = setmetatable({ pool = self, entry = false, isSpoiled = false }, leaseMeta)
  local isInRealm = currentRealm() ~= mainRealm
  if self.lineCount == 0 and not (isInRealm or isCancelled()) then
    lease.entry = self.supply:takeAtOnce() or false
  end
  if lease.entry then
    return (lend(lease, fn, ...))
  end
  lease.site = driver.callerSource()
  return (driver.noteSite((isInRealm and lendInRealm or lend)(lease, fn, ...), lease.site))
end

---@return {open: integer, idle: integer, waiting: integer}
function Pool:stats(...)
  check.self("stats", self, poolMeta)
  check.noOptions("stats", 1, ...)
  local supply = self.supply
  return { open = supply.count, idle = supply.idle.count, waiting = supply.waiters.count }
end

---@return microtask.Promise closed fulfilled once every resource has closed
function Pool:close(...)
  check.self("close", self, poolMeta)
  check.noOptions("close", 1, ...)
  return self.supply:close()
end

--- Once it is cancelled it still waits, so that no resource outlives it, but not for an opening.
---@param self microtask.Pool
function poolMeta.__close(self)
  local closed = self:close()
  if closed:status() == "pending" and driver.canAwait() and not pcall(await, closed) then
    self.supply:cancelAbandoned()
    await(microtask.shield(await, closed))
  end
end

---@param options microtask.PoolOptions
---@return microtask.Pool
function Pool.new(options, ...)
  check.noOptions("Pool.new", 2, ...)
  options = check.options("Pool.new", 1, options, OPTIONS)
  return setmetatable({ supply = Supply.new(options), lineCount = 0 }, poolMeta)
end

return Pool
