require "microtask.claim"()

---@module "microtask.io.process"
local process = require "microtask.optional" "process"

return process
