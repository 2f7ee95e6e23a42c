local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local support = require "spec.support.init"

local await = microtask.await

describe("lowlevel.newCompletion", function()
  it("runs once for any number of calls before it, in the context that made it", function()
    local log, note = support.journal()
    local id = microtask.AsyncLocal.new()
    local queue = id:run("maker", lowlevel.newCompletion, function(argument)
      note(argument .. id:get())
    end, "by ")
    for _ = 1, 2 do
      queue()
      queue()
      await(microtask.nextTurn())
    end
    assert.same({ "by maker", "by maker" }, log)
  end)
end)

describe("lowlevel.checkpoint", function()
  it("does not suspend, and raises only once its scope is cancelled", function()
    local log, note = support.journal()
    local scope = microtask.CancelScope.new()
    local call = scope:spawn(function()
      lowlevel.checkpoint()
      note "passed"
      scope:cancel "enough"
      lowlevel.checkpoint()
    end)
    assert.same({ "passed" }, log)
    assert.equal("enough", support.reasonOf(call))
  end)
end)

describe("an inbox whose wait is abandoned", function()
  local function newInbox(onRejoin)
    local wait = { what = "read", onRejoin = onRejoin }
    function wait.onCancel(_, value, detail)
      return { value, detail }
    end
    wait.inbox = lowlevel.newInbox(wait)
    return wait.inbox
  end

  local function serve(wait, note)
    wait.inbox:resolve(note[1], note[2])
  end

  it("gives back what is posted, and serves the promise when the program returns", function()
    local inbox = newInbox(serve)
    local promise = support.abandon(inbox:expect())
    assert.is_true(inbox:post("bytes", "kind"))
    support.turns(2)
    assert.is_nil(inbox:peek())
    assert.same({ "bytes", "kind" }, { await(promise) })
  end)

  it("keeps it until a driver asks whether it is wanted", function()
    local inbox = newInbox(serve)
    local promise = inbox:expect()
    assert.is_true(inbox:isWanted())
    support.abandon(promise)
    assert.equal(promise, (inbox:peek()))
    assert.is_false(inbox:isWanted())
    assert.is_nil(inbox:peek())
  end)

  it("rejects it if the program returns while a later one waits", function()
    local inbox = newInbox(serve)
    local earlier = support.abandon(inbox:expect())
    local later = inbox:expect()
    assert.equal("AbortError", support.reasonOf(earlier).name)
    inbox:resolve "bytes"
    assert.equal("bytes", await(later))
  end)

  it("rejects it with what onRejoin raises, and is then empty", function()
    local inbox = newInbox(function()
      error("broken", 0)
    end)
    local promise = support.abandon(inbox:expect())
    inbox:isWanted()
    assert.equal("broken", support.reasonOf(promise))
    assert.is_nil(inbox:peek())
  end)

  it("lets its scope cancel it once it has rejoined", function()
    local inbox = newInbox(function() end)
    local reason = support.reasonOf(microtask.timeout(5, function()
      local promise = support.abandon(inbox:expect())
      inbox:isWanted()
      await(promise)
    end))
    assert.equal("TimeoutError", reason.name)
    assert.is_nil(inbox:peek())
  end)

  it("lets a finalizer settle it, or wait for it, as it leaves its scope #lua54", function()
    -- A scope that loses the last of many members makes a new list, and each step is a whole cycle.
    -- Lua 5.5 ignores the numbers that make it so.
    local output = support.output [[
      local function newInbox()
        local wait = { what = "read", onCancel = function() end, onRejoin = function() end }
        return require("microtask.lowlevel").newInbox(wait)
      end
      for _, settles in ipairs { true, false } do
        local scope, inbox, promise = microtask.CancelScope.new(), newInbox(), nil
        scope:spawn(function()
          local others = {}
          promise = inbox:expect()
          for index = 1, 300 do others[index] = newInbox(); others[index]:expect() end
          for index = 1, 300 do others[index]:resolve() end
        end)
        Promise.race { promise, (Promise.resolve()) }
        microtask.step()
        local function act()
          if settles then inbox:resolve "settled" else promise:catch(function() end) end
        end
        collectgarbage("incremental", 4, 1000, 40)
        collectgarbage()
        setmetatable({}, { __gc = function() setmetatable({}, { __gc = act }) end })
        local isWanted = inbox:isWanted()
        collectgarbage("incremental", 200, 100, 13)
        scope:cancel "cancelled"
        print(isWanted, promise:status())
        microtask.run()
      end
    ]]
    assert.equal("false\tfulfilled\tsettled\ntrue\trejected\tcancelled\n", output)
  end)

  it("goes on waiting if the driver has no onRejoin", function()
    local inbox = newInbox()
    local promise = support.abandon(inbox:expect())
    assert.is_nil(inbox:expect())
    inbox:post "bytes"
    support.turns(2)
    assert.same({ "fulfilled", "bytes" }, { promise:status() })
  end)
end)

