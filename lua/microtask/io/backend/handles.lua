-- luv, and the making and closing of its handles.

local lowlevel = require "microtask.lowlevel"

-- Lua does not finalize what is made as the state closes, so nothing would release the handles.
assert(
  collectgarbage "isrunning" ~= nil,
  "the I/O modules cannot be loaded for the first time by a finalizer"
)

local handles = { uv = lowlevel.luv(), new = lowlevel.newHandle, isStateClosing = false }

---@param handle any
function handles.close(handle)
  if not handles.isStateClosing and not handle:is_closing() then
    handle:close()
  end
end

handles.checkOpen = lowlevel.checkOpen

---@type table<fun(), true>, table<fun(), true>, table<fun(): integer, true>
handles.releasesAtExit, handles.releasesLast, handles.sendsAtExit = {}, {}, {}

lowlevel.atExit("stop", function()
  for release in pairs(handles.releasesAtExit) do
    release()
  end
end)

lowlevel.atExit("release", function()
  handles.isStateClosing = true
  for release in pairs(handles.releasesLast) do
    release()
  end
end)

--- Has the exit's steps run before the finalizer of what was just made.
---@generic T
---@param made T
---@return T made
function handles.guard(made)
  lowlevel.disown(lowlevel.own({}, error, { endsWith = "state" }))
  return made
end

return handles
