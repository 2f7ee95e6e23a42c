-- Each runs in a Lua of its own, where nothing else allocates.
local support = require "spec.support.init"

local MEASURE = [[
  local function kilobytes()
    for _ = 1, 4 do collectgarbage() end
    return collectgarbage "count"
  end
]]

--- Runs `round` many times in an async function, and measures before that function ends.
local function assertNoGrowth(rounds, setUp, round)
  local growth = support.output(MEASURE .. ([[
    %s
    microtask.run(function()
      local before
      for index = 1, %d do
        before = index == 1000 and kilobytes() or before
        do %s end
      end
      print(kilobytes() - before)
    end)
  ]]):format(setUp, support.isSanitized and math.max(rounds // 20, 2000) or rounds, round))
  assert(tonumber(growth) < 64, growth)
end

describe("memory", function()
  it("is freed of cycles through handlers, suspended calls, realms and queues", function()
    local output = support.output(MEASURE .. [[
      local weak = setmetatable({}, { __mode = "v" })
      local function make()
        local promise = Promise.withResolvers()
        weak.derived = promise:andThen(function() return promise end)
        weak.call = microtask.spawn(function()
          weak.thread = coroutine.running()
          await(promise)
        end)
        weak.queue = microtask.Queue.new { policy = "explicit" }
        weak.realm = microtask.Realm.new { queue = weak.queue }
        weak.realm:eval "spawn(await, 1) queueMicrotask(function() return _G end)"
      end
      collectgarbage "stop"
      make()
      kilobytes()
      print(next(weak))
    ]])
    assert.equal("nil\n", output)
  end)

  it("is constant over 10,000,000 awaits #large", function()
    assertNoGrowth(10000000, "local one = Promise.resolve(1)", "await(one)")
  end)

  it("is constant over combinators that a promise which never settles has lost", function()
    local round = [[
      await(Promise.race { never, 1 })
      await(Promise.any { never, 1 })
      pcall(await, Promise.all { never, Promise.reject(index) })
    ]]
    assertNoGrowth(50000, "local never = Promise.withResolvers()", round)
  end)

  it("is constant over requests that time out behind one that a generator is serving", function()
    local setUp = [[
      require("microtask.testing").virtualClock()
      local gen = microtask.asyncGenerator(await)((Promise.withResolvers()))
      gen:next()
    ]]
    assertNoGrowth(50000, setUp, "pcall(await, microtask.timeout(1, gen.next, gen))")
  end)

  it("is constant over rejections that are caught at once", function()
    assertNoGrowth(100000, "", "pcall(await, microtask.spawn(error, index))")
  end)

  it("is where it began after 10,000 realms, each with its own queue #large", function()
    assertNoGrowth(
      11000,
      "",
      [[
      local realm = microtask.Realm.new { queue = microtask.Queue.new() }
      await(realm:eval "return spawn(function() await(1) end)")
      if index % 2 == 0 then realm:close() end
    ]]
    )
    local output = support.output(MEASURE .. [[
      local before = kilobytes()
      for _ = 1, 10000 do
        microtask.Realm.new { queue = microtask.Queue.new() }:eval "queueMicrotask(os.clock)"
      end
      print(kilobytes() - before < 64)
    ]])
    assert.equal("true\n", output)
  end)

  it("is given back as soon as timers are cancelled", function()
    local output = support.output(MEASURE .. [[
      local keeper <close> = microtask.setTimeout(print, 1e9)
      local before, timers = kilobytes(), {}
      for index = 1, 100000 do timers[index] = microtask.setTimeout(print, 1e6 + index) end
      for index = 1, 100000 do timers[index]:cancel() end
      timers = nil
      collectgarbage()
      print(collectgarbage "count" - before < 64)
    ]])
    assert.equal("true\n", output)
  end)

  it("is constant over 1,000,000 timeouts that end in time #large", function()
    assertNoGrowth(1000000, "", "await(microtask.timeout(1000, await, index))")
  end)

  it("is constant over 1,000,000 cancelled waits on one promise #large", function()
    assertNoGrowth(
      1000000,
      "local never = Promise.withResolvers() never:andThen(print)",
      "pcall(await, microtask.timeout(0, await, never))"
    )
  end)

  it("is constant while scopes start one another from callbacks", function()
    assertNoGrowth(
      20000,
      [[
      local channel = microtask.Channel.new()
      local function relay()
        microtask.group(function()
          channel:receive():andThen(relay)
        end)
      end
      relay()
    ]],
      "await(channel:send(index))"
    )
  end)
end)
