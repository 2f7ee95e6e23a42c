local certificates = require "spec.support.certificates"()
local http = require "microtask.http"
local microtask = require "microtask"
local process = require "microtask.process"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await, sleep, reasonOf = microtask.await, microtask.sleep, support.reasonOf
local frame, readFrame = web.frame, web.readFrame

local TEXT, BINARY, CLOSE, PING, PONG, FIN = 1, 2, 8, 9, 10, 0x80

--- Gives a server whose handler only waits, and promises of its socket and of why it was cancelled.
local function serve(pingIntervalMs, serverOptions)
  local accepted, accept = microtask.Promise.withResolvers()
  local cancelled, cancel = microtask.Promise.withResolvers()
  local server = web.serve(function()
    return http.websocket(function(socket)
      accept(socket)
      cancel(reasonOf(sleep(math.huge)))
    end, { pingIntervalMs = pingIntervalMs })
  end, serverOptions)
  return server, accepted, cancelled
end

--- Gives a raw client, the server's socket, and a promise of why its handler was cancelled.
local function open(pingIntervalMs)
  local server, accepted, cancelled = serve(pingIntervalMs)
  local stream = web.send(server, web.upgradeHead())
  assert.equal(101, web.readHead(stream).status)
  return stream, await(accepted), cancelled
end

local function connect(server, pingIntervalMs)
  local options = { pingIntervalMs = pingIntervalMs }
  return web.keep(await(http.connectWebSocket(web.url(server, "/", "ws"), options)))
end

local function readPing(stream)
  local opcode, payload = readFrame(stream)
  assert.equal(PING, opcode)
  return payload
end

--- Returns once the server has read all that the stream has sent.
local function roundTrip(stream)
  await(stream:write(frame(FIN | PING, "")))
  assert.equal(PONG, (readFrame(stream)))
  support.turns(2)
end

