local certificates = require "spec.support.certificates"()
local helpers = require "spec.support.io"
local http = require "microtask.http"
local microtask = require "microtask"
local net = require "microtask.net"
local process = require "microtask.process"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await, sleep = microtask.await, microtask.sleep
local frame, readFrame = web.frame, web.readFrame

local TEXT, BINARY, CLOSE, PING, PONG, FIN = 1, 2, 8, 9, 10, 0x80

local function echo(socket)
  for message, kind in microtask.each(socket) do
    await(socket[kind == "text" and "send" or "sendBinary"](socket, message))
  end
end

local function serve(handler, options, serverOptions)
  return web.serve(function()
    return http.websocket(handler, options)
  end, serverOptions)
end

local function connect(server, options)
  return web.keep(await(http.connectWebSocket(web.url(server, "/", "ws"), options)))
end

--- A raw connection after its handshake. The bytes are sent with the request.
local function open(server, bytes)
  local stream = web.send(server, web.upgradeHead() .. (bytes or ""))
  assert.equal(101, web.readHead(stream).status)
  return stream
end

local function closeFrame(code, reason)
  return frame(FIN | CLOSE, string.pack(">I2", code) .. (reason or ""))
end

local function expectClose(code, stream, label)
  assert.same({ CLOSE, string.pack(">I2", code) }, { readFrame(stream) }, label)
end

--- A handler that never reads, and a promise of why it was cancelled.
local function newStuckHandler()
  local cancelled, cancel = microtask.Promise.withResolvers()
  return function()
    cancel(support.reasonOf(sleep(math.huge)))
  end, cancelled
end

