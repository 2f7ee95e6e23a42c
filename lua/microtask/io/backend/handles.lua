-- luv, and the life of its handles, such that the state can close at any moment.
--
-- luv 1.44 frees a closing handle in its finalizer, while libuv still lists it, and then crashes.
-- Finalizers run newest first when the state closes. So a guard that is newer than every handle and
-- request of ours goes first, and lets libuv finish with them all. After that nothing may use luv.

local lowlevel = require "microtask.lowlevel"

---@return boolean
local function isInFinalizer()
  return collectgarbage "isrunning" == nil
end

-- An object that is made as the state closes is never finalized, so no guard would run.
assert(not isInFinalizer(), "the I/O modules cannot be loaded for the first time by a finalizer")

local uv = lowlevel.luv()

local handles = { uv = uv, isStateClosing = false }

--- What must be released, beside luv's handles, if the state closes first.
---@type table<fun(), true>
handles.releasesAtExit = {}

--- The same, for what a thread may be using until libuv has finished.
---@type table<fun(), true>
handles.releasesLast = {}

--- What must still be written to sockets then. Each is called until it gives 0 as the count of the
--- bytes that it has left, or the peers have stalled.
---@type table<fun(): integer, true>
handles.sendsAtExit = {}

function handles.checkOpen()
  if handles.isStateClosing then
    error("I/O cannot begin while the Lua state is closing", 0)
  end
end

---@param handle any
function handles.close(handle)
  if not handles.isStateClosing and not handle:is_closing() then
    handle:close()
  end
end

local newestGuard = { generation = 0 }

local guardMeta = {}

function guardMeta.__gc(guard)
  if guard.generation ~= newestGuard.generation or handles.isStateClosing then
    return
  end
  for release in pairs(handles.releasesAtExit) do
    release()
  end
  uv.walk(function(handle)
    -- A program's own handle that is newer than the guard is already gone.
    pcall(handles.close, handle)
  end)
  handles.isStateClosing = true
  uv.run()
  for release in pairs(handles.releasesLast) do
    release()
  end
end

--- Call this after making a handle, a request, or an object whose finalizer closes one. A guard
--- that a finalizer makes may never run, so the one before it stays in force, and is kept alive.
---@generic T
---@param made T
---@return T made
function handles.guard(made)
  local earlier = isInFinalizer() and newestGuard
  local generation = newestGuard.generation + (earlier and 0 or 1)
  newestGuard = setmetatable({ generation = generation, earlier = earlier }, guardMeta)
  return made
end

--- Makes a handle that does not keep the loop alive. `beginWait` does that, while it is waited for.
---@param kind string such as "tcp"
---@param ... any
---@return any handle, string? message
function handles.new(kind, ...)
  handles.checkOpen()
  local handle, message = uv["new_" .. kind](...)
  if handle then
    uv.unref(handle)
  end
  return handles.guard(handle), message
end

return handles.guard(handles)
