-- A request id follows its awaits, timers and handlers, and is never passed as an argument.
local microtask = require "microtask"
local async, await = microtask.async, microtask.await

local requestId = microtask.AsyncLocal.new "no request"

local function log(text)
  print(("[%s] %s"):format(requestId:get(), text))
end

local handle = async(function(user)
  log("looking up " .. user)
  await(microtask.nextTurn())
  log("found " .. user)
  microtask.setTimeout(log, 0, "audit entry written")
end)

requestId:run("request 1", handle, "ada")
requestId:run("request 2", handle, "lin")
log "both have started"
microtask.run()

--> [request 1] looking up ada
--> [request 2] looking up lin
--> [no request] both have started
--> [request 1] found ada
--> [request 2] found lin
--> [request 1] audit entry written
--> [request 2] audit entry written
