-- The workers' module. Each has a server of its own on the one socket.
local http = require "microtask.http"
local microtask = require "microtask"

local DRAIN_MS = 5000

local module = {}
local server

function module.start(descriptor)
  server = http.serve({ descriptor = descriptor }, function()
    return "hello\n"
  end)
end

--- The requests that take longer are cancelled.
function module.stop()
  pcall(microtask.await, microtask.timeout(DRAIN_MS, server.shutdown, server))
end

return module
