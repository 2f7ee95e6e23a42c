---@module "microtask.io.fetch"
local fetch = require "microtask.base.optional" "fetch"

return fetch
