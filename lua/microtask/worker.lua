-- Workers: threads with Lua states of their own.

require("microtask.lowlevel").hideFrames()
local lowlevel = require "microtask.lowlevel"

-- busted forgets modules between files. The threads stay, so whatever hears from them must too.
local KEY = "microtask.worker"
local registry = require("debug").getregistry()
if registry[KEY] then
  return registry[KEY] --[[@as microtask.worker]]
end

local Thread = require "microtask.worker.thread"
local copies = require "microtask.worker.copies"
local functions = require "microtask.worker.functions"
local pool = require "microtask.worker.pool"

local check = lowlevel.check

---@class microtask.Worker
---@field package thread microtask.Thread
local Worker = {}
local workerMeta = { __name = "Worker", __index = Worker }

---@param name string of a function of the worker's module
---@param ... any
---@return microtask.Promise results
function Worker:call(name, ...)
  check.self("call", self, workerMeta)
  check.type("call", 1, name, "string")
  local thread = self.thread
  return Thread.newCall(
    ("call %s in %s"):format(name, thread.name),
    copies.pack("argument", name, ...),
    thread
  )
end

--- Cancels its calls.
---@return microtask.Promise closed fulfilled when the thread has ended
function Worker:close()
  check.self("close", self, workerMeta)
  return self.thread:close()
end

--- It does not wait, so it works where `await` does not.
workerMeta.__close = Worker.close

---@class microtask.worker
local worker = { cores = pool.SIZE }

---@param fn function
---@param ... any
---@return microtask.Promise results
function worker.run(fn, ...)
  check.type("run", 1, fn, "function")
  local description, problem = functions.describe(lowlevel.unwrapAsync(fn))
  check.that("run", 1, description, problem or "")
  return Thread.newCall(
    "run a function in a worker",
    copies.pack("argument", description, ...),
    pool
  )
end

---@param moduleName string
---@return microtask.Worker
function worker.spawn(moduleName)
  check.cString("spawn", 1, moduleName)
  check.that("spawn", 1, moduleName ~= "", "it is empty")
  local thread = Thread.new(moduleName)
  local leaveScope = lowlevel.joinScope(function()
    return thread:close()
  end)
  thread.onEnded = leaveScope
  return setmetatable({ thread = thread }, workerMeta)
end

registry[KEY] = worker
return worker
