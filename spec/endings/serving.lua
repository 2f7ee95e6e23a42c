-- What the rows of servers share: where they listen, and how they get clients.
local json = require "microtask.json"
local microtask = require "microtask"
local net = require "microtask.net"

local await = microtask.await

local serving = {}

function serving.options(use)
  local tls = use.cell.usesTls and use.setting.peers.serverTls or nil
  return { host = use.setting.host, port = 0, tls = tls }
end

--- What `net.connect` needs to reach the server.
function serving.address(server, use)
  local tls = { caFile = use.setting.peers.caFile, serverName = "localhost" }
  return { host = server.host, port = server.port, tls = use.cell.usesTls and tls or nil }
end

--- Has the peer connect, and stay until the server hangs up. It sends `wish.bytes`, or else opens a
--- WebSocket to `wish.url` and echoes its messages.
function serving.invite(server, use, wish)
  for name, value in pairs(serving.address(server, use)) do
    wish[name] = value
  end
  local visitor <close> = await(net.connect { port = use.setting.peers.visitor })
  await(visitor:write(json.encode(wish), "\n"))
end

--- `server:close()` lets the handlers go on, so this cancels a shutdown as well.
function serving.close(server)
  server:close()
  pcall(await, microtask.timeout(0, server.shutdown, server))
end

--- Makes a row of `listen(options, onClient)`, a `question` with the first line of its `answer`,
--- and the bytes that each of its `clients` sends.
function serving.newRow(protocol)
  local row = { endsWithScope = true, mayUseTls = true, works = {} }
  function row.open(use)
    local visited, stopWaiting = microtask.Promise.withResolvers()
    local server = protocol.listen(serving.options(use), stopWaiting)
    return { server = server, visited = visited, stopWaiting = stopWaiting }
  end
  function row.close(service)
    service.stopWaiting()
    serving.close(service.server)
  end
  function row.probe(service, use)
    local client <close> = await(net.connect(serving.address(service.server, use)))
    await(client:write(protocol.question))
    return await(client:readLine()) == protocol.answer
  end
  for name, bytes in pairs(protocol.clients) do
    row.works["waiting with " .. name] = function(service, use)
      serving.invite(service.server, use, { bytes = bytes })
      await(service.visited)
    end
  end
  row.works["a shutdown with a client"] = function(service, use)
    serving.invite(service.server, use, { bytes = protocol.question })
    await(service.visited)
    use:track("the shutdown", service.server:shutdown())
  end
  return row
end

return serving
