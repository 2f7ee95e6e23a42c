-- LuaSocket has the whole process ignore SIGPIPE each time that a state loads it.
local script = require "spec.support.worker_script"
local support = require "spec.support.init"

describe("the action for SIGPIPE #unix #rock #lua54", function()
  it("is kept when two threads load LuaSocket at once", function()
    local work = [[
      os.execute "mkfifo other"
      function loadLate()
        require("microtask.io.posix").callKeepingPipeAction(function()
          io.open("fifo", "w"):close()
          io.open("other"):close()
          require "socket.core"
        end)
      end]]
    local ending = [[
      local loaded = require("microtask.io.posix").callKeepingPipeAction(function()
        require "socket.core"
        local call = w:call("eval", "loadLate()")
        io.open("fifo"):close()
        return call
      end)
      io.open("other", "w"):close()
      require("microtask").await(loaded)
      local status <close> = io.open "/proc/self/status"
      print(tonumber(status:read("a"):match "SigIgn:%s*(%x+)", 16) & 1 << 12)]]
    local result = script.run("env --default-signal=PIPE " .. support.lua, work, ending)
    assert.same({ stdout = "0\n", stderr = "", status = 0 }, result)
  end)
end)
