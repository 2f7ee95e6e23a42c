-- The far ends of the rows' connections. They run in the spec's process, so no ending of a cell
-- reaches them. None of them hangs up first, which would hide a connection that was left open.
local http = require "microtask.http"
local json = require "microtask.json"
local microtask = require "microtask"
local net = require "microtask.net"

local await = microtask.await

local peers = {}

--- A cell may cut its connection at any point, which is no failure of the peer.
local function tolerant(handler)
  return function(...)
    pcall(handler, ...)
  end
end

local echoStream = tolerant(function(stream)
  await(stream:pipeTo(stream))
end)

local echoMessages = tolerant(function(socket)
  for message in microtask.each(socket) do
    await(socket:send(message))
  end
end)

local endless = microtask.asyncGenerator(function()
  while true do
    microtask.yield(("x"):rep(1 << 16))
  end
end)

local function answer(request)
  if request.path == "/socket" then
    return http.websocket(echoMessages, { maxMessageBytes = math.huge })
  elseif request.path == "/endless" then
    return { body = endless() }
  end
  -- fetch would keep an idle connection for some seconds, which the census would have to sit out.
  return { body = request.body, headers = { connection = "close" } }
end

local echoDatagrams = tolerant(function(socket)
  while true do
    socket:send(await(socket:receive())):catch(type)
  end
end)

--- A cell's server asks here for a client, with a line of JSON. See `serving.lua`.
local visit = tolerant(function(stream)
  local wish = json.decode(await(stream:readLine()))
  if wish.url then
    local options = { tls = wish.tls, maxMessageBytes = math.huge }
    local socket <close> = await(http.connectWebSocket(wish.url, options))
    return echoMessages(socket)
  end
  local client <close> = await(net.connect { host = wish.host, port = wish.port, tls = wish.tls })
  await(client:write(wish.bytes))
  await(client:readAll())
end)

--- Gives what a cell needs to reach them, and a guard that stops them.
function peers.start(certificates)
  local tls = certificates.server()
  local found = { caFile = certificates.caFile, serverTls = tls }
  local scope, ended = microtask.CancelScope.new()
  await(scope:spawn(function()
    found.echo = net.listen({ port = 0 }, echoStream).port
    found.tlsEcho = net.listen({ port = 0, tls = tls }, echoStream).port
    found.http = http.serve({ port = 0 }, answer).port
    found.https = http.serve({ port = 0, tls = tls }, answer).port
    found.visitor = net.listen({ port = 0 }, visit).port
    local socket = net.udp()
    found.udp = socket.port
    microtask.spawn(function()
      local _ <close> = socket
      echoDatagrams(socket)
    end)
  end))
  return found,
    setmetatable({}, {
      __close = function()
        scope:cancel()
        scope:finish(microtask.Promise.resolve())
        pcall(await, ended)
      end,
    })
end

return peers
