-- main.lua [PORT]: the HTTP server on every core. SIGHUP reloads its code, and SIGTERM drains it.
local microtask = require "microtask"
local net = require "microtask.net"
local process = require "microtask.process"
local worker = require "microtask.worker"
local await = microtask.await

-- The socket outlives each worker, so clients wait in its backlog while one is replaced.
local socket <close> = net.bind { port = math.tointeger(arg[1] or 8080) }
local cluster <close> = worker.cluster("server", {}, socket.descriptor)

local function say(text)
  print(text)
  io.flush()
end

process.onSignal("SIGHUP", function()
  cluster:restart():andThen(function()
    say "restarted"
  end, function(reason)
    say("the old code goes on: " .. tostring(reason))
  end)
end)
process.onSignal("SIGTERM", function()
  cluster:close()
end)

say(("%d workers listen on port %d"):format(worker.cores, socket.port))
await(cluster:wait())
say "drained"
