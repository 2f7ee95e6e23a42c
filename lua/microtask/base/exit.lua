-- What happens when a Lua state ends: one list of steps, which runs once.
--
-- Lua has no event for the closing of a state, but it then calls every finalizer, the newest first.
-- luv's finalizers free handles that libuv still lists, so the steps must come before all of them.
-- They are therefore run by the finalizer of a guard, which is made anew after each new handle.

local attempt = require "microtask.base.attempt"
local check = require "microtask.base.check"
local polling = require("microtask.core").polling

--- The order of the steps. Those of one stage run in the order that they were added.
---@alias microtask.ExitStage
---| "stop" # Operations are stopped.
---| "close" # Resources are closed, the newest first.
---| "deliver" # Peers get what was written to them. These steps may block for a while.
---| "release" # luv's handles are closed, and its requests return.
local STAGES = { "stop", "close", "deliver", "release" }

local exit = {
  --- The program has called `process.exit`, or is a worker that has been closed, and is unwinding.
  isRequested = false,
  --- Once the command's `os.exit` has been called, the process is sure to end with this.
  ---@type integer?
  status = nil,
  --- That call leaves the state open, so no finalizer will run.
  keepsState = false,
  --- The one that has been reached.
  ---@type microtask.ExitStage?
  stage = nil,
}

---@type table<microtask.ExitStage, fun()[]>
local steps = { stop = {}, close = {}, deliver = {}, release = {} }

function exit.run()
  if exit.stage then
    return
  end
  polling.beginClosing()
  for _, stage in ipairs(STAGES) do
    exit.stage = stage
    for _, step in ipairs(steps[stage]) do
      attempt(step)
    end
  end
end

--- Nobody would hear of a rejection in the last stage or after it, so new work raises.
function exit.checkOpen()
  if exit.stage == "release" then
    error("I/O cannot begin while the Lua state is closing", 0)
  end
end

--- The guards that are in force. Each holds the one before it, if that is in force too.
---@type table|false
local newestGuard = false

local guardMeta = {}

--- A finalizer that interrupts `renewGuard` can leave a guard that is armed, but not in force.
---@param guard table
function guardMeta.__gc(guard)
  local inForce = newestGuard
  while inForce and inForce ~= guard do
    inForce = inForce[1]
  end
  if inForce then
    exit.run()
  end
end

--- Has the steps run before the finalizer of any object that exists now. Lua does not finalize what
--- is made as the state closes, so inside a finalizer the guard before this one stays in force too.
function exit.renewGuard()
  local earlier, isInFinalizer = newestGuard, collectgarbage "isrunning" == nil
  newestGuard = setmetatable({ isInFinalizer and earlier }, guardMeta)
  while earlier and not isInFinalizer do
    setmetatable(earlier, nil)
    earlier = earlier[1]
  end
end

---@param stage microtask.ExitStage
---@param step fun() cannot await, since the loop will not turn again
function exit.add(stage, step)
  check.that("atExit", 1, steps[stage], "'stop', 'close', 'deliver' or 'release' expected")
  check.callable("atExit", 2, step)
  table.insert(steps[stage], step)
  exit.renewGuard()
end

return exit
