-- The functions of `socket.dns` that look up names, in a form that blocks and that any thread may
-- call. This is also the module of the workers that call them.

local posix = require "microtask.io.posix"

local dns = posix.callKeepingPipeAction(require, "socket.core").dns

return {
  getaddrinfo = dns.getaddrinfo,
  getnameinfo = dns.getnameinfo,
  tohostname = posix.findHostName,
  toip = posix.findHostAddress,
}
