local helpers = require "spec.support.io"
local microtask = require "microtask"
local process = require "microtask.process"
local support = require "spec.support.init"

local await, contains, command = microtask.await, support.contains, support.command

local function run(arguments, files)
  local directory <close> = support.directory()
  for name, text in pairs(files or {}) do
    directory.write(name, text)
  end
  return directory.shell((arguments:gsub("microtask", { microtask = command })))
end

local function succeeds(stdout, result)
  assert.same({ stdout = stdout, stderr = "", status = 0 }, result)
end

local function fails(status, part, result)
  contains(result.stderr, part)
  assert.equal(status, result.status)
end

describe("the command", function()
  it("runs a script with its arguments and the runtime's globals, and then the loop", function()
    local script = [[setTimeout(print, 1, await((require "lib")())) print(arg[0], ...)]]
    local files = { ["a.lua"] = script, ["lib.alua"] = "return async function() return 7 end" }
    succeeds("a.lua\t--help\t-e\t\n7\n", run("microtask a.lua --help -e ''", files))
  end)

  it("has longTask blame the line of an os.execute #slow", function()
    local script = [[require("microtask").on("longTask", function(task)
        if task.durationMs >= 200 then print(task.source) end
      end)
      setImmediate(function()
        os.execute "true"
        os.execute "sleep 0.2"
      end)]]
    contains(run("microtask a.lua", { ["a.lua"] = script }).stdout, "a.lua:6\n")
  end)

  it("runs code from an option or from its input", function()
    succeeds("1\tx\n", run "microtask -e 'print(await 1, ...)' x")
    succeeds("2\ty\n", run "echo 'print(await 2, ...)' | microtask - y")
    succeeds("3\n", run "echo 'print(3)' | microtask")
  end)

  it("runs a file with a byte order mark, a #! line and CRLF", function()
    for _, name in ipairs { "a.lua", "a.alua" } do
      local text = "\239\187\191#!/usr/bin/env x\r\nprint(debug.getinfo(1).currentline)"
      succeeds("2\n", run("microtask " .. name, { [name] = text }))
    end
  end)

  it("leaves a script its own arguments, and no module that it has used", function()
    local script = [[
      print(package.loaded.argparse, package.loaded.lpeg)
      local parser = require "argparse"()
      parser:argument "source"
      print(parser:parse().source)
    ]]
    local files = { ["a.lua"] = script, ["a.alua"] = script }
    for _, arguments in ipairs { "a.lua", "-- a.lua", "a.alua", "--trace=out.json a.alua" } do
      succeeds("nil\tnil\nSRC\n", run("microtask " .. arguments .. " SRC", files))
    end
  end)

  it("compiles a deep module for a script that has loaded LPeg", function()
    local files = {
      ["a.alua"] = "require 'lpeg' print((require 'm'))",
      ["m.alua"] = "return " .. ("("):rep(150) .. "await 1" .. (")"):rep(150),
    }
    succeeds("1\n", run("microtask a.alua", files))
  end)

  it("refuses the keywords in a .lua script, whether or not Lua would", function()
    for _, line in ipairs {
      "local text = await tostring(1)",
      "local await = require('microtask').await; local text = await tostring(1)",
      "local text = await --[[why]] tostring(1)",
      "print(await tostring(1))",
      "local async function f() end",
    } do
      for _, arguments in ipairs { "microtask a.lua", "microtask compile a.lua" } do
        local result = run(arguments, { ["a.lua"] = "#!/bin/false\nprint 'ran'\n" .. line })
        fails(1, "name it .alua, or use parentheses", result)
        assert.matches("^microtask: a.lua:3:%d+: ", result.stderr)
        assert.equal("", result.stdout)
      end
    end
  end)

  it("runs a .lua script in which those words are only words", function()
    for _, source in ipairs {
      "-- await this\nprint(#'await that' - 9)",
      "local wait = await\nprint(wait(1))",
      "x = await y = 1 print(y)",
      "local t = { await = 1 } local x = t.await print(x)",
      "local await = 1 local x = await print(x)",
      "local function f() return await end print(f()(1))",
    } do
      succeeds("1\n", run("microtask a.lua", { ["a.lua"] = source }))
    end
  end)

  it("needs no compiler for a .lua script whose comments have those words", function()
    local files = { ["a.lua"] = "-- await it\nprint(package.loaded['microtask.syntax.compiler'])" }
    succeeds("nil\n", run("microtask a.lua", files))
  end)

  it("compiles to Lua that needs only the runtime", function()
    local files = { ["a.alua"] = "local async function f() return 5 end print(await f())" }
    succeeds("5\n", run("microtask compile a.alua -o b.lua && " .. support.lua .. " b.lua", files))
    succeeds("x = 1", run "printf 'x = 1' | microtask compile -")
    local result = run("microtask compile a -o b; cat b", { a = "x = = 1", b = "kept" })
    assert.equal("kept", result.stdout)
    contains(result.stderr, "a:1:5:")
  end)

  it("compiles a script that runs as under the command, and a module that returns", function()
    local files = {
      ["a.alua"] = "print 'once' await sleep(1) setTimeout(print, 1, ...) print((require 'm'))",
      ["m.alua"] = "local sleep = 7 return await Promise.resolve(sleep)",
      ["late.lua"] = "setTimeout(error, 1, 'late')",
    }
    local build = "microtask compile a.alua -o a.lua && microtask compile m.alua -o m.lua && "
    succeeds("once\n7\nx\n", run(build .. support.lua .. " a.lua x", files))
    succeeds("once\n7\nx\n", run(build .. "microtask a.lua x", files))
    succeeds("7\tnil\n", run(build .. support.lua .. [[ -e 'print((require "m"), sleep)']], files))
    fails(
      1,
      "late",
      run("microtask compile late.lua -o b.lua && " .. support.lua .. " b.lua", files)
    )
  end)

  it("refuses to write over the script, by any of its names", function()
    for _, arguments in ipairs { "--trace=a a", "--trace=link ./a", "compile a -o link" } do
      local result =
        run("ln -s a link; microtask " .. arguments .. "; echo $?; cat a", { a = "x=1" })
      assert.equal("2\nx=1", result.stdout)
      contains(result.stderr, "is the script itself")
    end
  end)

  it("has a version and help", function()
    succeeds("microtask " .. microtask.version .. "\n", run "microtask --version")
    contains(run("microtask --help").stdout, "--trace")
  end)

  it("says why it failed, and exits with a status for each cause", function()
    local script = "local async function inner()\nawait sleep(1) error 'boom' end\nawait inner()"
    local result = run("microtask a.alua", { ["a.alua"] = script })
    fails(1, "a.alua:2: boom", result)
    contains(result.stderr, "a.alua:3:")
    support.lacks(result.stderr, "microtask/")
    fails(1, "lost", run [[microtask -e 'Promise.reject "lost"']])
    fails(1, ":1:4:", run "microtask -e 'x ='")
    fails(1, "cannot open missing.lua", run "microtask missing.lua")
    fails(1, "cannot read .", run "microtask .")
    fails(2, "unknown option", run "microtask --nonsense")
    fails(2, "Usage", run "microtask compile")
    fails(2, "needs a script", run "microtask --trace")
    fails(2, "needs the name", run "microtask --trace= a.lua")
    fails(13, "DeadlockError", run "microtask -e 'await(Promise.withResolvers())'")
  end)

  for name, body in pairs {
    ["sleeps"] = "await sleep(1e9)",
    ["waits in an async call"] = "await spawn(function() await sleep(1e9) end)",
    ["spins"] = "while true do end",
    ["spins in an async call"] = "await spawn(function() await 1 while true do end end)",
    ["requeues for ever"] = "local function f() queueMicrotask(f) end f() await sleep(1e9)",
    ["has an interval"] = "setInterval(os.time, 1) require('microtask').run()",
  } do
    it("lets a script that " .. name .. " clean up after Ctrl-C", function()
      local script = "local _ <close> = setmetatable({}, {__close = function() print 'closed' end})"
        .. " print 'ready' io.stdout:flush() "
        .. body
      local child = process.spawn { "sh", "-c", "exec " .. command .. ' -e "$0"', script }
      assert.equal("ready", await(child.stdout:readLine()))
      child:kill "SIGINT"
      assert.equal("closed\n", await(child.stdout:readAll()))
      assert.equal("", await(child.stderr:readAll()))
      assert.equal(130, await(child:wait()).code)
      await(child:close())
    end)
  end
end)

