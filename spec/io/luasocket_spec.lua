local helpers = require "spec.support.io"
local microtask = require "microtask"
local net = require "microtask.net"
local process = require "microtask.process"
local support = require "spec.support.init"
local web = require "spec.support.web"

require("microtask.luasocket").install()
local socket = require "socket"

local Promise, await, sleep, spawn =
  microtask.Promise, microtask.await, microtask.sleep, microtask.spawn
local reasonOf, timeout = support.reasonOf, microtask.timeout
local it = web.closing(it)

local function keep(object)
  web.keep(support.defer(function()
    object:close()
  end))
  return object
end

--- A client of LuaSocket's, and the stream at its other end.
local function pair()
  local accepted, resolve = Promise.withResolvers()
  local server = net.listen({ port = 0 }, function(stream)
    resolve(stream)
    await(support.never())
  end)
  web.keep(support.defer(function()
    pcall(await, timeout(0, server.shutdown, server))
  end))
  return keep(assert(socket.connect("127.0.0.1", server.port))), await(accepted)
end

--- Each of them waits until all have begun, so they end only if they overlap.
local function newBarrier(count)
  local gate, open = Promise.withResolvers()
  return function()
    count = count - 1
    local _ = count == 0 and open()
    await(gate)
  end
end

describe("LuaSocket, once installed,", function()
  it("gives what it gives without us, for random calls", function()
    local server = net.listen({ port = 0 }, function(stream)
      local stalls, size = (await(stream:readLine()) or "true 0"):match "(%a+) (%d+)"
      local text = size == "0" and "" or await(stream:read(tonumber(size)))
      for piece in text:gmatch(stalls == "true" and ".+" or "..?.?.?.?.?.?") do
        await(stream:write(piece))
        await(sleep(1))
      end
      await(stalls == "true" and stream:readAll())
    end)
    local heard <close> = support.heard "suppressedError" -- A client may leave in the middle.
    web.keep(helpers.stopping(server))
    for seed = 1, 2 do
      local runs = await(microtask.map({ "plain", "installed" }, function(mode)
        local script = "spec/support/socket_calls.lua"
        return process.run { support.lua, script, mode, tostring(server.port), tostring(seed) }
      end))
      assert.same({ "", "" }, { runs[1].stderr, runs[2].stderr })
      support.contains(runs[1].stdout, 'nil "timeout" "pre')
      assert.equal(runs[1].stdout, runs[2].stdout)
    end
    for _, reason in ipairs(heard) do
      assert.equal("IOError", reason.name)
    end
  end)

  it("keeps what a cancelled receive had read for the next", function()
    local client, far = pair()
    await(far:write "one\ntwo\nthree")
    support.cancelAfter(helpers.roundTrip, client.receive, client, 100, "x")
    assert.equal(client, socket.select({ client }, nil)[1])
    assert.same(
      { "one", ">tw", "o" },
      { client:receive(), client:receive(3, ">"), (client:receive()) }
    )
    await(far:shutdown())
    assert.equal("three", client:receive "*a")
    assert.is_false(client:dirty())
  end)

  it("does not take a reset for the end of all that there is", function()
    local client, far = pair()
    local all = spawn(client.receive, client, "*a")
    await(far:write "half")
    helpers.eventually(function()
      return client:getstats() == 4
    end)
    helpers.reset(far)
    assert.same({ nil, "closed", "half" }, { await(all) })
  end)

  it("sends with back-pressure, and says how far it got", function()
    local client, far = pair()
    local text = ("0123456789abcdef"):rep(1 << 20)
    client:settimeout(0.05)
    local _, problem, last = client:send(text)
    assert.is_true(problem == "timeout" and last < #text)
    client:settimeout(nil)
    local received = far:read(#text)
    assert.equal(#text, client:send(text, last + 1))
    assert.is_true(await(received) == text)
  end)

  it("wakes the calls that wait on a socket when it is closed", function()
    local client = pair()
    local line, selected = spawn(client.receive, client), spawn(socket.select, { client })
    support.turns(2)
    support.contains(microtask.dump(), "receive on a socket of LuaSocket's")
    client:close()
    assert.same({ nil, "closed", "" }, { await(line) })
    assert.equal(client, await(selected)[1])
  end)

  it("lets a cancelled scope's clean-up use a socket that is ready", function()
    local client, far = pair()
    await(timeout(1, function()
      pcall(client.receive, client)
      support.spin(10)
      client:send "QUIT\n"
    end))
    assert.equal("QUIT", await(far:readLine()))
  end)

  it("refuses options", function()
    support.raises("unknown option 'dns'", require("microtask.luasocket").install, { dns = false })
  end)

  it("still lets a closed output end a script", function()
    local source = [[require("microtask.luasocket").install()
      require("socket").dns.toip "localhost"
      for _ = 1, 1e7 do print "y" end]]
    local line = "{ %s -e %s; echo $? >&2; } | head -n 1"
    assert.equal("141\n", support.shell(line:format(support.command, support.quote(source))).stderr)
  end)

  it("looks up names after the realm that first did has closed", function()
    local source = [[require("microtask.luasocket").install()
      local realm = microtask.Realm.new { globals = { dns = require("socket").dns } }
      await(realm:eval "return spawn(function() dns.toip 'localhost' end)")
      realm:close()
      print((require("socket").dns.toip "localhost"))]]
    assert.equal("127.0.0.1\n", support.output(source))
  end)

  it("suspends in accept, select, sleep and a datagram's receive", function()
    local server, near = keep(assert(socket.bind("127.0.0.1", 0))), keep(socket.udp())
    assert(near:setsockname("127.0.0.1", 0))
    local selected, accepted = spawn(socket.select, { near }), spawn(server.accept, server)
    local nap = timeout(1, socket.sleep, 3600)
    assert.equal("TimeoutError", reasonOf(nap).name)
    keep(assert(socket.connect("127.0.0.1", (select(2, server:getsockname())))))
    keep(assert(await(accepted)))
    local far = keep(socket.udp())
    far:sendto("a", near:getsockname())
    assert.equal(near, await(selected)[1])
    local both = spawn(function()
      return near:receive() .. near:receivefrom()
    end)
    support.turns(3)
    far:sendto("b", near:getsockname())
    assert.equal("ab", await(both))
  end)

  it("lets timers run beside a peer that is always ready", function()
    local sink = keep(socket.udp())
    assert(sink:setsockname("127.0.0.1", 0))
    assert.equal(
      "TimeoutError",
      reasonOf(timeout(10, function()
        while true do
          sink:sendto("x", sink:getsockname())
        end
      end)).name
    )
  end)

  it("blocks where await cannot suspend", function()
    local client = pair()
    local hasRun = false
    microtask.setImmediate(function()
      hasRun = true
    end)
    client:settimeout(0.005)
    assert.same({ nil, "timeout", "" }, { coroutine.wrap(client.receive)(client) })
    assert.is_false(hasRun)
    local receive = require("microtask.coroutine").wrap(client.receive)
    assert.same({ nil, "timeout", "" }, { receive(client) })
    assert.is_true(hasRun)
  end)

  it("goes on to a name's address of the other family", function()
    local names = require "microtask.io.luasocket.names"
    local ask = names.ask
    local _ <close> = support.defer(function()
      names.ask = ask
    end)
    local v4, v6 = { addr = "127.0.0.1", family = "inet" }, { addr = "::1", family = "inet6" }
    local server = keep(assert(socket.bind("127.0.0.1", 0)))
    local _, port = server:getsockname()
    for _, addresses in ipairs { { v6, v4 }, { v4, v6 } } do
      function names.ask()
        return addresses
      end
      local client, far = keep(assert(socket.connect("both", port))), keep(server:accept())
      assert.equal("inet", select(3, client:getpeername()))
      client:send "hello\n"
      assert.equal("hello", far:receive())
    end
  end)

  it("looks names up while the loop goes on, and stops waiting when cancelled", function()
    local preload =
      "ASAN_OPTIONS=verify_asan_link_order=0 LD_PRELOAD=%s/spec/host/libslow_lookup.so "
    local source = [[require("microtask.luasocket").install()
      local socket = require "socket"
      microtask.spawn(socket.connect, "slow.test", 1):andThen(print)
      print(select(2, pcall(await, microtask.timeout(1, socket.dns.getaddrinfo, "slow.test"))).name)
      microtask.run()]]
    assert.equal(
      "TimeoutError\nnil\thost or service not provided, or not known\n",
      support.output(source, preload:format(os.getenv "MICROTASK_BUILD"))
    )
  end)
end)

describe("LuaSocket's look-ups", function()
  it("give each thread its own answer, also where they block #large", function()
    local hosts = {}
    for line in io.lines "/etc/hosts" do
      hosts[#hosts + 1] = line:match "^127%.[%d.]+%s+([%w.-]+)"
    end
    local function countWrong(host)
      require("microtask.luasocket").install()
      local dns = require("socket").dns
      return coroutine.wrap(function()
        local count, name = 0, dns.tohostname(host)
        for _ = 1, 1500 do
          local address, entry = dns.toip(host)
          count = count + (address and address:find "^127%." and entry.name == name and 0 or 1)
        end
        return count
      end)()
    end
    local run = require("microtask.worker").run
    local counts = Promise.all { run(countWrong, hosts[1]), run(countWrong, hosts[#hosts]) }
    assert.same({ 0, 0 }, await(counts))
  end)

  it("never reach the functions whose result all threads share", function()
    local source = [[local dns = require("socket").dns
      dns.toip, dns.tohostname = error, error
      require("microtask.luasocket").install()
      local name = coroutine.wrap(dns.tohostname) "127.0.0.1"
      print((coroutine.wrap(dns.toip) "localhost"), name ~= nil)]]
    assert.equal("127.0.0.1\ttrue\n", support.output(source))
  end)

  it("do not wait behind those that hang, whether or not their callers have left", function()
    local directory <close> = support.directory()
    directory.write(
      "resolver.lua",
      [[return { getaddrinfo = function(host)
        await(sleep(host:find "^hangs" and math.huge or 0))
        return { { addr = host } }
      end }]]
    )
    local source = [[require("microtask.luasocket").install()
      local worker, dns = require "microtask.worker", require("socket").dns
      local spawn, count = worker.spawn, 0
      package.path = "%s/?.lua;" .. package.path
      function worker.spawn()
        count = count + 1
        return spawn "resolver"
      end
      for index = 1, 100 do
        pcall(await, microtask.timeout(1, dns.getaddrinfo, "hangs" .. index %% 5))
      end
      for index = 1, 4 do
        microtask.spawn(dns.getaddrinfo, "hangs and is awaited " .. index)
      end
      local both = await(microtask.map({ "quick", "quick" }, function(host)
        return dns.getaddrinfo(host)
      end))
      print(both[1][1].addr, both[1][1] ~= both[2][1], count)
      os.exit(0)]]
    assert.equal("quick\ttrue\t10\n", support.output(source:format(directory.path), "timeout 20 "))
  end)
end)

describe("a client that was written for LuaSocket:", function()
  local certificates = require "spec.support.certificates"()

  for _, scheme in ipairs { "http", "https" } do
    it(scheme .. " overlaps fifty requests, and one can be cancelled", function()
      local meet, body = newBarrier(50), ("x"):rep(100000)
      local asked, ask = Promise.withResolvers()
      local server = web.serve(function(request)
        if request.path == "/never" then
          ask()
          await(support.never())
        end
        local text = await(request:text())
        meet()
        return request.path .. text
      end, { tls = scheme == "https" and certificates.server() or nil })
      local client = require(scheme == "https" and "ssl.https" or "socket.http")
      support.cancelAfter(function()
        await(asked)
      end, client.request, web.url(server, "/never", scheme))
      local requests = {}
      for index = 1, 50 do
        requests[index] = spawn(client.request, web.url(server, "/" .. index, scheme), body)
      end
      for index, reply in ipairs(await(Promise.all(requests))) do
        assert.is_true(reply == "/" .. index .. body)
      end
      collectgarbage()
    end)
  end

  it("LuaSec keeps its own timeouts and their words", function()
    local tls = keep(assert(require("ssl").wrap(pair(), { mode = "client", protocol = "any" })))
    -- The first try computes keys, which must not use up the time.
    local _ <close> = require("microtask.testing").virtualClock()
    tls:settimeout(0.5)
    local handshake = spawn(tls.dohandshake, tls)
    assert.equal("pending", handshake:status())
    assert.same({ false, "wantread" }, { await(handshake) })
  end)

  it("times out on a paused clock", function()
    local client, paused = pair(), microtask.Clock.new { rate = 0 }
    client:settimeout(0.01)
    assert.equal("timeout", select(2, await(paused:run(spawn, client.receive, client))))
    assert.equal(
      "timeout",
      select(3, await(paused:run(spawn, socket.select, { client }, nil, 0.01)))
    )
  end)

  --- Starts a Redis, and gives a function that connects to it.
  local function startRedis()
    local redis = assert(loadfile "/usr/share/lua/5.3/redis.lua")()
    local probe = assert(socket.bind("127.0.0.1", 0))
    local _, port = probe:getsockname()
    probe:close()
    local line = "exec -a redis-server redis-check-rdb --bind 127.0.0.1 --save '' --port " .. port
    local server = process.spawn { "bash", "-c", line }
    web.keep(support.defer(function()
      server:kill "SIGKILL"
      await(server:wait())
      server:close()
    end))
    repeat
    until assert(await(server.stdout:readLine())):find "Ready to accept"
    return function()
      local client = redis.connect("127.0.0.1", port)
      keep(client.network.socket)
      return client
    end
  end

  it("lua-redis is pooled, and no caller gets a dead connection or another's reply", function()
    local connect = startRedis()
    local control = connect()
    local pool <close> = microtask.Pool.new {
      size = 5,
      open = connect,
      close = function(client)
        client.network.socket:close()
      end,
      check = function(client)
        return require("microtask.luasocket").isIdle(client.network.socket)
      end,
    }
    local function echoThirty()
      local texts, replies = {}, {}
      for index = 1, 30 do
        texts[index] = "text " .. index
        replies[index] = pool:use(control.echo, texts[index])
      end
      assert.same(texts, await(microtask.Promise.all(replies)))
      -- One connection may serve all thirty while the others are still opening.
      helpers.eventually(function()
        return pool:stats().idle == 5
      end)
    end
    local function countConnections()
      return tonumber(control:info().stats.total_connections_received) - 1
    end
    echoThirty()
    assert.equal(5, countConnections())
    assert.equal(5, control:raw_cmd "CLIENT KILL TYPE normal\r\n")
    echoThirty()
    assert.equal(10, countConnections())
    support.cancelAfter(function()
      helpers.eventually(function()
        return control:info().clients.blocked_clients == "1"
      end)
    end, pool.use, pool, control.blpop, "none", 0)
    echoThirty()
    assert.equal(11, countConnections())
  end)

  it("lua-redis overlaps fifty calls, and one can be cancelled", function()
    local connect = startRedis()
    local pops, control = {}, connect()
    for index = 1, 50 do
      pops[index] = spawn(function()
        return connect():blpop("list" .. index, 0)[2]
      end)
    end
    local function waitForBlocked(count)
      helpers.eventually(function()
        return control:info().clients.blocked_clients == count
      end)
    end
    local stopped = connect()
    support.cancelAfter(function()
      waitForBlocked "51"
    end, stopped.blpop, stopped, "none", 0)
    waitForBlocked "50"
    for index = 50, 1, -1 do
      control:rpush("list" .. index, "item" .. index)
      assert.equal("item" .. index, await(pops[index]))
    end
  end)
end)
