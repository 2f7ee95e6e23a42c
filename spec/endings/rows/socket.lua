local echoes = require "spec.endings.echoes"
local microtask = require "microtask"
local net = require "microtask.net"

return echoes.ofStream {
  open = function(use)
    return microtask.await(net.connect { port = use.setting.peers.echo })
  end,
  works = {
    ["a shutdown behind a write"] = function(stream, use)
      use:track("the write", stream:write(echoes.large()))
      use:track("the shutdown", stream:shutdown())
    end,
    ["waiting for a look-up"] = function(_, use)
      use:track("the look-up", net.lookup "localhost")
    end,
  },
}
