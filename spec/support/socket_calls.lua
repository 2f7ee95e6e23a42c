-- socket_calls.lua plain|installed PORT SEED: makes random calls of LuaSocket's, and prints what
-- they give. The peer is told what to send, and whether to dribble it and close, or to stall.
local mode, port, seed = ...
if mode == "installed" then
  require("microtask.luasocket").install()
end
local socket = require "socket"

math.randomseed(tonumber(seed))
local random = math.random

local function show(label, ...)
  local parts = { label, select("#", ...) }
  for index = 1, select("#", ...) do
    local value = select(index, ...)
    local isPlain = type(value) ~= "userdata" and type(value) ~= "table"
    parts[#parts + 1] = isPlain and ("%q"):format(value) or type(value)
  end
  print(table.concat(parts, " "))
end

local function pick(list)
  return list[random(list.n or #list)]
end

local function receiveAtRandom(client)
  local pattern = pick(table.pack(nil, "*l", "*line", "*a", 0, 1, 2.5, "3", 5, 9, 40))
  show(tostring(pattern), client:receive(pattern, pick(table.pack(nil, nil, "", "pre", 12))))
end

local function converse()
  local text, stalls = {}, random(3) == 1
  for index = 1, random(stalls and 1 or 0, 40) do
    text[index] = pick { "a", "b", "\0", "\r", "\n", "\r\n" }
  end
  text = table.concat(text)
  local client = assert(socket.connect(pick { "127.0.0.1", "localhost" }, port))
  show("send", client:send(("..%s %d\n%s.."):format(stalls, #text, text), 3, -3))
  if stalls then
    show("select", socket.select({ client }, nil))
    client:settimeout(pick { 0, 0.002 }, pick { "b", "t" })
  end
  for _ = 1, 5 do
    receiveAtRandom(client)
  end
  show("timeouts", client:gettimeout())
  show("close", client:close())
  if not stalls then
    -- A closed socket still gives what it had read ahead, which of a dribble depends on timing.
    client:receive "*a"
  end
  show("closed", client:receive())
  show("closed", client:send "x")
end

for _ = 1, 40 do
  converse()
end

local server = assert(socket.bind("localhost", 0))
local _, ownPort = server:getsockname()
server:settimeout(0.002)
show("accept", server:accept())
show("select", socket.select({ server }, {}, 0.002))
local client = socket.tcp()
show("connect", client:connect("localhost", ownPort))
show("again", client:connect("127.0.0.1", ownPort))
show("accept", server:accept())
server:close()
show("refused", socket.connect("127.0.0.1", ownPort))
show("refused", socket.tcp():connect("localhost", ownPort))
show("service", socket.connect("localhost", "no such service"))
show("own address", socket.connect("127.0.0.1", port, "127.0.0.1", 0, "inet"))
show("not ours", socket.connect("127.0.0.1", port, "127.0.0.1", port))
show("no name", socket.dns.getaddrinfo "")
for _, name in ipairs { "toip", "tohostname" } do
  for _, host in ipairs { "localhost", "127.0.0.1" } do
    local first, entry = socket.dns[name](host)
    show(name, first, entry.name, table.concat(entry.ip, " "), table.concat(entry.alias, " "))
  end
  show(name, socket.dns[name] "not a name")
end

local near, far = socket.udp(), socket.udp()
show("bind", near:setsockname("localhost", 0))
near:settimeout(0.002)
show("silence", near:receivefrom())
show("peer", far:setpeername("localhost", (select(2, near:getsockname()))))
show("send", far:send "datagram")
near:settimeout(nil)
show("receive", near:receive(4))

for _, misuse in ipairs {
  "client:receive '*x'",
  "client:receive(-1)",
  "client:receive(1, {})",
  "client:send {}",
  "client:connect {}",
  "client:accept()",
  "socket.tcp():receive()",
  "socket.connect {}",
  "socket.select(1)",
  "socket.sleep 'long'",
  "socket.dns.toip {}",
} do
  show(misuse, pcall(load("local socket, client = ...; " .. misuse, "=misuse"), socket, client))
end
show("timeouts", client:gettimeout())
