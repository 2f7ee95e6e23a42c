-- What belongs to the whole process stays right, however many states use it and however they end.
local helpers = require "spec.support.io"
local microtask = require "microtask"
local process = require "microtask.process"
local support = require "spec.support.init"
local uv = require "luv"
local worker = require "microtask.worker"

local await = microtask.await

local SERVICE = "spec.support.service"
local PRELUDE = ([[package.path = [=[%s/?.lua;]=] .. package.path
  local microtask, process = require "microtask", require "microtask.process"
  local await = microtask.await
  local function inWorker(source)
    local w = require("microtask.worker").spawn %q
    await(w:call("eval", source))
    return w
  end
  local function ready() print "ready" io.stdout:flush() await(microtask.sleep(1e9)) end
]]):format(support.root, SERVICE)

--- Gives the script once it has called `ready`.
local function startScript(runner, source)
  local line = ("exec %s -e %s"):format(runner, support.quote(PRELUDE .. source))
  local child = process.spawn({ "sh", "-c", line }, { stderr = "inherit" })
  assert.equal("ready", await(child.stdout:readLine()))
  return child
end

describe("a signal that has had listeners", function()
  local LISTEN = [[require("microtask.process").onSignal("SIGTERM", print)]]
  local HERE, THERE = "local remove = " .. LISTEN .. " ", ("local w = inWorker %q "):format(LISTEN)
  local RAW = "local raw = require('luv').new_signal() raw:start('sigterm', print) "
  for order, source in pairs {
    ["here and then in a worker"] = HERE .. THERE .. "remove() await(w:close())",
    ["in a worker and then here"] = THERE .. HERE .. "await(w:close()) remove()",
    ["in a worker that has failed"] = HERE
      .. THERE
      .. "remove() w:call('eval', 'setImmediate(error)') pcall(await, w:wait())",
  } do
    it(order .. " stops the command's script again", function()
      local child <close> = startScript(support.command, source .. " ready()")
      child:kill()
      assert.equal(143, await(child:wait()).code)
    end)

    it(order .. " ends a plain Lua again", function()
      local child <close> = startScript(support.lua, source .. " ready()")
      child:kill()
      assert.equal("SIGTERM", await(child:wait()).signal)
    end)
  end

  it("of luv's and then of ours is not swallowed", function()
    local child <close> = startScript(support.lua, RAW .. HERE .. "raw:close() remove() ready()")
    child:kill()
    assert.equal("SIGTERM", await(child:wait()).signal)
  end)

  it("still reaches the one that is left", function()
    local last = "process.onSignal('SIGTERM', function() os.exit(7) end) "
    local child <close> = startScript(support.command, THERE .. last .. "await(w:close()) ready()")
    child:kill()
    assert.equal(7, await(child:wait()).code)
  end)

  it("can still stop a worker, if it is SIGURG #slow", function()
    local source = [[
      for _ = 1, 2 do
        local w = inWorker "setImmediate(function() repeat until false end)"
        await(w:close())
        process.onSignal("SIGURG", type)
      end
      repeat await(microtask.sleep(1))
      until io.open "/proc/self/status":read "a":find "Threads:%s*1\n"
      ready()]]
    local _ <close> = startScript(support.lua, source)
  end)
end)

describe("SIGCHLD", function()
  it("has its earlier action again once every state's children have gone #slow", function()
    local source = [[
      local function isIgnored()
        local mask = io.open "/proc/self/status":read "a":match "SigIgn:%s*(%x+)"
        return tonumber(mask, 16) >> require("luv").constants.SIGCHLD - 1 & 1 == 1
      end
      local child = process.spawn { "cat" }
      local w = inWorker "kept = require('microtask.process').spawn { 'cat' }"
      await(child:close())
      assert(not isIgnored())
      await(w:close())
      assert(not pcall(process.spawn, { "/no/such" }) and isIgnored())
      ready()]]
    local _ <close> = startScript("env --ignore-signal=CHLD " .. support.lua, source)
  end)
end)

