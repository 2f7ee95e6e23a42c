---@module "microtask.io.net"
local net = require "microtask.base.optional" "net"

return net
