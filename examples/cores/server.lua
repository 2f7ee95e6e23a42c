-- The workers' module. Each has a server of its own on the one port, and the system shares the
-- connections out among them.
local http = require "microtask.http"
local microtask = require "microtask"

local module = {}
local server

function module.start(port, name)
  server = http.serve({ port = port, reusePort = true }, function()
    return ("hello from %s\n"):format(name)
  end)
  return server.port
end

--- The requests that take longer are cancelled.
function module.drain(ms)
  pcall(microtask.await, microtask.timeout(ms, server.shutdown, server))
end

return module
