-- main.lua [PORT]: the HTTP server on every core, until SIGTERM drains it.
local microtask = require "microtask"
local process = require "microtask.process"
local worker = require "microtask.worker"
local await = microtask.await

package.path = arg[0]:gsub("[^/]*$", "?.lua;", 1) .. package.path

local port, workers = math.tointeger(arg[1] or 8080), {}
for index = 1, worker.cores do
  workers[index] = worker.spawn "server"
  port = await(workers[index]:call("start", port, "worker " .. index))
end

local stopped, stop = microtask.Promise.withResolvers()
process.onSignal("SIGTERM", stop)
print(("%d workers listen on port %d"):format(#workers, port))
io.flush()

-- Waiting for the workers keeps the loop alive. If one of them fails, so does the program.
local ended = microtask.map(workers, function(w)
  await(w:wait())
end)
await(microtask.Promise.race { stopped, ended })

await(microtask.map(workers, function(w)
  await(w:call("drain", 5000))
  await(w:close())
end))
print "drained"
