local microtask = require "microtask"
local net = require "microtask.net"

local await = microtask.await

local function greet(stream)
  pcall(await, stream:write "hello\n")
end

--- The client waits in the backlog until there is a server.
local function serveOneClient(bound)
  local client <close> = await(net.connect { host = bound.host, port = bound.port })
  if not bound.descriptor then
    return false
  end
  local _ <close> = net.listen({ descriptor = bound.descriptor }, greet)
  return await(client:readLine()) == "hello"
end

return {
  open = function(use)
    return net.bind { host = use.setting.host, port = 0 }
  end,
  close = function(bound)
    return bound:close()
  end,
  probe = serveOneClient,
  works = {
    ["waiting with no server"] = function() end,
    ["one server after another"] = function(bound, use)
      serveOneClient(bound)
      use:loop("the servers", function()
        return serveOneClient(bound)
      end)
    end,
  },
}
