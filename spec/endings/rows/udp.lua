local echoes = require "spec.endings.echoes"
local microtask = require "microtask"
local net = require "microtask.net"

local await = microtask.await

local function roundTrip(socket, use)
  local mark = echoes.newMark()
  await(socket:send(mark, { port = use.setting.peers.udp }))
  repeat
  until await(socket:receive()) == mark
  return true
end

return {
  mayBeDropped = true,
  open = function(use)
    return net.udp { host = use.setting.host }
  end,
  close = function(socket)
    return socket:close()
  end,
  probe = roundTrip,
  works = {
    ["waiting to receive"] = function(socket, use)
      use:track("the receive", socket:receive())
    end,
    ["several sends"] = function(socket, use)
      for _ = 1, 4 do
        use:track("a send", socket:send("datagram", { port = use.setting.peers.udp }))
      end
    end,
    ["round trips"] = function(socket, use)
      roundTrip(socket, use)
      use:loop("the round trips", function()
        return roundTrip(socket, use)
      end)
    end,
  },
}