describe("a quiet WebSocket", function()
  web.forbidLeaks()

  it("is pinged, kept by any answer, and cut without one", function()
    local stream, socket, cancelled = open(100)
    for _, answer in ipairs { PONG, TEXT } do
      local start = microtask.now()
      await(stream:write(frame(FIN | answer, readPing(stream))))
      assert.is_true(microtask.now() - start >= 90)
    end
    readPing(stream)
    local reason = await(cancelled)
    assert.same({ "ETIMEDOUT", 1006 }, { reason.code, socket.closeCode })
    support.contains(reason, "has not answered a ping within pingIntervalMs")
    assert.equal("", await(stream:readAll()))
  end)

  it("is not pinged while its peer talks, nor with math.huge", function()
    local talking, silent = open(200), open(math.huge)
    for _ = 1, 30 do
      await(talking:write(frame(FIN | TEXT, "a")))
      await(sleep(10))
    end
    roundTrip(talking)
    roundTrip(silent)
  end)

  it("is cut although the peer's system takes all that we go on sending", function()
    local _, socket, cancelled = open(30)
    local _ <close> = microtask.setInterval(socket.send, 2, socket, "news")
    assert.equal("ETIMEDOUT", await(cancelled).code)
  end)

  it("is kept while its peer slowly takes a long message #large #slow", function()
    local stream, socket, cancelled = open(300)
    socket:sendBinary(("x"):rep(6 << 20))
    assert.equal(FIN | BINARY, await(stream:read(10)):byte())
    for _ = 1, 6 << 4 do
      await(stream:read(1 << 16))
      await(sleep(10))
    end
    await(stream:write(frame(FIN | PONG, readPing(stream))))
    roundTrip(stream)
    assert.equal("pending", (cancelled:status()))
  end)

  it("is cut if its peer takes nothing of a long message #large", function()
    local _, socket, cancelled = open(30)
    socket:sendBinary(("x"):rep(16 << 20))
    assert.equal("ETIMEDOUT", await(cancelled).code)
  end)

  it("is only pinged while reading is paused, and may be cut after that #large", function()
    local stream, socket, cancelled = open(50)
    await(stream:write(frame(FIN | BINARY, ("x"):rep(1 << 20))))
    for _ = 1, 4 do
      readPing(stream)
    end
    assert.equal("pending", (cancelled:status()))
    assert.equal(1 << 20, #await(socket:receive()))
    assert.equal("ETIMEDOUT", reasonOf(socket:receive()).code)
  end)

  it("is not cut by a peer that has paused reading #large", function()
    local server, accepted = serve(50)
    local client = connect(server, 150)
    await(client:sendBinary(("x"):rep(1 << 20)))
    await(sleep(400))
    assert.same({}, { client.closeCode, await(accepted).closeCode })
    await(accepted):receive()
    await(accepted):receive()
  end)

  it("keeps no loop alive, and leaves no timer", function()
    local source = ("kept = await(require 'microtask.http'.connectWebSocket(%q))"):format(
      web.url(serve(), "/", "ws")
    )
    local result =
      await(process.run { "sh", "-c", ('exec %s -e "$0"'):format(support.command), source })
    assert.same({ true, "" }, { result.ok, result.stderr })
    local server = serve()
    await(connect(server, math.huge):ping())
    local count = #microtask.inspect()
    await(connect(server):close())
    repeat
      await(sleep(5))
    until #microtask.inspect() <= count
  end)

  it("refuses an interval that is no time", function()
    for _, ms in ipairs { 0, -1, 0 / 0, false, "1" } do
      local options = { pingIntervalMs = ms }
      support.raises("bad option 'pingIntervalMs'", http.websocket, type, options)
      support.raises("bad option 'pingIntervalMs'", http.connectWebSocket, "ws://a", options)
    end
  end)
end)

describe("a WebSocket's ping", function()
  web.forbidLeaks()

  it("is answered both ways, over TLS", function()
    local server, accepted = serve(nil, { tls = certificates.server() })
    local options = { caFile = certificates.caFile }
    local client <close> = await(http.connectWebSocket(web.url(server, "/", "wss"), options))
    assert.same({}, { await(client:ping()) })
    assert.same({}, { await(await(accepted):ping()) })
  end)

  it("settles on its own pong or a later one's, and on no other", function()
    local stream, socket = open()
    local calls = { socket:ping(), socket:ping(), socket:ping() }
    local payloads = { readPing(stream), readPing(stream), readPing(stream) }
    local function statusesAfter(payload)
      await(stream:write(frame(FIN | PONG, payload)))
      roundTrip(stream)
      return { (calls[1]:status()), (calls[2]:status()), (calls[3]:status()) }
    end
    for _, unasked in ipairs { "", "12345678", ("\255"):rep(8), ("x"):rep(125) } do
      assert.same({ "pending", "pending", "pending" }, statusesAfter(unasked))
    end
    assert.same({ "fulfilled", "fulfilled", "pending" }, statusesAfter(payloads[2]))
    assert.same({ "fulfilled", "fulfilled", "pending" }, statusesAfter(payloads[1]))
    assert.same({ "fulfilled", "fulfilled", "fulfilled" }, statusesAfter(payloads[3]))
  end)

  it("settles on the pong of a later ping of the timer's", function()
    local stream, socket = open(100)
    local call = socket:ping()
    readPing(stream)
    await(stream:write(frame(FIN | PONG, readPing(stream))))
    assert.same({}, { await(call) })
  end)

  it("rejects at either side's close, at a cut, and after those", function()
    for index, finish in ipairs {
      function(_, socket)
        socket:close()
      end,
      function(stream)
        stream:write(frame(FIN | CLOSE, ""))
      end,
      function(stream)
        stream:close()
      end,
    } do
      local stream, socket = open()
      local call, _ = socket:ping(), socket:ping()
      finish(stream, socket)
      local name = index == 3 and "IOError" or "ClosedError"
      assert.same({ name, name }, { reasonOf(call).name, reasonOf(socket:ping()).name })
    end
  end)

  it("can be cancelled, and leaves the socket open", function()
    local stream, socket = open()
    assert.equal("TimeoutError", reasonOf(microtask.timeout(1, socket.ping, socket)).name)
    local call = socket:ping()
    support.contains(microtask.dump(), "ping the WebSocket")
    for _ = 1, 2 do
      await(stream:write(frame(FIN | PONG, readPing(stream))))
    end
    await(call)
  end)
end)

describe("Node's ws answers pings, and is cut once it is frozen,", function()
  web.forbidLeaks()

  local function startPeer(...)
    local child = process.spawn { "node", "spec/support/peers.js", ... }
    web.keep(support.defer(function()
      child:kill "SIGKILL"
      await(child:close())
    end))
    return child
  end

  local function freezeAfterPings(socket)
    assert.equal("three pings", await(socket:receive()))
    await(socket:ping())
    await(socket:send "freeze")
    assert.equal("ETIMEDOUT", reasonOf(socket:receive()).code)
  end

  it("as a client #slow", function()
    local server, accepted = serve(150)
    startPeer("pingedClient", tostring(server.port))
    freezeAfterPings(await(accepted))
  end)

  it("as a server #slow", function()
    local port = tonumber(await(startPeer("pingedServer").stdout:readLine()))
    freezeAfterPings(connect({ port = port }, 150))
  end)

  it("takes no data", function()
    local socket = connect((serve()))
    support.raises("takes no data", socket.ping, socket, "x")
  end)
end)
