-- Clients on raw luv, which cost less than any server that they load.
-- clients.lua KIND PORT COUNT [SECONDS]
--   echo     prints how often that many WebSockets had 64 bytes echoed, one at a time, in SECONDS
--   idle     makes one request on each of that many connections, prints a line, and holds them
--   idle-ws  does the same with that many WebSockets, which send nothing after the handshake

local uv = require "luv"

local kind, port, count = arg[1], tonumber(arg[2]), tonumber(arg[3])

local GET = "GET / HTTP/1.1\r\nhost: bench\r\n"
local UPGRADE = "connection: upgrade\r\nupgrade: websocket\r\nsec-websocket-version: 13\r\n"
  .. "sec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
local FRAME = "\129\192\1\1\1\1" .. ("x"):rep(64)

local function connect(request, onReply)
  local socket = uv.new_tcp()
  socket:connect("127.0.0.1", port, function(failure)
    assert(not failure, failure)
    socket:nodelay(true)
    socket:write(request .. "\r\n")
    socket:read_start(function(_, reply)
      onReply(socket, assert(reply, "the server has closed a connection"))
    end)
  end)
end

local function holdIdle(request, left)
  if left == 0 then
    print "connected"
    return io.stdout:flush()
  end
  connect(request, function()
    holdIdle(request, left - 1)
  end)
end

local function echo()
  local echoes = 0
  for _ = 1, count do
    connect(GET .. UPGRADE, function(socket, reply)
      assert(#reply == 2 + 64 or reply:find "^HTTP/1.1 101", reply)
      echoes = echoes + 1
      socket:try_write(FRAME)
    end)
  end
  uv.new_timer():start(1000 * arg[4], 0, function()
    print(echoes)
    os.exit(true)
  end)
end

if kind == "idle" then
  holdIdle(GET, count)
elseif kind == "idle-ws" then
  holdIdle(GET .. UPGRADE, count)
else
  echo()
end
uv.run()
