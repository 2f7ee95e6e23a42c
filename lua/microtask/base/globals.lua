-- The runtime's names that a realm has as globals, and so has a script that the command runs.

local microtask = require("microtask.core").public

local NAMES = [[
  Promise async await spawn queueMicrotask sleep nextTick setTimeout setInterval setImmediate
  requestAnimationFrame clearTimeout clearInterval clearImmediate cancelAnimationFrame
]]

---@type table<string, any>
local globals = {}
for name in NAMES:gmatch "%S+" do
  globals[name] = microtask[name]
end

return globals
