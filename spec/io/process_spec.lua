local helpers = require "spec.support.io"
local microtask = require "microtask"
local process = require "microtask.process"
local support = require "spec.support.init"
local uv = require "luv"

local await, failsWith, raises = microtask.await, helpers.failsWith, support.raises

local function sh(script, options)
  return await(process.run({ "sh", "-c", script }, options))
end

local isRunning = helpers.isRunning

helpers.forbidLeaks()

describe("process.run", function()
  it("gives the status and both outputs", function()
    assert.same({ ok = true, code = 0, stdout = "a\0", stderr = "" }, sh [[printf 'a\0']])
    assert.same(
      { ok = false, code = 3, stdout = "", stderr = "e\n" },
      sh "echo e >/dev/stderr; exit 3"
    )
    assert.same({ ok = false, signal = "SIGKILL", stdout = "", stderr = "" }, sh "kill -9 $$")
  end)

  it("passes arguments as they are, with input, a directory and an environment", function()
    assert.equal("$HOME; ls *\n", await(process.run { "echo", "$HOME; ls *" }).stdout)
    local input = ("\0\255"):rep(1 << 20)
    assert(sh("cat", { stdin = input }).stdout == input)
    assert.is_true(sh("true", { stdin = input }).ok)
    assert.equal("", sh("cat").stdout)
    assert.equal("/\n1\n", sh("pwd; echo $A$HOME", { cwd = "/", env = { A = "1" } }).stdout)
  end)

  it("rejects if the program cannot start, or says too much", function()
    failsWith("ENOENT", "spawn no-such-program", process.run { "no-such-program" })
    failsWith("ENOENT", "in /no/such", process.run({ "true" }, { cwd = "/no/such" }))
    failsWith("EFBIG", "stdout of yes", process.run({ "yes" }, { maxBytes = 100000 }))
  end)

  it("raises at bad arguments", function()
    raises("no shell", process.run, "ls -l")
    raises("empty", process.run, {})
    raises("item 2", process.run, { "echo", "a\0b" })
    raises("bad option 'env'", process.run, { "true" }, { env = { "A=1" } })
    raises("bad option 'cwd'", process.spawn, { "true" }, { cwd = "a\0" })
    raises("bad option 'killAfterMs'", process.spawn, { "true" }, { killAfterMs = -1 })
    raises("bad option 'stdout'", process.spawn, { "true" }, { stdout = true })
  end)

  for name, script in pairs {
    ["a pipeline"] = "sh -c 'echo $PPID $$ >pids; exec sleep 60' | cat",
    ["a group that ignores TERM"] = "trap '' TERM; sleep 60 & echo $$ $! >pids; wait",
    ["a group whose leader has gone"] = "sleep 60 & echo $$ $! >pids",
  } do
    it("ends and reaps " .. name .. " when cancelled", function()
      local directory <close>, controller = support.directory(), microtask.AbortController.new()
      local options, pids = { cwd = directory.path, killAfterMs = 50 }, directory.write("pids", "")
      local running = microtask.withSignal(controller.signal, sh, script, options)
      helpers.eventually(function()
        return support.readFile(pids):find "\n"
      end)
      controller:abort "stop"
      assert.equal("stop", support.reasonOf(running))
      local leader, member = support.readFile(pids):match "(%d+) (%d+)"
      assert.is_nil(uv.fs_stat("/proc/" .. leader))
      helpers.eventually(function()
        return not isRunning(member)
      end)
    end)
  end

  it("starts nothing in a scope that is cancelled", function()
    local controller = microtask.AbortController.new()
    controller:abort "stop"
    for _, start in ipairs { process.run, process.spawn } do
      local started = microtask.withSignal(controller.signal, start, { "no-such-program" })
      assert.equal("stop", support.reasonOf(started))
    end
  end)
end)

