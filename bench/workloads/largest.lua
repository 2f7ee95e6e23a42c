-- A server with the default limits, and clients that send it the most that it takes.
--   largest.lua serve             prints its port
--   largest.lua KIND PORT COUNT   has that many send at once, and prints the server's peak memory
--                                 in MB, and the longest that its loop has been held, in ms

local fetch = require "microtask.fetch"
local http = require "microtask.http"
local microtask = require "microtask"

local await = microtask.await

local MOST = 2 << 20

local function serve()
  local longestMs = 0
  microtask.configure { longTaskMs = 1 }
  microtask.on("longTask", function(task)
    longestMs = math.max(longestMs, task.durationMs)
  end)
  local routes = {}
  routes["POST /:call"] = function(request)
    await(request[request.params.call](request))
    return ""
  end
  routes["GET /socket"] = function()
    return http.websocket(function(socket)
      for _ in microtask.each(socket) do
        await(socket:send "taken")
      end
    end)
  end
  routes["GET /report"] = function()
    local status <close> = assert(io.open "/proc/self/status")
    return ("%d %.0f"):format(status:read("a"):match "VmHWM:%s*(%d+)" // 1024, longestMs)
  end
  print(http.serve({ port = 0 }, http.router(routes)).port)
  io.stdout:flush()
end

--- Joins as many items as fit between the two ends.
local function fill(opening, makeItem, separator, ending)
  local items, size = {}, #opening + #ending
  repeat
    items[#items + 1] = makeItem(#items)
    size = size + #items[#items] + #separator
  until size > MOST
  return opening .. table.concat(items, separator, 1, #items - 1) .. ending
end

-- Each is the text that takes the most memory to decode.
local bodies = {}

function bodies.text()
  return ("x"):rep(MOST)
end

function bodies.json()
  return fill("[", function()
    return ("["):rep(900) .. ("]"):rep(900)
  end, ",", "]")
end

function bodies.form()
  return fill("", function(index)
    index = index % (MOST // 8)
    return string.char(128 + index % 128, 128 + index // 128 % 128, 128 + index // 16384)
  end, "&", "")
end

local function load(kind, port, count)
  local url, body, sent = "http://127.0.0.1:" .. port, (bodies[kind] or bodies.text)(), {}
  local function post()
    assert(await(fetch(url .. "/" .. kind, { method = "POST", body = body })).status == 200)
  end
  local function sendMessage()
    local socket = await(http.connectWebSocket(url .. "/socket"))
    await(socket:send(body))
    assert(await(socket:receive()) == "taken")
    return socket
  end
  for index = 1, count do
    sent[index] = microtask.spawn(kind == "message" and sendMessage or post)
  end
  await(microtask.Promise.all(sent))
  print(await(await(fetch(url .. "/report")):text()))
end

if arg[1] == "serve" then
  serve()
else
  load(arg[1], arg[2], tonumber(arg[3]))
end
