require "microtask.claim"()

---@module "microtask.io.json"
local json = require "microtask.optional" "json"

return json
