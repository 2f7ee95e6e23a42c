-- Making and closing luv handles so that the state can close at any moment.
--
-- luv 1.44 frees a closing handle in its finalizer, while libuv still lists it, and then crashes.
-- Finalizers run newest first when the state closes. So a guard that is newer than every handle and
-- request of ours goes first, and lets libuv finish with them all.

require "microtask.claim"()
local uv = require("microtask.poller").uv

local handles = { isStateClosing = false }

--- What must be released, beside luv's handles, if the state closes first.
---@type table<fun(), true>
handles.releasesAtExit = {}

---@param handle any
function handles.close(handle)
  if not handles.isStateClosing and not handle:is_closing() then
    handle:close()
  end
end

local newestGuard

local guardMeta = {}

function guardMeta.__gc(guard)
  if guard ~= newestGuard then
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
end

--- Call this after making a handle, a request, or an object whose finalizer closes one.
---@generic T
---@param made T
---@return T made
function handles.guard(made)
  newestGuard = setmetatable({}, guardMeta)
  return made
end

--- For a handle that leaves it to the poller's list of waits to keep the loop alive.
---@generic T
---@param handle T
---@return T handle
function handles.adopt(handle)
  uv.unref(handle)
  return handles.guard(handle)
end

local pipeSignal

--- A handler, unlike ignoring the signal, is not passed on to child processes.
function handles.surviveBrokenPipes()
  if not pipeSignal then
    pipeSignal = handles.adopt(uv.new_signal())
    pipeSignal:start("sigpipe", function() end)
  end
end

return handles
