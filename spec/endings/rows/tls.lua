local echoes = require "spec.endings.echoes"
local microtask = require "microtask"
local net = require "microtask.net"

local await = microtask.await

return echoes.ofStream {
  open = function(use)
    local peers = use.setting.peers
    if use.cell.seed % 2 == 0 then
      return await(net.connect { port = peers.tlsEcho, tls = { caFile = peers.caFile } })
    end
    local plain = await(net.connect { port = peers.tlsEcho })
    return await(plain:startTls { caFile = peers.caFile, serverName = "localhost" })
  end,
  works = {
    ["a shutdown behind a write"] = function(stream, use)
      use:track("the write", stream:write(echoes.large()))
      use:track("the shutdown", stream:shutdown())
    end,
  },
}
