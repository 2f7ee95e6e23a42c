require "microtask.claim"()

---@module "microtask.io.net"
local net = require "microtask.optional" "net"

return net
