-- A server for bench/web.lua, which prints its port: server.lua WORKLOAD [CERT_FILE]

local http = require "microtask.http"
local microtask = require "microtask"

local await = microtask.await

local GIGABYTE = 1 << 30

local findUser = microtask.async(function(id)
  return { id = id, name = "Ada" }
end)

local handlers = {}

function handlers.hello()
  return "Hello, World!"
end

handlers.json = http.router {
  ["GET /users/:id"] = function(request)
    return { json = await(findUser(request.params.id)) }
  end,
  ["GET /gigabyte"] = function()
    local chunks = microtask.asyncGenerator(function()
      for _ = 1, GIGABYTE >> 16 do
        microtask.yield(("x"):rep(1 << 16))
      end
    end)
    return { body = chunks() }
  end,
  ["PUT /gigabyte"] = function(request)
    local count = 0
    repeat
      local chunk = await(request.body:read())
      count = count + #(chunk or "")
    until not chunk
    assert(count == GIGABYTE)
    return ""
  end,
}

handlers.file = http.files "build/bench"

function handlers.echo()
  return http.websocket(function(socket)
    for message in microtask.each(socket) do
      await(socket:send(message))
    end
  end)
end

local tls = arg[2] and { certFile = arg[2] }
print(http.serve({ port = 0, tls = tls, maxBodyBytes = GIGABYTE }, handlers[arg[1]]).port)
io.stdout:flush()
