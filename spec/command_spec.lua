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

  it("compiles to Lua that needs only the runtime", function()
    local files = { ["a.alua"] = "local async function f() return 5 end print(await f())" }
    succeeds("5\n", run("microtask compile a.alua -o b.lua && " .. support.lua .. " b.lua", files))
    succeeds("x = 1", run "printf 'x = 1' | microtask compile -")
    local result = run("microtask compile a -o b; cat b", { a = "x = = 1", b = "kept" })
    assert.equal("kept", result.stdout)
    contains(result.stderr, "a:1:5:")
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
