-- A shutdown loses no request that a client has sent before it.
local certificates = require "spec.support.certificates"()
local clients = require "spec.support.clients"
local helpers = require "spec.support.io"
local microtask = require "microtask"
local net = require "microtask.net"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await, sleep = microtask.await, microtask.sleep

local function sayPath(request)
  await(microtask.nextTurn())
  return request.path
end

clients.describe("a shutdown", function(client)
  local send, serve = client.send, client.serve

  local function expectLast(body, call)
    local response = call:read()
    assert.same({ body, client.ifHttp1 "close" }, { response.body, response.headers.connection })
    call.connection:expectEnd()
  end

  for name, tls in pairs {
    plain = {},
    TLS = {
      server = certificates.server(),
      client = { caFile = certificates.caFile, alpn = { client.alpn } },
    },
  } do
    it("answers a request that has arrived unread on a kept connection: " .. name, function()
      local server, calls = serve(sayPath, { tls = tls.server }), {}
      for index = 1, 10 do
        calls[index] = send(server, "GET /", tls.client)
        calls[index]:read()
      end
      for index, call in ipairs(calls) do
        calls[index] = call.connection:send "GET /last"
      end
      local ended = server:shutdown()
      for _, call in ipairs(calls) do
        expectLast("/last", call)
      end
      await(ended)
    end)

    it("answers the backlog, within maxConnections: " .. name, function()
      local released, release = microtask.Promise.withResolvers()
      local running, most, answers = 0, 0, {}
      local server = serve(function(request)
        running = running + 1
        most = math.max(most, running)
        await(released)
        await(microtask.nextTurn())
        running = running - 1
        return request.path
      end, { tls = tls.server, maxConnections = 2 })
      for index = 1, 20 do
        local stream = web.keep(await(net.connect { port = server.port }))
        answers[index] = microtask.spawn(function()
          await(tls.client and stream:startTls(tls.client))
          return client.over(stream):send("GET /" .. index):read().body == "/" .. index or nil
        end)
      end
      helpers.eventually(function()
        return running >= 2
      end)
      helpers.roundTrip()
      local ended = server:shutdown()
      helpers.failsWith("ECONNREFUSED", "connect", net.connect { port = server.port })
      release()
      assert.same({ 20, 2 }, { #await(microtask.Promise.all(answers)), most })
      await(ended)
    end)
  end

  it("waits a moment for a client that has only just connected, and no longer", function()
    local server = serve(sayPath)
    local prompt, silent = web.send(server), web.send(server)
    local ended = server:shutdown()
    await(microtask.nextTurn())
    assert.equal("/prompt", client.over(prompt):send("GET /prompt"):read().body)
    assert.is_nil(await(silent:read()))
    await(ended)
  end)

  it("answers a request that has arrived unread behind one that is being answered", function()
    local begun, begin = microtask.Promise.withResolvers()
    local released, release = microtask.Promise.withResolvers()
    local server = serve(function(request)
      begin()
      await(released)
      return request.path
    end)
    local first = send(server, "GET /first")
    await(begun)
    local second = first.connection:send "GET /second"
    local ended = server:shutdown()
    release()
    assert.equal("/first", first:read().body)
    expectLast("/second", second)
    await(ended)
  end)

  it("closes the backlog that it has taken when it is cancelled", function()
    local server = serve(function()
      await(sleep(math.huge))
    end, { maxConnections = 1 })
    local busy = send(server, "GET /")
    local streams = { web.send(server), web.send(server) }
    support.reasonOf(microtask.timeout(5, server.shutdown, server))
    busy.connection:expectEnd()
    for _, stream in ipairs(streams) do
      assert.is_nil(await(stream:read()))
    end
  end)
end)

describe("a shutdown", function()
  web.forbidLeaks()

  it("closes the backlog that it has taken when its realm is closed at once", function()
    local realm = microtask.Realm.new()
    local server = realm:call(web.serve, sayPath, { maxConnections = 2 })
    local connecting = {}
    for index = 1, 3 do
      connecting[index] = net.connect { port = server.port }
    end
    realm:call(server.shutdown, server):catch(type)
    realm:close()
    for _, connected in ipairs(connecting) do
      local stream <close> = await(connected)
      assert.is_nil(await(stream:read()))
    end
  end)
end)
