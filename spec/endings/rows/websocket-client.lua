local echoes = require "spec.endings.echoes"
local http = require "microtask.http"
local microtask = require "microtask"

return echoes.complete {
  mayUseTls = true,
  open = function(use)
    local peers = use.setting.peers
    local url = ("ws://127.0.0.1:%d/socket"):format(peers.http)
    if use.cell.usesTls then
      url = ("wss://127.0.0.1:%d/socket"):format(peers.https)
    end
    return microtask.await(http.connectWebSocket(url, { caFile = peers.caFile }))
  end,
  close = function(socket)
    return socket:close()
  end,
  write = function(socket, text)
    return socket:send(text)
  end,
  read = function(socket)
    return socket:receive()
  end,
  large = ("x"):rep(1024):rep(5 << 10),
}
