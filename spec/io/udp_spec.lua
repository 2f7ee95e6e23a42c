local helpers = require "spec.support.io"
local microtask = require "microtask"
local net = require "microtask.net"
local process = require "microtask.process"
local support = require "spec.support.init"

local await, timeout = microtask.await, microtask.timeout
local failsWith, raises, reasonOf = helpers.failsWith, support.raises, support.reasonOf

helpers.forbidLeaks()

describe("a UDP socket", function()
  it("answers Node at the address that it is given", function()
    local socket <close> = net.udp { port = 0 }
    local script = [[
      const socket = require("dgram").createSocket("udp4");
      socket.on("message", (reply) => { console.log(String(reply)); socket.close(); });
      socket.bind(0, "127.0.0.1", () => socket.send("ping", process.argv[1], "127.0.0.1"));
    ]]
    local peer = process.run { "node", "-e", script, tostring(socket.port) }
    local bytes, sender = await(socket:receive())
    await(socket:send(bytes:upper(), sender))
    assert.equal("PING\n", await(peer).stdout)
  end)

  it("keeps datagrams apart, even empty ones, and loses none to a cancelled receive", function()
    local near <close> = net.udp()
    local far <close> = net.udp()
    reasonOf(timeout(2, far.receive, far))
    local sent = { "", "a\0b", ("x"):rep(65507) }
    for _, bytes in ipairs(sent) do
      await(near:send(bytes, { host = "localhost", port = far.port }))
    end
    for _, bytes in ipairs(sent) do
      assert.same({ bytes, { host = "127.0.0.1", port = near.port } }, { await(far:receive()) })
    end
  end)

  it("gives no datagram to a receive that has lost a race, until the program returns", function()
    local near <close> = net.udp()
    local far <close> = net.udp()
    local abandoned = support.abandon(far:receive())
    await(near:send("first", { port = far.port }))
    await(near:send("second", { port = far.port }))
    helpers.letBytesFlow()
    assert.same({ "first", "second" }, { (await(far:receive())), (await(abandoned)) })
  end)

  it("reads on after a flood for receives that the program has returned to", function()
    local near <close> = net.udp()
    local far <close> = net.udp()
    local abandoned, to, bytes = {}, { port = far.port }, ("x"):rep(60000)
    for index = 1, 6 do
      abandoned[index] = support.abandon(far:receive())
    end
    for _ = 1, #abandoned do
      await(near:send(bytes, to))
      helpers.letBytesFlow()
    end
    for _, promise in ipairs(abandoned) do
      assert.equal(#bytes, #await(timeout(5000, await, promise)))
    end
  end)

  it("holds little of a flood, and lets timers run during one", function()
    local near <close> = net.udp()
    local far <close> = net.udp()
    far:receive()
    local before, to, bytes = support.kilobytes(), { port = far.port }, ("x"):rep(60000)
    local hasFired = false
    microtask.setTimeout(function()
      hasFired = true
    end, 0)
    for _ = 1, 2000 do
      await(near:send(bytes, to))
    end
    assert.is_true(hasFired)
    assert(support.kilobytes() - before < 1000)
  end)

  it("sends nothing from a cancelled scope", function()
    local socket <close> = net.udp()
    reasonOf(timeout(1, function()
      pcall(await, microtask.sleep(math.huge))
      await(socket:send("late", { port = socket.port }))
    end))
    socket:send("next", { port = socket.port })
    assert.equal("next", (await(socket:receive())))
  end)

  it("names the cause of a failure", function()
    local socket <close> = net.udp()
    local to = { port = socket.port }
    raises("EADDRINUSE", net.udp, to)
    raises("unknown option 'path'", net.udp, { path = "x" })
    raises("the port must be", socket.send, socket, "x", {})
    raises("not a string: convert it with tonumber", net.udp, { port = "8080" })
    failsWith("EMSGSIZE", "send 127.0.0.1:", socket:send(("x"):rep(70000), to))
    failsWith("EAFNOSUPPORT", "IPv6", socket:send("x", { host = "::1", port = socket.port }))
    local waiting = socket:receive()
    raises("another receive is waiting", socket.receive, socket)
    socket:close()
    assert.equal("ClosedError", reasonOf(waiting).name)
    assert.equal("ClosedError", reasonOf(socket:receive()).name)
    assert.equal("ClosedError", reasonOf(socket:send("x", to)).name)
  end)

  it("is closed when it is dropped", function()
    local port = net.udp().port
    support.kilobytes()
    net.udp({ port = port }):close()
  end)
end)
