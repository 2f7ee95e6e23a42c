-- A server that runs out of memory fails the clients that it has no room for, and goes on.
local fetch = require "microtask.fetch"
local http = require "microtask.http"
local microtask = require "microtask"
local net = require "microtask.net"
local process = require "microtask.process"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await = microtask.await

local MEGABYTE, MEGABYTES, CLIENTS = ("x"):rep(1 << 20), 400, 3

local SERVER = [[
  local http = require "microtask.http"
  local function echo(socket)
    local ok, message = pcall(await, socket:receive())
    if not ok then
      print(message.code)
      return io.stdout:flush()
    end
    await(socket:send(message))
  end
  local huge = math.huge
  local server = http.serve({ port = 0, maxBodyBytes = huge, maxMessageBytes = huge }, function(r)
    return r.headers.upgrade and http.websocket(echo) or await(r:text { maxBytes = huge })
  end)
  print(server.port)
  io.stdout:flush()
]]

local function startServer()
  local command = ('ulimit -v 300000; exec %s -e "$0"'):format(support.command)
  local child = web.keep(process.spawn { "sh", "-c", command, SERVER })
  return { port = tonumber(await(child.stdout:readLine())) }, child
end

--- Has each client send the head and then more bytes than fit, until the server answers or closes.
local function flood(server, head)
  await(microtask.group(function(group)
    for _ = 1, CLIENTS do
      group:spawn(function()
        local stream <close> = await(net.connect { port = server.port })
        pcall(function()
          await(stream:write(head))
          for _ = 1, MEGABYTES do
            await(stream:write(MEGABYTE))
          end
        end)
      end)
    end
  end))
end

-- A sanitizer reserves far more address space than the limit.
if not os.getenv "MICROTASK_SANITIZED" then
  describe("a server that runs out of memory #large", function()
    it("fails only the requests whose bodies do not fit", function()
      local server, child = startServer()
      flood(server, web.head("POST /", "content-length: " .. MEGABYTES * #MEGABYTE))
      support.contains(await(child.stderr:readLine()), "ENOMEM")
      local response = await(fetch(web.url(server), { method = "POST", body = "fits" }))
      assert.equal("fits", await(response:text()))
    end)

    it("cuts only the WebSockets whose messages do not fit", function()
      local server, child = startServer()
      local frameHead = string.pack(">BBI8I4", 0x82, 0xff, MEGABYTES * #MEGABYTE, 0)
      flood(server, web.upgradeHead() .. frameHead)
      for _ = 1, CLIENTS do
        assert.equal("ENOMEM", await(child.stdout:readLine()))
      end
      local socket <close> = await(http.connectWebSocket(web.url(server, "/", "ws")))
      socket:send "fits"
      assert.equal("fits", await(socket:receive()))
    end)
  end)
end

describe("an error in the server's own code", function()
  web.forbidLeaks()

  --- Has the next call of that method of a connection raise, as if memory had run out.
  local function failOnce(name)
    local Connection = require "microtask.http.h1.connection"
    local method = Connection[name]
    local function restore()
      Connection[name] = method
    end
    Connection[name] = function()
      restore()
      error("not enough memory", 0)
    end
    return support.defer(restore)
  end

  for where, name in pairs { ["a luv callback"] = "receive", ["a completion"] = "beginBody" } do
    it("is reported, and ends one connection, if it is raised in " .. where, function()
      local heard <close> = support.heard "suppressedError"
      local server = web.serve(tostring)
      local _ <close> = failOnce(name)
      assert.is_nil(await(web.send(server, web.post "a"):read()))
      assert.equal(200, web.ask(server, web.post "a").status)
      assert.equal(1, #heard)
      support.contains(heard[1], "ENOMEM")
    end)
  end
end)