describe("process.spawn", function()
  it("talks with a child", function()
    local child <close> = process.spawn({ "cat" }, { stderr = "inherit" })
    child.stdin:write "hello\n"
    assert.equal("hello", await(child.stdout:readLine()))
    child.stdin:shutdown()
    assert.same({ ok = true, code = 0 }, await(child:wait()))
    assert.same({ false }, { child:kill(), child.stderr })
  end)

  it("gives a child no descriptor but its three, even one that is not close-on-exec", function()
    local _ <close> = assert(io.open "/dev/null")
    assert.equal("0\n1\n2\n", sh("ls /proc/$$/fd; true").stdout)
  end)

  it("keeps the output that nothing reads while it waits for the child", function()
    local child <close> = process.spawn { "sh", "-c", "seq 100000; seq 50000 >&2" }
    assert.is_true(await(child:wait()).ok)
    support.raises(
      "bytes that the child would miss",
      process.spawn,
      { "cat" },
      { stdin = child.stdout }
    )
    assert.equal(support.shell("seq 100000").stdout, await(child.stdout:readAll()))
    assert.equal(support.shell("seq 50000").stdout, await(child.stderr:readAll()))
  end)

  it("keeps stderr while stdout is read", function()
    local child <close> = process.spawn { "sh", "-c", "seq 100000 >&2; echo done" }
    assert.equal("done\n", await(child.stdout:readAll()))
    assert.equal(support.shell("seq 100000").stdout, await(child.stderr:readAll()))
  end)

  it("holds a child back once its output is being read, even while it waits #heavy", function()
    local child <close> = process.spawn { "head", "-c", "20000000", "/dev/zero" }
    await(child.stdout:read(1))
    assert.equal("TimeoutError", support.reasonOf(microtask.timeout(100, child.wait, child)).name)
    assert.equal(20000000 - 1, #await(child.stdout:readAll()))
  end)

  it("rejects a wait, and loses nothing, when too much output is unread #large", function()
    local size = 130 << 20
    local child <close> = process.spawn { "head", "-c", tostring(size), "/dev/zero" }
    helpers.failsWith("EFBIG", "stdout of head", child:wait())
    assert.equal(size, #await(child.stdout:readAll { maxBytes = size }))
    local noisy <close> = process.spawn { "sh", "-c", "exec cat /dev/zero 3>&1 >&2" }
    helpers.failsWith("EFBIG", "stderr of sh", noisy.stdout:read())
  end)

  it("stops a child when it is closed, and when its scope is cancelled", function()
    local child = process.spawn { "sleep", "60" }
    raises("the name of a signal", child.kill, child, "SIGWHAT")
    await(child:close())
    assert.equal("SIGTERM", await(child:wait()).signal)
    support.reasonOf(microtask.timeout(0, function()
      child = process.spawn { "sleep", "60" }
      await(support.never())
    end))
    assert.is_nil(uv.fs_stat("/proc/" .. child.pid))
  end)

  it("does not let a child outlive the state", function()
    local pid = support.output [[print(require("microtask.process").spawn { "sleep", "60" }.pid)]]
    helpers.eventually(function()
      return not isRunning(tonumber(pid))
    end)
  end)
end)

describe("a child's streams", function()
  local fs = require "microtask.fs"

  it("may be files, and another child's pipe", function()
    local directory <close> = support.directory()
    local input <close> = await(fs.open(directory.write("in", "title\nb\na\n")))
    local output <close> = await(fs.open(directory.path .. "/out", "w"))
    await(output:write(await(input:readLine()), "\n"))
    local sort <close> = process.spawn({ "sort" }, { stdin = input })
    local upper <close> = process.spawn(
      { "tr", "a-z", "A-Z" },
      { stdin = sort.stdout, stdout = output }
    )
    assert.is_true(await(upper:wait()).ok)
    await(output:write "end")
    assert.equal("title\nA\nB\nend", support.readFile(directory.path .. "/out"))
    raises("not open for reading", process.spawn, { "cat" }, { stdin = output })
    raises("is closed", process.spawn, { "cat" }, { stdin = sort.stdout })
  end)

  it("end the first child of a pipeline when the last has had enough", function()
    local yes <close> = process.spawn { "yes" }
    local head <close> = process.spawn({ "head", "-n1" }, { stdin = yes.stdout })
    assert.same({ "y\n", "SIGPIPE" }, { await(head.stdout:readAll()), await(yes:wait()).signal })
  end)

  it("are not handed on with bytes that the next child would miss", function()
    local child <close> = process.spawn { "echo", "ab" }
    await(child.stdout:read(1))
    raises("would miss", process.spawn, { "cat" }, { stdin = child.stdout })
  end)

  it("stay usable when the next child fails to start", function()
    local child <close> = process.spawn { "sleep", "60" }
    raises("ENOENT", process.spawn, { "/no/such" }, { stdout = child.stdin })
    local stalled = microtask.timeout(10, child.stdin.write, child.stdin, ("x"):rep(1 << 20))
    assert.equal("TimeoutError", support.reasonOf(stalled).name)
  end)

  it("include the terminal, if that is asked for", function()
    local directory <close> = support.directory()
    directory.write(
      "s.lua",
      [[
      local microtask, process = require "microtask", require "microtask.process"
      for _, terminal in ipairs { false, true } do
        local opened = process.run({ "sh", "-c", ": </dev/tty" }, { terminal = terminal })
        print(microtask.await(opened).ok)
      end
      local stopped = microtask.timeout(10, process.run, { "sleep", "60" }, { terminal = true })
      microtask.await(process.stdout:write(select(2, pcall(microtask.await, stopped)).name))
    ]]
    )
    local result =
      directory.shell(("script -qec %s /dev/null"):format(support.quote(support.lua .. " s.lua")))
    assert.equal("false\r\ntrue\r\nTimeoutError", result.stdout)
  end)
end)

describe("the process itself", function()
  it("hears a signal until the listener is removed", function()
    local child <close> = helpers.startScript [[
      local remove
      remove = process.onSignal("SIGTERM", function(name) remove() print(name) end)
      print "ready"
      await(process.stdin:read())
    ]]
    for _, line in ipairs { "ready", "SIGTERM" } do
      assert.equal(line, await(child.stdout:readLine()))
      child:kill()
    end
    assert.equal("SIGTERM", await(child:wait()).signal)
    assert.equal("EINVAL", raises("SIGKILL", process.onSignal, "SIGKILL", print).code)
  end)

  it("reads standard input from a pipe, a file or nothing", function()
    local directory <close> = support.directory()
    directory.write("in", "a\r\nb")
    directory.write(
      "s.lua",
      "for line in require('microtask.process').stdin:lines() do print(line) end"
    )
    local command = ("cat in | LUA s.lua && LUA s.lua <in && LUA s.lua"):gsub("LUA", support.lua)
    assert.same({ stdout = "a\nb\na\nb\n", stderr = "", status = 0 }, directory.shell(command))
  end)
end)

describe("the standard streams", function()
  local CLEAN_UP = [[
    local _ <close> = setmetatable({}, { __close = function() io.stderr:write "closed " end })
  ]]

  -- The reader waits at the FIFO, so the write is still pending as the script unwinds.
  local START_READER = [[
    local _ <close> = setmetatable({}, { __close = function() io.open("go", "w"):close() end })
  ]]

  local function run(command, source)
    local directory <close> = support.directory()
    directory.write(
      "s.lua",
      'local microtask, process = require "microtask", require "microtask.process" '
        .. "local await = microtask.await "
        .. source
    )
    return directory.shell(
      (command:gsub("%u%u%u+", { LUA = support.lua, COMMAND = support.command }))
    )
  end

  it("leave the rest of a shared input to the next program", function()
    local flags = "grep flags /proc/self/fdinfo/0"
    local result = run(
      ("mkfifo go; (echo a; cat go) | { %s >f; LUA s.lua; %s | cmp - f; echo b >go; cat; }"):format(
        flags,
        flags
      ),
      "print(await(process.stdin:readLine()) .. '!')"
    )
    assert.same({ stdout = "a!\nb\n", stderr = "", status = 0 }, result)
  end)

  it("take nothing of a shared input for a read that has lost a race", function()
    local result = run(
      "mkfifo go sent; (cat go; echo a; : >sent) | { LUA s.lua; cat; }",
      [[
        await(microtask.Promise.race { process.stdin:read(), microtask.sleep(1) })
        io.open("go", "w"):close()
        io.open("sent"):close()
        microtask.run()
      ]]
    )
    assert.same({ stdout = "a\n", stderr = "", status = 0 }, result)
  end)

  it("leave the rest of a shared file too, and give nothing if they are closed", function()
    local source = "print(await(process.stdin:readLine()))"
    assert.equal("1\n2\n3\n", run("seq 3 >in; { LUA s.lua; cat; } <in", source).stdout)
    -- The recorder of coverage would open a file in the closed descriptor's place.
    local line = "env -u LUA_INIT_5_4 %s -e 'print(await(require %q.stdin:read()))' <&-"
    assert.equal("nil\n", support.shell(line:format(support.command, "microtask.process")).stdout)
  end)

  it(
    "neither repeat nor lose a byte when a pipeTo is cancelled, and drop a queued write",
    function()
      local source = [[
      local file = await(require("microtask.fs").open "in")
      local scope = microtask.CancelScope.new()
      local piped = scope:spawn(file.pipeTo, file, process.stdout)
      repeat await(microtask.sleep(1)) until microtask.dump():find "write stdout"
      local queued = scope:spawn(process.stdout.write, process.stdout, "withdrawn")
      scope:cancel()
      await(microtask.Promise.allSettled { piped, queued })
      io.open("go", "w"):close()
      await(file:pipeTo(process.stdout))
    ]]
      local result = run("seq 100000 >in; mkfifo go; LUA s.lua | { cat go; cmp - in; }", source)
      assert.same({ stdout = "", stderr = "", status = 0 }, result)
    end
  )

  it("write in order with print, to a pipe or a file", function()
    local source = "io.write 'a' await(process.stdout:write(('b'):rep(600000))) "
      .. "print 'c' process.stderr:write 'e'"
    for _, command in ipairs { "LUA s.lua", "LUA s.lua >out; cat out" } do
      assert.same(
        { stdout = "a" .. ("b"):rep(600000) .. "c\n", stderr = "e", status = 0 },
        run(command, source)
      )
    end
  end)

  it("let the loop run while the reader stalls, and stay open when a write is cancelled", function()
    local child <close> = helpers.startScript [[
      local stdout = process.stdout
      local stalled = microtask.timeout(20, stdout.write, stdout, ("x"):rep(1 << 20))
      io.stderr:write(select(2, pcall(await, stalled)).name, "\n")
      await(process.stdout:write "end")
    ]]
    assert.equal("TimeoutError", await(child.stderr:readLine()))
    assert.equal("xend", await(child.stdout:readAll()):sub(-4))
  end)

  it("end a script whose reader has left, even one that has used a socket", function()
    local used = "await(process.run({ 'cat' }, { stdin = '' })) " .. CLEAN_UP
    -- A script that inherited an ignored SIGPIPE from this process would print for ever.
    local limited = "timeout -s KILL 30 env --default-signal=PIPE "
    local report = "{ " .. limited .. "%s s.lua; echo $? >&2; } | head -n1"
    assert.equal("141\n", run(report:format "LUA", used .. "while true do print 'y' end").stderr)
    for _, write in ipairs { "print 'y'", "await(process.stdout:write 'y\\n')" } do
      local result = run(report:format "COMMAND", used .. "while true do " .. write .. " end")
      assert.same({ stdout = "y\n", stderr = "closed 141\n", status = 0 }, result)
    end
  end)

  for place, call in pairs {
    ["at the top level"] = "process.exit(3)",
    ["in an async call"] = "spawn(function() await(1) process.exit(3) end) await(sleep(1e9))",
    ["in a timer"] = "setTimeout(process.exit, 1, 3) await(sleep(1e9))",
    ["in detached work"] = "microtask.detach(function() await(1) process.exit(3) end) "
      .. "await(sleep(1e9))",
    ["in a callback of luv's"] = "require('luv').new_timer():start(1, 0, function() "
      .. "process.exit(3) end) await(sleep(1e9))",
    ["in an item of Promise.any"] = "await(Promise.any { spawn(process.exit, 3) })",
    ["under a pcall"] = "pcall(process.exit, 3) await(sleep(1e9))",
  } do
    it("are written out by process.exit " .. place, function()
      local source = START_READER
        .. CLEAN_UP
        .. "process.spawn { 'sleep', '60' } process.stdout:write(('x'):rep(300000)) "
      local result =
        run("mkfifo go; { COMMAND s.lua; echo $? >&2; } | { cat go; wc -c; }", source .. call)
      assert.same({ stdout = "300000\n", stderr = "closed 3\n", status = 0 }, result)
    end)
  end

  it("are written out by process.exit for detached work, and for clean-up", function()
    local source = [[
      local _ <close> = setmetatable({}, { __close = function() process.stderr:write "bye" end })
      microtask.detach(process.stdout.write, process.stdout, ("x"):rep(300000))
      process.exit()
    ]]
    local result = run("mkfifo go; COMMAND s.lua | { cat go; wc -c; }", START_READER .. source)
    assert.same({ stdout = "300000\n", stderr = "bye", status = 0 }, result)
  end)

  it(
    "are not all that process.exit finishes: so are writes to files, but no loop of them",
    function()
      local source = [[
      local file = await(require("microtask.fs").open("log", "w"))
      spawn(function() while true do await(process.stderr:write "") end end)
      file:write "a" file:write "b" file:write "c"
      process.exit()
    ]]
      assert.same(
        { stdout = "abc", stderr = "", status = 0 },
        run("COMMAND s.lua && cat log", source)
      )
    end
  )

  it("have no process.exit without the command", function()
    raises("only under the microtask command, and not in a worker", process.exit, 0)
    raises("from 0 to 255", process.exit, 256)
  end)
end)
