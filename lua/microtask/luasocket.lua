---@module "microtask.io.luasocket"
local luasocket = require "microtask.base.optional" "luasocket"

return luasocket
