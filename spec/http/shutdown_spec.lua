-- A shutdown loses no request that a client has sent before it.
local certificates = require "spec.support.certificates"()
local helpers = require "spec.support.io"
local microtask = require "microtask"
local net = require "microtask.net"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await, sleep, head = microtask.await, microtask.sleep, web.head

local function sayPath(request)
  await(microtask.nextTurn())
  return request.path
end

describe("a shutdown", function()
  web.forbidLeaks()

  for name, tls in pairs {
    plain = {},
    TLS = { server = certificates.server(), client = { caFile = certificates.caFile } },
  } do
    it("answers a request that has arrived unread on a kept connection: " .. name, function()
      local server, streams = web.serve(sayPath, { tls = tls.server }), {}
      for index = 1, 10 do
        streams[index] = web.send(server, head "GET /", tls.client)
        web.read(streams[index])
      end
      for _, stream in ipairs(streams) do
        stream:write(head "GET /last")
      end
      local ended = server:shutdown()
      for _, stream in ipairs(streams) do
        local response = web.read(stream)
        assert.same({ "/last", "close" }, { response.body, response.headers.connection })
      end
      await(ended)
    end)

    it("answers the backlog, within maxConnections: " .. name, function()
      local released, release = microtask.Promise.withResolvers()
      local running, most, answers = 0, 0, {}
      local server = web.serve(function(request)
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
          await(stream:write(head("GET /" .. index)))
          return web.read(stream).body == "/" .. index or nil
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

  it("answers pipelined requests that had arrived, and no later ones", function()
    local server, ended
    server = web.serve(function(request)
      ended = ended or server:shutdown()
      return sayPath(request)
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

  it("waits a moment for a client that has only just connected, and no longer", function()
    local server = web.serve(sayPath)
    local prompt, silent = web.send(server), web.send(server)
    local ended = server:shutdown()
    await(microtask.nextTurn())
    await(prompt:write(head "GET /prompt"))
    assert.equal("/prompt", web.read(prompt).body)
    assert.is_nil(await(silent:read()))
    await(ended)
  end)

  it("answers a request that has arrived unread behind one that is being answered", function()
    local begun, begin = microtask.Promise.withResolvers()
    local released, release = microtask.Promise.withResolvers()
    local server = web.serve(function(request)
      begin()
      await(released)
      return request.path
    end)
    local stream = web.send(server, head "GET /first")
    await(begun)
    stream:write(head "GET /second")
    local ended = server:shutdown()
    release()
    assert.equal("/first", web.read(stream).body)
    local last = web.read(stream)
    assert.same({ "/second", "close" }, { last.body, last.headers.connection })
    await(ended)
  end)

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

  it("closes the backlog that it has taken when it is cancelled", function()
    local server = web.serve(function()
      await(sleep(math.huge))
    end, { maxConnections = 1 })
    local streams = { web.send(server, head "GET /"), web.send(server), web.send(server) }
    support.reasonOf(microtask.timeout(5, server.shutdown, server))
    for _, stream in ipairs(streams) do
      assert.is_nil(await(stream:read()))
    end
  end)
end)
