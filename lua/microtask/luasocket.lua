require "microtask.claim"()

---@module "microtask.io.luasocket"
local luasocket = require "microtask.optional" "luasocket"

return luasocket
