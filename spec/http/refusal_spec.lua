local clients = require "spec.support.clients"
local helpers = require "spec.support.io"
local http = require "microtask.http"
local microtask = require "microtask"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await = microtask.await

local function echo(request)
  return await(request:text())
end

clients.describe("the server refuses", function(client)
  local ask, send, serve = client.ask, client.send, client.serve

  local function expectRefusal(status, call, label)
    local response = call:read()
    local expected = { status, client.ifHttp1 "close" }
    assert.same(expected, { response.status, response.headers.connection }, label)
    call:expectEnd()
    call.connection:close()
  end

  it("a bad method, target, host, header or size, before any handler", function()
    local count = 0
    local server = serve(function()
      count = count + 1
      return ""
    end, { maxHeaderBytes = 200, maxBodyBytes = 10 })
    for status, requests in pairs {
      [400] = {
        { "GET /a/../b" },
        { "GET /%2e%2E" },
        { "GET /a/..%2fb" },
        { "GET /%00" },
        { "GET /%4" },
        { "GET /?q=é" },
        { "get /" },
        { "FOO /" },
        { "DESCRIBE /" },
        { "GET /", "a: 1\0" },
        { "GET /", "a: 1\nb: 2" },
        { "GET /", "host: again" },
        { "GET /", host = "a:b:c" },
        { "GET /", host = ":80" },
        { "GET /", host = "a%zz" },
        { "GET /", host = "[name]" },
      },
      [413] = { { "POST /", "content-length: 11", part = "" } },
      [417] = { { "GET /", "expect: more" }, { "GET /", "expect: 100-continue, more" } },
      [431] = { { "GET /" .. ("a"):rep(200) }, { "GET /", "a: " .. ("a"):rep(200) } },
    } do
      for _, sent in ipairs(requests) do
        expectRefusal(status, send(server, sent), sent.host or table.concat(sent, " "))
      end
    end
    assert.equal(0, count)
    assert.equal(200, ask(server, "GET /a..b/.../c..").status)
    assert.equal(200, ask(server, "M-SEARCH /~").status)
  end)

  it("no host that RFC 3986 allows, and no empty list of expectations", function()
    local server = serve(echo)
    -- HTTP/2 forbids an empty one.
    local hosts =
      { "a_b.example.", "a%41:", "10.0.0.1:80", "[::ffff:10.0.0.1]:8", client.ifHttp1 "" }
    for _, host in ipairs(hosts) do
      assert.equal(200, ask(server, { "GET /", host = host }).status, host)
    end
    for _, line in ipairs { "expect:", "expect: , 100-Continue" } do
      assert.equal(200, ask(server, { "GET /", line }).status, line)
    end
  end)

  it("no body that is exactly at its limit", function()
    local server = serve(echo, { maxBodyBytes = 3 })
    assert.equal("abc", ask(server, { "POST /", body = "abc" }).body)
    local call = send(server, { "POST /", part = "ab" })
    await(call:finish "c")
    assert.equal("abc", call:read().body)
    expectRefusal(413, send(server, { "POST /", body = "abcd" }))
  end)

  it("a body that grows too large, and cancels its handler", function()
    local heard <close> = support.heard "suppressedError"
    local begun, begin = microtask.Promise.withResolvers()
    local code
    local server = serve(function(request)
      begin()
      code = support.reasonOf(request:text()).code
      return "too late"
    end, { maxBodyBytes = 9 })
    local call = send(server, { "POST /", part = "a" })
    await(begun)
    await(call:finish "123456789")
    expectRefusal(413, call)
    assert.same({ "EFBIG", 0 }, { code, #heard })
  end)

  it("a large upload so that a client that writes first can still read why #large", function()
    local call = send(serve(echo, { maxBodyBytes = 10 }), { "POST /", body = ("x"):rep(8 << 20) })
    expectRefusal(413, call)
  end)

  it("a head that takes too long", function()
    local server = serve(echo, { headerTimeoutMs = 50 })
    expectRefusal(408, send(server, { "GET /", isUnfinished = true }))
  end)

  it("to wait long for a client between requests, or in a body", function()
    local reason
    local server = serve(function(request)
      reason = request.method == "POST" and support.reasonOf(request:text()) or reason
      return ""
    end, { idleTimeoutMs = 40 })
    local silent = client.connect(server)
    local stalled = send(server, { "POST /", "content-length: 2", part = "" })
    local answered =
      { send(server, "GET /"), send(server, { "PUT /", "content-length: 2", part = "" }) }
    for _, call in ipairs(answered) do
      assert.equal(200, call:read().status)
      call.connection:expectEnd()
    end
    silent:expectEnd()
    stalled.connection:expectEnd()
    support.contains(reason, "stopped sending")
  end)

  it("to wait long for a client that does not read", function()
    local ended, finish = microtask.Promise.withResolvers()
    send(
      serve(function()
        microtask.CancelScope.current():onCancel(finish)
        return ("x"):rep(16 << 20)
      end, { idleTimeoutMs = 40 }),
      "GET /"
    )
    support.contains(await(ended), "stopped reading")
  end)

  it("no handler whose read of a silent body has lost a race", function()
    local server
    server = serve(function(request)
      await(microtask.Promise.race { request.body:read(), microtask.sleep(1) })
      web.outlastTimeout(server)
      web.outlastTimeout(server)
      return "went on"
    end, { idleTimeoutMs = 50, headerTimeoutMs = 50 })
    assert.equal("went on", send(server, { "POST /", "content-length: 2", part = "" }):read().body)
  end)

  it("no slow handler, and no quiet source", function()
    local channel = microtask.Channel.new(1)
    local released, release = microtask.Promise.withResolvers()
    local server = serve(function()
      await(released)
      return { body = channel }
    end, { idleTimeoutMs = 50, headerTimeoutMs = 50 })
    local call = send(server, "GET /")
    web.outlastTimeout(server)
    release()
    web.outlastTimeout(server)
    channel:trySend "late"
    channel:close()
    assert.equal("late", call:read().body)
  end)
end)

describe("serve refuses", function()
  web.forbidLeaks()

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
