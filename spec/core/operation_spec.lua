local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local support = require "spec.support.init"

local await, operation, reasonOf = microtask.await, lowlevel.operation, support.reasonOf

--- Calls the function from a callback of luv's.
local function fromPoller(fn)
  local timer = lowlevel.luv().new_timer()
  timer:start(0, 0, function()
    timer:close()
    fn()
  end)
end

--- Begins an operation in a scope of its own, and gives the spec its controls.
local function begin(stop, options)
  local work = { scope = microtask.CancelScope.new() }
  work.scope:spawn(function()
    work.promise = operation("do the work", function(resolve, reject)
      work.resolve, work.reject = resolve, reject
      return stop
    end, options)
  end)
  work.promise:catch(function() end)
  return work
end

local function countWaits()
  return select(2, microtask.dump():gsub("do the work", ""))
end

-- The Windows build is tested without luv.
describe("lowlevel.operation #unix", function()
  it("is listed with its line until a callback's result has been delivered in a task", function()
    local status, promise
    local site = support.here(1)
    promise = operation("do the work", function(resolve)
      fromPoller(function()
        resolve(1, nil, 3)
        resolve "again"
        status = promise:status()
      end)
    end)
    support.contains(microtask.dump(), "I/O: do the work\n  " .. site)
    assert.same({ 1, nil, 3, n = 3 }, table.pack(await(promise)))
    assert.same({ "pending", 0 }, { status, countWaits() })
  end)

  it("rejects, and is not listed, if its start raises", function()
    assert.equal(
      "no",
      reasonOf(operation("do the work", function()
        error("no", 0)
      end))
    )
    assert.equal(0, countWaits())
  end)

  it("is stopped once by a cancellation, and discards a result that comes later", function()
    local log, note = support.journal()
    local work = begin(note, { discard = note })
    work.scope:cancel "enough"
    assert.same({ "enough", 0 }, { reasonOf(work.promise), countWaits() })
    work.resolve "late"
    work.resolve "later"
    assert.same({ "enough", "late" }, log)
  end)

  describe("whose stop gives true", function()
    local function cancelled(options)
      local work = begin(function()
        return true
      end, options)
      work.scope:cancel "enough"
      assert.same({ "pending", 1 }, { work.promise:status(), countWaits() })
      return work
    end

    it("is fulfilled if the work happened all the same", function()
      local work = cancelled()
      work.resolve "done"
      assert.equal("done", await(work.promise))
    end)

    it("rejects with the cancellation if the work failed, or its result is discarded", function()
      local log, note = support.journal()
      local failed = cancelled()
      failed.reject "ECANCELED"
      local undone = cancelled { discard = note }
      undone.resolve "done"
      assert.same({ "enough", "enough" }, { reasonOf(failed.promise), reasonOf(undone.promise) })
      assert.same({ "done" }, log)
    end)
  end)

  it("is not stopped, and loses no result, if the cancellation overtakes its delivery", function()
    local work = begin(error)
    fromPoller(function()
      lowlevel.queueCompletion(work.scope.cancel, work.scope)
      work.resolve "done"
    end)
    assert.equal("done", await(work.promise))
  end)

  it("delivers, and leaves no wait, after its realm has closed", function()
    local log, note = support.journal()
    local realm, resolve = microtask.Realm.new(), nil
    realm:call(operation, "do the work", function(resolveWork)
      resolve = resolveWork
      return function()
        return true
      end
    end, { discard = note })
    realm:close()
    await(microtask.Promise.new(function(onCalled)
      fromPoller(function()
        resolve "late"
        lowlevel.queueCompletion(onCalled)
      end)
    end))
    assert.same({ { "late" }, 0 }, { log, countWaits() })
  end)

  it("is no longer waited for once its closed realm has given up on it", function()
    local _ <close> = require("microtask.testing").virtualClock()
    local realm = microtask.Realm.new()
    realm:call(operation, "do the work", function()
      return function()
        return true
      end
    end)
    realm:close()
    assert.equal(1, countWaits())
    await(microtask.sleep(1001))
    assert.equal(0, countWaits())
  end)

  it("reports a discard that raises, though a callback has caused it", function()
    local heard <close> = support.heard "suppressedError"
    local work = begin(nil, { discard = error })
    work.scope:cancel()
    await(operation("call back", function(resolve)
      fromPoller(function()
        work.resolve "late"
        resolve()
      end)
    end))
    assert.matches("late$", heard[1])
  end)

  it("fails alone if a protected callback raises", function()
    assert.equal(
      "broken",
      reasonOf(operation("do the work", function(_, reject)
        fromPoller(lowlevel.protect(function()
          error("broken", 0)
        end, reject))
      end))
    )
  end)

  it("is stopped when the state closes, and cannot begin after that", function()
    local output = support.output [[
      local operation = require("microtask.lowlevel").operation
      older = setmetatable({}, { __gc = function() print(pcall(operation, "wait", print)) end })
      operation("wait", function() return function(reason) print(reason.message) end end)
      operation("write", function() return error end, { finishesAtExit = true })
      operation("flush", function() return error end, { finishesAtExit = io.flush })
    ]]
    assert.equal(
      "the Lua state is closing\nfalse\tI/O cannot begin while the Lua state is closing\n",
      output
    )
  end)

  it("holds up process.exit only if it has begun by then, and has not given that up", function()
    local source = [[
      local lowlevel, microtask = require "microtask.lowlevel", require "microtask"
      local FINISHES = { finishesAtExit = true }
      local function write(text)
        return lowlevel.operation("write", function(resolve)
          lowlevel.realClock:setTimeout(function() io.write(text) resolve() end, 2)
        end, FINISHES)
      end
      for _ = 1, 2 do
        microtask.detach(function() while true do await(write "") end end)
      end
      local function block(_, _, stopAtExit)
        lowlevel.realClock:setTimeout(stopAtExit, 10)
        return function() io.write ", stopped" end
      end
      write "written"
      lowlevel.operation("block", block, FINISHES)
      microtask.detach(lowlevel.operation, "block", block, FINISHES)
      lowlevel.findExit()(4)
    ]]
    local result = support.shell(support.command .. " -e " .. support.quote(source))
    assert.same({ status = 4, stdout = "written, stopped, stopped", stderr = "" }, result)
  end)

  it("refuses what is not a description, a function or a known option", function()
    support.raises("bad argument #1 to 'operation'", operation, print)
    support.raises("bad argument #2 to 'operation'", operation, "wait")
    support.raises("'undo'", operation, "wait", print, { undo = print })
    support.raises("a kind of handle expected", lowlevel.newHandle, "lamp")
  end)
end)