describe("a WebSocket", function()
  web.forbidLeaks()

  it("gives no message to a receive that has lost a race, until the program returns", function()
    local socket = connect(serve(echo))
    local abandoned = support.abandon(socket:receive())
    await(socket:send "first")
    await(socket:sendBinary "second")
    repeat
      await(socket:ping())
    until socket.link.flow.inbox:peek() == nil
    assert.same({ "first", "text" }, { await(socket:receive()) })
    assert.same({ "second", "binary" }, { await(abandoned) })
    support.abandon(socket:receive())
    local third = socket:receive()
    await(socket:send "third")
    assert.equal("third", (await(third)))
  end)

  it("carries text and bytes of every size, both ways #heavy", function()
    local socket = connect(serve(echo))
    for _, size in ipairs { 0, 1, 125, 126, 4096, 65535, 65536, 1500000 } do
      socket:send(("x"):rep(size))
      socket:sendBinary(("\255"):rep(size))
      assert.same({ ("x"):rep(size), "text" }, { await(socket:receive()) })
      assert.same({ ("\255"):rep(size), "binary" }, { await(socket:receive()) })
    end
  end)

  it("answers RFC 6455's own key, and takes the server's best protocol", function()
    local server = web.serve(function()
      local response = http.websocket(function(socket)
        await(socket:send(socket.protocol or "none"))
      end, { protocols = { "v2", "v1" } })
      response.headers["set-cookie"] = "a=1"
      return response
    end)
    local headers = web.readHead(web.send(server, web.upgradeHead())).headers
    assert.same(
      { "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=", "a=1" },
      { headers["sec-websocket-accept"], headers["set-cookie"] }
    )
    local socket = connect(server, { protocols = { "v0", "v1", "v2" } })
    assert.same({ "v2", "v2" }, { socket.protocol, (await(socket:receive())) })
    assert.equal("none", await(connect(server, { protocols = { "v3" } }):receive()))
  end)

  it("refuses a request that is no handshake", function()
    local server, good = serve(error), web.upgradeHead()
    for bytes, status in pairs {
      [web.head "GET /"] = 426,
      [good:gsub("13", "8")] = 426,
      [good:gsub("GET", "PUT")] = 400,
      [good:gsub("1%.1", "1.0")] = 400,
      [good:gsub("dGhl", "")] = 400,
      [web.upgradeHead "content-length: 1" .. "a"] = 400,
    } do
      assert.equal(status, web.ask(server, bytes).status, bytes)
    end
  end)

  it("is opened only by a page of its own host, or of a listed origin", function()
    local _ <close> = support.heard "suppressedError"
    local own, listed = serve(type), serve(type, { origins = { "https://App.example" } })
    for _, case in ipairs {
      { own, "http://test", 101 },
      { own, "HTTPS://TEST", 101 },
      { own, "http://test:81", 403 },
      { own, "http://test.example", 403 },
      { own, "http://other://test", 403 },
      { own, "test", 403 },
      { own, "null", 403 },
      { own, "", 403 },
      { listed, "https://app.example", 101 },
      { listed, "http://app.example", 403 },
      { listed, "http://test", 101 },
      { serve(type, { origins = "*" }), "null", 101 },
    } do
      local stream <close> = web.send(case[1], web.upgradeHead("origin: " .. case[2]))
      assert.equal(case[3], web.readHead(stream).status, case[2])
    end
    for _, origins in ipairs { "https://a", { "a" }, { "https://a/" }, { a = "*" }, false } do
      support.raises("bad option 'origins'", http.websocket, type, { origins = origins })
    end
  end)

  it("reports a server's first refusal of an origin, with both values and the option", function()
    local unhandled <close> = support.heard "unhandledRejection"
    local heard <close> = support.heard "suppressedError"
    local server = serve(error)
    for _ = 1, 2 do
      assert.equal(403, web.ask(server, web.upgradeHead "origin: https://other").status)
    end
    assert.same({ 1, 0 }, { #heard, #unhandled })
    assert.matches([["https://other".*"test".*'origins']], tostring(heard[1]))
  end)

  it("joins fragments, around a ping, from single bytes", function()
    local stream = open(serve(echo))
    local bytes = frame(TEXT, "\195")
      .. frame(FIN | PING, "p")
      .. frame(0, "")
      .. frame(FIN, "\169")
    for byte in bytes:gmatch "." do
      await(stream:write(byte))
      await(microtask.nextTurn())
    end
    assert.same({ PONG, "p" }, { readFrame(stream) })
    assert.same({ TEXT, "é" }, { readFrame(stream) })
  end)

  it("unmasks frames that are cut at any byte", function()
    local stream, mask = open(serve(echo)), "\1\2\4\8"
    local function masked(first, payload)
      local hidden = payload:gsub("()(.)", function(at, byte)
        return string.char(byte:byte() ~ mask:byte((at - 1) % 4 + 1))
      end)
      return frame(first, payload):sub(1, -#payload - 5) .. mask .. hidden
    end
    local long, short = ("0123456789"):rep(13), "abcdefghijk"
    local bytes = masked(BINARY, long) .. masked(FIN | PING, short) .. masked(FIN, short)
    for cut = 1, #bytes - 1 do
      await(stream:write(bytes:sub(1, cut)))
      await(microtask.nextTurn())
      await(stream:write(bytes:sub(cut + 1)))
      local replies = {}
      for _ = 1, 2 do
        local opcode, payload = readFrame(stream)
        replies[opcode] = payload
      end
      assert.same({ [PONG] = short, [BINARY] = long .. short }, replies, cut)
    end
  end)

  it("takes for UTF-8 just what Lua does #heavy", function()
    local socket, tails = connect(serve(echo)), { "", "\127", "\128", "\191", "\192" }
    socket:close()
    local function judge(text)
      if pcall(socket.send, socket, text) ~= (utf8.len(text) ~= nil) then
        error(("%q is misjudged"):format(text))
      end
    end
    for first = 0x7f, 0xff do
      for _, second in ipairs { 0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc0 } do
        local start = ("a"):rep(first % 11) .. string.char(first, second)
        judge(start:sub(1, -2))
        for _, tail in ipairs(tails) do
          judge(start .. tail)
          judge(start .. "\128" .. tail)
        end
      end
    end
  end)

  it("answers pings while the handler is busy", function()
    local stream = open(serve((newStuckHandler())), frame(FIN | TEXT, "unread"))
    await(
      stream:write(frame(FIN | PONG, "ignored") .. frame(FIN | PING, "1") .. frame(FIN | PING, ""))
    )
    assert.same({ { PONG, "1" }, { PONG, "" } }, { { readFrame(stream) }, { readFrame(stream) } })
  end)

  it("closes with the code of a fault, and cancels the handler in silence", function()
    local heard <close> = support.heard "suppressedError"
    local server = serve(echo, nil, { maxMessageBytes = 4 })
    for code, cases in pairs {
      [1002] = {
        frame(FIN | TEXT, "a", true),
        frame(FIN | 0x40 | TEXT, "a"),
        frame(FIN | 3, ""),
        frame(FIN | 11, ""),
        frame(FIN, "a"),
        frame(TEXT, "a") .. frame(FIN | TEXT, "b"),
        frame(PING, ""),
        frame(FIN | PING, ("a"):rep(126)),
        "\129\254\0\1\0\0\0\0a",
        "\129\255\0\0\0\0\0\0\0\1\0\0\0\0a",
        "\129\255\128\0\0\0\0\0\0\0\0\0\0\0",
        frame(FIN | CLOSE, "a"),
        closeFrame(1005),
        closeFrame(2999),
      },
      [1007] = {
        frame(FIN | TEXT, "\237\160\128"),
        frame(FIN | TEXT, "\195"),
        closeFrame(1000, "\255"),
      },
      [1009] = { frame(FIN | BINARY, "12345"), frame(TEXT, "123") .. frame(0, "45") },
    } do
      for _, bytes in ipairs(cases) do
        local stream <close> = open(server, bytes)
        expectClose(code, stream, bytes)
        assert.is_nil(await(stream:read()))
      end
    end
    assert.equal("1234", select(2, readFrame(open(server, frame(FIN | TEXT, "1234")))))
    assert.equal(0, #heard)
  end)

  it("takes a message of 2 MiB on a server, and refuses a larger one by its header", function()
    local stream = open(serve(echo), frame(FIN | BINARY, ("x"):rep(2 << 20)))
    assert.equal(2 << 20, #select(2, readFrame(stream)))
    await(stream:write(frame(FIN | BINARY, ("x"):rep((2 << 20) + 1)):sub(1, 20)))
    expectClose(1009, stream)
  end)

  it("replies to what came before a close, and then answers that", function()
    local seen
    local stream = open(
      serve(function(socket)
        echo(socket)
        seen = { socket.closeCode, socket.closeReason, support.reasonOf(socket:send "late").name }
      end),
      frame(FIN | TEXT, "last") .. closeFrame(4000, "bye")
    )
    assert.same({ TEXT, "last" }, { readFrame(stream) })
    expectClose(4000, stream)
    assert.is_nil(await(stream:read()))
    assert.same({ 4000, "bye", "ClosedError" }, seen)
  end)

  it("is closed when its handler ends, after what that has sent #heavy", function()
    local heard <close> = support.heard "suppressedError"
    for code, finish in pairs { [1000] = tostring, [1011] = error } do
      local socket = connect(serve(function(socket)
        socket:sendBinary(("x"):rep(5 << 20))
        finish "failed"
      end))
      assert.equal(5 << 20, #await(socket:receive()))
      assert.same({ nil, code }, { await(socket:receive()), socket.closeCode })
    end
    assert.equal(1, #heard)
    support.contains(heard[1], "failed")
  end)

  it("closes from the client, with a code and a reason", function()
    local seen, see = microtask.Promise.withResolvers()
    local socket = connect(serve(function(socket)
      see(await(socket:receive()) or socket.closeCode .. socket.closeReason)
    end))
    await(socket:close(4001, "why"))
    assert.same({ "4001why", 4001 }, { await(seen), socket.closeCode, await(socket:receive()) })
  end)

  it("cancels a handler at once if the connection is cut, and soon after a close", function()
    local handler, cancelled = newStuckHandler()
    open(serve(handler)):close()
    assert.equal("ECONNRESET", await(cancelled).code)
    handler, cancelled = newStuckHandler()
    local stream = open(serve(handler), frame(FIN | TEXT, "unread") .. frame(FIN | CLOSE, ""))
    assert.same({ CLOSE, "" }, { readFrame(stream) })
    assert.equal("AbortError", await(cancelled).name)
  end)

  it("lets a slow handler finish the messages from before a close #slow", function()
    local done, finish = microtask.Promise.withResolvers()
    open(
      serve(function(socket)
        local text = ""
        for message in microtask.each(socket) do
          await(sleep(600))
          text = text .. message
        end
        finish(text)
      end),
      frame(FIN | TEXT, "a") .. frame(FIN | TEXT, "b") .. closeFrame(1000)
    ):close()
    assert.equal("ab", await(done))
  end)

  it("gives up on a peer that does not answer its close #slow", function()
    local stream = open(serve(type))
    expectClose(1000, stream)
    assert.is_nil(await(stream:read()))
  end)

  it("gives up as soon on a peer that does not even read its close #slow", function()
    local closed, resolve = microtask.Promise.withResolvers()
    open(serve(function(socket)
      socket:sendBinary(("x"):rep(12 << 20))
      resolve(microtask.timeout(15000, await, socket:close()):andThen(function()
        return socket.closeCode
      end))
    end))
    assert.equal(1006, await(closed))
  end)

  it("holds back a peer that sends more than is read, and still notices a reset #large", function()
    local handler, cancelled = newStuckHandler()
    local server = serve(handler, nil, { idleTimeoutMs = 100 })
    local stream = open(server)
    local written = stream:write(frame(FIN | TEXT, ("x"):rep(1000)):rep(30000))
    written:catch(type)
    helpers.letBytesFlow()
    web.outlastTimeout(server)
    assert.equal("pending", written:status())
    helpers.reset(stream)
    assert.equal("ECONNRESET", await(cancelled).code)
  end)

  it("notices a FIN behind more messages than it will hold", function()
    local handler, cancelled = newStuckHandler()
    local stream =
      open(serve(handler, nil, { idleTimeoutMs = 100 }), frame(FIN | TEXT, ""):rep(9000))
    await(stream:shutdown())
    assert.equal("ECONNRESET", await(cancelled).code)
  end)

  it(
    "finishes a send that is cancelled, so that a broadcaster harms nobody by leaving #heavy",
    function()
      local far, connected = microtask.Promise.withResolvers()
      local stream = open(serve(function(socket)
        connected(socket)
        socket:receive():catch(type)
        await(sleep(math.huge))
      end))
      far = await(far)
      support.reasonOf(microtask.timeout(10, far.sendBinary, far, ("x"):rep(12 << 20)))
      far:send "next"
      assert.same(
        { 12 << 20, "next" },
        { #select(2, readFrame(stream)), (select(2, readFrame(stream))) }
      )
    end
  )

  it("is cut, in silence, if its client stops reading, or resets after its close", function()
    local heard <close> = support.heard "suppressedError"
    local count = 0
    local server = serve(function(socket)
      local _ <close> = support.defer(function()
        count = count + 1
      end)
      while true do
        await(socket:sendBinary(("x"):rep(1 << 20)))
      end
    end, nil, { idleTimeoutMs = 50 })
    open(server)
    local leaving = open(server, closeFrame(1000))
    helpers.roundTrip()
    helpers.reset(leaving)
    helpers.eventually(function()
      return count == 2
    end)
    await(server:shutdown())
    assert.equal(0, #heard)
  end)

  it(
    "loses no message to a shutdown, and says so if its own close has dropped any #large",
    function()
      local count, large = 0, frame(FIN | BINARY, ("x"):rep(1 << 20))
      local server = serve(function(socket)
        for _ in microtask.each(socket) do
          count = count + 1
        end
      end)
      local stream = open(server)
      local ended = server:shutdown()
      await(stream:write(large:rep(3) .. closeFrame(1001)))
      await(ended)
      assert.equal(3, count)

      local socket = connect(serve(function(socket)
        for _ = 1, 3 do
          socket:sendBinary(("x"):rep(1 << 20))
        end
      end))
      await(socket:close())
      assert.same({ 1000, 1 << 20 }, { socket.closeCode, #await(socket:receive()) })
      assert.equal("ClosedError", support.reasonOf(socket:receive()).name)
    end
  )

  it("loses no message to a receive that is cancelled, and has no idle timeout", function()
    local server = serve(echo, nil, { idleTimeoutMs = 50 })
    local socket = connect(server)
    support.cancelAfter(function()
      web.outlastTimeout(server)
    end, socket.receive, socket)
    await(socket:send "kept")
    local waiting = socket:receive()
    support.raises("another receive is waiting", socket.receive, socket)
    assert.equal("kept", await(waiting))
  end)

  it("keeps a message first in line if its receive is cancelled as it arrives", function()
    local server, cancelledCount = serve(echo), 0
    local sockets = { connect(server), connect(server) }
    for _ = 1, 10 do
      local taken = {}
      await(microtask.group(function(group)
        for _, socket in ipairs(sockets) do
          socket:sendBinary "first"
          socket:send "second"
          group:spawn(function()
            taken[socket] = { await(socket:receive()) }
            group:cancel()
          end)
        end
      end))
      for _, socket in ipairs(sockets) do
        cancelledCount = cancelledCount + (taken[socket] and 0 or 1)
        assert.same({ "first", "binary" }, taken[socket] or { await(socket:receive()) })
        assert.same({ "second", "text" }, { await(socket:receive()) })
      end
    end
    assert.is_true(cancelledCount > 0)
  end)

  it("is closed with 1001 by a shutdown", function()
    local server = serve(echo)
    local socket = connect(server)
    await(server:shutdown())
    assert.same({ nil, 1001 }, { await(socket:receive()), socket.closeCode })
  end)

  it("runs over TLS, with the client's headers", function()
    local server = web.serve(function(request)
      return http.websocket(function(socket)
        await(socket:send(request.url .. request.headers.token))
      end)
    end, { tls = certificates.server() })
    local url = web.url(server, "/a b?c#d", "wss")
    helpers.failsWith("ECERT", "", http.connectWebSocket(url))
    local options = { caFile = certificates.caFile, headers = { Token = "!" } }
    assert.equal("/a%20b?c!", await(web.keep(await(http.connectWebSocket(url, options))):receive()))
  end)

  --- A server, and a promise of the code that its first client closes with.
  local function newCodeServer(serverOptions)
    local code, see = microtask.Promise.withResolvers()
    local function handler(socket)
      pcall(await, socket:receive())
      see(socket.closeCode)
    end
    return serve(handler, nil, serverOptions), code
  end

  it("is closed with 1001 when a client's is collected", function()
    local server, code = newCodeServer()
    await(http.connectWebSocket(web.url(server, "/", "ws")):andThen(type))
    helpers.eventually(function()
      collectgarbage()
      return code:status() ~= "pending"
    end)
    assert.equal(1001, await(code))
  end)

  it("is closed with 1001 when the realm that opened a client's closes", function()
    local server, code = newCodeServer()
    local realm = microtask.Realm.new { name = "plug-in" }
    local socket = await(realm:call(http.connectWebSocket, web.url(server, "/", "ws")))
    local waiting = socket:receive()
    realm:close()
    assert.equal("ClosedError", support.reasonOf(socket:send "late").name)
    await(socket:close())
    assert.same({ 1001, 1001, nil }, { await(code), socket.closeCode, await(waiting) })
  end)

  it("is closed with 1001 when a program ends with a client's open", function()
    for scheme, tls in pairs { ws = false, wss = certificates.server() } do
      local server, code = newCodeServer { tls = tls or nil }
      local format = "kept = await(require 'microtask.http'.connectWebSocket(%q, { caFile = %q }))"
      local source = format:format(web.url(server, "/", scheme), certificates.caFile)
      local command = ('exec %s -e "$0"'):format(support.command)
      local result = await(process.run { "sh", "-c", command, source })
      assert.same({ true, "", 1001 }, { result.ok, result.stderr, await(code) }, scheme)
    end
  end)

  it("is silent if SIGTERM lands in the code that follows its client's leaving", function()
    local source = [[
      local http, uv = require "microtask.http", require "luv"
      local server = http.serve({ port = 0 }, function()
        return http.websocket(function()
          pcall(await, sleep(math.huge))
          uv.kill(uv.os_getpid(), "sigterm")
          while true do end
        end)
      end)
      local stream = await(require "microtask.net".connect { port = server.port })
      await(stream:write(%q))
      await(stream:read())
      stream:close()
    ]]
    local command = ('exec %s -e "$0"'):format(support.command)
    local result = await(process.run { "sh", "-c", command, source:format(web.upgradeHead()) })
    assert.same({ 143, "" }, { result.code, result.stderr })
  end)
end)

describe("connectWebSocket", function()
  web.forbidLeaks()

  --- A server that answers with this, in which KEY stands for the right answer, and then closes.
  local function answering(text)
    local server = net.listen({ port = 0 }, function(stream)
      local key = await(stream:readUntil "\r\n\r\n"):match "sec%-websocket%-key: (%S+)"
      await(stream:write((text:gsub("KEY", require("microtask.http.wire").answerKey(key)))))
    end)
    web.keep(helpers.stopping(server))
    return http.connectWebSocket(web.url(server, "/", "ws"), { maxMessageBytes = 5 })
  end

  local SWITCH = "HTTP/1.1 101 \r\nconnection: upgrade\r\nupgrade: websocket\r\n"
  local ACCEPT = SWITCH .. "sec-websocket-accept: KEY\r\n"

  it("rejects an answer that is no handshake", function()
    for cause, text in pairs {
      ["not HTTP"] = "SSH-2.0\r\n",
      ["answered 403"] = "HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 403 No\r\n\r\n",
      ["not switched"] = "HTTP/1.1 101 \r\n\r\n",
      ["accept is wrong"] = SWITCH .. "\r\n",
      ["an extension"] = ACCEPT .. "sec-websocket-extensions: x\r\n\r\n",
      ["a protocol"] = ACCEPT .. "sec-websocket-protocol: x\r\n\r\n",
    } do
      helpers.failsWith("EPROTO", cause, answering(text))
    end
    helpers.failsWith("ECONNRESET", "without an answer", answering "HTTP/1.1")
  end)

  it("gives the messages before a cut or a fault, and then rejects", function()
    for code, rest in pairs {
      ECONNRESET = "",
      EPROTO = frame(FIN | TEXT, "mask"),
      EMSGSIZE = frame(FIN | TEXT, "123456", true),
    } do
      local socket <close> =
        await(answering(ACCEPT .. "\r\n" .. frame(FIN | TEXT, "first", true) .. rest))
      assert.equal("first", await(socket:receive()))
      helpers.failsWith(code, "WebSocket", socket:receive())
    end
  end)

  it("closes its connection when it is cancelled", function()
    local seen, see = microtask.Promise.withResolvers()
    local ended, finish = microtask.Promise.withResolvers()
    local server <close> = net.listen({ port = 0 }, function(stream)
      see(await(stream:readUntil "\r\n\r\n"))
      finish(await(stream:readAll()))
    end)
    support.cancelAfter(function()
      support.contains(await(seen), "GET / HTTP/1.1\r\nhost: 127.0.0.1:")
    end, http.connectWebSocket, web.url(server, "", "ws"))
    assert.equal("", await(ended))
  end)

  it("refuses bad arguments", function()
    helpers.failsWith("EPROTONOSUPPORT", "ws://", http.connectWebSocket "127.0.0.1")
    helpers.failsWith("EINVAL", "not a URL", http.connectWebSocket "ws://[")
    helpers.failsWith("EINVAL", "credentials", http.connectWebSocket "ws://a:b@127.0.0.1")
    for cause, options in pairs {
      ["unknown option"] = { protocol = "a" },
      ["list of words"] = { protocols = { "a\r\n" } },
      ["has a line break"] = { headers = { a = "\n" } },
      ["must be a table"] = { tls = true },
      maxMessageBytes = { maxMessageBytes = -1 },
    } do
      support.raises(cause, http.connectWebSocket, "ws://127.0.0.1", options)
    end
    local socket = connect(serve(echo))
    support.raises("not UTF-8", socket.send, socket, "1234567\255 and more")
    support.raises("one string", socket.send, socket, "a", "b")
    support.raises("one string", socket.sendBinary, socket, "a", "b")
    support.raises("call it with a colon", socket.receive)
    support.raises("3000 to 4999", socket.close, socket, 1006)
    support.raises("123 bytes", socket.close, socket, 1000, ("a"):rep(124))
  end)
end)
