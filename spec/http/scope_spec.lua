local clients = require "spec.support.clients"
local helpers = require "spec.support.io"
local http = require "microtask.http"
local microtask = require "microtask"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await, newStuckHandler, sleep = microtask.await, web.newStuckHandler, microtask.sleep

clients.describe("a request's scope", function(client)
  local ask, send, serve = client.ask, client.send, client.serve

  for name, leave in pairs {
    ["gives up the request"] = function(call)
      call:leave()
    end,
    closes = function(call)
      call.connection:close()
    end,
    ["sends a FIN"] = function(call)
      await(call.connection.stream:shutdown())
    end,
    resets = function(call)
      helpers.reset(call.connection.stream)
    end,
  } do
    it("is cancelled, in silence, when the client " .. name, function()
      local heard <close> = support.heard "suppressedError"
      local handler, begun, cancelled = newStuckHandler()
      local server = serve(handler, { idleTimeoutMs = 100 })
      local call = send(server, "GET /")
      await(begun)
      leave(call)
      assert.equal("AbortError: the client has gone away", tostring(await(cancelled)))
      await(server:shutdown())
      assert.equal(0, #heard)
    end)
  end

  it("has ended once the response is sent, so later work outlives the client", function()
    local released, release = microtask.Promise.withResolvers()
    local later
    local call = send(
      serve(function()
        later = microtask.spawn(await, released)
        return ""
      end),
      "GET /"
    )
    call:read()
    call.connection:close()
    helpers.roundTrip()
    release()
    await(later)
    assert.equal("fulfilled", later:status())
  end)

  it("has the AsyncLocal values of the server, and never another request's", function()
    local id = microtask.AsyncLocal.new()
    local server = id:run("server", serve, function(request)
      local outer = id:get()
      return id:run(request.path, microtask.spawn, function()
        await(microtask.nextTurn())
        return outer .. id:get()
      end)
    end)
    local first = send(server, "GET /a")
    local second = first.connection:send "GET /b"
    assert.same({ "server/a", "server/b" }, { first:read().body, second:read().body })
  end)

  it("closes the source that a handler returns too late", function()
    local begun, begin = microtask.Promise.withResolvers()
    local closed, close = microtask.Promise.withResolvers()
    local server = serve(function()
      begin()
      pcall(await, sleep(math.huge))
      return { body = { read = error, close = close } }
    end)
    local call = send(server, "GET /")
    await(begun)
    call:leave()
    assert.equal(error, await(closed).read)
  end)

  it("gives a listener each failure's traceback, request and locals", function()
    local id, reports = microtask.AsyncLocal.new(), {}
    local _ <close> = support.defer(microtask.on("suppressedError", function(_, traceback)
      reports[id:get()] = traceback
    end))
    local line
    local function fail()
      await(microtask.nextTurn())
      line = support.here(1)
      error { "no message" }
    end
    local server = serve(function(request)
      local failed = id:run(request.path, microtask.spawn, fail)
      return request.path == "/stray" and "" or await(failed)
    end)
    for _, path in ipairs { "/awaited", "/stray" } do
      ask(server, "PUT " .. path .. "?a=1")
      helpers.eventually(function()
        return reports[path]
      end)
      support.contains(reports[path], line)
      assert.matches("during PUT " .. path .. "%s*$", reports[path])
    end
  end)

  it("reports a failure of clean-up", function()
    local heard <close> = support.heard "suppressedError"
    local begun, begin = microtask.Promise.withResolvers()
    local server = serve(function()
      begin()
      pcall(await, sleep(math.huge))
      error "in clean-up"
    end)
    local call = send(server, "GET /")
    await(begun)
    call:leave()
    helpers.eventually(function()
      return heard[1]
    end)
    await(server:shutdown())
    assert.equal(1, #heard)
    support.contains(heard[1], "in clean-up")
  end)
end)

clients.describe("an HTTP server", function(client)
  local ask, send, serve = client.ask, client.send, client.serve

  it("shuts down by closing idle connections, and finishing the rest", function()
    local released, release = microtask.Promise.withResolvers()
    local server = serve(function(request)
      await(request.path == "/slow" and released or microtask.nextTurn())
      return "done"
    end)
    local busy, partial = send(server, "GET /slow"), web.send(server, "GET")
    local idle = send(server, "GET /")
    idle:read()
    local ended = server:shutdown()
    idle.connection:expectEnd()
    assert.is_nil(await(partial:read()))
    assert.equal("pending", ended:status())
    release()
    local response = busy:read()
    assert.same({ "done", client.ifHttp1 "close" }, { response.body, response.headers.connection })
    await(ended)
  end)

  it("closes a connection that is idle, for a client that waits #slow", function()
    local server = serve(tostring, { maxConnections = 1 })
    local kept = send(server, "GET /")
    kept:read()
    assert.equal(200, ask(server, "GET /").status)
    kept.connection:expectEnd()
  end)

  it("may be shut down by one of its handlers", function()
    local server, ended
    server = serve(function()
      ended = server:shutdown()
      return "bye"
    end)
    assert.equal("bye", ask(server, "GET /").body)
    await(ended)
  end)

  it("ends when a handler awaits its shutdown with a timeout", function()
    local server
    server = serve(function()
      await(microtask.timeout(5, server.shutdown, server))
    end)
    send(server, "GET /").connection:expectEnd()
    await(server:shutdown())
  end)

  it("cancels its handlers when a shutdown is cancelled", function()
    local handler, begun, cancelled = newStuckHandler()
    local server = serve(handler)
    local call = send(server, "GET /")
    await(begun)
    assert.equal(
      "TimeoutError",
      support.reasonOf(microtask.timeout(5, server.shutdown, server)).name
    )
    assert.equal("TimeoutError", await(cancelled).name)
    call.connection:expectEnd()
  end)

  it("ends with its scope", function()
    local handler, begun, cancelled = newStuckHandler()
    local scope, ended = microtask.CancelScope.new()
    local server = await(scope:spawn(http.serve, { port = 0, http2 = client.http2 }, handler))
    local idle, busy = client.connect(server), send(server, "GET /")
    await(begun)
    scope:cancel "enough"
    scope:finish(microtask.Promise.resolve())
    pcall(await, ended)
    assert.equal("enough", await(cancelled))
    idle:expectEnd()
    busy.connection:expectEnd()
  end)
end)

describe("a script's HTTP server", function()
  web.forbidLeaks()

  it("ends with its realm, even if a handler never unwinds #slow", function()
    local result = support.script [[
      local realm, begun, begin = require("microtask").Realm.new {}, Promise.withResolvers()
      local function refuseToStop() return true end
      local server = realm:call(require("microtask.http").serve, { port = 0 }, function()
        begin()
        await(require("microtask").cancellable(function() return refuseToStop end))
      end)
      local stream <close> = await(require("microtask.net").connect { port = server.port })
      stream:write "GET / HTTP/1.1\r\nhost: a\r\n\r\n"
      await(begun)
      realm:close()
      print(await(stream:read()))
    ]]
    assert.same({ 0, "nil\n" }, { result.status, result.stdout })
  end)

  it(
    "finishes a request after it is closed, survives a stray rejection, and lets the script end",
    function()
      local result = support.script [[
      local server
      server = require("microtask.http").serve({ port = 0 }, function(request)
        server:close()
        Promise.reject "stray"
        return { body = request.body }
      end)
      io.stdout:write(await(await(require "microtask.fetch"("http://127.0.0.1:" .. server.port,
        { method = "POST", body = "sent" })):text()))
    ]]
      assert.same({ 0, "sent" }, { result.status, result.stdout })
      support.contains(result.stderr, "stray")
    end
  )
end)