describe("a call that awaits an inbox", function()
  local function readThen(fn)
    local inbox = lowlevel.newInbox { what = "read", onCancel = function() end }
    local reading = microtask.spawn(function()
      return fn(await(inbox:expect()))
    end)
    inbox:post("bytes", "kind")
    return reading
  end

  it("goes on as a job does, before the ticks and the next task", function()
    local log, note = support.journal()
    local reading = readThen(function(...)
      note(table.concat({ ... }, " "))
      microtask.nextTick(note, "tick")
      await()
      microtask.queueMicrotask(function()
        note "job"
      end)
      note(microtask.defaultQueue:checkpoint())
    end)
    lowlevel.queueCompletion(note, "next task")
    await(reading)
    await(microtask.nextTurn())
    assert.same({ "bytes kind", 0, "job", "tick", "next task" }, log)
  end)

  it("is in a checkpoint that has begun, which its own guard does not hold back", function()
    local reading = readThen(function()
      local _ <close> = microtask.defaultQueue:suppress()
      return await(microtask.spawn(await, "went on"))
    end)
    assert.equal("went on", await(reading))
  end)

  it("ends that checkpoint if it terminates the queue", function()
    local log, note = support.journal()
    local queue, stopListening = microtask.defaultQueue, nil
    readThen(function()
      stopListening = queue:onCompleted(note.later "completed")
      queue:terminate()
      microtask.queueMicrotask(note.later "job")
    end)
    await(microtask.nextTurn())
    stopListening()
    assert.same({ "completed", "job", "completed" }, log)
  end)

  it("has each of its jobs counted towards starvation", function()
    for _, limit in ipairs { 10, 100 } do
      local count, counts = 0, {}
      local _ <close> = support.defer(microtask.on("starvation", function()
        counts[#counts + 1] = count
      end))
      local _ <close> = support.defer(function()
        microtask.configure { starvationJobs = 100000 }
      end)
      microtask.configure { starvationJobs = limit }
      await(readThen(function()
        for _ = 1, limit + 5 do
          count = count + 1
          await()
        end
      end))
      assert.same({ limit }, counts)
    end
  end)

  it("may no more change a realm's queue than any job may", function()
    local realm <close> = microtask.Realm.new()
    local reason = support.reasonOf(readThen(function()
      realm:setQueue(microtask.Queue.new())
    end))
    assert.matches("setQueue", reason)
  end)
end)

describe("a channel that a driver feeds", function()
  local function loseRace(channel)
    local receive = channel:receive()
    await(microtask.Promise.race { receive, microtask.Promise.resolve() })
    return receive
  end

  it("says which receive has taken an offer, and keeps nothing otherwise", function()
    local channel = microtask.Channel.new(1)
    loseRace(channel)
    local receive, selected = channel:receive(), microtask.Channel.select { channel }
    assert.equal(receive, lowlevel.offer(channel, 1))
    assert.equal(selected, lowlevel.offer(channel, 2))
    assert.is_nil(lowlevel.offer(channel, 3))
    assert.same({ 1, 2, 0 }, { await(receive), (await(selected)), #channel })
    support.raises("cannot carry nil", lowlevel.offer, channel)
    support.raises("Channel expected", lowlevel.offer, {}, 1)
  end)

  it("tells of a receive that comes back, which fails if the driver raises", function()
    local channel = microtask.Channel.new()
    local lost = loseRace(channel)
    assert.is_nil(lowlevel.offer(channel, 1))
    lowlevel.onRejoin(channel, error)
    assert.equal(lost, support.reasonOf(lost))
  end)
end)

describe("lowlevel.spawnLast", function()
  local Promise = microtask.Promise

  --- Starts a seeded program as the last step of a completion, and gives the order of its events.
  local function runProgram(spawn, seed)
    local log, note = support.journal()
    local queue = microtask.defaultQueue
    local function noting(event)
      return function()
        note(event)
      end
    end
    local steps = {
      function()
        await(Promise.resolve(1))
      end,
      function()
        await(Promise.resolve(1, 2))
      end,
      function()
        await(3)
      end,
      function()
        local rejected = Promise.reject "no"
        return microtask.isCancelled() and rejected:catch(noting "caught") or await(rejected)
      end,
      function()
        await(microtask.spawn(await, 1))
      end,
      function(name)
        microtask.nextTick(noting("tick " .. name))
      end,
      function(name)
        microtask.queueMicrotask(noting("job " .. name))
      end,
      function(name)
        microtask.setImmediate(noting("immediate " .. name))
      end,
      function(name)
        note(name .. " ran " .. tostring(queue:checkpoint()))
      end,
      function()
        microtask.CancelScope.current():cancel "stop"
      end,
      function(name)
        local scope = microtask.CancelScope.current()
        microtask.queueMicrotask(function()
          scope:cancel "late"
          note(name .. " cancelled " .. tostring((scope:isCancelled())))
        end)
      end,
    }
    math.randomseed(seed)
    local ended, stopListening
    lowlevel.queueCompletion(function()
      stopListening = seed % 3 == 0 and queue:onCompleted(noting "completed")
      ended = spawn(function()
        for number = 1, 6 do
          local step = steps[math.random(math.random(2) == 1 and 4 or #steps)]
          note(number .. " " .. tostring(pcall(step, number)))
        end
      end)
    end)
    lowlevel.queueCompletion(function()
      note "next task"
      return stopListening and stopListening()
    end)
    await(microtask.nextTurn())
    await(ended)
    await(microtask.nextTurn())
    return log
  end

  it("keeps every order that spawnInScope has", function()
    for seed = 1, 500 do
      assert.same(
        runProgram(lowlevel.spawnInScope, seed),
        runProgram(lowlevel.spawnLast, seed),
        seed
      )
    end
  end)

  it("goes on past settled awaits, but not for ever", function()
    local count, countAtReturn, ended = 0, nil, nil
    lowlevel.queueCompletion(function()
      ended = lowlevel.spawnLast(function()
        for _ = 1, 1000 do
          count = count + await(1)
        end
      end)
      countAtReturn = count
    end)
    await(microtask.nextTurn())
    assert.is_true(countAtReturn > 1 and countAtReturn < 1000, countAtReturn)
    assert.same({ "fulfilled", 1000 }, { (ended:status()), count })
  end)

  it("suspends as any call does outside a task", function()
    local ended = lowlevel.spawnLast(await, 1)
    assert.equal("pending", (ended:status()))
    assert.equal(1, await(ended))
  end)
end)

describe("lowlevel.spawnInScope", function()
  it("settles as its call does, and at once if that never suspends", function()
    assert.same({ "fulfilled", 1, 2 }, { lowlevel.spawnInScope(table.unpack, { 1, 2 }):status() })
    assert.equal("why", support.reasonOf(lowlevel.spawnInScope(error, "why", 0)))
    assert.equal(3, await(lowlevel.spawnInScope(await, 3)))
    assert.equal(
      12,
      select("#", await(lowlevel.spawnInScope(string.byte, ("x"):rep(12), 1, 12, 0, 0, 0, 0, 0, 0)))
    )
  end)

  it("waits for what a cancelled call has left to unwind", function()
    local log, note = support.journal()
    await(lowlevel.spawnInScope(function()
      microtask.spawn(function()
        pcall(await, microtask.sleep(60000))
        await(microtask.shield(microtask.sleep, 1))
        note "unwound"
      end)
      microtask.CancelScope.current():cancel()
    end))
    assert.same({ "unwound" }, log)
  end)

  it("is cancelled by the scope around it, even before its call first suspends", function()
    local outer, nap = microtask.CancelScope.new(), nil
    local ended
    local call = outer:spawn(function()
      ended = lowlevel.spawnInScope(function()
        nap = microtask.sleep(60000)
        outer:cancel "enough"
        assert.is_true((microtask.isCancelled()))
        await(support.never())
      end)
    end)
    assert.equal("enough", support.reasonOf(ended))
    assert.equal("enough", support.reasonOf(nap))
    await(call)
  end)

  it("is cancelled by the scope around it, even by a finalizer as its call returns", function()
    -- The collector's next step, which is a whole cycle, comes when the results are packed.
    local output = support.output [[
      collectgarbage "generational"
      local outer = microtask.CancelScope.new()
      outer:spawn(require("microtask.lowlevel").spawnInScope, function()
        microtask.sleep(1):andThen(print, print)
        collectgarbage "stop"
        setmetatable({}, { __gc = function() outer:cancel "enough" end })
        collectgarbage "restart"
        return 1, 2
      end)
      microtask.run()
    ]]
    assert.equal("enough\n", output)
  end)

  it("leaves what outlives its call to the scope around it", function()
    local nap
    support.reasonOf(microtask.timeout(1, function()
      lowlevel.spawnInScope(function()
        nap = microtask.sleep(60000)
      end)
      await(support.never())
    end))
    assert.equal("TimeoutError", support.reasonOf(nap).name)
  end)
end)