-- The child says its number once it has chosen what to do with SIGTERM.
local START_CHILD = [[
  local script, terminal = ...
  local microtask, process = require "microtask", require "microtask.process"
  local argv = { "sh", "-c", script .. "; echo $$; exec sleep 60" }
  local options = { killAfterMs = 20, terminal = terminal }
  local child = microtask.await(microtask.detach(process.spawn, argv, options))
  return microtask.await(child.stdout:readLine())]]
local CHILDREN = { ["a child"] = ":", ["a child that ignores SIGTERM"] = "trap '' TERM" }

for kind, script in pairs(CHILDREN) do
  describe(kind .. " is ended and reaped when its worker", function()
    for ending, source in pairs {
      ["is closed"] = "",
      fails = "setImmediate(error, 'expected')",
      ["is stopped #slow"] = "setImmediate(function() repeat until false end)",
    } do
      it(ending, function()
        local _ <close> = support.heard "suppressedError"
        local w = worker.spawn(SERVICE)
        local ended, pids = microtask.Promise.allSettled { w:wait() }, {}
        for index, terminal in ipairs { false, true } do
          pids[index] = await(w:call("eval", START_CHILD, script, terminal))
        end
        await(w:call("eval", source))
        w:close()
        await(ended)
        helpers.eventually(function()
          return not (uv.fs_stat("/proc/" .. pids[1]) or uv.fs_stat("/proc/" .. pids[2]))
        end)
      end)
    end
  end)

  describe(kind .. " has gone when the process exits", function()
    local here = ("print(load(%q)(%q)) "):format(START_CHILD, script)
    local there = ("print(await(inWorker '':call('eval', %q, %q))) "):format(START_CHILD, script)
    for _, ending in ipairs { "do end", "os.exit(0)", "os.exit(0, true)" } do
      it("by " .. ending, function()
        local output = support.output(PRELUDE .. here .. there .. ending)
        local own, workers = output:match "(%d+)\n(%d+)"
        assert.same({}, { (uv.fs_stat("/proc/" .. own)), (uv.fs_stat("/proc/" .. workers)) })
      end)
    end
  end)
end

describe("a child that may take long to end", function()
  it("does not hold up the exit, and is not killed early", function()
    local pid = support.output [[
      local argv = { "sh", "-c", "trap '' TERM; echo $$; exec sleep 60" }
      local child = require("microtask.process").spawn(argv, { killAfterMs = math.huge })
      io.write(await(child.stdout:readLine()))]]
    assert.is_true(helpers.isRunning(pid))
    uv.kill(tonumber(pid), "sigkill")
  end)
end)

describe("a child's group whose leader has gone", function()
  it("is ended with the state while `run` still waits for its output", function()
    local pid = support.output [[
      require("microtask.process").run { "sh", "-c", "sleep 60 & echo $$ $! >p; mv p pids" }
      local lfs = require "lfs"
      repeat await(microtask.sleep(1)) until lfs.attributes "pids"
      local leader, member = io.open "pids":read("n", "n")
      repeat await(microtask.sleep(1)) until not lfs.attributes("/proc/" .. leader)
      io.write(member)
      os.exit(0)]]
    assert.is_false(helpers.isRunning(pid))
  end)
end)

describe("a child's output that does not fit in memory #slow", function()
  for name, call in pairs {
    run = "process.run(argv, { maxBytes = math.huge })",
    wait = "process.spawn(argv):wait()",
  } do
    it("fails that " .. name .. " alone", function()
      local source = [[local process, argv = require "microtask.process", { "cat", "/dev/zero" }
        print(select(2, pcall(await, %s)).code)
        io.write(await(process.run { "echo", "next" }).stdout)
        os.exit(0)]]
      assert.equal("ENOMEM\nnext\n", support.output(source:format(call), "ulimit -v 100000; "))
    end)
  end
end)

describe("a child that could not be started", function()
  it("does not crash a state that closes at once", function()
    local source = [[print((pcall(require("microtask.process").spawn, { "/no/such" })))]]
    assert.equal("false\n", support.output(source))
  end)
end)
