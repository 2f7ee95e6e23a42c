local microtask = require "microtask"
local support = require "spec.support.init"

local Channel, Promise, await = microtask.Channel, microtask.Promise, microtask.await
local raises, reasonOf = support.raises, support.reasonOf

--- Starts a wait, and cancels it.
local function withdrawn(fn, ...)
  assert.equal("TimeoutError", reasonOf(microtask.timeout(0, fn, ...)).name)
end

describe("a channel", function()
  it("sends and receives without waiting, in turn with those who wait", function()
    local channel = Channel.new(1)
    assert.same({ true, false, 1 }, { channel:trySend(false), channel:trySend(2), #channel })
    local sent = channel:send(3)
    assert.same({ 1, false }, { #channel, channel:tryReceive() })
    assert.same({ "fulfilled", 3 }, { sent:status(), channel:tryReceive() })
    assert.is_nil(channel:tryReceive())
    raises("cannot carry nil", channel.trySend, channel, nil)
    channel:close()
    assert.is_false(channel:trySend(4))

    local unbuffered = Channel.new()
    assert.is_false(unbuffered:trySend "nobody waits")
    local received = unbuffered:receive()
    assert.same({ true, "now" }, { unbuffered:trySend "now", await(received) })
  end)

  it("makes a sender wait once its capacity is used", function()
    local channel = Channel.new(1)
    local first, second = channel:send(false), channel:send(2)
    assert.same({ "fulfilled", "pending" }, { first:status(), (second:status()) })
    assert.equal(false, await(channel:receive()))
    assert.equal("fulfilled", second:status())
    assert.equal("pending", Channel.new():send(1):status())
    raises("cannot carry nil", channel.send, channel, nil)
    raises("call it with a colon", channel.receive)
  end)

  it("serves receivers and senders in the order that they came", function()
    local channel = Channel.new()
    local receives = { channel:receive(), channel:receive() }
    for index = 1, 4 do
      channel:send(index)
    end
    receives[3], receives[4] = channel:receive(), channel:receive()
    assert.same({ 1, 2, 3, 4 }, await(Promise.all(receives)))
  end)

  it("empties after it is closed, then gives nil and rejects sends", function()
    local channel, idle = Channel.new(1), Channel.new()
    channel:send "kept"
    local blocked, waiting = channel:send "refused", idle:receive()
    channel:close()
    idle:close()
    assert.equal("ClosedError", reasonOf(blocked).name)
    assert.equal("ClosedError", reasonOf(channel:send(1)).name)
    assert.same(
      { "kept", n = 3 },
      await(Promise.all { channel:receive(), channel:receive(), waiting })
    )
  end)

  it("is not closed by leaving each", function()
    local channel = Channel.new(2)
    channel:send(1)
    for _ in microtask.each(channel) do -- luacheck: ignore 512
      break
    end
    assert.equal("fulfilled", channel:send(2):status())
  end)

  it("loses nothing to a cancelled wait", function()
    local channel = Channel.new()
    withdrawn(channel.receive, channel)
    withdrawn(Channel.select, { channel, Channel.new() })
    withdrawn(channel.send, channel, "withdrawn")
    channel:send "sent"
    assert.equal("sent", await(channel:receive()))
  end)

  it("select takes from exactly one, and tells of a closed one last", function()
    local a, b = Channel.new(1), Channel.new(1)
    local selected = Channel.select { a, b }
    b:send "b"
    a:send "a"
    local message, from = await(selected)
    assert(message == "b" and from == b)
    b:close()
    message, from = await(Channel.select { b, a })
    assert(message == "a" and from == a)
    message, from = await(Channel.select { a, b })
    assert(message == nil and from == b)
    raises("the list is empty", Channel.select, {})
    raises("Channel expected", Channel.select, { a, {} })
  end)
end)

describe("a semaphore", function()
  it("hands permits on in order, once each, past a cancelled waiter", function()
    local semaphore = microtask.Semaphore.new(1)
    local permit = await(semaphore:acquire())
    withdrawn(semaphore.acquire, semaphore)
    local second, third = semaphore:acquire(), semaphore:acquire()
    permit:close()
    permit:close()
    assert.equal("pending", third:status())
    do
      local _ <close> = await(second)
    end
    await(third):close()
    assert.equal("fulfilled", semaphore:acquire():status())
    assert.equal("pending", semaphore:acquire():status())
  end)
end)

describe("a receive whose message is a promise or a thenable", function()
  it("can be cancelled while it follows that", function()
    for _, message in ipairs { support.never(), { andThen = type } } do
      local channel = microtask.Channel.new(1)
      channel:send(message)
      local waiting = microtask.timeout(1, function()
        microtask.await(channel:receive())
      end)
      assert.equal("TimeoutError", support.reasonOf(waiting).name)
    end
  end)
end)

describe("a channel, a semaphore, a permit or a group whose fields were overwritten", function()
  it("raises an error or does nothing", function()
    for _, junk in ipairs { false, io.stdout, {} } do
      local function spoil(object)
        for key in pairs(object) do
          object[key] = junk
        end
        return object
      end
      local channel, semaphore = spoil(microtask.Channel.new()), microtask.Semaphore.new(1)
      support.raises("bad self", channel.send, channel, 1)
      spoil(microtask.await(semaphore:acquire())):close()
      support.raises("bad self", semaphore.acquire, spoil(semaphore))
      microtask.await(microtask.group(function(g)
        support.raises("bad self", g.spawn, spoil(g), type)
      end))
    end
  end)
end)

for name, receive in pairs {
  receive = function(channel)
    return channel:receive()
  end,
  select = function(channel)
    return microtask.Channel.select { microtask.Channel.new(), channel }
  end,
} do
  describe("a " .. name .. " that has lost a race", function()
    local channel

    local function lose()
      local loser = receive(channel)
      microtask.await(microtask.Promise.race { loser, "timed out" })
      return loser
    end

    before_each(function()
      channel = microtask.Channel.new()
    end)

    it("leaves the next message to a receiver that waits, or that comes later", function()
      lose()
      local waiting = receive(channel)
      microtask.await(channel:send "first")
      lose()
      microtask.await(channel:send "second")
      assert.same({ "first", "second" }, { select(2, waiting:status()), channel:tryReceive() })
    end)

    it("gets a message if the program comes back to it", function()
      local awaited = lose()
      microtask.await(channel:send "first")
      assert.equal("first", (microtask.await(awaited)))
      local polled = lose()
      microtask.await(channel:send "second")
      assert.equal("second", (select(2, polled:status())))
      local robbed = lose()
      channel:trySend "third"
      channel:tryReceive()
      microtask.setImmediate(channel.trySend, channel, "fourth")
      assert.equal("fourth", (microtask.await(robbed)))
    end)

    it("wins its next race with a message that came in between", function()
      local kept = lose()
      channel:trySend "first"
      assert.equal("first", microtask.await(microtask.Promise.race { kept, "nothing" }))
    end)

    for _, rule in ipairs { "race", "all" } do
      it("within " .. rule .. " takes no message until the program comes back", function()
        local inner = Promise[rule] { receive(channel) }
        local outer = Promise.race { inner, support.never() }
        local function loseAndSend(message)
          microtask.await(Promise.race { outer, "timed out" })
          microtask.await(channel:send(message))
        end
        loseAndSend "first"
        assert.equal("first", channel:tryReceive())
        loseAndSend "second"
        local result = microtask.await(rule == "race" and outer or inner)
        assert.same(rule == "race" and "second" or { "second" }, result)
      end)
    end

    it("can be awaited after the race that it was left in has been decided", function()
      local kept, other, decide = receive(channel), microtask.Promise.withResolvers()
      local race = microtask.Promise.race { kept, other }
      support.reasonOf(microtask.timeout(1, microtask.await, race))
      channel:trySend "first"
      decide "other"
      assert.same({ "other", "first" }, { microtask.await(race), (microtask.await(kept)) })
    end)

    it("does not pile up on a quiet channel", function()
      local losers, waiting, kept = setmetatable({}, { __mode = "k" }), receive(channel), lose()
      for _ = 1, 1000 do
        losers[lose()] = true
      end
      collectgarbage()
      local count = 0
      for _ in pairs(losers) do
        count = count + 1
      end
      assert.is_true(count < 100)
      channel:send "first"
      channel:send "second"
      assert.same({ "first", "second" }, { microtask.await(waiting), (microtask.await(kept)) })
    end)

    it("takes none once its scope is cancelled", function()
      local scope = microtask.CancelScope.new()
      local losers = microtask.await(scope:spawn(function()
        return { lose(), lose() }
      end))
      channel:trySend "kept"
      local watched = losers[1]:catch(tostring)
      scope:cancel "stopped"
      assert.equal("stopped", microtask.await(watched))
      assert.same({ false, "stopped" }, { pcall(microtask.await, losers[2]) })
      assert.equal("kept", channel:tryReceive())
    end)
  end)
end
