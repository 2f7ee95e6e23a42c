-- `onResponse` tells what was really sent, once for each request.
local clients = require "spec.support.clients"
local h2 = require "spec.support.h2_frames"
local helpers = require "spec.support.io"
local http = require "microtask.http"
local microtask = require "microtask"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await = microtask.await

--- Gives a server, and a function that awaits some reports, stops it, and gives all that there are.
local function serveHeard(serve, handler, options)
  local infos = {}
  options = options or {}
  function options.onResponse(info)
    infos[#infos + 1] = info
  end
  local server = serve(handler, options)
  return server,
    function(count)
      helpers.eventually(function()
        return #infos >= count
      end)
      pcall(await, microtask.timeout(10, server.shutdown, server))
      assert.equal(count, #infos)
      return table.unpack(infos)
    end
end

local function summarize(info)
  return ("%s %s %s %d"):format(info.method, info.url, info.status, info.bytes)
end

local function sayHello()
  return "hello"
end

clients.describe("onResponse", function(client)
  local function serve(handler, options)
    return serveHeard(client.serve, handler, options)
  end

  it("tells of an ordinary request, as it was sent", function()
    local server, finish = serve(function(request)
      request.user, request.url = "ann", "/rewritten"
      await(microtask.sleep(20))
      return { status = 201, body = "made" }
    end)
    local call = client.send(server, { "POST /notes?a=1", "x-id: 7", body = "text" })
    call:read()
    local info = finish(1)
    assert.equal("POST /notes?a=1 201 4", summarize(info))
    assert.same({ "ann", "7" }, { info.request.user, info.request.headers["x-id"] })
    assert.same(call.connection.stream.localAddress, info.remoteAddress)
    assert.is_true(info.durationMs >= 19)
    assert.is_nil(info.reason)
  end)

  it("counts only the body, however it is framed", function()
    local long = ("x"):rep(300000)
    local server, finish = serve(function(request)
      return ({
        ["/long"] = long,
        ["/pieces"] = { body = web.generate(helpers.roundTrip, "ab", "cde") },
        ["/stated"] = { headers = { ["content-length"] = "3" }, body = web.generate("a", "bc") },
        ["/same"] = { status = 304, body = "unsent" },
      })[request.path]
    end)
    local connection, lines = client.connect(server), {}
    for _, path in ipairs { "/long", "/pieces", "/stated" } do
      connection:send("GET " .. path):read()
    end
    connection:send("GET /same"):readHead()
    connection:send("HEAD /long"):readHead()
    for index, info in ipairs { finish(5) } do
      lines[index] = summarize(info)
      assert.is_nil(info.reason)
    end
    assert.same({
      "GET /long 200 300000",
      "GET /pieces 200 5",
      "GET /stated 200 3",
      "GET /same 304 0",
      "HEAD /long 200 0",
    }, lines)
  end)

  it("tells of the 500 that took the place of a bad response", function()
    local reports <close> = support.heard "suppressedError"
    local server, finish = serve(function()
      return { status = 200, headers = { bad = "a\nb" }, body = "fine" }
    end)
    local response = client.ask(server, "GET /")
    local info = finish(1)
    assert.equal("GET / 500 " .. #response.body, summarize(info))
    assert.same({ "TypeError", 1 }, { info.reason.name, #reports })
  end)

  it("tells of a body that failed half way", function()
    local _ <close> = support.heard "suppressedError"
    local server, finish = serve(function()
      return { body = web.generate("start", web.failLate) }
    end)
    assert.is_false(client.send(server, "GET /"):readSome().isWhole)
    local info = finish(1)
    assert.equal("GET / 200 5", summarize(info))
    support.contains(info.reason, "late")
  end)

  for status, request in pairs {
    [400] = { "GET /a/../b" },
    [408] = { "GET /late", "a: b", isUnfinished = true },
    [413] = { "POST /big", body = ("x"):rep(20) },
    [417] = { "GET /odd", "expect: more" },
    [431] = { "GET /long", "a: " .. ("x"):rep(2000) },
  } do
    it("tells of a refusal with " .. status, function()
      local limits = { maxBodyBytes = 10, maxHeaderBytes = 1000 }
      limits.headerTimeoutMs = status == 408 and 100 or nil
      local server, finish = serve(error, limits)
      local response = client.ask(server, request)
      local info = finish(1)
      assert.equal(("%s %d %d"):format(request[1], status, #response.body), summarize(info))
      assert.same({ "127.0.0.1" }, { info.remoteAddress.host, info.request })
    end)
  end

  it("tells of a refusal that took the response from a handler", function()
    local handler, begun = web.newStuckHandler()
    local server, finish = serve(function(request)
      request:text():catch(type)
      handler()
    end, { maxBodyBytes = 10 })
    local call = client.send(server, { "POST /", part = "a" })
    await(begun)
    call:finish(("x"):rep(20))
    local response, info = call:read(), finish(1)
    assert.equal("POST / 413 " .. #response.body, summarize(info))
    assert.equal("EFBIG", info.reason.code)
  end)

  for name, leave in pairs {
    leaves = function(call)
      call:leave()
    end,
    resets = function(call)
      helpers.reset(call.connection.stream)
    end,
  } do
    it("has no status for a client that " .. name, function()
      local handler, begun = web.newStuckHandler()
      local server, finish = serve(handler)
      local call = client.send(server, "GET /")
      local address = call.connection.stream.localAddress
      await(begun)
      leave(call)
      local info = finish(1)
      assert.same({ "GET / nil 0", "AbortError" }, { summarize(info), info.reason.name })
      assert.same(address, info.remoteAddress)
    end)

    it("tells of a client that at once " .. name, function()
      local server, finish = serve((web.newStuckHandler()))
      local connection = client.connect(server)
      helpers.roundTrip()
      leave(connection:send "GET /brief")
      local info = finish(1)
      assert.same({ "GET /brief nil 0", "AbortError" }, { summarize(info), info.reason.name })
    end)

    it("counts what was written for a client that half way #large " .. name, function()
      local size = 32 * 1024 * 1024
      local server, finish = serve(function()
        return ("x"):rep(size)
      end)
      local call = client.send(server, "GET /")
      call:readHead()
      helpers.roundTrip()
      leave(call)
      local info = finish(1)
      assert.same({ 200, "AbortError" }, { info.status, info.reason.name })
      assert.is_true(info.bytes > 0 and info.bytes < size)
    end)
  end

  it("has no status for a response that met a reset", function()
    local call
    local server, finish = serve(function()
      helpers.reset(call.connection.stream)
      return "unsent"
    end)
    call = client.send(server, "GET /")
    local info = finish(1)
    assert.same({ "GET / nil 0", "AbortError" }, { summarize(info), info.reason.name })
  end)

  it("has told of a request that a shutdown cancels, by the time that settles", function()
    local handler, begun = web.newStuckHandler()
    local infos, released, release = {}, microtask.Promise.withResolvers()
    local _ <close> = support.defer(release)
    local server = client.serve(handler, {
      onResponse = function(info)
        infos[#infos + 1] = info
        await(released)
      end,
    })
    client.send(server, "GET /")
    await(begun)
    local reason = support.reasonOf(microtask.timeout(1, server.shutdown, server))
    assert.same({ 1, "GET / nil 0", reason }, { #infos, summarize(infos[1]), infos[1].reason })
  end)

  it("lets the listener await, with the server's locals, and a shutdown waits for it", function()
    local place, seen = microtask.AsyncLocal.new(), {}
    local released, release = microtask.Promise.withResolvers()
    local server = place:run("server", client.serve, sayHello, {
      onResponse = function()
        await(released)
        await(microtask.sleep(5))
        seen[#seen + 1] = place:get()
      end,
    })
    local connection = client.connect(server)
    connection:send("GET /"):read()
    connection:send("GET /"):read()
    connection:close()
    local ended = server:shutdown()
    helpers.roundTrip()
    release()
    await(ended)
    assert.same({ "server", "server" }, seen)
  end)

  it("reports a listener's failure, which harms no request", function()
    local reports <close> = support.heard "suppressedError"
    local server = client.serve(sayHello, { onResponse = error })
    local connection = client.connect(server)
    assert.equal("hello", connection:send("GET /"):read().body)
    assert.equal("hello", connection:send("GET /"):read().body)
    await(server:shutdown())
    assert.equal(2, #reports)
  end)
end)

describe("onResponse", function()
  web.forbidLeaks()

  it("must be callable", function()
    support.raises("onResponse", http.serve, { port = 0, onResponse = true }, sayHello)
  end)

  it("is dropped without a report when its realm closes", function()
    local reports <close> = support.heard "suppressedError"
    local realm, handler, begun = microtask.Realm.new {}, web.newStuckHandler()
    local server = realm:call(http.serve, { port = 0, onResponse = error }, handler)
    local stream = web.send(server, web.head "GET /")
    await(begun)
    realm:close()
    await(stream:readAll())
    await(server:shutdown())
    await(microtask.sleep(20))
    assert.equal(0, #reports)
  end)

  it("tells of pipelined requests in order, and of garbage behind them", function()
    local server, finish = serveHeard(web.serve, sayHello)
    await(web.send(server, web.head "GET /1" .. web.head "GET /2" .. "\1\2 \3 "):readAll())
    local first, second, third = finish(3)
    assert.same(
      { "GET /1 200 5", "GET /2 200 5", "nil nil 400 11" },
      { summarize(first), summarize(second), summarize(third) }
    )
  end)

  it("tells of a body that is refused before any handler", function()
    local server, finish = serveHeard(web.serve, error)
    web.ask(server, web.head("POST /bad", "transfer-encoding: chunked") .. "zz\r\n")
    assert.equal("POST /bad 400 11", summarize(finish(1)))
  end)

  it("tells of a WebSocket once, at its 101", function()
    local server, finish = serveHeard(web.serve, function()
      return http.websocket(function(socket)
        await(socket:receive())
      end)
    end)
    web.readHead(web.send(server, web.upgradeHead()))
    local info = finish(1)
    assert.same({ "GET / 101 0" }, { summarize(info), info.reason })
  end)

  it("sees no failure in a client that has it all, and leaves as the source closes", function()
    local released, release = microtask.Promise.withResolvers()
    local body = microtask.asyncGenerator(function()
      local _ <close> = support.defer(function()
        await(microtask.shield(await, released))
      end)
      microtask.yield "taken"
    end)()
    await(body:next())
    local server, finish = serveHeard(web.serve, function()
      return { body = body }
    end)
    local stream = web.send(server, web.head "HEAD /")
    web.readHead(stream)
    stream:close()
    helpers.roundTrip()
    release()
    local info = finish(1)
    assert.same({ "HEAD / 200 0" }, { summarize(info), info.reason })
  end)

  it("has a reason for a response that was cut when its client broke the protocol", function()
    local server, finish = serveHeard(web.serve, sayHello, { http2 = true })
    local stream = web.send(server, h2.PREFACE .. h2.setWindows(0) .. h2.head(1, "GET /bad/../"))
    helpers.roundTrip()
    await(stream:write(h2.frame("DATA", 0, 0, "")))
    local info = finish(1)
    assert.same({ "GET /bad/../ 400 0", "AbortError" }, { summarize(info), info.reason.name })
  end)

  it("keeps the odd bytes of a refused target from a log", function()
    local server, finish = serveHeard(web.serve, error, { http2 = true })
    web.send(
      server,
      h2.PREFACE .. h2.frame("HEADERS", h2.END | h2.END_HEADERS, 1, h2.fields "GET /\255")
    )
    assert.equal("GET nil 400 11", summarize(finish(1)))
  end)
end)
