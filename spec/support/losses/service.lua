-- The service that is renewed or replaced, which is also the module of a cluster.
local http = require "microtask.http"
local microtask = require "microtask"

local service = {}

local server

local function sayHello()
  microtask.await(microtask.sleep(1))
  return "hello"
end

function service.start(descriptor, tls)
  server = http.serve({ descriptor = descriptor, tls = tls, http2 = true }, sayHello)
end

function service.renew(tls)
  server:setTls(tls)
end

function service.stop()
  return server:shutdown()
end

return service
