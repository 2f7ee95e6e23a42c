require "microtask.claim"()

---@module "microtask.io.fetch"
local fetch = require "microtask.optional" "fetch"

return fetch
