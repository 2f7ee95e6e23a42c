require "microtask.claim"()

---@module "microtask.io.fs"
local fs = require "microtask.optional" "fs"

return fs
