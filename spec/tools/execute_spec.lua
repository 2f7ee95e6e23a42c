-- `os.execute` under the command and in a worker, where it must leave Ctrl-C to the program.
local microtask = require "microtask"
local process = require "microtask.process"
local support = require "spec.support.init"
local worker = require "microtask.worker"

local await = microtask.await

describe("os.execute #unix", function()
  it("gives a worker what Lua's gives", function()
    for _, line in ipairs { "true", "exit 3", "kill -9 $$" } do
      assert.same({ os.execute(line) }, { await(worker.run(os.execute, line)) })
    end
    assert.is_true(await(worker.run(os.execute)))
  end)

  local BLOCK = "os.execute 'echo ready; exec sleep 60'"
  for place, source in pairs {
    ["the script"] = BLOCK .. " print 'went on'",
    ["a worker"] = ("require('microtask.worker').run(function() %s end)"):format(BLOCK)
      .. " await(sleep(1e9))",
  } do
    it("does not lose a Ctrl-C that comes while it waits in " .. place, function()
      local child <close> = process.spawn { support.lua, "bin/microtask", "-e", source }
      assert.equal("ready", await(child.stdout:readLine()))
      child:kill "SIGINT"
      assert.same({ "", 130 }, { await(child.stdout:readAll()), await(child:wait()).code })
    end)
  end

  it("starts a child with no signal blocked, and none ignored but for nohup's", function()
    local source = [[local line = "exec grep -E 'Sig(Blk|Ign)' /proc/self/status"
      os.execute(line)
      await(require("microtask.worker").run(os.execute, line))]]
    local line = "env --block-signal=USR1 --ignore-signal=HUP,USR2 %s -e %s"
    local masks = {}
    local stdout = support.shell(line:format(support.command, support.quote(source))).stdout
    for mask in stdout:gmatch ":%s*(%x+)" do
      -- The C library keeps the signals above 31 for itself.
      masks[#masks + 1] = tonumber(mask, 16) & 0x7fffffff
    end
    assert.same({ 0, 1, 0, 1 }, masks)
  end)
end)
