---@module "microtask.io.process"
local process = require "microtask.base.optional" "process"

return process
