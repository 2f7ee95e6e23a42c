local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local support = require "spec.support.init"
local worker = require "microtask.worker"

local await, timeout, realClock = microtask.await, microtask.timeout, lowlevel.realClock
local contains, reasonOf = support.contains, support.reasonOf

local MODULE = "spec.support.clustered"
local DIE = "setImmediate(error, 'dead') await(sleep(1e9))"
local HANG = "log 'hang' await(sleep(1e9))"

describe("a cluster", function()
  local directory, cluster, heard

  before_each(function()
    directory, heard = support.directory(), support.heard "suppressedError"
    directory.write("log", "")
  end)

  after_each(function()
    local _ <close> = directory
    local _ <close> = heard
    if cluster then
      await(cluster:close())
      cluster = nil
    end
  end)

  local function open(size, ...)
    cluster = worker.cluster(MODULE, { size = size }, directory.path, ...)
  end

  local function numbers()
    local list = await(cluster:call("run", "return number"))
    table.sort(list)
    return table.concat(list, " ")
  end

  local function log()
    return (support.readFile(directory.path .. "/log"):gsub("\n", ";"))
  end

  local function waitForLog(text)
    while not log():find(text, 1, true) do
      await(realClock:sleep(2))
    end
  end

  it("starts each worker with the arguments as they were, and calls them all", function()
    local settings = { name = "first" }
    open(2, settings, nil)
    local source = "return arguments[1].name .. arguments.n"
    local call = cluster:call("run", source)
    settings.name = "changed"
    assert.same({ "first2", "first2" }, await(call))
    await(cluster:restart())
    assert.same({ "first2", "first2" }, await(cluster:call("run", source)))
    contains(microtask.dump(), "run the cluster 'spec.support.clustered'")
  end)

  it("has a worker for each core by default", function()
    open()
    assert.equal(worker.cores, #await(cluster:call("run", "return 1")))
  end)

  it("refuses bad arguments at once", function()
    support.raises("'size' must be a whole number", worker.cluster, MODULE, { size = 0 })
    support.raises("'size' must be a whole number", worker.cluster, MODULE, { size = math.huge })
    support.raises("count", worker.cluster, MODULE, { count = 1 })
    support.raises("argument #3.run", worker.cluster, MODULE, nil, { run = print })
    open(1)
    support.raises("argument #2", cluster.call, cluster, "run", print)
  end)

  it("reports a death once, and has a call wait for the replacement", function()
    open(2)
    assert.equal("1 2", numbers())
    contains(reasonOf(cluster:call("run", "if number == 1 then " .. DIE .. " end")), "dead")
    assert.equal("2 3", numbers())
    assert.equal(1, #heard)
    contains(heard[1], "dead")
  end)

  it("doubles the delay in real time while workers die young, then begins again #slow", function()
    open(1)
    local function timeReplacement()
      local _ <close> = require("microtask.testing").virtualClock()
      reasonOf(cluster:call("run", DIE))
      local began = realClock:now()
      numbers()
      return realClock:now() - began
    end
    for _, leastMs in ipairs { 90, 190, 390, 790 } do
      assert.is_true(timeReplacement() >= leastMs)
    end
    await(realClock:sleep(5000))
    assert.is_true(timeReplacement() < 1590)
  end)

  it("gives up after five failed starts in one place, and stops the others #slow", function()
    directory.write("start", "if number > 1 then error('no start ' .. number) end")
    open(2)
    contains(reasonOf(cluster:call("run", "")), "no start 6")
    contains(reasonOf(cluster:wait()), "no start 6")
    contains(reasonOf(cluster:restart()), "no start 6")
    await(cluster:close())
    assert.same({ 4, "start 1;stop 1;" }, { #heard, log() })
  end)

  it("ends the program if nothing hears that it has given up #slow", function()
    local result = support.script [[require("microtask.worker").cluster("absent") microtask.run()]]
    assert.equal(1, result.status)
    contains(result.stderr, "module 'absent' not found")
  end)

  it("awaits each stop as it closes, and then refuses all", function()
    directory.write("stop", "log 'stopping' waitFor 'go'")
    open(1)
    local call, ended = cluster:call("run", HANG), cluster:wait()
    call:catch(type)
    waitForLog "hang"
    local closed = cluster:close()
    waitForLog "stopping"
    assert.same({ "pending", "pending" }, { closed:status(), (ended:status()) })
    directory.write("go", "")
    await(microtask.Promise.all { closed, ended, cluster:close() })
    assert.equal("start 1;hang 1;stopping 1;stop 1;", log())
    assert.equal("ClosedError", reasonOf(call).name)
    assert.equal("ClosedError", reasonOf(cluster:call("run", "")).name)
    assert.equal("ClosedError", reasonOf(cluster:restart()).name)
  end)

  it("needs no stop, and keeps a plain script alive until it closes", function()
    local output = support.output [[
      package.preload.idle = function() return { start = function() end } end
      local cluster = require("microtask.worker").cluster("idle", { size = 1 })
      microtask.setTimeout(function() print "closing" cluster:close() end, 50):unref()
      microtask.run()
    ]]
    assert.equal("closing\n", output)
  end)

  it("rejects its close with the first stop that raises, and reports the others", function()
    directory.write("stop", "error 'no stop'")
    open(2)
    numbers()
    contains(reasonOf(cluster:close()), "no stop")
    await(cluster:wait())
    assert.equal(1, #heard)
  end)

  it("stops a worker that was starting, and reports a failure that <close> cannot", function()
    directory.write("stop", "error 'no stop'")
    open(1)
    do
      local _ <close> = cluster
    end
    await(cluster:wait())
    contains(heard[1], "no stop")
  end)

  it("cuts a stop short when its close is cancelled", function()
    directory.write("stop", HANG)
    open(1)
    numbers()
    support.cancelAfter(function()
      waitForLog "hang"
    end, cluster.close, cluster)
    assert.same({ "fulfilled", 0 }, { cluster:wait():status(), #heard })
  end)

  it("closes during a start that never ends #slow", function()
    directory.write("start", HANG)
    open(1)
    local call = cluster:call("run", "")
    waitForLog "hang"
    local closed = cluster:close()
    assert.equal("ClosedError", reasonOf(call).name)
    await(closed)
    assert.same({ "hang 1;", 0 }, { log(), #heard })
  end)

  it("starts no replacement once it has closed", function()
    open(1)
    reasonOf(cluster:call("run", DIE))
    await(cluster:close())
    assert.same({ "start 1;", {} }, { log(), lowlevel.callOutside(microtask.inspect) })
  end)

  it("restarts one by one, each new worker first, and one restart after another", function()
    open(1)
    numbers()
    await(microtask.Promise.all { cluster:restart(), cluster:restart() })
    assert.equal("start 1;start 2;stop 1;start 3;stop 2;", log())
    await(cluster:close())
    open(2)
    numbers()
    directory.write("log", "")
    await(cluster:restart())
    assert.matches("^start 6;stop [45];start 7;stop [45];$", log())
  end)

  it("keeps the old workers if a new one fails to start", function()
    open(2)
    numbers()
    directory.write("start", "error 'no start'")
    local restarted = cluster:restart()
    contains(reasonOf(restarted), "no start")
    contains(restarted:traceback(), "step:1:")
    assert.same({ "1 2", 0 }, { numbers(), #heard })
  end)

  it("lets an old worker finish its calls, and goes on if its stop raises", function()
    directory.write("stop", "if number == 1 then log 'stopping' error 'no stop' end")
    open(1)
    numbers()
    local call, restarted = cluster:call("run", "waitFor 'go' return number"), cluster:restart()
    waitForLog "stopping"
    assert.same({ "2", "pending" }, { numbers(), (restarted:status()) })
    directory.write("go", "")
    await(restarted)
    assert.same({ { 1 }, 1 }, { await(call), #heard })
  end)

  it("has one worker in a place whose old one dies during a restart", function()
    directory.write("start", "if number == 2 then log 'starting' waitFor 'go' end")
    open(1)
    numbers()
    local restarted = cluster:restart()
    waitForLog "starting"
    reasonOf(cluster:call("run", DIE))
    await(realClock:sleep(120))
    directory.write("go", "")
    await(restarted)
    assert.same({ "2", "start 1;starting 2;start 2;", 1 }, { numbers(), log(), #heard })
  end)

  it("stops both workers when it closes during a restart", function()
    directory.write("start", "if number == 2 then log 'starting' waitFor 'go' end")
    open(1)
    numbers()
    local restarted = cluster:restart()
    waitForLog "starting"
    local closed = cluster:close()
    directory.write("go", "")
    assert.equal("ClosedError", reasonOf(restarted).name)
    await(closed)
    contains(log(), "stop 1")
    contains(log(), "stop 2")
  end)

  for step, survivor in pairs { start = "1", stop = "2" } do
    it("goes on when a restart is cancelled during a " .. step, function()
      open(1)
      numbers()
      directory.write(step, HANG)
      support.cancelAfter(function()
        waitForLog "hang"
      end, cluster.restart, cluster)
      directory.write(step, "")
      assert.same({ survivor, 0 }, { numbers(), #heard })
    end)
  end

  it("is not harmed by a call that is cancelled", function()
    open(1)
    assert.equal("TimeoutError", reasonOf(timeout(20, cluster.call, cluster, "run", HANG)).name)
    assert.equal("1", numbers())
  end)

  it("stops its workers when its scope is cancelled, which waits for that", function()
    local scope, ended = microtask.CancelScope.new()
    scope:spawn(open, 1)
    numbers()
    scope:cancel "enough"
    scope:finish(microtask.Promise.resolve())
    pcall(await, ended)
    assert.equal("start 1;stop 1;", log())
  end)

  it("tells its realm of a death, and closes with it, even if a stop hangs #slow", function()
    directory.write("stop", HANG)
    local realm, told = microtask.Realm.new { name = "plug-in" }, {}
    realm:call(function()
      microtask.on("suppressedError", function(_, traceback)
        told[#told + 1] = traceback
      end)
      open(1)
    end)
    reasonOf(cluster:call("run", DIE))
    numbers()
    realm:close()
    await(cluster:wait())
    assert.same({ "start 1;start 2;hang 2;", 1 }, { log(), #told })
    contains(told[1], ("in a worker of the cluster '%s', which has died"):format(MODULE))
  end)

  it("runs each stop at SIGTERM, for as long as a shielded close waits #unix #slow", function()
    directory.write("stop", "await(sleep(1200))")
    directory.write(
      "main.lua",
      ([[
        local microtask, uv = require "microtask", require "luv"
        local cluster = require("microtask.worker").cluster(%q, { size = 1 }, %q)
        await(cluster:call("run", ""))
        uv.kill(uv.os_getpid(), "sigterm")
        pcall(await, cluster:wait())
        await(microtask.shield(cluster.close, cluster))
      ]]):format(MODULE, directory.path)
    )
    local result = support.shell(("%s %s/main.lua"):format(support.command, directory.path))
    assert.same({ 143, "", "start 1;stop 1;" }, { result.status, result.stderr, log() })
  end)
end)

describe("a cluster's restart", function()
  it("leaves no extra worker, at whichever job it is cancelled", function()
    local Promise, openCount = microtask.Promise, 0
    -- A real worker's answer comes in a task of its own, too late for a chosen job.
    local function spawnWorker()
      local ended, resolve = Promise.withResolvers()
      openCount = openCount + 1
      ended:andThen(function()
        openCount = openCount - 1
      end)
      local function call()
        return Promise.resolve()
      end
      return {
        call = call,
        thread = { callIfDefined = call },
        wait = function()
          return ended
        end,
        close = function()
          resolve()
          return ended
        end,
      }
    end
    for jobs = 0, 12 do
      local cluster = require "microtask.worker.cluster"(spawnWorker, "fake", 1, { n = 0 })
      support.turns(1)
      local scope = microtask.CancelScope.new()
      local restarted = scope:spawn(cluster.restart, cluster)
      for _ = 1, jobs do
        await()
      end
      scope:cancel()
      pcall(await, restarted)
      support.turns(1)
      local count = openCount
      await(cluster:close())
      assert.equal(1, count, jobs)
    end
  end)
end)
