-- What a closed realm leaves of its I/O: nothing.
local helpers = require "spec.support.io"
local microtask = require "microtask"
local net = require "microtask.net"
local support = require "spec.support.init"

local await = microtask.await

local PRELUDE = [[local microtask, fs, net, process = require "microtask", require "microtask.fs",
  require "microtask.net", require "microtask.process" ]]

--- Runs source as an async function of a new realm, whose globals keep what it opens alive.
local function start(source, globals)
  local plugin = microtask.Realm.new { globals = globals, path = "" }
  return plugin, await(plugin:eval(("%s return spawn(function() %s end)"):format(PRELUDE, source)))
end

describe("a closed realm", function()
  -- The first worker opens the pipe that wakes the loop, which stays.
  setup(function()
    await(require("microtask.worker").spawn("string"):close())
  end)
  helpers.forbidLeaks()

  it("has closed its sockets, whether or not they were being read", function()
    local ends = microtask.Channel.new(3)
    local server <close> = net.listen({ port = 0 }, function(stream)
      await(ends:send(await(stream:readAll())))
    end)
    local plugin = start(
      [[idle, read, udp = await(net.connect(where)), await(net.connect(where)), net.udp { port = 0 }
        await(idle:write "bye")
        microtask.detach(function() await(read:read()) end)]],
      { where = { port = server.port } }
    )
    plugin:close()
    assert.equal("bye", await(ends:receive()) .. await(ends:receive()))
    assert.equal("ClosedError", support.reasonOf(plugin.env.udp:receive()).name)
  end)

  it("does not close again a UDP socket that was closed and then collected", function()
    local suppressed <close> = support.heard "suppressedError"
    local plugin = start "net.udp():close()"
    helpers.roundTrip()
    collectgarbage()
    plugin:close()
    helpers.roundTrip()
    assert.equal(0, #suppressed)
  end)

  it("has closed its servers with their clients, of TCP, HTTP and WebSocket", function()
    local plugin, plain, web = start [[
      local http = require "microtask.http"
      local plain = net.listen({ port = 0 }, function(stream) await(stream:read()) end)
      local web = http.serve({ port = 0 }, function()
        return http.websocket(function(socket) await(socket:receive()) end)
      end)
      socket = await(http.connectWebSocket("ws://127.0.0.1:" .. web.port))
      return plain.port, web.port]]
    local clients = { await(net.connect { port = plain }), await(net.connect { port = web }) }
    helpers.roundTrip()
    plugin:close()
    for _, client in ipairs(clients) do
      local _ <close> = client
      pcall(await, client:readAll())
    end
    helpers.failsWith("ECONNREFUSED", "connect", net.connect { port = web })
  end)

  it("has finished and closed its files, and stopped watching", function()
    local directory <close> = support.directory()
    local plugin = start(
      [[file, watcher = await(fs.open(folder .. "/log", "w")), fs.watch(folder)
        await(file:write "whole")]],
      { folder = directory.path }
    )
    plugin:close()
    await(plugin.env.file:close())
    assert.equal("whole", support.readFile(directory.path .. "/log"))
  end)

  it("leaves a host's file, whose write it had cancelled, able to close", function()
    local directory <close> = support.directory()
    local file = await(require("microtask.fs").open(directory.path .. "/log", "w"))
    local plugin = start(
      [[local scope = require("microtask").CancelScope.new()
        scope:spawn(file.write, file, ("x"):rep(1 << 22))
        scope:cancel()]],
      { file = file }
    )
    plugin:close()
    await(file:close())
  end)

  it("leaves no descriptor of a certificate that it reads as it unwinds", function()
    local directory <close> = support.directory()
    local plugin = start(
      [[spawn(function()
          pcall(await, sleep(math.huge))
          failure = select(2, pcall(net.listen, { port = 0, tls = { certFile = pem } }, error))
        end)]],
      { pem = directory.write("empty.pem", "") }
    )
    plugin:close()
    await(microtask.nextTurn())
    support.contains(plugin.env.failure, "empty.pem")
  end)

  it("has ended its children and its workers", function()
    local plugin, pid = start [[
      worker = require("microtask.worker").spawn "string"
      await(worker:call("len", "x"))
      child = process.spawn { "sleep", "60" }
      return child.pid]]
    plugin:close()
    helpers.eventually(function()
      return not helpers.isRunning(pid)
    end)
    assert.equal("ClosedError", support.reasonOf(plugin.env.worker:call("len", "x")).name)
    microtask.run()
  end)

  it("hears no signal, and leaves the standard streams to the host", function()
    local result = support.script [[
      local plugin = microtask.Realm.new()
      plugin:eval "p = require 'microtask.process' p.onSignal('SIGUSR1', print) out = p.stdout"
      plugin:close()
      local process = require "microtask.process"
      await(process.stdout:write "open")
      await(process.run { "sh", "-c", "kill -USR1 $PPID" })]]
    assert.same({ "open", 128 + 10 }, { result.stdout, result.status })
  end)

  it("keeps descriptors flat over many reloads #large", function()
    local server <close> = net.listen({ port = 0 }, function(stream)
      await(stream:read())
    end)
    local kept = {}
    for count = 1, 2000 do
      kept[count] = start(
        "a, b = await(net.connect(where)), net.listen({ port = 0 }, print)",
        { where = { port = server.port } }
      )
      kept[count]:close()
    end
    await(server:shutdown())
  end)
end)
