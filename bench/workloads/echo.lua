-- Nanoseconds for each message that a TCP echo server answers: echo.lua microtask|luv|cqueues
-- The command runs the first of those, as users do.
-- The same client, in a process of its own, keeps one message in flight on each connection.

local CONNECTIONS, ROUNDS, MESSAGE = 50, 2000, ("x"):rep(64)

---@param port integer
local function runClient(port)
  local uv = require "luv"
  local start = uv.hrtime()
  for _ = 1, CONNECTIONS do
    local tcp, left = uv.new_tcp(), ROUNDS
    tcp:nodelay(true)
    tcp:connect("127.0.0.1", port, function()
      tcp:read_start(function()
        left = left - 1
        return left == 0 and tcp:close() or left > 0 and tcp:try_write(MESSAGE)
      end)
      tcp:try_write(MESSAGE)
    end)
  end
  uv.run()
  print((uv.hrtime() - start) / (CONNECTIONS * ROUNDS))
end

local client
local accepted = 0

local function startClient(port)
  client = assert(io.popen(("lua5.4 %s client %d"):format(arg[0], port)))
end

---@return boolean isLast
local function countAccepted()
  accepted = accepted + 1
  return accepted == CONNECTIONS
end

local servers = {}

function servers.microtask()
  local microtask = require "microtask"
  local await, server = microtask.await, {}
  server.open = require("microtask.net").listen({ port = 0 }, function(stream)
    if countAccepted() then
      server.open:close()
    end
    local chunk = await(stream:read())
    while chunk do
      await(stream:write(chunk))
      chunk = await(stream:read())
    end
  end)
  startClient(server.open.port)
  microtask.run()
end

function servers.luv()
  local uv = require "luv"
  local server = uv.new_tcp()
  server:bind("127.0.0.1", 0)
  server:listen(CONNECTIONS, function()
    local tcp = uv.new_tcp()
    server:accept(tcp)
    tcp:nodelay(true)
    tcp:read_start(function(_, chunk)
      return chunk and tcp:write(chunk) or tcp:close()
    end)
    return countAccepted() and server:close()
  end)
  startClient(server:getsockname().port)
  uv.run()
end

function servers.cqueues()
  local loop = require("cqueues").new()
  local server = require("cqueues.socket").listen { host = "127.0.0.1", port = 0 }
  server:listen()
  startClient(select(3, server:localname()))
  loop:wrap(function()
    repeat
      local connection = server:accept { nodelay = true }
      connection:setmode("b", "bn")
      loop:wrap(function()
        for chunk in connection:lines(-4096) do
          connection:write(chunk)
        end
        connection:close()
      end)
    until countAccepted()
  end)
  assert(loop:loop())
end

if arg[1] == "client" then
  runClient(math.tointeger(arg[2]))
else
  servers[arg[1]]()
  print(client:read "l")
end
