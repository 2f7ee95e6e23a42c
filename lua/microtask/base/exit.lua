-- What happens when a Lua state ends: one list of steps, which runs once.
--
-- Lua has no event for the closing of a state, but it then calls every finalizer, the newest first.
-- luv's finalizers free handles that libuv still lists, so the steps must come before all of them.
-- They are therefore run by the finalizer of a guard, which is made anew after each new handle.

local polling = require("microtask.core").polling

--- The order of the steps. Those of one stage run in the order that they were added.
---@alias microtask.ExitStage
---| "stop" # Operations are stopped.
---| "close" # Resources are closed, the newest first.
---| "deliver" # Peers get what was written to them. These steps may block for a while.
---| "release" # luv's handles are closed, and its requests return.
local STAGES = { "stop", "close", "deliver", "release" }

local exit = {
  --- The program has called `process.exit`, and is unwinding.
  isRequested = false,
  --- Once the command's `os.exit` has been called, the process is sure to end with this.
  ---@type integer?
  status = nil,
}

---@type microtask.ExitStage?
local reached

---@type table<microtask.ExitStage, fun()[]>
local steps = { stop = {}, close = {}, deliver = {}, release = {} }

---@param stage microtask.ExitStage
---@param step fun() cannot await, since the loop will not turn again
function exit.add(stage, step)
  table.insert(steps[stage], step)
end

--- A failure must not keep the rest from being released, and no listener is left to hear of it.
---@param fn function
---@param ... any
function exit.try(fn, ...)
  local ok, reason = pcall(fn, ...)
  if not ok then
    warn("microtask: as the state closed: " .. tostring(reason))
  end
end

function exit.run()
  if reached then
    return
  end
  polling.noteWorkLeft()
  for _, stage in ipairs(STAGES) do
    reached = stage
    for _, step in ipairs(steps[stage]) do
      exit.try(step)
    end
  end
end

--- Nobody would hear of a rejection in the last stage or after it, so new work raises.
function exit.checkOpen()
  if reached == "release" then
    error("I/O cannot begin while the Lua state is closing", 0)
  end
end

local guardMeta = { __gc = exit.run }

--- The guards that are in force. Each holds the one before it, if that is in force too.
---@type table?
local newestGuard

--- Has the steps run before the finalizer of any object that exists now. Lua does not finalize what
--- is made as the state closes, so inside a finalizer the guard before this one stays in force too.
function exit.renewGuard()
  local earlier = newestGuard
  if collectgarbage "isrunning" == nil then
    newestGuard = setmetatable({ earlier }, guardMeta)
    return
  end
  newestGuard = setmetatable({}, guardMeta)
  while earlier do
    earlier = setmetatable(earlier, nil)[1]
  end
end

return exit
