-- How a worker has ended, and who hears of it: those that wait for it, or else the event that
-- reports a rejection which nothing has handled.

local copies = require "microtask.worker.copies"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"

---@class microtask.WorkerWait: microtask.FifoEntry
---@field promise microtask.Promise
---@field resolve function
---@field reject function

---@class microtask.Outcome
---@field failure {reason: any, lines: string?}? the lines are of its traceback in the worker
---@field private name string the worker's
---@field private site string? where it was started
---@field private inContext fun(fn: function, ...): any calls where a failure is to be reported
---@field private waits microtask.Fifo of `microtask.WorkerWait`
---@field private isHeard boolean?
---@field private isFinal boolean?
local Outcome = {}
local outcomeMeta = { __index = Outcome }

local function ignore() end

---@param fn function
---@param ... any
---@return any
local function callHere(fn, ...)
  return fn(...)
end

---@param name string
---@param isShared boolean a thread of the pool serves every realm and scope, and belongs to none
---@return microtask.Outcome
function Outcome.new(name, isShared)
  local inContext = isShared and callHere or lowlevel.captureContext()
  local self = { name = name, site = lowlevel.callSite(), inContext = inContext }
  self.waits = lowlevel.newFifo()
  return setmetatable(self, outcomeMeta)
end

---@param reason any
---@param lines string?
function Outcome:fail(reason, lines)
  self.failure = { reason = reason, lines = lines }
end

--- A call has told its caller of the failure.
function Outcome:noteHeard()
  self.isHeard = true
end

---@private
function Outcome:settleWaits()
  local failure = self.failure
  for wait in self.waits.take, self.waits do
    self.isHeard = true
    if failure then
      copies.reject(wait.promise, wait.reject, failure.reason, failure.lines)
    else
      wait.resolve()
    end
  end
end

---@return microtask.Promise ended rejected if the worker has failed
---@nodiscard
function Outcome:wait()
  local wait = {}
  wait.promise = lowlevel.operation("wait for " .. self.name, function(resolve, reject)
    wait.resolve, wait.reject = resolve, reject
    self.waits:push(wait)
    return function()
      self.waits:remove(wait)
    end
  end)
  if self.isFinal then
    self:settleWaits()
  end
  return wait.promise
end

---@param site string?
---@param reason any
---@param lines string?
---@return microtask.Promise rejected
local function newRejection(site, reason, lines)
  local failed, _, reject = microtask.Promise.withResolvers()
  copies.reject(failed, reject, reason, lines)
  return lowlevel.noteSite(failed, site)
end

--- The worker has ended.
function Outcome:settle()
  self.isFinal = true
  self:settleWaits()
  if self.failure and not self.isHeard then
    self.inContext(newRejection, self.site, self.failure.reason, self.failure.lines)
  end
end

--- Reports a failure that came when the outcome was decided already.
---@param reason any
---@param lines string?
function Outcome:suppress(reason, lines)
  self.inContext(function()
    local failed = newRejection(self.site, reason, lines)
    failed:catch(ignore)
    microtask.reportSuppressed(failed)
  end)
end

return Outcome
