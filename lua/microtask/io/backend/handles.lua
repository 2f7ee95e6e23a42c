-- luv, and the making and closing of its handles.

local lowlevel = require "microtask.lowlevel"

-- Lua does not finalize what is made as the state closes, so nothing would release the handles.
local isInFinalizer = collectgarbage "isrunning" == nil
assert(not isInFinalizer, "the I/O modules cannot be loaded for the first time by a finalizer")

local handles = { uv = lowlevel.luv(), new = lowlevel.newHandle }

---@param handle any
function handles.close(handle)
  if not handle:is_closing() then
    handle:close()
  end
end

return handles