describe("a script under the command", function()
  local CLEAN_UP = [[
    local _ <close> = setmetatable({}, {__close = function() io.stderr:write "closed\n" end})
  ]]

  -- `outlastStop` goes on for some turns after the script's stop has cancelled `nap`.
  local OUTLAST_STOP = [[
    local nap = sleep(1e9)
    local function outlastStop()
      pcall(await, nap)
      for _ = 1, 100 do await(require("microtask").nextTurn()) end
    end
  ]]

  local function start(script, shell)
    local line = (shell or "") .. "exec " .. command .. ' -e "$0"'
    local child = process.spawn { "sh", "-c", line, CLEAN_UP .. "print 'ready' " .. script }
    assert.equal("ready", await(child.stdout:readLine()))
    return child
  end

  local function assertEnds(status, child)
    assert.same({ "closed\n", status }, { await(child.stderr:readAll()), await(child:wait()).code })
  end

  for signal, status in pairs { SIGHUP = 129, SIGINT = 130, SIGTERM = 143 } do
    it("unwinds at " .. signal .. ", and does not wait for what it has detached", function()
      for _, ending in ipairs { "", "await(Promise.new(print))", "while true do end" } do
        local child <close> = start("require('microtask').detach(sleep, 1e9) " .. ending)
        child:kill(signal)
        assertEnds(status, child)
      end
    end)
  end

  it("finishes a shield that the top level awaits", function()
    local child <close> = start(OUTLAST_STOP .. [[
      await(require("microtask").shield(function()
        print "begun" outlastStop() print "done"
      end))
    ]])
    await(child.stdout:readLine())
    child:kill "SIGTERM"
    assert.equal("done\n", await(child.stdout:readAll()))
    assertEnds(143, child)
  end)

  it("may close a luv handle of its own as it unwinds", function()
    local child <close> = start [[
      local timer = require("luv").new_timer()
      timer:start(1e6, 0, error)
      local _ <close> = setmetatable({}, {__close = function() timer:close() end})
      print() await(sleep(1e9))
    ]]
    await(child.stdout:readLine())
    child:kill "SIGINT"
    assertEnds(130, child)
  end)

  it("hears a signal while it listens, and unwinds at the same one afterwards", function()
    local child <close> = start [[
      local remove
      remove = require("microtask.process").onSignal("SIGINT", function()
        remove() print "heard"
      end)
      print "listening" await(sleep(1e9))
    ]]
    for _, line in ipairs { "listening", "heard" } do
      assert.equal(line, await(child.stdout:readLine()))
      child:kill "SIGINT"
    end
    assertEnds(130, child)
  end)

  it("unwinds from a coroutine that spins, or that awaits", function()
    for _, wait in ipairs { "while true do end", "await(sleep(1e9))" } do
      local child <close> = start(([[coroutine.wrap(function()
        local _ <close> = setmetatable({}, { __close = function() print "closed" end })
        coroutine.wrap(function() print() %s end)()
      end)()]]):format(wait))
      await(child.stdout:readLine())
      child:kill "SIGINT"
      assert.equal("closed\n", await(child.stdout:readAll()))
      assertEnds(130, child)
    end
  end)

  it("is ended by a second signal", function()
    local child <close> = start "while true do pcall(function() while true do end end) print() end"
    child:kill "SIGINT"
    await(child.stdout:readLine())
    child:kill "SIGINT"
    assert.equal("SIGINT", await(child:wait()).signal)
  end)

  it("takes a signal that comes twice at once, as from `timeout`, for one", function()
    for name, status in pairs { sigint = 130, sigterm = 143 } do
      local child <close> = start(([[local uv = require "luv"
        local pid, name = uv.os_getpid(), %q
        uv.kill(pid, name) uv.kill(pid, name) await(sleep(1e9))]]):format(name))
      assertEnds(status, child)
    end
  end)

  it("goes on ignoring a hang-up that was ignored at the start", function()
    local child <close> = start("await(sleep(1e9))", "trap '' HUP; ")
    child:kill "SIGHUP"
    helpers.waitUntilStill(child.pid)
    child:kill "SIGTERM"
    assertEnds(143, child)
  end)

  for name, loop in pairs {
    ["prints"] = "while true do print 'y' end",
    ["writes between sleeps"] = "while true do io.write(('y'):rep(9999)) await(sleep(0)) end",
  } do
    it("unwinds when its output is closed while it " .. name, function()
      local child <close> = start(loop)
      child.stdout:close()
      assertEnds(141, child)
    end)
  end

  it("is ended without clean-up if it never lets the loop look #large", function()
    local children = {
      SIGTERM = start "while true do pcall(function() print() while true do end end) end",
      SIGHUP = start "while true do pcall(function() print() while true do end end) end",
      SIGPIPE = start "while true do pcall(function() while true do print 'y' end end) end",
    }
    for _, child in pairs(children) do
      await(child.stdout:readLine())
    end
    children.SIGTERM:kill "SIGTERM"
    children.SIGHUP:kill "SIGHUP"
    children.SIGPIPE.stdout:close()
    for signal, child in pairs(children) do
      assert.equal(signal, await(child:wait()).signal)
      await(child:close())
    end
  end)

  for how, signals in pairs {
    ["a second signal"] = { "SIGINT", "SIGINT" },
    ["the end of its grace #slow"] = { "SIGTERM" },
  } do
    it("stops its children when it is ended without clean-up, by " .. how, function()
      local child <close> = start [[
        local sleeper = require("microtask.process").spawn { "sleep", "60" }
        print(sleeper.pid)
        os.execute "trap '' INT TERM; echo; read _"]]
      local pid = tonumber(await(child.stdout:readLine()))
      await(child.stdout:readLine())
      for _, signal in ipairs(signals) do
        child:kill(signal)
        await(microtask.sleep(300))
      end
      assert.equal(signals[1], await(child:wait()).signal)
      helpers.eventually(function()
        return not helpers.isRunning(pid)
      end)
    end)
  end

  it("is ended by one SIGTERM if it swallows it, but not before a shield has #slow", function()
    local loop, children = "while true do pcall(await, sleep(1)) end", {}
    local save = "local function save() await(sleep(2500)) print 'saved' end "
      .. "require('microtask').shield(save) print() "
    for index, body in ipairs {
      loop,
      "spawn(function() " .. loop .. " end)",
      "await(spawn(function() " .. loop .. " end))",
    } do
      children[index] = start(save .. body)
      await(children[index].stdout:readLine())
      children[index]:kill "SIGTERM"
    end
    for _, child in ipairs(children) do
      assert.equal("saved\n", await(child.stdout:readAll()))
      contains(await(child.stderr:readAll()), "ended before it had unwound")
      assert.equal(143, await(child:wait()).code)
      await(child:close())
    end
  end)

  -- Each of these takes half a minute, so they run together.
  it("is ended at last if it blocks after SIGTERM, or swallows its exit #slow", function()
    local BLOCK = "setmetatable({}, { %s = function() io.read() end }) "
    local blocked = {
      start("local _ <close> = " .. BLOCK:format "__close" .. "print() await(sleep(1e9))"),
      start("kept = " .. BLOCK:format "__gc" .. "print() await(sleep(1e9))"),
    }
    for _, child in ipairs(blocked) do
      await(child.stdout:readLine())
      helpers.waitUntilStill(child.pid)
      child:kill "SIGTERM"
    end
    local exit = "setTimeout(require('microtask.process').exit, 1) "
    local swallower <close> = start(exit .. [[
      require("microtask.process").stdout:write(("x"):rep(1 << 22))
      while true do pcall(await, sleep(100)) os.execute "sleep 0.01" end]])
    local writer <close> = start(exit .. [[
      local operation = require("microtask.lowlevel").operation
      local function write(resolve) setTimeout(resolve, 50) end
      require("microtask").detach(function()
        while true do await(operation("write", write, { finishesAtExit = true })) end
      end)
      while true do pcall(await, sleep(100)) os.execute "sleep 0.01" end]])
    local slow <close> = start([[
      local function onClose(fn) return setmetatable({}, { __close = fn }) end
      spawn(function()
        local _ <close> = onClose(function() print "unwound" end)
        await(sleep(1e9))
      end)
      local _ <close> = onClose(function() os.execute "sleep 31" end)
      require("microtask.process").exit()]])
    await(microtask.sleep(5000))
    for _, child in ipairs(blocked) do
      assert.is_true(helpers.isRunning(child.pid))
    end
    for _, child in ipairs(blocked) do
      assert.equal("SIGTERM", await(child:wait()).signal)
      await(child:close())
    end
    assert.equal("unwound\n", await(slow.stdout:readAll()))
    assertEnds(0, slow)
    await(writer:wait())
    -- The first's time is up too by now, and only its write keeps it going.
    await(microtask.sleep(1000))
    assert.equal(1 << 22, #await(swallower.stdout:readAll()))
    for _, child in ipairs { swallower, writer } do
      contains(await(child.stderr:readAll()), "ended before it had unwound")
      assert.equal(1, await(child:wait()).code)
    end
  end)

  it("unwinds from a blocking read of its input", function()
    for _, loop in ipairs { "while true do io.read() end", "for _ in io.lines() do end" } do
      local child <close> = start(loop)
      helpers.waitUntilStill(child.pid)
      child:kill "SIGTERM"
      assertEnds(143, child)
    end
  end)

  it("waits for a shield that nothing awaits, though not for what is detached", function()
    local child <close> = start(OUTLAST_STOP .. [[
      require("microtask").detach(sleep, 1e9)
      require("microtask").shield(spawn, function() print() outlastStop() print "saved" end)
    ]])
    await(child.stdout:readLine())
    child:kill "SIGINT"
    assert.equal("saved\n", await(child.stdout:readAll()))
    assertEnds(130, child)
  end)

  it("waits for such a shield when it is stopped in an await, fails or exits", function()
    local save = "require('microtask').shield(function() outlastStop() print 'saved' end) "
    for ending, status in pairs {
      ["print() await(sleep(1e9))"] = 143,
      ["print() error 'boom'"] = 1,
      ["print() require('microtask.process').exit(3)"] = 3,
    } do
      local child <close> = start(OUTLAST_STOP .. save .. ending)
      await(child.stdout:readLine())
      if status == 143 then
        child:kill "SIGTERM"
      end
      assert.same(
        { "saved\n", status },
        { await(child.stdout:readAll()), await(child:wait()).code }
      )
    end
  end)

  it("writes its trace where it was started, and names a file that has no room", function()
    local script = [['require("luv").chdir "a" await(sleep(1))']]
    local line = "mkdir a && microtask --trace=t -e %s && test -s t && ls a"
    succeeds("", run(line:format(script)))
    fails(
      1,
      "cannot save the trace: /dev/full: No space",
      run "microtask --trace=/dev/full -e 'sleep(1)'"
    )
  end)

  it("fails if its output cannot be written", function()
    fails(1, "cannot write the output", run "microtask -e 'io.write(1)' >/dev/full")
    fails(1, "cannot write the output", run "microtask -e 'print(1)' >/dev/full")
  end)

  for name, body in pairs { waits = "await(sleep(1e9))", spins = "while true do end" } do
    it("prints a dump at SIGQUIT while it " .. name .. ", and goes on", function()
      local child <close> = start("spawn(function() await(sleep(1e9)) end) print() " .. body)
      await(child.stdout:readLine())
      child:kill "SIGQUIT"
      repeat
      until await(child.stderr:readLine()) == "a call waits for a timer"
      child:kill "SIGTERM"
      contains(await(child.stderr:readAll()), "closed\n")
      assert.equal(143, await(child:wait()).code)
    end)
  end

  it("prints no empty traceback at SIGQUIT once the main chunk has ended", function()
    local child <close> = start "setTimeout(print, 1e9) setImmediate(print)"
    await(child.stdout:readLine())
    helpers.waitUntilStill(child.pid)
    child:kill "SIGQUIT"
    repeat
    until await(child.stderr:readLine()) == "microtask: SIGQUIT"
    contains(await(child.stderr:readLine()), "a pending ")
  end)

  it("adds the dump of each worker at SIGQUIT, and stops none #slow", function()
    local directory <close> = support.directory()
    directory.write(
      "idle.lua",
      [[require("microtask").named("nap", function() await(sleep(1e9)) end)
      return { ping = os.clock }]]
    )
    directory.write(
      "busy.lua",
      [[return { spin = function(path) print() io.stdout:flush()
        require("microtask").named("crunch", function()
          while not io.open(path) do for _ = 1, 1e6 do end end
        end)
        return "spun"
      end, block = function() print() io.stdout:flush() return io.read() end }]]
    )
    directory.write(
      "main.lua",
      [[local worker = require "microtask.worker"
      local idle, busy, stuck = worker.spawn "idle", worker.spawn "busy", worker.spawn "busy"
      await(idle:call "ping")
      print(table.unpack(await(Promise.all { busy:call("spin", ...), stuck:call "block" })))
      os.exit(0)]]
    )
    local line = ("exec %s %s/main.lua %s/go"):format(command, directory.path, directory.path)
    local child <close> = process.spawn { "sh", "-c", line }
    await(child.stdout:readLine())
    await(child.stdout:readLine())
    local text, parts =
      "", {
        "in the worker 'busy': no answer, so it is stuck in a C function",
        "in the worker 'busy', which is running\n.*busy.lua:3: .*\nduring crunch\n",
        "in the worker 'idle'\n.*idle.lua:1: [^\n]*\n *waited [^\n]*\n *during nap\n",
      }
    child:kill "SIGQUIT"
    for _, part in ipairs(parts) do
      while not text:find(part) do
        text = text .. await(child.stderr:read())
      end
    end
    local first, second =
      text:match "thread (%d+), in the worker 'busy'.*(%d+), in the worker 'busy'"
    assert.not_equal(first, second)
    directory.write("go", "")
    child.stdin:write "typed\n"
    assert.equal("spun\ttyped", await(child.stdout:readLine()))
  end)
end)

describe("a script that fails", function()
  local PRELUDE = [[
    local microtask = require "microtask"
    local function guard(name)
      return setmetatable({}, { __close = function()
        await(microtask.shield(sleep, 5)) print(name)
      end })
    end
    local holder = spawn(function() local _ <close> = guard "call" await(sleep(1e9)) end)
    local function failSoon() spawn(function() await(sleep(1)) error "boom" end) end
  ]]

  local function unwinds(stdout, result)
    fails(1, "boom", result)
    assert.equal(stdout, result.stdout)
    support.lacks(result.stderr, "AbortError")
  end

  for name, body in pairs {
    ["in a call"] = "failSoon()",
    ["in a timer"] = "setTimeout(error, 1, 'boom') await(sleep(1e9))",
    ["at its top level"] = "error 'boom'",
    ["under a pcall"] = "failSoon() pcall(await, sleep(1e9))",
    ["under a pcall of run"] = "failSoon() pcall(microtask.run, sleep, 1e9)",
    ["as it awaits a shield"] = "failSoon() await(microtask.shield(sleep, 50)) print 'on'",
    ["with detached work"] = "failSoon() await(microtask.detach(sleep, 1e9))",
  } do
    it(name .. " unwinds its other calls, and exits with 1", function()
      unwinds("call\n", run("microtask a.lua", { ["a.lua"] = PRELUDE .. body }))
    end)
  end

  it("unwinds a callee before the top level, also when it is compiled", function()
    local files =
      { ["a.lua"] = PRELUDE .. "local _ <close> = guard 'top' failSoon() await(holder)" }
    unwinds("call\ntop\n", run("microtask a.lua", files))
    local compiled = "microtask compile a.lua -o b.lua && " .. support.lua .. " b.lua"
    unwinds("call\ntop\n", run(compiled, files))
  end)

  it("reports a second failure, and lets its clean-up finish", function()
    local body = [[
      local _ <close> = guard "top"
      microtask.detach(function() pcall(await, holder) error "second" end)
      failSoon() await(sleep(1e9))
    ]]
    local result = run("microtask a.lua", { ["a.lua"] = PRELUDE .. body })
    unwinds("call\ntop\n", result)
    contains(result.stderr, "second")
  end)

  it("reports each of the rejections that came together", function()
    local result = run [[microtask -e 'Promise.reject "boom" Promise.reject "second"']]
    fails(1, "boom", result)
    contains(result.stderr, "second")
  end)

  it("cannot make a success of it", function()
    for _, exit in ipairs { "os.exit(0)", "require('microtask.process').exit(0)" } do
      local source = "setTimeout(error, 1, 'boom') pcall(await, sleep(1e9)) " .. exit
      fails(1, "boom", run("microtask a.lua", { ["a.lua"] = source }))
    end
  end)

  it("has a trace that ends with the failure, and with what was waiting then", function()
    local files = { ["a.lua"] = PRELUDE .. "failSoon() await(holder)" }
    local trace = run("microtask --trace=out.html a.lua >/dev/null; cat out.html", files).stdout
    contains(trace, " waits for a timer")
    support.lacks(trace, "the script has failed")
  end)

  it("unwinds at a deadlock too", function()
    local result = run [[microtask -e 'spawn(function()
      local _ <close> = setmetatable({}, { __close = function() print "closed" end })
      await(Promise.new(type))
    end) await(Promise.new(type))']]
    assert.same({ 13, "closed\n" }, { result.status, result.stdout })
  end)

  it("is ended if it swallows the stop for ever, but not before a shield has #slow", function()
    local loop, children = "while true do pcall(await, sleep(1)) end", {}
    for index, body in ipairs { loop, "spawn(function() " .. loop .. " end)" } do
      local source = "failSoon() microtask.shield(function() await(sleep(2300)) print 'saved' end) "
      children[index] = process.run {
        "sh",
        "-c",
        "exec " .. command .. ' -e "$0"',
        PRELUDE .. source .. body,
      }
    end
    for _, result in ipairs(await(microtask.Promise.all(children))) do
      assert.same({ 1, "call\nsaved\n" }, { result.code, result.stdout })
      contains(result.stderr, "ended before it had unwound")
    end
  end)
end)
