local helpers = require "spec.support.io"
local microtask = require "microtask"
local net = require "microtask.net"
local support = require "spec.support.init"

local await, sleep, timeout = microtask.await, microtask.sleep, microtask.timeout
local failsWith, raises, reasonOf = helpers.failsWith, support.raises, support.reasonOf

local function greetAndWait(stream)
  await(stream:write "hello\n")
  await(stream:readLine())
end

local function greeted(server)
  local stream = await(net.connect { port = server.port })
  assert.equal("hello", await(stream:readLine()))
  return stream
end

helpers.forbidLeaks()

describe("a connection's addresses", function()
  it("mirror each other, and outlast it", function()
    local near, far, _ <close> = helpers.pair()
    near:close()
    assert.equal("127.0.0.1", near.remoteAddress.host)
    assert.same({ near.localAddress, near.remoteAddress }, { far.remoteAddress, far.localAddress })
    assert.not_equal(near.localAddress.port, near.remoteAddress.port)
  end)

  it("are the path of a Unix socket", function()
    local directory <close> = support.directory()
    local where, seen = { path = directory.path .. "/socket" }, nil
    local _ <close> = net.listen(where, function(stream)
      seen = { stream.remoteAddress, stream.localAddress }
    end)
    local client <close> = await(net.connect(where))
    await(client:readAll())
    assert.same({ where, where, where }, { client.remoteAddress, table.unpack(seen) })
  end)
end)

describe("a server's shutdown", function()
  it("stops accepting at once, and settles when the last handler has ended", function()
    local server = net.listen({ port = 0 }, greetAndWait)
    local client <close> = greeted(server)
    local first, second = server:shutdown(), server:shutdown()
    failsWith("ECONNREFUSED", "connect", net.connect { port = server.port })
    assert.equal("pending", first:status())
    client:write "bye\n"
    await(microtask.Promise.all { first, second })
    await(server:shutdown())
  end)

  it("cancels the handlers when it is cancelled, and waits for their clean-up", function()
    local log, note = support.journal()
    local suppressed <close> = support.heard "suppressedError"
    local server = net.listen({ port = 0 }, function(stream)
      local _ <close> = support.defer(function(_, reason)
        await(microtask.shield(support.turns, 10))
        note(reason.name)
      end)
      greetAndWait(stream)
    end)
    local client <close> = greeted(server)
    assert.equal("TimeoutError", reasonOf(timeout(5, server.shutdown, server)).name)
    assert.same({ "TimeoutError" }, log)
    assert.is_nil(await(client:read()))
    assert.equal(0, #suppressed)
  end)

  it("cancels the handlers at once in a scope that is cancelled already", function()
    local server = net.listen({ port = 0 }, greetAndWait)
    local client <close> = greeted(server)
    reasonOf(timeout(1, function()
      pcall(await, sleep(math.huge))
      await(server:shutdown())
    end))
    assert.is_nil(await(client:read()))
  end)
end)

describe("a server", function()
  it("lets connections past maxConnections wait their turn", function()
    local server = net.listen({ port = 0, maxConnections = 2 }, greetAndWait)
    local _ <close> = helpers.stopping(server)
    local first <close> = greeted(server)
    local _ <close> = greeted(server)
    local third <close> = await(net.connect { port = server.port })
    support.cancelAfter(helpers.roundTrip, third.readLine, third)
    first:write "bye\n"
    assert.equal("hello", await(third:readLine()))
  end)

  it("shares its port only if both have reusePort", function()
    local served = {}
    local function listen(name, port)
      return net.listen({ port = port, reusePort = true }, function()
        served[name] = true
      end)
    end
    local first <close> = listen("first", 0)
    local _ <close> = listen("second", first.port)
    raises("EADDRINUSE", net.listen, { port = first.port }, print)
    repeat
      local client <close> = await(net.connect { port = first.port })
      await(client:readAll())
    until served.first and served.second
  end)

  it("replaces the socket file of one that was killed, and no other file", function()
    local directory <close> = support.directory()
    local where = { path = directory.path .. "/socket" }
    local first <close> = helpers.startScript(([[
      local visits = 0
      net.listen({ path = %q }, function(stream)
        visits = visits + 1
        await(stream:write("visit " .. visits))
      end)
      print "listening"
      microtask.run()
    ]]):format(where.path))
    await(first.stdout:readLine())
    raises("EADDRINUSE", net.listen, where, print)
    local visitor <close> = await(net.connect(where))
    assert.equal("visit 1", await(visitor:readAll()))
    first:kill "SIGKILL"
    await(first:wait())

    local second = net.listen(where, greetAndWait)
    local _ <close> = helpers.stopping(second)
    local client <close> = await(net.connect(where))
    assert.equal("hello", await(client:readLine()))
    local plain = directory.write("plain", "kept")
    raises("EADDRINUSE", net.listen, { path = plain }, print)
    assert.equal("kept", support.readFile(plain))
  end)

  it("pauses without spinning when descriptors run out, and loses no connection", function()
    local source = [[
      local net = require "microtask.net"
      local server = net.listen({ port = 0 }, function() end)
      local client, files = await(net.connect { port = server.port }), {}
      await(client:readAll())
      local raw = require("luv").new_tcp "inet"
      repeat
        local file = io.open "/dev/null"
        files[#files + 1] = file
      until not file
      local ended, finish = Promise.withResolvers()
      raw:connect("127.0.0.1", server.port, function()
        raw:read_start(function(problem) finish(problem or "served") raw:close() end)
      end)
      local turns = microtask.loopStats().turns
      await(microtask.sleep(200))
      print(ended:status(), microtask.loopStats().turns - turns < 50)
      files[1]:close()
      print(await(ended))
      for index = 2, #files do files[index]:close() end
      server:close()
    ]]
    assert.equal("pending\ttrue\nserved\n", support.output(source, "ulimit -n 64; "))
  end)

  -- A limit on memory cannot aim at one allocation, so these calls pretend to lack it, once.
  for name, call in pairs {
    handle = { "microtask.io.backend.handles", "new" },
    transport = { "microtask.io.backend.socket", "new" },
    stream = { "microtask.io.net.socket_stream", "new", report = "ENOMEM" },
  } do
    it("loses only the client whose " .. name .. " there is no memory for", function()
      local suppressed <close> = support.heard "suppressedError"
      local server = net.listen({ port = 0, maxConnections = 1 }, greetAndWait)
      local _ <close> = helpers.stopping(server)
      local raw, ended, resolve = require("luv").new_tcp(), microtask.Promise.withResolvers()
      local module, key = require(call[1]), call[2]
      local original = module[key]
      module[key] = function()
        module[key] = original
        error("not enough memory", 0)
      end
      raw:connect("127.0.0.1", server.port, function()
        raw:read_start(function(problem, chunk)
          raw:close()
          resolve(problem or chunk)
        end)
      end)
      assert.is_nil(await(ended))
      greeted(server):close()
      assert.equal(call.report, suppressed[1] and suppressed[1].code)
    end)
  end

  it("refuses bad options", function()
    raises("'maxConnections' must be", net.listen, { port = 0, maxConnections = 0 }, print)
    raises("'reusePort' must be", net.listen, { port = 0, reusePort = 1 }, print)
    raises("needs a port", net.listen, { path = "x", reusePort = true }, print)
    raises("unknown option 'reusePort'", net.connect, { port = 1, reusePort = true })
  end)
end)
