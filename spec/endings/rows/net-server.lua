local echoes = require "spec.endings.echoes"
local microtask = require "microtask"
local net = require "microtask.net"
local serving = require "spec.endings.serving"

local await = microtask.await

local function handle(stream, onClient)
  local line = await(stream:readLine())
  onClient()
  await(stream:write(line == "large" and echoes.large() or "hello\n"))
  await(stream:readAll())
end

return serving.newRow {
  listen = function(options, onClient)
    return net.listen(options, function(stream)
      pcall(handle, stream, onClient)
    end)
  end,
  question = "probe\n",
  answer = "hello",
  clients = { ["a quiet client"] = "quiet\n", ["a large answer"] = "large\n" },
}
