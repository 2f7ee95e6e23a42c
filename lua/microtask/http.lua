---@module "microtask.http.public"
local http = require "microtask.base.optional"("http", "http")

return http
