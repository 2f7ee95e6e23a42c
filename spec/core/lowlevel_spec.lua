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
