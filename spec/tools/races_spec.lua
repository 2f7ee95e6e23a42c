-- The explorer on programs with planted bugs, and on the library's own tools.
local microtask = require "microtask"
local races = require "spec.support.races"
local testing = require "microtask.testing"

local Channel, Promise, await, spawn =
  microtask.Channel, microtask.Promise, microtask.await, microtask.spawn
local cancelAnywhere, choose, latency = testing.cancelAnywhere, testing.choose, testing.latency

for _, race in ipairs(races) do
  describe(race.name .. " #slow", function()
    it("is found under each of 20 seeds, also beside a heartbeat, though it passes once", function()
      for _, hasHeartbeat in ipairs { false, true } do
        for seed = 1, 20 do
          assert.is_true(races.countRuns(races.newTest(race, false, hasHeartbeat), seed) > 1)
        end
      end
    end)

    it("is not found once it is mended", function()
      testing.explore(races.newTest(race, true, false))
      testing.explore(races.newTest(race, true, true), { runs = 300 })
    end)
  end)
end

--- Gives whether it ended by itself. Any failure but a cancellation is raised.
local function attempt(promise)
  local ok, reason = pcall(await, promise)
  assert(ok or reason.name == "AbortError" or reason.name == "TimeoutError", reason)
  return ok
end

--- Work that counts how many of its kind are running, and may fail.
local function newWork(state)
  return function(item)
    state.running = state.running + 1
    state.most = math.max(state.most, state.running)
    local _ <close> = setmetatable({}, {
      __close = function()
        state.running = state.running - 1
      end,
    })
    await(latency(item))
    if state.mayFail and choose { false, true } then
      state.mayFail = false
      error(microtask.newError("Failure", "planned"))
    end
    return item
  end
end

describe("under the explorer #large", function()
  for capacity = 0, 1 do
    it(
      ("a channel of %d gives each message that was sent exactly once"):format(capacity),
      function()
        testing.explore(function()
          local channel, other, sent, received = Channel.new(capacity), Channel.new(), {}, {}
          local sender = cancelAnywhere(function()
            for message = 1, 3 do
              await(latency "make")
              await(channel:send(message))
              sent[#sent + 1] = message
            end
          end):finally(function()
            channel:close()
          end)
          sender:catch(type)
          attempt(cancelAnywhere(function()
            received[#received + 1] = await(channel:receive())
            received[#received + 1] = await(Channel.select { other, channel })
          end))
          for message in microtask.each(channel) do
            received[#received + 1] = message
          end
          attempt(sender)
          assert.same(sent, received)
        end)
      end
    )
  end

  it("a semaphore admits no more than it may, and loses no permit", function()
    testing.explore(function()
      local semaphore, state, users = microtask.Semaphore.new(2), { running = 0, most = 0 }, {}
      local function use(index)
        local _ <close> = await(semaphore:acquire())
        newWork(state)(index)
      end
      for index = 1, 4 do
        local user = index % 2 == 0 and cancelAnywhere(use, index)
          or microtask.timeout(50, use, index)
        users[index] = spawn(attempt, user)
      end
      await(Promise.all(users))
      assert(state.most <= 2)
      await(Promise.all { semaphore:acquire(), semaphore:acquire() })
    end)
  end)

  for name, start in pairs {
    ["a group"] = function(work)
      return microtask.group(function(group)
        return Promise.all { group:spawn(work, 1), group:spawn(work, 2), group:spawn(work, 3) }
      end)
    end,
    map = function(work)
      return microtask.map({ 1, 2, 3 }, work, { concurrency = 2 })
    end,
  } do
    it(name .. " keeps its order, and settles only once all its work has ended", function()
      local outcomes = {}
      testing.explore(function()
        local state = { running = 0, most = 0, mayFail = true }
        local isCancellable = choose { false, true }
        -- A failure that comes as its scope is cancelled is rightly a suppressed error.
        state.mayFail = not isCancellable
        local ok, result = pcall(
          await,
          (isCancellable and cancelAnywhere or spawn)(function()
            return await(start(newWork(state)))
          end)
        )
        assert(state.running == 0 and state.most <= (name == "map" and 2 or 3))
        outcomes[ok and table.concat(result) or result.name] = true
      end)
      assert.same({ ["123"] = true, Failure = true, AbortError = true }, outcomes)
    end)
  end

  it("retry runs one attempt at a time, and none after it has settled", function()
    local outcomes = {}
    testing.explore(function()
      local state, attempts = { running = 0, most = 0 }, 0
      local ok = attempt(cancelAnywhere(function()
        await(microtask.retry(function(number)
          attempts = number
          return await(microtask.timeout(100, newWork(state), number))
        end, { delayMs = 10 }))
      end))
      local before = attempts
      await(microtask.sleep(1000))
      assert(attempts == before and state.most == 1 and state.running == 0)
      outcomes[tostring(ok) .. attempts] = true
    end)
    assert.same({ true, true, true }, { outcomes.true3, outcomes.false3, outcomes.false1 })
  end)
end)
