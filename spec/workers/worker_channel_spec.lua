local microtask = require "microtask"
local support = require "spec.support.init"
local threads = require "microtask.worker.threads"
local worker = require "microtask.worker"

local Promise, await = microtask.Promise, microtask.await
local contains, reasonOf, timeout = support.contains, support.reasonOf, microtask.timeout

local SERVICE = "spec.support.service"
local MEGABYTE = ("x"):rep(1 << 20)

local function loseRace(channel)
  local receive = channel:receive()
  await(Promise.race { receive, Promise.resolve() })
  return receive
end

local function countWaits()
  local count = 0
  for _, wait in ipairs(microtask.inspect()) do
    count = count + (wait.traceback:find "channel between threads" and 1 or 0)
  end
  return count
end

--- Has the worker begin a receive, and gives the promise of that call.
local function receiveIn(w, channel)
  local call = w:call("eval", "return await((...):receive())", channel)
  await(w:call "echo")
  return call
end

local function queuedBytes()
  collectgarbage()
  collectgarbage()
  return threads.countQueuedBytes()
end

describe("a channel between threads", function()
  after_each(function()
    assert.equal(0, countWaits())
  end)

  it("copies messages, and refuses a bad one at the sender", function()
    local channel, message = worker.channel(2), { 1, { 2 } }
    await(channel:send(message))
    message[1] = "changed"
    support.raises("at message #1.run", channel.send, channel, { run = print })
    support.raises("cannot carry nil", channel.trySend, channel, nil)
    support.raises("channel", worker.channel, -1)
    assert.same({ true, false, 2 }, { channel:trySend(false), channel:trySend(3), #channel })
    assert.same({ { 1, { 2 } }, false }, { await(channel:receive()), channel:tryReceive() })
    assert.is_nil(channel:tryReceive())
  end)

  it("is the same channel as an argument, a result, a field and its own message", function()
    local channel = worker.channel(1)
    local made, same = await(worker.run(function(given)
      local new = require("microtask.worker").channel(1)
      new:trySend { new, given[1] == given.again }
      return new, given[1]
    end, { channel, again = channel }))
    local message = made:tryReceive()
    assert.is_true(same == channel and message[1] == made and message[2])
  end)

  it("makes a sender wait for a receiver, by default", function()
    local w <close>, channel = worker.spawn(SERVICE), worker.channel()
    assert.is_false(channel:trySend(1))
    local sent = w:call("eval", "await((...):send 'hello')", channel)
    await(w:call "echo")
    assert.same({ "pending", 0 }, { sent:status(), #channel })
    assert.equal("hello", channel:tryReceive())
    await(sent)
  end)

  it("serves receivers of all threads in the order that they came", function()
    local a <close>, channel = worker.spawn(SERVICE), worker.channel()
    local b <close> = worker.spawn(SERVICE)
    local receives = { receiveIn(a, channel), channel:receive(), receiveIn(b, channel) }
    receives[4] = receiveIn(a, channel)
    for number = 1, 4 do
      assert.is_true(channel:trySend(number))
    end
    assert.same({ 1, 2, 3, 4 }, await(Promise.all(receives)))
  end)

  it("keeps what is queued when another thread closes it, and rejects senders", function()
    local channel = worker.channel(2)
    local sends = Promise.allSettled { channel:send(1), channel:send(2), channel:send(3) }
    await(worker.run(function(given)
      local _ <close> = given
    end, channel))
    assert.equal("ClosedError", await(sends)[3].reason.name)
    assert.equal("ClosedError", reasonOf(channel:send(4)).name)
    assert.is_false(channel:trySend(4))
    assert.same(
      { "1", "2" },
      await(microtask.map(channel, function(number)
        return tostring(number)
      end))
    )
    assert.is_nil(await(channel:receive()))
  end)

  it("keeps the loop alive while it is waited on, and shows in dump", function()
    local output = support.output [[
      local worker = require "microtask.worker"
      package.preload.late = function()
        return { send = function(to) setTimeout(to.send, 30, to, "late") end }
      end
      local w, channel = worker.spawn "late", worker.channel()
      await(w:call("send", channel))
      channel:receive():andThen(print)
      print(microtask.dump():match "receive from a channel between threads")
      microtask.run()
    ]]
    assert.equal("receive from a channel between threads\nlate\n", output)
  end)

  it("does not deliver a send that is cancelled", function()
    local channel = worker.channel()
    local first = channel:send(1)
    assert.equal("TimeoutError", reasonOf(timeout(1, channel.send, channel, 2)).name)
    local third = channel:send(3)
    assert.same({ 1, 3 }, { channel:tryReceive(), channel:tryReceive(), channel:tryReceive() })
    await(Promise.all { first, third })
  end)

  it("fulfils a send whose cancellation comes after its message was taken", function()
    local channel, taken, scope = worker.channel(), worker.channel(1), microtask.CancelScope.new()
    local sent = await(scope:spawn(function()
      return { channel:send "mine" }
    end))[1]
    local call = worker.run(function(from, to)
      to:trySend(from:tryReceive())
    end, channel, taken)
    repeat
    until #taken > 0
    scope:cancel()
    await(Promise.all { sent, call })
    assert.equal("mine", taken:tryReceive())
  end)

  it("keeps the result of a call that did not wait, if it is then cancelled", function()
    local channel, scope = worker.channel(1), microtask.CancelScope.new()
    local sent = scope:spawn(channel.send, channel, "mine")
    local received = scope:spawn(channel.receive, channel)
    scope:cancel()
    await(sent)
    assert.equal("mine", await(received))
  end)

  it("loses no message that was on its way to a receive that is cancelled", function()
    local channel, done, scope = worker.channel(), worker.channel(1), microtask.CancelScope.new()
    local receive = scope:spawn(channel.receive, channel)
    local call = worker.run(function(to, flag)
      to:trySend "kept"
      to:close()
      flag:trySend(true)
    end, channel, done)
    repeat
    until #done > 0
    scope:cancel "enough"
    assert.equal("enough", reasonOf(receive))
    assert.same({ "kept" }, { await(channel:receive()), (await(channel:receive())) })
    await(call)
  end)

  it("neither sends nor receives in a scope that is cancelled already", function()
    local channel, scope = worker.channel(2), microtask.CancelScope.new()
    channel:trySend(1)
    local promises
    scope:spawn(function()
      scope:cancel "enough"
      promises = { channel:send(2), channel:receive() }
    end)
    assert.same({ "enough", "enough" }, { reasonOf(promises[1]), reasonOf(promises[2]) })
    assert.equal(1, #channel)
  end)

  it("passes over a receive that has lost a race, to one of another thread", function()
    local w <close>, channel = worker.spawn(SERVICE), worker.channel()
    loseRace(channel)
    local call = receiveIn(w, channel)
    await(w:call("eval", "await((...):send 'passed')", channel))
    assert.equal("passed", await(call))
  end)

  it("lets such a receive join the line again, and be cancelled there", function()
    local channel = worker.channel(1)
    local first, second = loseRace(channel), loseRace(channel)
    local scope = microtask.CancelScope.new()
    local third = await(scope:spawn(function()
      return { loseRace(channel) }
    end))[1]
    channel:trySend(1)
    assert.same({ 1, 1 }, { #channel, await(first) })
    local all = Promise.allSettled { second, third }
    support.turns(2)
    channel:trySend(2)
    support.turns(2)
    scope:cancel "enough"
    channel:trySend(3)
    assert.same({ 2, "enough" }, { await(all)[1].value, await(all)[2].reason })
    assert.equal(3, channel:tryReceive())
  end)

  it("serves one that comes back while others wait", function()
    local channel = worker.channel(1)
    local lost = loseRace(channel)
    channel:trySend(0)
    channel:tryReceive()
    local receives = { channel:receive(), lost:andThen() }
    support.turns(1)
    receives[3] = channel:receive()
    for number = 1, 3 do
      await(channel:send(number))
    end
    assert.same({ 1, 2, 3 }, await(Promise.all(receives)))
  end)

  it("loses no message to one that comes back, and is cancelled at any moment", function()
    for jobs = 0, 5 do
      local channel, scope = worker.channel(1), microtask.CancelScope.new()
      local lost = await(scope:spawn(function()
        return { loseRace(channel) }
      end))[1]
      channel:trySend "kept"
      local settled = Promise.allSettled { lost }
      for _ = 1, jobs do
        await()
      end
      scope:cancel()
      assert.equal("kept", await(settled)[1].value or channel:tryReceive())
    end
  end)

  it("passes over one that has come back, and has lost another race", function()
    local channel = worker.channel(1)
    local lost = loseRace(channel)
    channel:trySend(1)
    assert.equal(1, channel:tryReceive())
    await(Promise.race { lost, microtask.nextTurn() })
    channel:trySend(2)
    assert.equal(2, channel:tryReceive())
  end)

  it("serves each that comes back, however many races were lost", function()
    local channel, lost, numbers = worker.channel(), {}, {}
    for number = 1, 200 do
      lost[201 - number], numbers[number] = loseRace(channel), number
    end
    local all = Promise.all(lost)
    for number = 1, 200 do
      await(channel:send(number))
    end
    local received = await(all)
    table.sort(received)
    assert.same(numbers, received)
  end)

  it("keeps a message that a realm had waited for and never saw", function()
    local channel = worker.channel()
    local realm = microtask.Realm.new { queue = microtask.Queue.new { policy = "explicit" } }
    realm:call(function()
      channel:receive():andThen(realm:bind(error))
    end)
    channel:trySend "kept"
    realm:close()
    realm:queue():checkpoint()
    assert.equal("kept", channel:tryReceive())
  end)

  it("does not grow with the races that it loses", function()
    local channel <close> = worker.channel()
    for round = 1, 3000 do
      loseRace(channel)
      if round % 300 == 0 then
        collectgarbage()
      end
    end
    assert.is_true(countWaits() < 1000)
  end)

  it("keeps a message that a realm was given and never saw", function()
    local channel = worker.channel(2)
    local realm = microtask.Realm.new { queue = microtask.Queue.new { policy = "explicit" } }
    channel:trySend(1)
    channel:trySend(2)
    realm:call(function()
      channel:receive():andThen(realm:bind(error))
    end)
    realm:close()
    realm:queue():checkpoint()
    assert.same({ 2, 1, 2 }, { #channel, await(channel:receive()), channel:tryReceive() })
  end)

  it("fails the receive of a message that cannot be made here, and goes on", function()
    local channel = worker.channel(2)
    local bad = setmetatable({}, { __restore = { "absent", "restore" } })
    local waiting = channel:receive()
    for _, message in ipairs { bad, bad, "good" } do
      channel:trySend(message)
    end
    contains(reasonOf(waiting), "absent")
    contains(reasonOf(channel:receive()), "absent")
    assert.equal("good", await(channel:receive()))
  end)

  it("gets back what it lent to a worker that dies, and drops that one's sends", function()
    local w <close>, channel, other = worker.spawn(SERVICE), worker.channel(), worker.channel()
    local ready = worker.channel()
    local source = [[
      local channel, other, ready = ...
      setImmediate(function()
        channel:receive()
        other:send "withdrawn"
        ready:send(true)
        repeat until ready:tryReceive() == "go"
        error "dead"
      end)]]
    local isReady = ready:receive()
    w:call("eval", source, channel, other, ready)
    await(isReady)
    assert.is_true(channel:trySend "kept")
    await(ready:send "go")
    contains(reasonOf(w:wait()), "dead")
    assert.same({ "kept" }, { channel:tryReceive(), other:tryReceive() })
  end)

  it("gets back what it lent to a worker that is stuck in C #slow #unix", function()
    local w <close>, channel, ready = worker.spawn(SERVICE), worker.channel(), worker.channel(1)
    local source = "local c, ready = ... c:receive() ready:send(1) io.popen('sleep 2'):close()"
    support.cancelAfter(function()
      await(ready:receive())
      channel:trySend "kept"
      channel:close()
    end, w.call, w, "eval", source, channel, ready)
    assert.equal("kept", channel:tryReceive())
  end)

  it("lets timers run in a loop that never has to wait", function()
    local channel, hasFired = worker.channel(1), false
    microtask.setTimeout(function()
      hasFired = true
    end, 1)
    repeat
      await(channel:send(1))
      await(channel:receive())
    until hasFired
  end)

  for _, capacity in ipairs { 0, 8 } do
    it("gives each message once among many threads that give up, at size " .. capacity, function()
      local SEND = [[
        local microtask, channel, first = require "microtask", ...
        for number = first, first + 299 do
          local scope, sent = microtask.CancelScope.new(), nil
          scope:spawn(function() sent = channel:send(number) end)
          if number % 3 == 0 then scope:cancel() end
          if not pcall(await, sent) then await(channel:send(number)) end
        end]]
      local RECEIVE = [[
        local microtask, channel, seed = require "microtask", ...
        local list = {}
        math.randomseed(seed)
        while true do
          local receive, scope = nil, microtask.CancelScope.new()
          scope:spawn(function() receive = channel:receive() end)
          local fate = math.random(3)
          if fate > 1 then await(Promise.race { receive, microtask.nextTurn() }) end
          if fate == 2 then scope:cancel() end
          if fate < 3 or receive:status() ~= "pending" then
            local ok, message = pcall(await, receive)
            if ok and not message then return list end
            list[#list + 1] = ok and message or nil
          end
        end]]
      local channel, workers, sends, receives = worker.channel(capacity), {}, {}, {}
      for index = 1, 3 do
        workers[index] = worker.spawn(SERVICE)
        receives[index] = workers[index]:call("eval", RECEIVE, channel, index)
        sends[index] = workers[index]:call("eval", SEND, channel, 300 * index - 299)
      end
      await(Promise.all(sends))
      channel:close()
      local all = {}
      for index, list in ipairs(await(Promise.all(receives))) do
        table.move(list, 1, #list, #all + 1, all)
        await(workers[index]:close())
      end
      table.sort(all)
      assert.equal(900, #all)
      for number = 1, 900 do
        assert.equal(number, all[number])
      end
    end)
  end

  it("is freed with its messages once nothing can reach it, even in a cycle", function()
    local before, outer = queuedBytes(), worker.channel(1)
    local function fill()
      local a, b = worker.channel(2), worker.channel(2)
      a:trySend { a, b, MEGABYTE }
      b:trySend { a, MEGABYTE }
      outer:trySend(b)
    end
    fill()
    assert.is_true(queuedBytes() > before + 2 * #MEGABYTE)
    assert.equal(1, #outer:tryReceive())
    assert.is_true(queuedBytes() < before + #MEGABYTE)
  end)

  it("has the collector find dropped ones that hold much #large", function()
    local before, most = queuedBytes(), 0
    for _ = 1, 200 do
      worker.channel(1):trySend(MEGABYTE)
      most = math.max(most, threads.countQueuedBytes() - before)
    end
    assert.is_true(most < 100 * #MEGABYTE)
  end)
end)
