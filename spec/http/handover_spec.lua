-- The shutdown of a server whose socket stays open for others.
local certificates = require "spec.support.certificates"()
local clients = require "spec.support.clients"
local helpers = require "spec.support.io"
local http = require "microtask.http"
local microtask = require "microtask"
local net = require "microtask.net"
local web = require "spec.support.web"

local it = web.closing(it)
local await, sleep = microtask.await, microtask.sleep

clients.describe("a server of a shared socket", function(client)
  local function serve(bound, response, tls)
    local options = { descriptor = bound.descriptor, tls = tls, http2 = client.http2 }
    local server = http.serve(options, function(request)
      return request.path == "/first" and response or "old"
    end)
    web.keep(helpers.stopping(server))
    return server
  end

  local function bind()
    return web.keep(net.bind { port = 0 })
  end

  local function expectLast(connection, ended)
    local response = connection:send("GET /last"):read()
    assert.same({ "old", client.ifHttp1 "close" }, { response.body, response.headers.connection })
    connection:expectEnd()
    await(ended)
  end

  it("leaves the backlog to the next", function()
    local bound = bind()
    local call = client.send(bound, "GET /first")
    await(serve(bound, "old"):shutdown())
    serve(bound, "new")
    assert.equal("new", call:read().body)
  end)

  it("answers one last request of a kept connection", function()
    local server = serve(bind())
    local connection = client.connect(server)
    connection:send("GET /"):read()
    local ended = server:shutdown()
    await(sleep(20))
    expectLast(connection, ended)
  end)

  it("answers a client that it has accepted, and whose handshake has yet to begin", function()
    local server = serve(bind(), nil, certificates.server())
    local stream = web.send(server)
    helpers.roundTrip()
    local ended = server:shutdown()
    await(stream:startTls { caFile = certificates.caFile, alpn = { client.alpn } })
    await(sleep(20))
    expectLast(client.over(stream), ended)
  end)

  if not client.http2 then
    it("keeps the promise of a head that it sent before the shutdown", function()
      local released, release = microtask.Promise.withResolvers()
      local body = web.generate("a", function()
        await(released)
      end)
      local server = serve(bind(), { body = body })
      local call = client.send(server, "GET /first")
      assert.is_nil(call:readHead().headers.connection)
      local ended = server:shutdown()
      release()
      assert.same({ "a", "" }, { call:readChunk(), call:readChunk() })
      expectLast(call.connection, ended)
    end)
  end

  it("waits a second, and only for those that were active in the last #slow", function()
    local server = serve(bind())
    local idle, silent = client.connect(server), client.connect(server)
    idle:send("GET /"):read()
    await(sleep(1050))
    silent:send("GET /"):read()
    local late = client.connect(server)
    helpers.roundTrip()
    local ended = server:shutdown()
    idle:expectEnd()
    await(sleep(550))
    expectLast(late, nil)
    assert.equal("pending", ended:status())
    silent:expectEnd()
    await(ended)
  end)
end)
