local certificates = require "spec.support.certificates"()
local clients = require "spec.support.clients"
local helpers = require "spec.support.io"
local microtask = require "microtask"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await = microtask.await

local function echo(request)
  return await(request:text())
end

local function post(body, ...)
  return { "POST /", body = body, ... }
end

clients.describe("a request", function(client)
  local ask, send, serve = client.ask, client.send, client.serve

  --- Gives what a function makes of the request.
  local function seen(sent, look)
    local result
    local server = serve(function(request)
      result = look(request)
      return ""
    end)
    assert.equal(200, ask(server, sent).status)
    return result
  end

  it("has the version of its protocol", function()
    assert.equal(
      client.version,
      seen("GET /", function(request)
        return request.version
      end)
    )
  end)

  it("has its method, its target as sent, and a decoded path and query", function()
    local target = "/a%20b+c/%C3%A9?x=1+2&x=3&y=%26%3D&flag&&bad=%zz%4&=v#part"
    local request = seen("DELETE " .. target, function(request)
      return { request.method, request.url, request.path, request.query, request.params }
    end)
    local query = { x = "1 2", y = "&=", flag = "", bad = "%zz%4", [""] = "v" }
    assert.same({ "DELETE", target, "/a b+c/é", query, {} }, request)
  end)

  it("has every value of each name, in its query and in a form", function()
    local fields = "tag=a&one=&t%61g=b+c&tag=a"
    local sent = { "POST /?" .. fields, body = fields }
    local lists = seen(sent, function(request)
      return { request.queryAll, select(2, await(request:form())) }
    end)
    local expected = { tag = { "a", "b c", "a" }, one = { "" } }
    assert.same({ expected, expected }, lists)
  end)

  it("has headers by lower-case name, trimmed, with repeats joined", function()
    local sent = { "GET /", "A: 1", "a:2 \t", "Empty:", "Cookie: x", "cookie: y", "A: ", "b: é" }
    local expected = { host = "test", a = "1, 2, ", empty = "", cookie = "x; y", b = "é" }
    assert.same(
      expected,
      seen(sent, function(request)
        return request.headers
      end)
    )
  end)

  it("takes its host from an absolute target", function()
    local function look(request)
      return { request.path, request.headers.host, request.query.q }
    end
    assert.same({ "/p", "other:81", "1" }, seen("GET http://other:81/p?q=1", look))
    assert.same({ "/", "other", "/" }, seen("GET http://other?q=/", look))
    assert.same({ "*", "test" }, seen("OPTIONS *", look))
  end)

  it("has the client's address, and takes fields of the program's own", function()
    local server = serve(function(request)
      request.user = request.user or "nobody"
      return request.user .. request.remoteAddress.host .. request.remoteAddress.port
    end)
    local call = send(server, "GET /")
    assert.equal("nobody127.0.0.1" .. call.connection.stream.localAddress.port, call:read().body)
  end)

  it("gives its body as text, JSON, a form or a stream", function()
    local null = {}
    assert.equal("", seen("GET /", echo))
    assert.same(
      { 1, null },
      seen(post "[1,null]", function(request)
        return await(request:json { null = null })
      end)
    )
    assert.same(
      { a = "b c" },
      seen(post "a=b+c&a=d", function(request)
        return await(request:form())
      end)
    )
    assert.same(
      { "a", "b" },
      seen(post "a\nb", function(request)
        return { await(request.body:readLine()), echo(request) }
      end)
    )
    assert.equal(
      "ClosedError",
      seen(post "once", function(request)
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
    assert.equal(400, ask(server, post("{", "as: json")).status)
    assert.equal(400, ask(server, { "GET /", "as: json" }).status)
    assert.equal(413, ask(server, post("12345", "as: text")).status)
    assert.equal(415, ask(server, post("", "as: form", "content-type: multipart/x")).status)
    for _, other in ipairs { "application/json", "Application/LD+JSON; a=b/c", "text/xml" } do
      assert.equal(415, ask(server, post("{}", "as: form", "content-type: " .. other)).status)
    end
    assert.equal(413, ask(server, post("a=123", "as: form", "content-type: text/plain")).status)
    assert.equal(0, #heard)
    assert.equal(500, ask(server, post("{}", "as: json")).status)
    assert.equal(1, #heard)
  end)

  it("takes 2 MiB as text, JSON or a form, unless it is told to take more #large", function()
    local most = ("1"):rep(2 << 20)
    local server = serve(function(request)
      local limit = { maxBytes = tonumber(request.headers.limit) }
      await(request[request.headers.as](request, limit))
      return ""
    end)
    local ofUnknownLength = { "POST /", "as: text", part = "1" .. most }
    assert.equal(413, ask(server, ofUnknownLength).status)
    for _, as in ipairs { "as: text", "as: json", "as: form" } do
      local body = '"' .. most:sub(3) .. '"'
      assert.equal(200, ask(server, post(body, as)).status)
      assert.equal(413, ask(server, post(body .. " ", as)).status)
      assert.equal(200, ask(server, post(body .. " ", as, "limit: 3000000")).status)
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
      assert.equal(413, ask(server, post(form)).status)
      assert.equal(200, ask(server, post(form, "limit: 3000000")).status)
      assert.equal(200, ask(server, post(form:sub(1, -7))).status)
    end
  )

  it("is refused by its stated length, before the client is told to send its body", function()
    local sent = { "POST /", "content-length: 100000000", "expect: 100-continue", part = "" }
    assert.equal(413, ask(serve(echo), sent).status)
  end)

  it("is told to continue only when its body is read", function()
    local server = serve(function(request)
      return request.path == "/no" and { status = 403 }
        or request.path == "/pipe" and { body = request.body }
        or echo(request)
    end)
    for _, path in ipairs { "/", "/pipe" } do
      local call =
        send(server, { "PUT " .. path, "expect: 100-Continue", "content-length: 2", part = "" })
      assert.equal(100, call:readHead().status)
      await(call:finish "hi")
      local response = call:read()
      assert.same({ "hi" }, { response.body, response.headers.connection })
    end
    local refused =
      ask(server, { "PUT /no", "expect: 100-continue", "content-length: 2", part = "" })
    assert.same({ 403, client.ifHttp1 "close" }, { refused.status, refused.headers.connection })
  end)

  it("is never told to continue once its response has begun", function()
    local server = serve(function(request)
      local body = microtask.asyncGenerator(function()
        microtask.yield "a"
        microtask.yield(echo(request))
      end)()
      return { status = 400, body = body }
    end)
    local call = send(server, { "PUT /", "expect: 100-continue", "content-length: 1", part = "" })
    assert.same({ 400, "a" }, { call:readHead().status, call:readChunk() })
    await(call:finish "b")
    assert.equal("b", call:readChunk())
  end)

  it("keeps a body that has arrived by the end of the response", function()
    local begun, begin = microtask.Promise.withResolvers()
    local released, release = microtask.Promise.withResolvers()
    local call = send(
      serve(function(request)
        begin(request)
        await(released)
        return ""
      end),
      { "POST /", "content-length: 2", part = "a" }
    )
    local kept = await(begun)
    await(call:finish "b")
    helpers.roundTrip()
    release()
    call:read()
    assert.equal("ab", echo(kept))
  end)

  it("cannot be read further once it has been answered", function()
    local late
    local call = send(
      serve(function(request)
        late = request:text()
        late:catch(type)
        return "early"
      end),
      { "POST /", "content-length: 2", part = "a" }
    )
    assert.equal("early", call:read().body)
    assert.equal("ClosedError", support.reasonOf(late).name)
    await(call:finish "b")
    assert.equal("early", call.connection:send("GET /"):read().body)
  end)

  it("holds back a body that the handler is not reading #large", function()
    local released, release = microtask.Promise.withResolvers()
    local body = ("x"):rep(32 << 20)
    local call = send(
      serve(function(request)
        local first = await(request.body:read())
        await(released)
        return tostring(#first + #await(request.body:readAll()))
      end),
      { "POST /", "content-length: " .. #body, part = "" }
    )
    local written = call:finish(body)
    helpers.letBytesFlow()
    assert.equal("pending", written:status())
    release()
    assert.equal(tostring(#body), call:read().body)
  end)

  it("comes over TLS, and over a Unix socket", function()
    local directory <close> = support.directory()
    local secure = serve(echo, { tls = certificates.server() })
    local tls = { caFile = certificates.caFile, alpn = { "spdy/3", client.alpn } }
    local call = send(secure, post(("é"):rep(50000)), tls)
    assert.same(
      { client.alpn, ("é"):rep(50000) },
      { call.connection.stream.alpn, call:read().body }
    )
    local unix = serve(echo, { path = directory.path .. "/s" })
    local _ <close> = helpers.stopping(unix)
    assert.equal("near", ask(unix, post "near").body)
  end)
end)

describe("a server", function()
  web.forbidLeaks()

  it("maps no libcurl, to load or to answer a request #rock", function()
    local mapped = support.output [[
      local server <close> = require("microtask.http").serve({ port = 0 }, function(request)
        return { json = { request.query, request.headers, await(request:text()) } }
      end)
      local stream <close> = await(require("microtask.net").connect { port = server.port })
      await(stream:write "PUT http://a/?b=c HTTP/1.0\r\ncontent-length: 1\r\n\r\nd")
      print(await(stream:readLine()), io.open("/proc/self/maps"):read "a")
    ]]
    support.contains(mapped, "HTTP/1.1 200 OK")
    support.contains(mapped, "wire.so")
    support.lacks(mapped, "libcurl")
  end)
end)
