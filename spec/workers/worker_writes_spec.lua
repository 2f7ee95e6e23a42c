-- What a worker has begun to write is not lost when it closes, though nothing awaits it.
local microtask = require "microtask"
local script = require "spec.support.worker_script"
local support = require "spec.support.init"
local worker = require "microtask.worker"

local await = microtask.await

local WRITE_FILES = [[
  local fs = require "microtask.fs"
  file = await(fs.open("opened", "w"))
  for _ = 1, 20 do file:write(("x"):rep(10000)) end
  fs.writeFile("whole", "whole")
  fs.appendFile("appended", "appended")]]

local ENDINGS = {
  ["the script's end"] = { support.lua, "" },
  ["its close"] = { support.lua, "require('microtask').await(w:close())" },
  ["os.exit"] = { support.lua, "os.exit(0)" },
  ["the command's os.exit"] = { support.command, "os.exit(0)" },
  ["process.exit"] = { support.command, "require('microtask.process').exit(0)" },
}

local LATE = "| (head -c 1; sleep 0.8; cat) | wc -c"

local function run(work, ending, rest)
  return script.run(ending[1], work, ending[2], rest)
end

describe("a worker's writes #unix", function()
  for name, ending in pairs(ENDINGS) do
    it("reach their files at " .. name, function()
      local result = run(WRITE_FILES, ending, "&& wc -c <opened && cat whole appended")
      assert.same({ stdout = "200000\nwholeappended", stderr = "", status = 0 }, result)
    end)
  end

  for _, name in ipairs { "the script's end", "its close" } do
    it("reach a reader that is late, at " .. name .. " #slow", function()
      local work = [[require("microtask.process").stdout:write(("x"):rep(300000))]]
      local result = run(work, ENDINGS[name], LATE)
      assert.same({ stdout = "300000\n", stderr = "", status = 0 }, result)
    end)

    it("are given up if nothing reads them, at " .. name .. " #slow", function()
      local work = [[require("microtask.process").stdout:write(("x"):rep(300000))]]
      local result = run(work, ENDINGS[name], "1<>fifo")
      assert.same({ stdout = "", stderr = "", status = 0 }, result)
    end)
  end

  it("reach a late reader from a shield of the clean-up #slow", function()
    local work = [[
      local stdout = require("microtask.process").stdout
      local function write() await(stdout:write(("x"):rep(300000))) end
      spawn(function()
        pcall(await, sleep(1e9))
        await(require("microtask").shield(write))
      end)]]
    assert.equal("300000\n", run(work, ENDINGS["its close"], LATE).stdout)
  end)

  it("reach a late reader although a call is cancelled as the worker closes #slow", function()
    local work = [[stdout = require("microtask.process").stdout stdout:write(("x"):rep(300000))]]
    local ending = [[
      local scope = require("microtask").CancelScope.new()
      scope:spawn(function() pcall(await, w:call("eval", "await(stdout:write '')")) end)
      await(w:call "echo")
      local closed = w:close()
      scope:cancel()
      await(closed)]]
    assert.equal("300000\n", run(work, { support.command, ending }, LATE).stdout)
  end)

  it("are finished when a function of the pool leaves them behind", function()
    local directory <close> = support.directory()
    await(worker.run(function(path)
      local _ = require("microtask.fs").writeFile(path, "whole")
    end, directory.path .. "/file"))
    require("spec.support.io").eventually(function()
      return directory.shell("cat file").stdout == "whole"
    end)
  end)
end)
