local helpers = require "spec.support.io"
local http = require "microtask.http"
local microtask = require "microtask"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await = microtask.await
local ask, head, serve = web.ask, web.head, web.serve

local CHUNKED = "transfer-encoding: chunked"

local function echo(request)
  return await(request:text())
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

describe("the HTTP server refuses", function()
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

  it("no host that RFC 3986 allows, and no empty list of expectations", function()
    local server = serve(echo)
    for _, host in ipairs { "", "a_b.example.", "a%41:", "10.0.0.1:80", "[::ffff:10.0.0.1]:8" } do
      assert.equal(
        200,
        ask(server, ("GET / HTTP/1.1\r\nhost: %s\r\n\r\n"):format(host)).status,
        host
      )
    end
    for _, line in ipairs { "expect:", "expect: , 100-Continue" } do
      assert.equal(200, ask(server, head("GET /", line)).status, line)
    end
  end)

  it("nothing that is exactly at a limit", function()
    local bytes = head("POST /", "content-length: 3")
    local server = serve(echo, { maxHeaderBytes = #bytes, maxBodyBytes = 3 })
    assert.equal("abc", ask(server, bytes .. "abc").body)
    expectRefusal(431, web.send(server, head("POST /a", "content-length: 3")))
  end)

  it("a body that goes wrong later, and cancels its handler", function()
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

  it("a large upload so that a client that writes first can still read why", function()
    local stream = web.send(serve(echo, { maxBodyBytes = 10 }), web.post(("x"):rep(8 << 20)))
    expectRefusal(413, stream)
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

  it("to wait long for a client between requests, or in a body", function()
    local reason
    local server = serve(function(request)
      reason = request.method == "POST" and support.reasonOf(request:text()) or reason
      return ""
    end, { idleTimeoutMs = 40 })
    local streams = {
      web.send(server),
      web.send(server, head("POST /", "content-length: 2")),
      web.send(server, head "GET /" .. "\r\n"),
      web.send(server, head("PUT /", "content-length: 2")),
    }
    for index, stream in ipairs(streams) do
      assert.equal(index > 2, await(stream:readAll()):find "^HTTP/1.1 200" ~= nil)
    end
    support.contains(reason, "stopped sending")
  end)

  it("to wait long for a client that does not read", function()
    local ended, finish = microtask.Promise.withResolvers()
    web.send(
      serve(function()
        microtask.CancelScope.current():onCancel(finish)
        return ("x"):rep(16 << 20)
      end, { idleTimeoutMs = 40 }),
      head "GET /"
    )
    support.contains(await(ended), "stopped reading")
  end)

  it("no slow handler, and no quiet source", function()
    local channel = microtask.Channel.new(1)
    local released, release = microtask.Promise.withResolvers()
    local server = serve(function()
      await(released)
      return { body = channel }
    end, { idleTimeoutMs = 50, headerTimeoutMs = 50 })
    local stream = web.send(server, head "GET /")
    web.outlastTimeout(server)
    release()
    web.outlastTimeout(server)
    channel:trySend "late"
    channel:close()
    assert.equal("late", web.read(stream).body)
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

  it("bad arguments", function()
    support.raises("unknown option 'timeout'", http.serve, { port = 0, timeout = 1 }, echo)
    support.raises("the port must be", http.serve, {}, echo)
    support.raises("function expected", http.serve, { port = 0 })
    support.raises("'maxBodyBytes'", http.serve, { port = 0, maxBodyBytes = -1 }, echo)
    support.raises("'idleTimeoutMs'", http.serve, { port = 0, idleTimeoutMs = 0 }, echo)
    local _ <close> = helpers.stopping(
      http.serve({ port = 0, maxHeaderBytes = math.huge, idleTimeoutMs = math.huge }, echo)
    )
  end)
end)
