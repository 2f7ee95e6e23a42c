local helpers = require "spec.support.io"
local http = require "microtask.http"
local microtask = require "microtask"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await, sleep = microtask.await, microtask.sleep
local ask, head, serve = web.ask, web.head, web.serve

--- A handler that waits until it is cancelled, a promise that it has begun, and one of the reason.
local function newStuckHandler()
  local begun, begin = microtask.Promise.withResolvers()
  local cancelled, cancel = microtask.Promise.withResolvers()
  return function()
    begin()
    cancel(support.reasonOf(sleep(math.huge)))
    await()
  end,
    begun,
    cancelled
end

describe("a request's scope", function()
  web.forbidLeaks()

  for name, leave in pairs {
    closes = function(stream)
      stream:close()
    end,
    ["sends a FIN"] = function(stream)
      await(stream:shutdown())
    end,
    resets = helpers.reset,
    ["closes behind input that is held back"] = function(stream)
      await(stream:write(head("GET /"):rep(3000)))
      helpers.roundTrip()
      stream:close()
    end,
  } do
    it("is cancelled, in silence, when the client " .. name, function()
      local heard <close> = support.heard "suppressedError"
      local handler, begun, cancelled = newStuckHandler()
      local server = serve(handler, { idleTimeoutMs = 100 })
      local stream = web.send(server, head "GET /")
      await(begun)
      leave(stream)
      assert.equal("AbortError: the client has gone away", tostring(await(cancelled)))
      await(server:shutdown())
      assert.equal(0, #heard)
    end)
  end

  it("outlasts a FIN if the handler does not wait, or has returned a string", function()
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

  it("ends its connection if a FIN came during the response, with the body unfinished", function()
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
  end)

  it("has ended once the response is sent, so later work outlives the client", function()
    local released, release = microtask.Promise.withResolvers()
    local later
    local stream = web.send(
      serve(function()
        later = microtask.spawn(await, released)
        return ""
      end),
      head "GET /"
    )
    web.read(stream)
    stream:close()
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
    local stream = web.send(server, head "GET /a" .. head "GET /b")
    assert.same({ "server/a", "server/b" }, { web.read(stream).body, web.read(stream).body })
  end)

  it("closes the source that a handler returns too late", function()
    local closed, close = microtask.Promise.withResolvers()
    web
      .send(
        serve(function()
          pcall(await, sleep(math.huge))
          return { body = { read = error, close = close } }
        end),
        head "GET /"
      )
      :close()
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
      ask(server, head("PUT " .. path .. "?a=1"))
      helpers.eventually(function()
        return reports[path]
      end)
      support.contains(reports[path], line)
      support.contains(reports[path], "PUT " .. path .. "?a=1")
    end
  end)

  it("reports a failure of clean-up", function()
    local heard <close> = support.heard "suppressedError"
    local server = serve(function()
      pcall(await, sleep(math.huge))
      error "in clean-up"
    end)
    web.send(server, head "GET /"):close()
    helpers.eventually(function()
      return heard[1]
    end)
    await(server:shutdown())
    assert.equal(1, #heard)
    support.contains(heard[1], "in clean-up")
  end)
end)

describe("an HTTP server", function()
  web.forbidLeaks()

  it("shuts down by closing idle connections, and finishing the rest", function()
    local released, release = microtask.Promise.withResolvers()
    local server = serve(function(request)
      await(request.path == "/slow" and released or microtask.nextTurn())
      return "done"
    end)
    local busy, partial = web.send(server, head "GET /slow"), web.send(server, "GET")
    local idle = web.send(server, head "GET /")
    web.read(idle)
    local ended = server:shutdown()
    assert.same({}, { await(idle:read()), await(partial:read()) })
    assert.equal("pending", ended:status())
    release()
    local response = web.read(busy)
    assert.same({ "done", "close" }, { response.body, response.headers.connection })
    await(ended)
  end)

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

  it("may be shut down by one of its handlers", function()
    local server, ended
    server = serve(function()
      ended = server:shutdown()
      return "bye"
    end)
    assert.equal("bye", ask(server, head "GET /").body)
    await(ended)
  end)

  it("ends when a handler awaits its shutdown with a timeout", function()
    local server
    server = serve(function()
      await(microtask.timeout(5, server.shutdown, server))
    end)
    assert.is_nil(await(web.send(server, head "GET /"):read()))
    await(server:shutdown())
  end)

  it("cancels its handlers when a shutdown is cancelled", function()
    local handler, begun, cancelled = newStuckHandler()
    local server = serve(handler)
    local stream = web.send(server, head "GET /")
    await(begun)
    assert.equal(
      "TimeoutError",
      support.reasonOf(microtask.timeout(5, server.shutdown, server)).name
    )
    assert.equal("TimeoutError", await(cancelled).name)
    assert.is_nil(await(stream:read()))
  end)

  it("ends with its scope", function()
    local handler, begun, cancelled = newStuckHandler()
    local scope, ended = microtask.CancelScope.new()
    local server = await(scope:spawn(http.serve, { port = 0 }, handler))
    local idle, busy = web.send(server), web.send(server, head "GET /")
    await(begun)
    scope:cancel "enough"
    scope:finish(microtask.Promise.resolve())
    pcall(await, ended)
    assert.same({ "enough" }, { await(cancelled), await(idle:read()), await(busy:read()) })
  end)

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
