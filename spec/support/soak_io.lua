-- soak_io.lua FOLDER ROUNDS: repeats each kind of I/O inside one scope that stays open, as it
-- succeeds, fails and is cancelled. Prints each that left memory or descriptors, and then "done".
local fetch = require "microtask.fetch"
local fs = require "microtask.fs"
local http = require "microtask.http"
local json = require "microtask.json"
local microtask = require "microtask"
local net = require "microtask.net"
local process = require "microtask.process"

local await = microtask.await
local folder, rounds = arg[1], math.tointeger(arg[2])
local path = folder .. "/file"

-- The header, the deflated "text", its checksum and its length.
local GZIPPED = "\31\139\8\0\0\0\0\0\0\3" .. "\43\73\173\40\1\0" .. "\199\167\139\59" .. "\4\0\0\0"
local REPLY = "HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 24\r\n\r\n" .. GZIPPED

microtask.on("suppressedError", type)
local server = net.listen({ port = 0 }, function(stream)
  while await(stream:readUntil "\r\n\r\n") do
    await(stream:write(REPLY))
  end
end)

local web = http.serve(
  { port = 0 },
  http.router {
    ["POST /:how"] = function(request)
      await(microtask.nextTurn())
      return request.params.how == "fail" and error "failed" or { body = request.body }
    end,
    ["GET /"] = function()
      return http.websocket(function(socket)
        for message in microtask.each(socket) do
          await(socket:send(message))
        end
      end)
    end,
  }
)

local operations = {}

function operations.files()
  await(fs.writeFile(path, "one\ntwo\n"))
  local file <close> = await(fs.open(path, "r+"))
  await(file:readLine())
  await(file:write "2")
  await(file:seek "set")
  await(fs.copyFile(path, path .. ".copy"))
end

function operations.folders()
  await(fs.readdir(folder))
  for _ in fs.walk(folder) do
    pcall(await, fs.readdir(folder .. "/missing"))
  end
end

function operations.watcher()
  local watcher <close> = fs.watch(folder)
  await(fs.appendFile(path, ""))
  await(fs.chmod(path, "600"))
  await(watcher:next())
end

function operations.socket()
  local stream <close> = await(net.connect { port = server.port })
  await(stream:write "\r\n\r\n")
  await(stream:read())
end

function operations.server()
  net.listen({ port = 0 }, print):close()
  process.onSignal("SIGUSR1", print)()
  await(microtask.nextTurn())
end

function operations.fetch()
  assert(await(await(fetch("http://127.0.0.1:" .. server.port)):text()) == "text")
end

function operations.http()
  local stream <close> = await(net.connect { port = web.port })
  local rest = " HTTP/1.1\r\nhost: a\r\ncontent-length: 1\r\n\r\nb"
  await(stream:write("POST /fail" .. rest .. "POST /echo" .. rest .. "nonsense"))
  await(stream:readAll())
end

function operations.webSocket()
  local socket <close> = await(http.connectWebSocket("ws://127.0.0.1:" .. web.port))
  await(socket:send "text")
  await(socket:receive())
  await(socket:close())
end

function operations.udp()
  local socket <close> = net.udp()
  await(socket:send("bytes", { port = socket.port }))
  await(socket:receive())
end

function operations.child()
  await(process.run({ "true" }, { stdin = "x" }))
end

function operations.json()
  json.decode(json.encode { 1, { a = "\u{e9}" } })
  pcall(json.decode, '["\\ud800", x]')
  pcall(json.encode, { ("x"):rep(5000), print })
end

--- Lua's kilobytes, the process's own, and its descriptors.
local function measure()
  await(microtask.sleep(20))
  require("microtask.io.fetch.client").disconnect()
  for _ = 1, 4 do
    await(microtask.sleep(5))
    collectgarbage()
  end
  local resident = await(fs.readFile "/proc/self/status"):match "RssAnon:%s*(%d+)"
  return collectgarbage "count", tonumber(resident), #await(fs.readdir "/proc/self/fd")
end

local function repeatAndCancel(operation, count)
  for round = 1, count do
    if round % 3 == 0 then
      pcall(await, microtask.timeout(round % 2 / 10, operation))
    else
      operation()
    end
    if round % 20 == 0 then
      collectgarbage()
    end
  end
end

await(microtask.group(function()
  for name, operation in pairs(operations) do
    local count = name == "child" and rounds // 4 or rounds
    repeatAndCancel(operation, count // 2)
    local lua, resident, descriptors = measure()
    repeatAndCancel(operation, count)
    -- What was cancelled may still be closing, so only growth that stays counts.
    for looksLeft = 100, 0, -1 do
      local luaAfter, residentAfter, descriptorsAfter = measure()
      local growth = { (luaAfter - lua) * 1024 / count, (residentAfter - resident) * 1024 / rounds }
      if growth[1] <= 32 and growth[2] <= 600 and descriptorsAfter <= descriptors then
        break
      elseif looksLeft == 0 then
        print(name, growth[1], growth[2], descriptorsAfter - descriptors)
      end
    end
  end
end))
print "done"
os.exit(true)
