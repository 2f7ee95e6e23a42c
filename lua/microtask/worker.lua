-- Workers: threads with Lua states of their own.

local Thread = require "microtask.worker.thread"
local copies = require "microtask.worker.copies"
local functions = require "microtask.worker.functions"
local lowlevel = require "microtask.lowlevel"
local pool = require "microtask.worker.pool"

local check = lowlevel.check

-- The collector does not know what a thread costs, and would be in no hurry to find the workers
-- that have been dropped. So it is run each time that the number of workers has doubled.
local MIN_COLLECTION_COUNT = 32
local heldCount, collectionCount = 0, MIN_COLLECTION_COUNT

--- The threads that have neither ended nor been dropped.
---@type table<microtask.Thread, true>
local held = {}

---@param thread microtask.Thread
local function release(thread)
  if held[thread] then
    held[thread], heldCount = nil, heldCount - 1
  end
end

---@param thread microtask.Thread
local function onEnded(thread)
  release(thread)
  lowlevel.disown(thread)
end

local function findDropped()
  if heldCount >= collectionCount and collectgarbage "isrunning" then
    collectgarbage()
    collectionCount = math.max(2 * heldCount, MIN_COLLECTION_COUNT)
  end
end

---@class microtask.Worker
---@field thread microtask.Thread
local Worker = {}
local workerMeta = { __name = "Worker", __index = Worker }

---@param name string of a function of the worker's module
---@param ... any
---@return microtask.Promise results
---@nodiscard
function Worker:call(name, ...)
  check.self("call", self, workerMeta)
  check.type("call", 1, name, "string")
  local thread = self.thread
  local what = "call " .. name .. " in " .. thread.name
  -- A tail call would let go of `self`, which could be dropped before the call has been sent.
  local results = Thread.newCall(what, copies.pack("argument", name, ...), thread)
  return results
end

--- Cancels its calls.
---@return microtask.Promise closed fulfilled when the thread has ended
function Worker:close(...)
  check.self("close", self, workerMeta)
  check.noOptions("close", 1, ...)
  return self.thread:close()
end

--- It keeps the loop alive. Cancelling it only stops waiting.
---@return microtask.Promise ended fulfilled once it has been closed, or rejected with its failure
---@nodiscard
function Worker:wait(...)
  check.self("wait", self, workerMeta)
  check.noOptions("wait", 1, ...)
  return self.thread.outcome:wait()
end

--- It does not wait, so it works where `await` does not.
---@param self microtask.Worker
function workerMeta.__close(self)
  self.thread:close()
end

---@param self microtask.Worker
local function drop(self)
  release(self.thread)
  self.thread:drop()
end

---@class microtask.worker
local worker = { cores = pool.SIZE }

---@param fn function
---@param ... any
---@return microtask.Promise results
---@nodiscard
function worker.run(fn, ...)
  check.type("run", 1, fn, "function")
  fn = lowlevel.unwrapAsync(fn)
  local description, problem = functions.describe(fn)
  check.that("run", 1, description, problem or "")
  return Thread.newCall(
    "run " .. functions.name(fn) .. " in a worker",
    copies.pack("argument", description, ...),
    pool
  )
end

---@param moduleName string
---@return microtask.Worker
function worker.spawn(moduleName, ...)
  check.cString("spawn", 1, moduleName)
  check.that("spawn", 1, moduleName ~= "", "it is empty")
  check.noOptions("spawn", 2, ...)
  findDropped()
  local thread = Thread.new(moduleName)
  held[thread], heldCount = true, heldCount + 1
  thread.onEnded = onEnded
  -- The thread ends with the scope. The collector can only take the worker, which is its handle.
  lowlevel.own(thread, Thread.close, { endsWith = "scope" })
  return lowlevel.own(setmetatable({ thread = thread }, workerMeta), drop, { endsWith = "state" })
end

---@param capacity? number by default 0
---@return microtask.WorkerChannel
function worker.channel(capacity, ...)
  capacity = check.default(capacity, 0)
  check.count("channel", 1, capacity, 0)
  check.noOptions("channel", 2, ...)
  return require("microtask.worker.channel").new(capacity)
end

local MAX_CLUSTER_SIZE = 1024
local CLUSTER_OPTIONS = {
  size = {
    check.rules.mustBe(("a whole number from 1 to %d"):format(MAX_CLUSTER_SIZE), function(size)
      return type(size) == "number" and size % 1 == 0 and size >= 1 and size <= MAX_CLUSTER_SIZE
    end),
    default = worker.cores,
  },
}

---@param moduleName string
---@param options? {size: integer?}
---@param ... any for the module's `start`
---@return microtask.Cluster
function worker.cluster(moduleName, options, ...)
  check.cString("cluster", 1, moduleName)
  check.that("cluster", 1, moduleName ~= "", "it is empty")
  local size = check.options("cluster", 2, options, CLUSTER_OPTIONS).size
  -- The two in front make an error give the argument's true position.
  local all = copies.snapshot("argument", moduleName, size, ...)
  local arguments = table.pack(table.unpack(all, 3, all.n))
  return require "microtask.worker.cluster"(worker.spawn, moduleName, size, arguments)
end

return worker
