-- What is only about the bytes and the connections of HTTP/1.1.
local helpers = require "spec.support.io"
local microtask = require "microtask"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await, generate = microtask.await, web.generate
local ask, head, serve = web.ask, web.head, web.serve

local CHUNKED = "transfer-encoding: chunked"

local function echo(request)
  return await(request:text())
end

--- Connects to a server whose handler returns this, and sends the request.
local function answering(response, bytes)
  return web.send(
    serve(function()
      return response
    end),
    bytes
  )
end

local function expectRefusal(status, stream, label)
  local response = web.read(stream)
  assert.same({ status, "close" }, { response.status, response.headers.connection }, label)
  assert.is_nil(await(stream:read()), label)
  stream:close()
end

local function chunked(body)
  return head("POST /", CHUNKED) .. body
end

describe("a request of HTTP/1.1", function()
  web.forbidLeaks()

  it("has the version that it names", function()
    local server = serve(function(request)
      return request.version
    end)
    assert.equal("1.0", ask(server, "GET /HTTP/1.1 HTTP/1.0\r\n\r\n").body)
    assert.equal("1.1", ask(server, head "GET /HTTP/1.0").body)
  end)

  it("is read the same from single bytes, after empty lines", function()
    local server = serve(function(request)
      return request.url .. request.headers.a .. echo(request)
    end)
    local stream = web.send(server)
    local bytes = head("POST /x", "a: b c", "transfer-encoding: chunked")
      .. "2;e=1\r\nhi\r\n0\r\nt: 1\r\n\r\n"
    for byte in ("\r\n" .. bytes):gmatch "." do
      await(stream:write(byte))
      await(microtask.nextTurn())
    end
    assert.equal("/xb chi", web.read(stream).body)
  end)

  it("is answered in order when it is pipelined, whether or not its body was read", function()
    local server = serve(function(request)
      support.turns(tonumber(request.headers.turns))
      return request.headers.turns
    end)
    local large = ("x"):rep(300000)
    local stream = web.send(server)
    stream:write(
      web.post(large, "turns: 100") .. head("GET /", "turns: 0") .. web.post("y", "turns: 1")
    )
    assert.same(
      { "100", "0", "1" },
      { web.read(stream).body, web.read(stream).body, web.read(stream).body }
    )
  end)

  it("closes by its own connection header alone", function()
    local server = serve(echo)
    assert.equal("close", ask(server, head("GET /", "connection: a,\tclose\t")).headers.connection)
    assert.is_nil(ask(server, head("GET /", "proxy-connection: close")).headers.connection)
    assert.equal(
      "close",
      ask(server, "GET / HTTP/1.0\r\nconnection: keep-alive, close\r\n\r\n").headers.connection
    )
  end)

  it("keeps a connection of HTTP/1.0 only if it asks", function()
    local server = serve(echo)
    local stream =
      web.send(server, "GET / HTTP/1.0\r\nconnection: keep-alive\r\n\r\nGET / HTTP/1.0\r\n\r\n")
    assert.equal("keep-alive", web.read(stream).headers.connection)
    assert.equal("close", web.read(stream).headers.connection)
    assert.is_nil(await(stream:read()))
  end)

  it("is the last that is read, if it asks to close", function()
    local stream = web.send(serve(echo), web.post("a", "connection: close") .. web.post "b")
    assert.equal("a", web.read(stream).body)
    assert.is_nil(await(stream:read()))
  end)

  it("is served as usual if it asks for an upgrade that the handler ignores", function()
    local upgrading = web.post("a", "connection: upgrade", "upgrade: h2c")
    local stream = web.send(serve(echo), upgrading .. web.upgradeHead() .. web.post "b")
    assert.same(
      { "a", "", "b" },
      { web.read(stream).body, web.read(stream).body, web.read(stream).body }
    )
  end)
end)

