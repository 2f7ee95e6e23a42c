local helpers = require "spec.support.io"
local microtask = require "microtask"
local process = require "microtask.process"
local support = require "spec.support.init"
local uv = require "luv"

local await, failsWith, raises = microtask.await, helpers.failsWith, support.raises

local function sh(script, options)
  return await(process.run({ "sh", "-c", script }, options))
end

--- An orphan stays a zombie where nothing adopts it, as in some containers.
local function isRunning(pid)
  local file <close> = io.open("/proc/" .. pid .. "/stat")
  return file ~= nil and (file:read "a" or ""):find "%) [^Z]" ~= nil
end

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
