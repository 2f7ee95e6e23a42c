-- Mistakes that an editor must catch. scripts/lint requires a warning on each line that is marked,
-- and on no other.
local fetch = require "microtask.fetch"
local fs = require "microtask.fs"
local http = require "microtask.http"
local json = require "microtask.json"
local microtask = require "microtask"
local net = require "microtask.net"
local process = require "microtask.process"
local testing = require "microtask.testing"
local trace = require "microtask.trace"
local worker = require "microtask.worker"

local await, sleep, timeout = microtask.await, microtask.sleep, microtask.timeout

-- Names and arguments
microtask.slep(1) -- wrong
fs.readfile "a" -- wrong
http.server({}, print) -- wrong
worker.start(print) -- wrong
await(sleep "1") -- wrong
sleep(1):thenDo(print) -- wrong
microtask.on("uncaught", print) -- wrong
await(microtask.retry(print, { attempts = "3" })) -- wrong
microtask.Realm.new { timeLimitMs = "1" } -- wrong
await(fs.open("a", "rw")) -- wrong
net.listen({ port = "80" }, print) -- wrong
process.spawn({ "ls" }, { stdout = "piped" }) -- wrong
await(process.run "ls -l") -- wrong
worker.spawn(print) -- wrong
testing.explore(print, { runs = "many" }) -- wrong
trace.start():write "t.html" -- wrong

-- A forgotten await
print(fetch("http://a").ok) -- wrong
json.decode(fs.readFile "a") -- wrong

-- A dropped promise
sleep(100) -- wrong
fs.writeFile("a", "b") -- wrong
fetch "http://a" -- wrong
timeout(1, print) -- wrong
worker.run(print) -- wrong
process.stdout:write "a" -- wrong
net.waitReadable(0) -- wrong
await(net.connect { port = 1 }):startTls() -- wrong
microtask.Channel.new():send(1) -- wrong
local save = microtask.async(function() end)
save() -- wrong
await(save())
sleep(1):andThen(print):catch(print)
microtask.named("save", save)
microtask.detach(save)
await(fs.open "a"):close()
await(http.connectWebSocket "ws://a"):send "a"

-- What await gives
local response = await(fetch "http://a")
print(response.status + 1, await(response:text()):upper(), await(response:json()).anything)
print(response.statusCode) -- wrong
await(sleep(await(response:text()))) -- wrong
print(await(fs.stat "a").length) -- wrong
print(await(process.run { "ls" }).output) -- wrong
await(net.connect { port = 1 }):readline() -- wrong
await(http.connectWebSocket "ws://a"):sendText "a" -- wrong
await(microtask.Semaphore.new(1):acquire()):release() -- wrong
print(await(timeout(1, fetch, "http://a")).status)
print(await(timeout(1, fetch, "http://a")).code) -- wrong
print(await(microtask.retry(function()
  return fetch "http://a"
end)).code) -- wrong
microtask.spawn(function() end)
await(sleep(await(microtask.spawn(function() -- wrong
  return "text"
end))))

-- What a handler is given
http.serve({ port = 0 }, function(request)
  print(await(request:form()).name:upper())
  return await(request:txt()) -- wrong
end)
await(microtask.group(function(group)
  group:spawn(sleep, 1)
  group:start(print) -- wrong
end))
