local certificates = require "spec.support.certificates"()
local helpers = require "spec.support.io"
local microtask = require "microtask"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await = microtask.await
local ask, head, serve = web.ask, web.head, web.serve

local function echo(request)
  return await(request:text())
end

--- Gives what a function makes of the request.
local function seen(bytes, look)
  local result
  local response = ask(
    serve(function(request)
      result = look(request)
      return ""
    end),
    bytes
  )
  assert.equal(200, response.status)
  return result
end

describe("a request", function()
  web.forbidLeaks()

  it("has its method, its target as sent, and a decoded path and query", function()
    local target = "/a%20b+c/%C3%A9?x=1+2&x=3&y=%26%3D&flag&&bad=%zz%4&=v#part"
    local request = seen(head("DELETE " .. target), function(request)
      return { request.method, request.url, request.path, request.query, request.params }
    end)
    local query = { x = "1 2", y = "&=", flag = "", bad = "%zz%4", [""] = "v" }
    assert.same({ "DELETE", target, "/a b+c/é", query, {} }, request)
  end)

  it("has every value of each name, in its query and in a form", function()
    local fields = "tag=a&one=&t%61g=b+c&tag=a"
    local bytes = head("POST /?" .. fields, "content-length: " .. #fields) .. fields
    local lists = seen(bytes, function(request)
      return { request.queryAll, select(2, await(request:form())) }
    end)
    local expected = { tag = { "a", "b c", "a" }, one = { "" } }
    assert.same({ expected, expected }, lists)
  end)

  it("has headers by lower-case name, trimmed, with repeats joined", function()
    local bytes =
      head("GET /", "A: 1", "a:2 \t", "Empty:", "Cookie: x", "cookie: y", "A: ", "b: é")
    local expected = { host = "test", a = "1, 2, ", empty = "", cookie = "x; y", b = "é" }
    assert.same(
      expected,
      seen(bytes, function(request)
        return request.headers
      end)
    )
  end)

  it("takes its host from an absolute target", function()
    local function look(request)
      return { request.path, request.headers.host, request.query.q }
    end
    assert.same({ "/p", "other:81", "1" }, seen(head "GET http://other:81/p?q=1", look))
    assert.same({ "/", "other", "/" }, seen(head "GET http://other?q=/", look))
    assert.same({ "*", "test" }, seen(head "OPTIONS *", look))
  end)

  it("has the client's address, and takes fields of the program's own", function()
    local server = serve(function(request)
      request.user = request.user or "nobody"
      return request.user .. request.remoteAddress.host .. request.remoteAddress.port
    end)
    local stream = web.send(server, head "GET /")
    assert.equal("nobody127.0.0.1" .. stream.localAddress.port, web.read(stream).body)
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

  it("gives its body as text, JSON, a form or a stream", function()
    local null = {}
    assert.equal("", seen(head "GET /", echo))
    assert.same(
      { 1, null },
      seen(web.post "[1,null]", function(request)
        return await(request:json { null = null })
      end)
    )
    assert.same(
      { a = "b c" },
      seen(web.post "a=b+c&a=d", function(request)
        return await(request:form())
      end)
    )
    assert.same(
      { "a", "b" },
      seen(web.post "a\nb", function(request)
        return { await(request.body:readLine()), echo(request) }
      end)
    )
    assert.equal(
      "ClosedError",
      seen(web.post "once", function(request)
        echo(request)
        return support.reasonOf(request:text()).name
      end)
    )
  end)

  it("has the status of its own fault, if the handler lets that pass", function()
    local heard <close> = support.heard "suppressedError"
    local server = serve(function(request)
      await(request[request.headers.as](request, { maxBytes = 4 }))
      require("microtask.json").decode "not the request's"
    end)
    assert.equal(400, ask(server, web.post("{", "as: json")).status)
    assert.equal(400, ask(server, head("GET /", "as: json")).status)
    assert.equal(413, ask(server, web.post("12345", "as: text")).status)
    assert.equal(415, ask(server, web.post("", "as: form", "content-type: multipart/x")).status)
    assert.equal(0, #heard)
    assert.equal(500, ask(server, web.post("{}", "as: json")).status)
    assert.equal(1, #heard)
  end)

  it("takes 2 MiB as text, JSON or a form, unless it is told to take more", function()
    local most = ("1"):rep(2 << 20)
    local server = serve(function(request)
      local limit = { maxBytes = tonumber(request.headers.limit) }
      await(request[request.headers.as](request, limit))
      return ""
    end)
    local inChunks = head("POST /", "as: text", "transfer-encoding: chunked")
      .. "200001\r\n1"
      .. most
    assert.equal(413, ask(server, inChunks).status)
    for _, as in ipairs { "as: text", "as: json", "as: form" } do
      local body = '"' .. most:sub(3) .. '"'
      assert.equal(200, ask(server, web.post(body, as)).status)
      assert.equal(413, ask(server, web.post(body .. " ", as)).status)
      assert.equal(200, ask(server, web.post(body .. " ", as, "limit: 3000000")).status)
    end
  end)

  it(
    "is refused if its form has more names than one for each 8 bytes of the limit #large",
    function()
      local names = {}
      for index = 1, (2 << 20) // 8 + 1 do
        names[index] = ("%x"):format(index)
      end
      local server = serve(function(request)
        return await(request:form { maxBytes = tonumber(request.headers.limit) })["1"]
      end)
      local form = table.concat(names, "&")
      assert.equal(413, ask(server, web.post(form)).status)
      assert.equal(200, ask(server, web.post(form, "limit: 3000000")).status)
      assert.equal(200, ask(server, web.post(form:sub(1, -7))).status)
    end
  )

  it("is refused by its stated length, before the client is told to send its body", function()
    local bytes = head("POST /", "content-length: 100000000", "expect: 100-continue")
    assert.equal(413, ask(serve(echo), bytes).status)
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

  it("is told to continue only when its body is read", function()
    local server = serve(function(request)
      return request.path == "/no" and { status = 403 }
        or request.path == "/pipe" and { body = request.body }
        or echo(request)
    end)
    for _, path in ipairs { "/", "/pipe" } do
      local stream =
        web.send(server, head("PUT " .. path, "expect: 100-Continue", "content-length: 2"))
      assert.equal(100, web.readHead(stream).status)
      await(stream:write "hi")
      local response = web.read(stream)
      assert.same({ "hi" }, { response.body, response.headers.connection })
    end
    local refused = ask(server, head("PUT /no", "expect: 100-continue", "content-length: 2"))
    assert.same({ 403, "close" }, { refused.status, refused.headers.connection })
  end)

  it("is never told to continue once its response has begun", function()
    local server = serve(function(request)
      local body = microtask.asyncGenerator(function()
        microtask.yield "a"
        microtask.yield(echo(request))
      end)()
      return { status = 400, body = body }
    end)
    local stream = web.send(server, head("PUT /", "expect: 100-continue", "content-length: 1"))
    assert.same({ 400, "a" }, { web.readHead(stream).status, web.readChunk(stream) })
    await(stream:write "b")
    assert.equal("b", web.readChunk(stream))
  end)

  it("keeps a body that has arrived by the end of the response", function()
    local begun, begin = microtask.Promise.withResolvers()
    local released, release = microtask.Promise.withResolvers()
    local stream = web.send(
      serve(function(request)
        begin(request)
        await(released)
        return ""
      end),
      head("POST /", "content-length: 2") .. "a"
    )
    local kept = await(begun)
    await(stream:write "b")
    helpers.roundTrip()
    release()
    web.read(stream)
    assert.equal("ab", echo(kept))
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

  it("cannot be read further once it has been answered", function()
    local late
    local stream = web.send(
      serve(function(request)
        late = request:text()
        late:catch(type)
        return "early"
      end),
      head("POST /", "content-length: 2") .. "a"
    )
    assert.equal("early", web.read(stream).body)
    assert.equal("ClosedError", support.reasonOf(late).name)
    await(stream:write("b" .. head "GET /"))
    assert.equal("early", web.read(stream).body)
  end)

  it("holds back a body that the handler is not reading #large", function()
    local released, release = microtask.Promise.withResolvers()
    local body = ("x"):rep(32 << 20)
    local stream = web.send(
      serve(function(request)
        local first = await(request.body:read())
        await(released)
        return tostring(#first + #await(request.body:readAll()))
      end),
      head("POST /", "content-length: " .. #body)
    )
    local written = stream:write(body)
    helpers.letBytesFlow()
    assert.equal("pending", written:status())
    release()
    assert.equal(tostring(#body), web.read(stream).body)
  end)

  it("comes over TLS, and over a Unix socket", function()
    local directory <close> = support.directory()
    local secure = serve(echo, { tls = certificates.server() })
    local tls = { caFile = certificates.caFile, alpn = { "h2", "http/1.1" } }
    local stream = web.send(secure, web.post(("é"):rep(50000)), tls)
    assert.same({ "http/1.1", ("é"):rep(50000) }, { stream.alpn, web.read(stream).body })
    local unix = serve(echo, { path = directory.path .. "/s" })
    local _ <close> = helpers.stopping(unix)
    assert.equal("near", ask(unix, web.post "near").body)
  end)
end)
