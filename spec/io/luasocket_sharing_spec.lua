local certificates = require "spec.support.certificates"()
local microtask = require "microtask"
local net = require "microtask.net"
local support = require "spec.support.init"
local web = require "spec.support.web"

require("microtask.luasocket").install()
local socket = require "socket"

local Promise, await, spawn = microtask.Promise, microtask.await, microtask.spawn
local reasonOf, timeout = support.reasonOf, microtask.timeout
local it = web.closing(it)

local MORE_THAN_FITS = 16 << 20

local function keep(object)
  web.keep(support.defer(function()
    object:close()
  end))
  return object
end

--- Gives a server, and a promise of the stream of its one client.
local function listen(options)
  local accepted, resolve = Promise.withResolvers()
  local server = net.listen(options, function(stream)
    resolve(stream)
    await(support.never())
  end)
  web.keep(support.defer(function()
    pcall(await, timeout(0, server.shutdown, server))
  end))
  return server, accepted
end

--- Each gives a client of LuaSocket's, and the stream at its other end.
local PAIRS = {}

function PAIRS.TCP()
  local server, accepted = listen { port = 0 }
  return keep(assert(socket.connect("127.0.0.1", server.port))), await(accepted)
end

function PAIRS.Unix()
  local directory = support.directory()
  web.keep(directory)
  local path = directory.path .. "/socket"
  local _, accepted = listen { path = path }
  local client = keep(require("socket.unix").stream())
  assert(client:connect(path))
  return client, await(accepted)
end

function PAIRS.LuaSec()
  local server, accepted = listen { port = 0, tls = certificates.server() }
  local plain = assert(socket.connect("127.0.0.1", server.port))
  local client = keep(assert(require("ssl").wrap(plain, { mode = "client", protocol = "any" })))
  assert(client:dohandshake())
  return client, await(accepted)
end

local function isOpen(client)
  return client:getfd() >= 0
end

--- Each call of a socket's may let the loop turn once before it tries, and then it waits.
local function reachWait()
  support.turns(5)
end

local function cancel(fn, ...)
  support.cancelAfter(reachWait, fn, ...)
end

local function ask(client, question)
  client:send(question .. "\n")
  return client:receive()
end

