---@module "microtask.io.json"
local json = require "microtask.base.optional" "json"

return json
