-- What is particular to Windows. scripts/test-windows runs it.
local support = require "spec.support.init"

if not support.isWindows then
  return
end

local json = require "dkjson"
local microtask = require "microtask"

local await, contains = microtask.await, support.contains

local PROGRAMS = os.getenv "MICROTASK_BUILD" .. "\\spec\\host\\"

describe("on Windows", function()
  it("a short sleep takes far less than the system's tick of 16 ms", function()
    local times = {}
    for index = 1, 51 do
      local start = microtask.now()
      await(microtask.sleep(1))
      times[index] = microtask.now() - start
    end
    table.sort(times)
    assert.is_true(times[1] >= 1 and times[26] < 8, times[26])
  end)

  it("a path with a drive and backslashes is whole in a traceback and in a trace", function()
    local directory <close> = support.directory()
    local script = directory.path .. "\\my script.lua"
    support.writeFile(script, "await(spawn(function()\r\n await(nil) error 'boom'\r\nend))")
    local result = directory.shell(('%s --trace=t.html "%s"'):format(support.command, script))
    assert.matches("^%u:\\", script)
    contains(result.stderr, ("\n\t%s:2: in function"):format(script))
    local page = support.readFile(directory.path .. "/t.html")
    local recording = json.decode(page:match 'type="application/json">(.-)</script>')
    assert.equal(script .. ":2", recording.ending.frames[2].place)
    contains(recording.sources[script], "error 'boom'")
  end)

  it("a busy worker neither holds up nor crashes the exit", function()
    for _, ending in ipairs { "", "os.exit(0)" } do
      local source = [[
        local spin = load "io.open('busy', 'w'):close() while true do local _ = {} end"
        require("microtask.worker").run(spin)
        repeat await(microtask.sleep(1)) until io.open "busy" ]]
      assert.equal("", support.output(source .. ending))
    end
  end)

  for name in support.shell(PROGRAMS .. "hosting").stdout:gmatch "%S+" do
    it("in a host, " .. name:gsub("_", " "), function()
      assert.same(
        { stdout = "", stderr = "", status = 0 },
        support.shell(PROGRAMS .. "hosting " .. name)
      )
    end)
  end

  it("a promise whose work meets a failed allocation still settles", function()
    local result = support.shell(PROGRAMS .. "allocation spec/host/settling.lua 0 7 work")
    assert.is_true(tonumber(result.stdout) > 40, result.stderr)
  end)

  it("the command knows a file by another of its names", function()
    local directory <close> = support.directory()
    directory.write("a.alua", "await 1")
    contains(
      directory.shell(support.command .. " compile a.alua -o .\\A.ALUA").stderr,
      "script itself"
    )
    assert.equal("await 1", support.readFile(directory.path .. "/a.alua"))
  end)

  --- Has another program press Ctrl-C in the script's console, once the script is ready.
  local function interrupt(runner, source)
    local directory <close> = support.directory()
    directory.write("s.lua", 'local microtask = require "microtask" ' .. source)
    return directory.shell(("%sinterrupt %s s.lua"):format(PROGRAMS, runner))
  end

  local READY = [[io.open("ready", "w"):close() ]]
  for name, wait in pairs {
    sleeps = "microtask.await(microtask.sleep(20000))",
    spins = "while true do end",
  } do
    it(("Ctrl-C unwinds a script that %s"):format(name), function()
      local guard =
        "local _ <close> = setmetatable({}, { __close = function() print 'unwound' end })"
      local result = interrupt(support.command, guard .. READY .. wait)
      assert.same({ "unwound\n", 130 }, { result.stdout, result.status })
    end)
  end

  it("Ctrl-C ends a wait under plain lua", function()
    local result = interrupt(support.lua, READY .. "microtask.await(microtask.sleep(20000))")
    contains(result.stderr, "interrupted!")
  end)
end)