for _, kind in ipairs { "TCP", "Unix", "LuaSec" } do
  local pair = PAIRS[kind]

  describe("a shared " .. kind .. " socket", function()
    it("is closed when a scope that has sent is cancelled in receive", function()
      local client, far = pair()
      await(far:write "the start of the first reply")
      cancel(ask, client, "first")
      assert.is_false(isOpen(client))
      assert.same({ nil, "closed", "" }, { ask(client, "second") })
    end)

    it("stays open when only the receive is cancelled", function()
      local client, far = pair()
      client:send "question\n"
      assert.equal("TimeoutError", reasonOf(timeout(1, client.receive, client)).name)
      await(far:write "answer\n")
      assert.equal("answer", client:receive())
    end)

    it("is closed when a send is cut short, and a TCP peer sees no clean end", function()
      local client, far = pair()
      cancel(client.send, client, ("x"):rep(MORE_THAN_FITS))
      assert.equal("closed", (select(2, client:send "more")))
      assert.equal(kind == "Unix", (pcall(await, far:readAll())))
    end)

    it("is closed by a second receive, which names both lines", function()
      local client = pair()
      local first = spawn(function()
        return table.pack(client:receive())
      end)
      local reason = support.raises(support.here(1) .. ": another receive", function()
        client:receive()
      end)
      support.contains(reason, support.here(-5))
      assert.same({ nil, "closed", "", n = 3 }, await(first))
    end)

    it("sends whole messages in turn, beside a receive #heavy", function()
      local client, far = pair()
      local reply, long = spawn(client.receive, client), ("x"):rep(MORE_THAN_FITS)
      local sends = {}
      for index, text in ipairs { long, "second", "third" } do
        sends[index] = spawn(client.send, client, text)
      end
      assert.is_true(await(far:read(#long + 11)) == long .. "secondthird")
      assert.same({ #long, 6, 5 }, await(Promise.all(sends)))
      await(far:write "done\n")
      assert.equal("done", await(reply))
    end)
  end)
end

describe("a cancelled receive", function()
  it("counts a send in any scope inside the cancelled one, whoever has sent since", function()
    local client = PAIRS.TCP()
    local scope = microtask.CancelScope.new()
    local hasSent, noteSent = Promise.withResolvers()
    local call = scope:spawn(function()
      await(timeout(60000, client.send, client, "question\n"))
      noteSent()
      await(timeout(60000, client.receive, client))
    end)
    await(hasSent)
    for _ = 1, 50 do
      await(timeout(60000, client.send, client, "ping\n"))
    end
    collectgarbage()
    scope:cancel()
    reasonOf(call)
    assert.is_false(isOpen(client))
  end)

  it("does not count a send in a scope that has ended, or was cancelled on its own", function()
    local client = PAIRS.TCP()
    await(timeout(60000, client.send, client, "one\n"))
    cancel(function()
      await(microtask.nextTurn())
      client:send "two\n"
      await(support.never())
    end)
    cancel(client.receive, client)
    assert.is_true(isOpen(client))
  end)

  it("is not in the way of one that begins before it has unwound", function()
    local client, far = PAIRS.TCP()
    local scope = microtask.CancelScope.new()
    scope:spawn(client.receive, client)
    reachWait()
    far:write "line\n"
    scope:cancel()
    assert.equal("line", client:receive())
  end)

  it("closes the socket that a realm was asking on as it closed", function()
    local client, far = PAIRS.TCP()
    local realm = microtask.Realm.new { globals = { client = client } }
    local call = realm:eval "return spawn(function() client:send 'a\\n'; client:receive() end)"
    await(far:readLine())
    realm:close()
    reasonOf(call)
    assert.is_false(isOpen(client))
  end)

  it("leaves nothing that was read ahead, when it had only let the loop turn", function()
    local client, far = PAIRS.TCP()
    await(far:write "head\nbody\n")
    reasonOf(timeout(60000, function()
      assert.equal("head", ask(client, "question"))
      microtask.queueMicrotask(function()
        microtask.CancelScope.current():cancel()
      end)
      support.spin(6)
      client:receive()
    end))
    assert.same({ nil, "closed", "" }, { client:receive() })
  end)
end)

describe("a stream socket", function()
  it("keeps few of the scopes that have sent on it", function()
    local client = PAIRS.TCP()
    local scopes = setmetatable({}, { __mode = "k" })
    for _ = 1, 300 do
      await(timeout(60000, function()
        scopes[microtask.CancelScope.current()] = true
        client:send "x"
      end))
    end
    support.kilobytes()
    local count = 0
    for _ in pairs(scopes) do
      count = count + 1
    end
    assert.is_true(count < 20)
  end)

  it(
    "gives a timeout to a send whose turn does not come, or that cannot wait for it #heavy",
    function()
      local client, far = PAIRS.TCP()
      local first = spawn(client.send, client, ("x"):rep(MORE_THAN_FITS))
      await(far:read(1))
      assert.same({ nil, "timeout", 2 }, { coroutine.wrap(client.send)(client, "abcd", 3) })
      await(far:read(MORE_THAN_FITS - 1))
      assert.equal(MORE_THAN_FITS, await(first))
    end
  )

  it("stays open after a bad argument", function()
    local client = PAIRS.TCP()
    client:send "x"
    support.spin(6)
    support.raises("bad argument", client.receive, client, "*x")
    support.spin(6)
    support.raises("bad argument", client.send, client, {})
    assert.is_true(isOpen(client))
  end)

  it("does not take the peer of a cancelled connect for that of the next", function()
    local first, second = keep(socket.bind("127.0.0.1", 0)), keep(socket.bind("127.0.0.1", 0))
    local client, scope = keep(socket.tcp()), microtask.CancelScope.new()
    await(microtask.nextTurn())
    local call = scope:spawn(client.connect, client, first:getsockname())
    scope:cancel()
    reasonOf(call)
    local host, port = second:getsockname()
    assert(client:connect(host, port))
    assert.equal(tonumber(port), (select(2, client:getpeername())))
  end)
end)

describe("isIdle", function()
  local eventually = require("spec.support.io").eventually
  local isIdle = require("microtask.luasocket").isIdle

  local function becomesBusy(client)
    eventually(function()
      return not isIdle(client)
    end)
    assert.is_false(isIdle(client))
  end

  for kind, pair in pairs(PAIRS) do
    it("sees bytes, buffered ones and the end, and takes nothing, over " .. kind, function()
      local client, stream = pair()
      await(microtask.sleep(5))
      assert.is_true(isIdle(client))
      await(stream:write "one\ntwo\npart")
      becomesBusy(client)
      assert.equal("one", client:receive())
      assert.is_false(isIdle(client))
      assert.equal("two", client:receive())
      support.cancelAfter(function()
        reachWait()
        assert.is_false(isIdle(client))
      end, client.receive, client)
      assert.is_false(isIdle(client))
      assert.equal("part", client:receive(4))
      assert.is_true(isIdle(client))
      stream:close()
      becomesBusy(client)
      assert.equal("closed", (select(2, client:receive())))
      client:close()
      assert.is_false(isIdle(client))
    end)
  end

  it("refuses what is no socket", function()
    for _, value in ipairs { {}, io.stdout, "socket" } do
      support.raises("a socket of LuaSocket's or LuaSec's expected", isIdle, value)
    end
  end)
end)
