-- The socket that a server's handler is given, with the server.
local echoes = require "spec.endings.echoes"
local http = require "microtask.http"
local microtask = require "microtask"
local serving = require "spec.endings.serving"

local await = microtask.await

local function open(use)
  local accepted, accept = microtask.Promise.withResolvers()
  local server = http.serve(serving.options(use), function()
    return http.websocket(function(socket)
      accept(socket)
      await((microtask.Promise.withResolvers()))
    end, { maxMessageBytes = math.huge })
  end)
  local url = ("%s://%s:%d/"):format(use.cell.usesTls and "wss" or "ws", server.host, server.port)
  local ok, reason = pcall(serving.invite, server, use, { url = url })
  if not ok then
    server:close()
    error(reason, 0)
  end
  return { server = server, socket = await(accepted) }
end

return echoes.complete {
  endsWithScope = true,
  mayUseTls = true,
  open = open,
  close = function(service)
    await(service.socket:close())
    serving.close(service.server)
  end,
  write = function(service, text)
    return service.socket:send(text)
  end,
  read = function(service)
    return service.socket:receive()
  end,
  large = ("x"):rep(1024):rep(5 << 10),
}
