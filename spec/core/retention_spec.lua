-- What has been delivered, or can never be, must not stay in memory while other things wait.
local microtask = require "microtask"
local support = require "spec.support.init"

local Channel, await, each, run, spawn =
  microtask.Channel, microtask.await, microtask.each, microtask.run, microtask.spawn

local watched

before_each(function()
  watched = setmetatable({}, { __mode = "k" })
end)

local function watch(value)
  watched[value] = true
  return value
end

local function countSurvivors()
  support.kilobytes()
  local count = 0
  for _ in pairs(watched) do
    count = count + 1
  end
  return count
end

describe("each lets go of its last item while it waits", function()
  for name, wrap in pairs {
    ["a channel"] = function(channel)
      return channel
    end,
    ["a receiver"] = function(channel)
      return {
        receive = function()
          return channel:receive()
        end,
      }
    end,
    ["a generator"] = microtask.asyncGenerator(function(channel)
      for item in each(channel) do
        microtask.yield(item)
      end
    end),
  } do
    it("for " .. name, function()
      local channel, count = Channel.new(), 0
      local loop = spawn(function()
        for _ in each { "an outer loop", "goes on" } do
          for item in each(wrap(channel)) do
            count = count + item[1]
          end
          count = count + 100
        end
      end)
      for _ = 1, 3 do
        channel:send(watch { 1 })
        run()
        assert.equal(0, countSurvivors())
      end
      channel:close()
      await(loop)
      assert.equal(203, count)
    end)
  end

  it("but leaves the variables of a caller that is no loop", function()
    local channel = Channel.new(1)
    local step, state = each(channel)
    local kept = {}
    channel:send "next"
    assert.same({ "next", {} }, { step(state, kept), kept })
  end)
end)

describe("a select that has had its message", function()
  it("leaves nothing of it with its other channels", function()
    local shutdown, channel = Channel.new(), Channel.new()
    for _ = 1, 10 do
      shutdown:receive()
    end
    Channel.select { channel, shutdown }
    channel:trySend(watch {})
    assert.equal(0, countSurvivors())
    shutdown:close()
  end)
end)

describe("a combinator whose await was cancelled", function()
  local Promise = microtask.Promise

  local function giveUpOn(promise)
    local scope, ended = microtask.CancelScope.new()
    scope:finish(scope:spawn(await, promise))
    scope:cancel()
    support.reasonOf(ended)
  end

  for _, rule in ipairs { "all", "allSettled", "any", "race" } do
    it("leaves a source that lives on, for " .. rule, function()
      local shutdown = support.never()
      for _ = 1, 20 do
        giveUpOn(watch(Promise[rule] { shutdown, watch(support.never()) }))
      end
      assert.equal(0, countSurvivors())
      assert.equal("pending", shutdown:status())
    end)
  end

  it("does so inside another, for a late await, and for a call that returns it", function()
    local shutdown = support.never()
    local function race()
      return watch(Promise.race { shutdown })
    end
    giveUpOn(Promise.all { race() })
    await(Promise.race { race(), 1 })
    support.reasonOf(microtask.timeout(1, race))
    support.reasonOf(microtask.timeout(1, function()
      pcall(await, shutdown)
      await(race())
    end))
    assert.equal(0, countSurvivors())
  end)

  it("still settles for whoever keeps it, or waits for it again", function()
    local log, note = support.journal()
    local source, resolve = Promise.withResolvers()
    local kept = Promise.race { source }
    giveUpOn(kept)
    do
      local again = Promise.all { source }
      giveUpOn(again)
      spawn(function()
        note(await(again)[1])
      end)
    end
    support.kilobytes()
    resolve "late"
    run()
    assert.same({ { "late" }, "fulfilled", "late" }, { log, kept:status() })
  end)

  it("leaves a source's later failure to suppressedError, as before it was collected", function()
    local heard <close> = support.heard "suppressedError"
    for _, collect in ipairs { os.clock, support.kilobytes } do
      for _, rule in ipairs { "race", "allSettled" } do
        local source, _, reject = Promise.withResolvers()
        giveUpOn(Promise[rule] { source })
        collect()
        reject(rule)
        run()
      end
    end
    assert.same({ "race", "race" }, heard)
  end)
end)
