-- luv is opened so that it cannot crash the process, whoever asks for it and whatever is scarce.
local support = require "spec.support.init"

describe("luv", function()
  for _, name in ipairs { "luv", "microtask.net" } do
    it(
      "runs its callbacks on the main thread when an async call first requires " .. name,
      function()
        local source = [[await(microtask.spawn(require, %q))
        local timer = require("luv").new_timer()
        timer:start(0, 0, function() print((select(2, coroutine.running()))) timer:close() end)
        microtask.run()]]
        assert.equal("true\n", support.output(source:format(name)))
      end
    )
  end

  it("keeps no handle referenced after a step, so that a program's own run can end", function()
    local source = [[local uv = require "luv"
      local timer <close> = microtask.setTimeout(print, 60000)
      microtask.step()
      print(uv.loop_alive())]]
    assert.equal("false\n", support.output(source))
  end)

  it("stays loaded when the last state that used it has closed #rock", function()
    local source = [[package.path = [=[%s/?.lua;]=] .. package.path
      local w = require("microtask.worker").spawn "spec.support.service"
      await(w:call("eval", "require 'luv'"))
      await(w:close())
      print(package.loaded.luv, io.open "/proc/self/maps":read "a":find "luv" ~= nil)]]
    assert.equal("nil\ttrue\n", support.output(source:format(support.root)))
  end)

  it("does not crash a state that closes before it has made a handle", function()
    local source = [[local lowlevel = require "microtask.lowlevel"
      kept = lowlevel.own({}, function() print "closed" end)
      lowlevel.luv()]]
    assert.equal("closed\n", support.output(source))
  end)

  it("fails a file call while its pool's threads do not fit in memory #slow", function()
    local source = [[local fs, ballast = require "microtask.fs", {}
      pcall(function() while true do ballast[#ballast + 1] = ("x"):rep(1 << 20) end end)
      for _ = 1, 8 do table.remove(ballast) end
      collectgarbage()
      print(select(2, pcall(await, fs.stat "/")).code)
      ballast = nil
      collectgarbage()
      print(await(fs.stat "/").type)]]
    local setUp = "ulimit -v 200000; MALLOC_MMAP_THRESHOLD_=65536 "
    assert.equal("EAGAIN\ndirectory\n", support.output(source, setUp))
  end)

  for place, use in pairs {
    ["the main state"] = "use()",
    ["a worker"] = "await(worker.run(use))",
  } do
    it("fails in " .. place .. " that lacks descriptors, and works once it has them", function()
      local source = [[local worker = require "microtask.worker"
        local function use() return await(require("microtask.fs").stat "/").type end
        local function try() return pcall(function() return %s end) end
        local held, failures = {}, 0
        await(worker.run(type, 1))
        for file in function() return (io.open "/dev/null") end do held[#held + 1] = file end
        while not try() do
          failures = failures + 1
          table.remove(held):close()
          collectgarbage()
        end
        print(failures >= 6, try())]]
      assert.equal("true\ttrue\tdirectory\n", support.output(source:format(use), "ulimit -n 64; "))
    end)
  end
end)

describe("a program that has loaded luv itself", function()
  local FIRST_LINES = {
    before = 'local uv = require "luv" local microtask = require "microtask"',
    after = 'local microtask = require "microtask" local uv = require "luv"',
  }
  for order, firstLine in pairs(FIRST_LINES) do
    it("can wait with no descriptor free, if that was " .. order .. " the library", function()
      local source = firstLine
        .. [[ local held = {}
        for file in function() return (io.open "/dev/null") end do held[#held + 1] = file end
        uv.fs_stat("/", function(_, stat) print(stat.type) end)
        microtask.run()]]
      local line = ("ulimit -n 64; %s -e %s"):format(support.lua, support.quote(source))
      assert.equal("directory\n", support.shell(line).stdout)
    end)
  end
end)

describe("the command's os.exit", function()
  local function run(source)
    local directory <close> = support.directory()
    directory.write("s.lua", "local uv = require 'luv' io.write 'unflushed' " .. source)
    return directory.shell("mkfifo fifo && timeout -s KILL 30 " .. support.command .. " s.lua")
  end

  for _, ending in ipairs { "os.exit(3)", "os.exit(3, true)" } do
    it("does not wait for ever for a thread of the pool, as " .. ending .. " #slow", function()
      local stick = "uv.fs_open('fifo', 'r', 0, print) await(require('microtask.fs').stat '.') "
      assert.same({ stdout = "unflushed", stderr = "", status = 3 }, run(stick .. ending))
    end)

    it("may be called by one of several callbacks that are ready, as " .. ending, function()
      local source = [[for _ = 1, 8 do uv.fs_stat(".", function() %s end) end
        await(sleep(1e9))]]
      local result = run(source:format(ending))
      assert.same({ "unflushed", 3 }, { result.stdout, result.status })
    end)
  end
end)

describe("posix.hasRoom", function()
  it("says whether a block would be granted", function()
    local hasRoom = require("microtask.io.posix").hasRoom
    assert.is_true(hasRoom(1 << 20))
    -- A sanitizer's allocator would end the process at such a size.
    assert.is_true(support.isSanitized or not hasRoom(1 << 60))
  end)
end)
