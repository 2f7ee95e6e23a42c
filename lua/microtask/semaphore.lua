-- Semaphores. A freed permit goes straight to the oldest waiter, so nobody can jump the line.

require "microtask.claim"()
local check = require "microtask.check"
local core = require "microtask.core"
local waitlist = require "microtask.waitlist"

---@class microtask.Semaphore
---@field package free number
---@field package waiters microtask.Waitlist
local Semaphore = {}
local semaphoreMeta = { __name = "Semaphore", __index = Semaphore }

---@class microtask.Permit
---@field package semaphore microtask.Semaphore? nil once it is closed
local Permit = {}
local permitMeta = { __name = "Permit", __index = Permit }

---@param semaphore microtask.Semaphore
---@return microtask.Permit
local function newPermit(semaphore)
  return setmetatable({ semaphore = semaphore }, permitMeta)
end

function Permit:close()
  check.self("close", self, permitMeta)
  local semaphore = self.semaphore
  if not semaphore then
    return
  end
  self.semaphore = nil
  local waiter = waitlist.take(semaphore.waiters)
  if waiter then
    waiter.resolve(newPermit(semaphore))
  else
    semaphore.free = semaphore.free + 1
  end
end

permitMeta.__close = Permit.close

--- Cancelling it gives up its place in the line.
---@return microtask.Promise
function Semaphore:acquire()
  check.self("acquire", self, semaphoreMeta)
  return core.cancellable(function(resolve)
    if self.free == 0 then
      return waitlist.join(self.waiters, { resolve = resolve })
    end
    self.free = self.free - 1
    resolve(newPermit(self))
  end)
end

---@param permits number
---@return microtask.Semaphore
local function new(permits)
  check.count("Semaphore.new", 1, permits, 0)
  return setmetatable({ free = permits, waiters = waitlist.new() }, semaphoreMeta)
end

return { new = new }
