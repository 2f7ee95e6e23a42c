-- A line-based chat server: chat.lua PORT. It says goodbye and ends on SIGTERM.
-- With no port it shows itself off, with two clients of its own.
local microtask = require "microtask"
local net = require "microtask.net"
local process = require "microtask.process"
local await = microtask.await

local MAX_LINE, SLOW_CLIENT_MS = { maxBytes = 4096 }, 1000
local clients = {}

--- A client that will not read is dropped, so it cannot hold up the others for long.
local function tell(stream, line)
  if not pcall(await, microtask.timeout(SLOW_CLIENT_MS, stream.write, stream, line .. "\n")) then
    stream:close()
  end
end

local function broadcast(line)
  await(microtask.group(function(group)
    for stream in pairs(clients) do
      group:spawn(tell, stream, line)
    end
  end))
end

local function serve(stream)
  local name = await(stream:readLine(MAX_LINE))
  if not name then
    return
  end
  clients[stream] = true
  local _ <close> = setmetatable({}, {
    __close = function()
      clients[stream] = nil
      if microtask.isCancelled() then
        await(microtask.shield(tell, stream, "* the server is going down"))
      end
    end,
  })
  broadcast("* " .. name .. " has joined")
  for line in stream:lines(MAX_LINE) do
    broadcast(name .. ": " .. line)
  end
end

local function showOff(port)
  local function join(name)
    local stream = await(net.connect { port = port })
    await(stream:write(name .. "\n"))
    await(stream:readLine())
    return stream
  end
  local ada <close> = join "ada"
  local lin <close> = join "lin"
  await(lin:write "hello\n")
  for line in ada:lines() do
    print("ada hears " .. line)
    if line == "lin: hello" then
      await(process.run { "sh", "-c", "kill -TERM $PPID" })
    end
  end
end

await(microtask.group(function(group)
  local server = net.listen({ port = tonumber(arg[1] or 0) }, serve)
  if arg[1] then
    print("listening on port " .. server.port)
  else
    microtask.detach(showOff, server.port)
  end
  await(microtask.Promise.new(function(resolve)
    process.onSignal("SIGTERM", resolve)
  end))
  group:cancel()
end))
microtask.run()
print "the server has shut down"

--> ada hears * lin has joined
--> ada hears lin: hello
--> ada hears * the server is going down
--> the server has shut down
