---@module "microtask.io.fs"
local fs = require "microtask.base.optional" "fs"

return fs
