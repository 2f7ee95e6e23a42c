local microtask = require "microtask"
local support = require "spec.support.init"
local worker = require "microtask.worker"

local await, sleep, timeout = microtask.await, microtask.sleep, microtask.timeout
local contains, reasonOf = support.contains, support.reasonOf

local SERVICE = "spec.support.service"
local FAIL_SOON = "setTimeout(function() error 'in a timer' end, 1)"

local function firstOf(heard)
  while not heard[1] do
    await(sleep(2))
  end
  return heard[1]
end

--- The worker is dropped as this returns. Gives the promises of its call and of its end.
local function callAndDrop(source)
  local w = worker.spawn(SERVICE)
  return w:call("eval", source), w:wait()
end

describe("a worker's wait", function()
  it("fulfils once the worker has been closed, and at any time later", function()
    local w = worker.spawn(SERVICE)
    local ended = w:wait()
    await(w:call "echo")
    assert.equal("pending", ended:status())
    contains(microtask.dump(), "wait for the worker 'spec.support.service'")
    w:close()
    assert.same({ 0, 0 }, { select("#", await(ended)), select("#", await(w:wait())) })
  end)

  it("rejects with its failure and that traceback, which is then not reported", function()
    local heard <close> = support.heard "unhandledRejection"
    local w <close> = worker.spawn(SERVICE)
    local ended = w:wait()
    w:call("eval", FAIL_SOON)
    contains(reasonOf(ended), "in a timer")
    contains(ended:traceback(), "eval:1: in function")
    contains(reasonOf(w:wait()), "in a timer")
    assert.equal(0, #heard)
  end)

  it("rejects if the worker had to be stopped #slow", function()
    local w <close> = worker.spawn(SERVICE)
    local scope = microtask.CancelScope.new()
    local call = scope:spawn(w.call, w, "eval", "await(require('microtask').shield(sleep, 1e9))")
    await(w:call "echo")
    scope:cancel "enough"
    assert.equal("enough", reasonOf(call))
    contains(reasonOf(w:wait()), "was stopped")
  end)

  it("only stops waiting when it is cancelled", function()
    local w <close> = worker.spawn(SERVICE)
    assert.equal("TimeoutError", reasonOf(timeout(1, w.wait, w)).name)
    assert.equal(1, await(w:call("echo", 1)))
    support.lacks(microtask.dump(), "wait for the worker")
  end)

  it("settles in the order of the calls", function()
    local w, order = worker.spawn(SERVICE), ""
    for digit = 1, 9 do
      w:wait():andThen(function()
        order = order .. digit
      end)
    end
    await(w:close())
    assert.equal("123456789", order)
  end)

  it("keeps the loop alive", function()
    local source = [[package.path = [=[%s/?.lua;]=] .. package.path
      local w = require("microtask.worker").spawn "spec.support.service"
      await(w:call("eval", "setTimeout(error, 50, 'late')"))
      w:wait():catch(print)
      microtask.run()]]
    assert.equal("late\n", support.output(source:format(support.root)))
  end)
end)

describe("a worker's death that nothing hears", function()
  it("is an unhandled rejection, also after a wait was cancelled", function()
    local heard <close> = support.heard "unhandledRejection"
    local w <close> = worker.spawn(SERVICE)
    reasonOf(timeout(1, w.wait, w))
    await(w:call("eval", FAIL_SOON))
    contains(firstOf(heard), "in a timer")
  end)

  it("is one if its module does not load, or it has been dropped", function()
    local heard <close> = support.heard "unhandledRejection"
    worker.spawn "no.such.module"
    collectgarbage()
    contains(firstOf(heard), "'no.such.module' not found")
  end)

  it("is one in the pool, where it does not fail the next call", function()
    local heard <close> = support.heard "unhandledRejection"
    local results = {}
    for index = 1, 3 * worker.cores do
      results[index] = worker.run(function(isFirst)
        if isFirst then
          microtask.Promise.reject "left behind"
          -- The thread lives long enough to be given the next call.
          microtask.queueMicrotask(function()
            require("spec.support.service").spin(100)
          end)
        else
          await(sleep(20))
        end
      end, index == 1)
    end
    await(microtask.Promise.all(results))
    assert.equal("left behind", firstOf(heard))
  end)

  it("is a suppressed error if the worker was closing", function()
    local heard <close> = support.heard "suppressedError"
    await(worker.spawn("no.such.module"):close())
    contains(heard[1], "'no.such.module' not found")
  end)
end)

describe("a dropped worker", function()
  it("finishes its calls and its timers, and then ends", function()
    local directory <close> = support.directory()
    local path = directory.path .. "/made"
    local source = "await(sleep(5)); setTimeout(function() io.open(%q, 'w'):close() end, 30)"
    local call, ended = callAndDrop(source:format(path) .. "; return 'done'")
    collectgarbage()
    assert.equal("done", await(call))
    await(ended)
    assert(io.open(path)):close()
  end)

  it("rejects a call that nothing could settle", function()
    local call, ended = callAndDrop "await((Promise.withResolvers()))"
    collectgarbage()
    contains(reasonOf(call), "ClosedError: the worker 'spec.support.service' was dropped")
    await(ended)
  end)

  it("is found without the program's asking for a collection #large", function()
    local source = [[package.path = [=[%s/?.lua;]=] .. package.path
      local ballast, open, most = ("x"):rep(50000000), 0, 0
      collectgarbage "incremental"
      collectgarbage()
      for _ = 1, 70 do
        local w = require("microtask.worker").spawn "spec.support.service"
        open = open + 1
        most = math.max(most, open)
        w:wait():andThen(function() open = open - 1 end)
        await(w:call "echo")
      end
      print(most < 70, #ballast > 0)
      os.exit(0, true)]]
    assert.equal("true\ttrue\n", support.output(source:format(support.root)))
  end)
end)

describe("the pool", function()
  it("rejects a call if its threads cannot start #rock", function()
    local source = [[local worker = require "microtask.worker"
      package.path = ""
      print(pcall(await, worker.run(type, 1)))]]
    contains(support.output(source), "false\ta worker of the pool has failed: module")
  end)

  it(
    "has at most twice its size of threads that are stuck in C, and then waits #slow #unix",
    function()
      local source = [[local worker = require "microtask.worker"
      local function block()
        os.execute "touch began.$$; while [ ! -e released -a -e script.lua ]; do sleep 0.05; done"
      end
      local function countBegun()
        local count = 0
        for name in require("lfs").dir "." do count = count + (name:find "^began" and 1 or 0) end
        return count
      end
      for round = 1, 2 do
        local scope, calls = microtask.CancelScope.new(), {}
        for index = 1, worker.cores do calls[index] = scope:spawn(worker.run, block) end
        repeat await(microtask.sleep(5)) until countBegun() == round * worker.cores
        scope:cancel()
        await(Promise.allSettled(calls))
      end
      local waiting = worker.run(string.rep, "a", 2)
      local kept = setmetatable({}, { __mode = "k" })
      for _ = 1, 20 do
        pcall(await, microtask.timeout(10, function()
          local call = worker.run(type, 1)
          kept[call] = true
          await(call)
        end))
      end
      collectgarbage()
      print(waiting:status(), next(kept, (next(kept))))
      io.open("released", "w"):close()
      print(await(waiting))]]
      assert.equal("pending\tnil\naa\n", support.output(source))
    end
  )
end)

describe("a worker's calls that have no options", function()
  it("refuse them", function()
    support.raises("unknown option 'size'", worker.spawn, SERVICE, { size = 2 })
    local w <close> = worker.spawn(SERVICE)
    support.raises("unknown option 'ms'", w.wait, w, { ms = 1 })
    support.raises("unknown option 'ms'", w.close, w, { ms = 1 })
  end)
end)
