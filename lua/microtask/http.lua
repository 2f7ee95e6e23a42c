require "microtask.claim"()

---@module "microtask.http.public"
local http = require "microtask.optional"("http", "http")

return http
