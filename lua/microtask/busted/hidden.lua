-- Failures that a spec's own code could hide: behind a `pcall`, or from later specs by a listener.

local check = require "microtask.base.check"
local microtask = require "microtask"
local runner = require("microtask.core").runner

local MAX_SWALLOWED_LIMITS = 100
local FAILURE_EVENTS = { uncaughtError = true, unhandledRejection = true, suppressedError = true }

local hidden = {}

---@return integer depth of the caller's stack
local function measureStack()
  local depth = 2
  while debug.getinfo(depth + 1, "") do
    depth = depth + 1
  end
  return depth
end

--- A loop around `pcall(await, ...)` would swallow the time limit for ever. So it is raised again
--- as each `pcall` returns that is open now, and is deeper than `floor`.
---@param reason any
---@param floor integer
---@return fun() undo
local function raisePastPcalls(reason, floor)
  local ceiling, hook, mask, count = measureStack(), debug.gethook()
  debug.sethook(function()
    local returning = debug.getinfo(2, "f").func
    local depth = (returning == pcall or returning == xpcall) and measureStack() - 1
    if depth and depth > floor and depth < ceiling then
      ceiling = depth
      error(reason, 0)
    end
  end, "r")
  return function()
    if type(hook) == "function" then
      return debug.sethook(hook, mask, count)
    end
    debug.sethook()
  end
end

--- Calls a spec or a hook. If an await in it has raised an uncaught error or the time limit, then
--- so does this call, whatever became of that error.
---@param fn function
---@param ... any
function hidden.watch(fn, ...)
  local floor, limits, first, undo = measureStack(), 0, nil, nil
  runner.setWatcher(function(reason, kind)
    local isLimit = kind == "timeLimit"
    if isLimit or type(reason) == "table" and rawget(reason, "name") == "UncaughtError" then
      first, limits = first or reason, limits + (isLimit and 1 or 0)
      undo = undo or limits > MAX_SWALLOWED_LIMITS and raisePastPcalls(reason, floor)
    end
  end)
  local _ <close> = setmetatable({}, {
    __close = function(_, raised)
      runner.setWatcher(nil)
      if undo then
        undo()
      end
      if first and not rawequal(first, raised) then
        error(first, 0)
      end
    end,
  })
  fn(...)
end

--- The removers of each listener. One that is gone in some other way is not kept alive.
---@alias microtask.Removers table<function, table<fun(), true>>

---@type microtask.Removers?
local noted

---@type function
local on = microtask.on

---@param event string
---@param listener function
---@return fun() remove
local function onWithinSpec(event, listener, ...)
  if not (noted and FAILURE_EVENTS[event] and check.isCallable(listener)) then
    return on(event, listener, ...)
  end
  local removers, remove = noted[listener] or {}, on(event, listener, ...)
  noted[listener], removers[remove] = removers, true
  return function()
    removers[remove] = nil
    remove()
  end
end

rawset(microtask, "on", onWithinSpec)

--- Notes each listener for failures that is added until the guard is closed.
---@return table guard
---@return fun() removeAll
function hidden.noteListeners()
  local own = setmetatable({}, { __mode = "k" })
  local function removeAll()
    for _, removers in pairs(own) do
      for remove in pairs(removers) do
        remove()
      end
    end
  end
  local function stopNoting()
    noted = nil
  end
  noted = own
  return setmetatable({}, { __close = stopNoting }), removeAll
end

return hidden