describe("a response of HTTP/1.1", function()
  web.forbidLeaks()

  it("has the reason for its status", function()
    local response = web.read(answering({ status = 201.0 }, head "GET /"))
    support.contains(response.text, "HTTP/1.1 201 Created\r\n")
  end)

  it("ends with the connection for HTTP/1.0, if its length is not known", function()
    local bytes = "GET / HTTP/1.0\r\nconnection: keep-alive\r\n\r\n"
    local response = web.read(answering({ body = generate("a", "b") }, bytes))
    assert.same({ "ab", "close" }, { response.body, response.headers.connection })
  end)

  it("is cut by a reset for HTTP/1.0, if its source fails after it has begun", function()
    local heard <close> = support.heard "suppressedError"
    local response = { body = generate("a", web.failLate) }
    support.raises("ECONNRESET", web.read, answering(response, "GET / HTTP/1.0\r\n\r\n"))
    assert.equal(1, #heard)
  end)
end)

describe("the scope of a request of HTTP/1.1", function()
  web.forbidLeaks()

  it("is cancelled, in silence, when the client closes behind input that is held back", function()
    local heard <close> = support.heard "suppressedError"
    local handler, begun, cancelled = web.newStuckHandler()
    local server = serve(handler, { idleTimeoutMs = 100 })
    local stream = web.send(server, head "GET /")
    await(begun)
    await(stream:write(head("GET /"):rep(3000)))
    helpers.roundTrip()
    stream:close()
    assert.equal("AbortError: the client has gone away", tostring(await(cancelled)))
    await(server:shutdown())
    assert.equal(0, #heard)
  end)

  it("outlasts a FIN if the handler does not wait, or has returned a string #heavy", function()
    local text = ("x"):rep(6 << 20)
    local stream = web.send(
      serve(function(request)
        return request.method == "GET" and text or await(request:text())
      end),
      web.post "a" .. web.post "b" .. head "GET /"
    )
    await(stream:shutdown())
    helpers.roundTrip()
    assert.same(
      { "a", "b", #text },
      { web.read(stream).body, web.read(stream).body, #web.read(stream).body }
    )
    assert.is_nil(await(stream:read()))
  end)

  it(
    "ends its connection if a FIN came during the response, with the body unfinished #heavy",
    function()
      local text = ("x"):rep(6 << 20)
      local stream = web.send(
        serve(function()
          return text
        end),
        head("POST /", "content-length: 2") .. "a"
      )
      await(stream:shutdown())
      helpers.roundTrip()
      assert.same({ #text }, { #web.read(stream).body, await(stream:read()) })
    end
  )
end)

describe("a server of HTTP/1.1", function()
  web.forbidLeaks()

  it("closes the connections that have been idle longest, for clients that wait #slow", function()
    local server, kept = serve(tostring, { maxConnections = 3 }), {}
    for index = 1, 3 do
      kept[index] = web.send(server)
    end
    local start = microtask.now()
    for _, index in ipairs { 2, 3, 1 } do
      await(kept[index]:write(head "GET /"))
      web.read(kept[index])
    end
    local first, second = web.send(server, head "GET /"), web.send(server, head "GET /")
    assert.same({ 200, 200 }, { web.read(first).status, web.read(second).status })
    assert.is_true(microtask.now() - start > 900)
    assert.same({}, { await(kept[2]:read()), await(kept[3]:read()) })
    await(kept[1]:write(head "GET /"))
    assert.equal(200, web.read(kept[1]).status)
  end)

  it("closes an idle connection for a new client when descriptors have run out #slow", function()
    local source = [[
      local server = require("microtask.http").serve({ port = 0 }, tostring)
      local net, files = require "microtask.net", {}
      local function ask()
        local stream = await(net.connect { port = server.port })
        await(stream:write "GET / HTTP/1.1\r\nhost: a\r\n\r\n")
        return stream, await(stream:readLine())
      end
      local _ <close> = ask()
      for file in function() return (io.open "/dev/null") end do files[#files + 1] = file end
      files[1]:close()
      print(select(2, await(microtask.timeout(20000, ask))))
      for index = 2, #files do files[index]:close() end
      server:close()
    ]]
    assert.equal("HTTP/1.1 200 OK\n", support.output(source, "ulimit -n 64; "))
  end)

  it("shuts down by answering pipelined requests that had arrived, and no later ones", function()
    local server, ended
    server = web.serve(function(request)
      ended = ended or server:shutdown()
      await(microtask.nextTurn())
      return request.path
    end)
    local stream = web.send(server, head "GET /1" .. web.post "body" .. head "GET /3")
    assert.equal("/1", web.read(stream).body)
    await(stream:write(head("GET /late"):rep(100)))
    local bodies = {}
    repeat
      local response = web.read(stream)
      bodies[#bodies + 1] = response.body
    until response.headers.connection == "close"
    assert.same({ "/", "/3" }, { table.unpack(bodies, 1, 2) })
    assert.is_true(#bodies <= 3)
    await(ended)
  end)

  it("takes an empty line for no request, and closes the connection when it is idle", function()
    local stream = web.send(serve(echo, { idleTimeoutMs = 40 }), head "GET /" .. "\r\n")
    assert.equal(200, web.read(stream).status)
    assert.is_nil(await(stream:read()))
  end)
end)

describe("a server of HTTP/1.1 refuses", function()
  web.forbidLeaks()

  it("what is ambiguous or malformed, before any handler", function()
    local count = 0
    local server = serve(function()
      count = count + 1
      return ""
    end, { maxHeaderBytes = 200, maxBodyBytes = 10 })
    for status, requests in pairs {
      [400] = {
        head("POST /", CHUNKED, "content-length: 5") .. "0\r\n\r\n",
        head("POST /", "content-length: 5", CHUNKED) .. "0\r\n\r\n",
        head("POST /", "content-length: 1", "content-length: 2") .. "ab",
        head("POST /", "content-length: 1, 1") .. "a",
        head("POST /", "content-length: +1") .. "a",
        head("POST /", "content-length: 0x1") .. "a",
        head("POST /", "content-length:"),
        head("POST /", "content-length: 99999999999999999999999"),
        head("POST /", "content-length : 1") .. "a",
        head("POST /", "transfer-encoding: gzip"),
        head("POST /", "transfer-encoding: xchunked"),
        head("POST /", "transfer-encoding:"),
        head("POST /", "transfer-encoding: chunked, gzip"),
        head("POST /", CHUNKED, CHUNKED) .. "0\r\n\r\n",
        head("POST /", CHUNKED, "transfer-encoding:") .. "0\r\n\r\n",
        "POST / HTTP/1.0\r\n" .. CHUNKED .. "\r\n\r\n0\r\n\r\n",
        chunked "zz\r\n",
        chunked "1\na\r\n0\r\n\r\n",
        chunked "1;x\na\r\n0\r\n\r\n",
        chunked '1;x="\n"\r\na\r\n0\r\n\r\n',
        chunked "1\r\nabc0\r\n\r\n",
        chunked "1\r\na\n0\r\n\r\n",
        chunked "0\r\nt: 1\n\r\n",
        chunked "fffffffffffffffff\r\n",
        head("GET /", "a: 1\nb: 2"),
        head("GET /", "a: 1\rb: 2"),
        head("GET /", "a: 1", " folded"),
        head("GET /", "a: \0"),
        head("GET /", ": nameless"),
        head("GET /", "host: again"),
        "GET / HTTP/1.1\nhost: a\n\n",
        "GET / HTTP/1.1\r\nhost: a\r\n\rX",
        "GET / HTTP/1.1\r\n\r\n",
        "GET / HTTP/1.1\r\nhost: a/b\r\n\r\n",
        "GET / HTTP/1.1\r\nhost: a:b:c\r\n\r\n",
        "GET / HTTP/1.1\r\nhost: :80\r\n\r\n",
        "GET / HTTP/1.1\r\nhost: a%zz\r\n\r\n",
        "GET / HTTP/1.1\r\nhost: a[b]\r\n\r\n",
        "GET / HTTP/1.1\r\nhost: [::1\r\n\r\n",
        "GET / HTTP/1.1\r\nhost: [name]\r\n\r\n",
        "GET / HTTP/1.1\r\nhost: [::1]80\r\n\r\n",
        "GET / HTTP/1.x\r\nhost: a\r\n\r\n",
        head "GET http://:80/x",
        "GET /\r\n\r\n",
        "GET / RTSP/1.0\r\n\r\n",
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        "\22\3\1\2\0",
        head "GET *",
        head "GET http://user@host/",
        head "GET /a/../b",
        head "GET /%2e%2E",
        head "GET /a/..%2fb",
        head "GET /%00",
        head "GET /%4",
      },
      [413] = {
        head("POST /", "content-length: 11"),
        chunked "b\r\n",
        chunked("1;" .. ("e"):rep(40) .. "\r\na"),
        chunked "6\r\nabcdef\r\n5\r\n",
      },
      [417] = { head("GET /", "expect: more"), head("GET /", "expect: 100-continue, more") },
      [431] = { head("GET /" .. ("a"):rep(200)), chunked("0\r\nt: " .. ("a"):rep(200)) },
      [501] = { head "CONNECT a:1", head("POST /", "transfer-encoding: gzip, chunked") },
      [505] = { "GET / HTTP/2.0\r\n\r\n", "GET / HTTP/1.2\r\n\r\n", "GET / HTTP/3.0\r\n\r\n" },
    } do
      for _, bytes in ipairs(requests) do
        expectRefusal(status, web.send(server, bytes .. head "GET /smuggled"), bytes)
      end
    end
    assert.equal(0, count)
    assert.equal(200, ask(server, head "GET /a..b/.../c..").status)
  end)

  it("no head that is exactly at its limit", function()
    local bytes = head("POST /", "content-length: 3")
    local server = serve(echo, { maxHeaderBytes = #bytes, maxBodyBytes = 3 })
    assert.equal("abc", ask(server, bytes .. "abc").body)
    expectRefusal(431, web.send(server, head("POST /a", "content-length: 3")))
  end)

  it("a chunk that goes wrong later, and cancels its handler", function()
    local heard <close> = support.heard "suppressedError"
    for status, rest in pairs { [400] = "zz\r\n", [413] = "9\r\n123456789\r\n" } do
      local begun, begin = microtask.Promise.withResolvers()
      local code
      local stream = web.send(
        serve(function(request)
          begin()
          code = support.reasonOf(request:text()).code
          return "too late"
        end, { maxBodyBytes = 9 }),
        chunked "1\r\na\r\n"
      )
      await(begun)
      await(stream:write(rest))
      expectRefusal(status, stream)
      assert.equal(status == 400 and "EPROTO" or "EFBIG", code)
    end
    assert.equal(0, #heard)
  end)

  it("no request twice, if its body goes wrong after the answer", function()
    local stream = web.send(serve(tostring), chunked "")
    assert.equal(200, web.read(stream).status)
    await(stream:write "zz\r\n")
    assert.is_nil(await(stream:read()))
  end)

  it("a head that takes too long, however steadily it comes", function()
    local server = serve(echo, { headerTimeoutMs = 50 })
    local started, silent = microtask.now(), web.send(server, ("\r\n"):rep(100000))
    local stream = web.send(server, "GET / HTTP/1.1\r\na: ")
    local drip = microtask.setInterval(function()
      stream:write("a"):catch(type)
    end, 5)
    local status = web.read(stream).status
    microtask.clearInterval(drip)
    assert.equal(408, status)
    assert.is_true(microtask.now() - started >= 50)
    expectRefusal(408, silent)
  end)

  it("to read on for a client that pipelines and never reads #large", function()
    local count, page = 0, ("x"):rep(30000)
    local stream = web.send(serve(function()
      count = count + 1
      return page
    end))
    local requests = head("GET /"):rep(500000)
    local written = stream:write(requests)
    written:catch(type)
    helpers.letBytesFlow()
    assert.same({ "pending", true }, { written:status(), count < 1000 })
    for _ = 1, 1000 do
      assert(web.read(stream).body == page)
    end
  end)
end)
