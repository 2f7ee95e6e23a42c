local fs = require "microtask.fs"
local helpers = require "spec.support.io"
local microtask = require "microtask"
local support = require "spec.support.init"

local await, failsWith, raises = microtask.await, helpers.failsWith, support.raises

local directory

local function at(name)
  return directory.path .. "/" .. name
end

helpers.forbidLeaks()

before_each(function()
  directory = support.directory()
end)

after_each(function()
  local _ <close> = directory
end)

describe("a script whose standard descriptors are closed", function()
  it("runs, and prints into none of its files", function()
    local directory <close> = support.directory()
    directory.write(
      "script.lua",
      [[
      local await = require("microtask").await
      local file <close> = await(require("microtask.fs").open("out", "w"))
      print "noise"
      await(file:write "data")
    ]]
    )
    assert.equal(0, directory.shell(support.lua .. " script.lua <&- >&-").status)
    assert.equal("data", support.readFile(directory.path .. "/out"))
  end)
end)

describe("fs", function()
  it("writes, appends and reads any bytes, at any size", function()
    local large = ("\0\255\r\n"):rep(300000)
    await(fs.writeFile(at "a", "old contents"))
    await(fs.writeFile(at "a", large))
    await(fs.appendFile(at "a", "!"))
    assert(await(fs.readFile(at "a")) == large .. "!")
    await(fs.writeFile(at "a", ""))
    assert.equal("", await(fs.readFile(at "a")))
    support.contains(await(fs.readFile "/proc/self/status"), "Pid:")
  end)

  it("makes, lists, describes, renames and removes", function()
    await(fs.mkdir(at "x/y/z", { recursive = true }))
    await(fs.mkdir(at "x/y", { recursive = true }))
    await(fs.mkdir(at "x/b"))
    await(fs.writeFile(at "x/c", "123"))
    await(fs.rename(at "x/c", at "x/a"))
    assert.same({ "a", "b", "y" }, await(fs.readdir(at "x")))
    local stat = await(fs.stat(at "x/a"))
    assert.same({ "file", 3 }, { stat.type, stat.size })
    assert.near(os.time() * 1000, stat.mtimeMs, 60000)
    await(fs.remove(at "x/b"))
    failsWith("ENOTEMPTY", "remove " .. at "x", fs.remove(at "x"))
    failsWith("EEXIST", "mkdir", fs.mkdir(at "x/a/b", { recursive = true }))
    await(fs.remove(at "x", { recursive = true }))
    assert.same({}, await(fs.readdir(directory.path)))
  end)

  it("removes a link, and not what it points to", function()
    directory.shell "mkdir kept x && touch kept/file && ln -s ../kept x/link && ln -s kept link"
    await(fs.remove(at "x", { recursive = true }))
    await(fs.remove(at "link/", { recursive = true }))
    assert.same({ "file" }, await(fs.readdir(at "kept")))
  end)

  it("names the operation and the path in a failure", function()
    failsWith("ENOENT", "open " .. at "none", fs.readFile(at "none"))
    failsWith("ENOENT", "stat " .. at "none", fs.stat(at "none"))
    failsWith("ENOENT", at "none" .. " to ", fs.rename(at "none", at "other"))
    failsWith("EISDIR", "read " .. directory.path, fs.readFile(directory.path))
    failsWith("ENOSPC", "write /dev/full", fs.writeFile("/dev/full", "x"))
    failsWith("EFBIG", "/dev/zero", fs.readFile("/dev/zero", { maxBytes = 1000 }))
    failsWith("EEXIST", "open", fs.open(directory.write("a", ""), "wx"))
  end)

  it("raises at bad arguments", function()
    raises("NUL", fs.readFile, "a\0b")
    raises("NUL", fs.rename, "a", "b\0")
    raises("bad argument #2 to 'writeFile'", fs.writeFile, at "a")
    raises("the modes are", fs.open, at "a", "z")
  end)

  it("opens streams, and finishes their writes before it closes them", function()
    do
      local file <close> = await(fs.open(at "a", "wb"))
      file:write "one\r\n"
      file:write "two"
      failsWith("EBADF", "not open for reading", file:read())
    end
    local file <close>, lines = await(fs.open(at "a")), {}
    for line in file:lines() do
      lines[#lines + 1] = line
    end
    assert.same({ "one", "two" }, lines)
    failsWith("EBADF", "not open for writing", file:write "x")
  end)

  it("releases its descriptor however early it is cancelled", function()
    local large = ("x"):rep(1 << 24)
    for turns = 0, 10 do
      for _, call in ipairs { { fs.readFile, "/dev/zero" }, { fs.writeFile, at "a", large } } do
        local controller, before = microtask.AbortController.new(), helpers.countDescriptors()
        local work = microtask.withSignal(controller.signal, table.unpack(call))
        for _ = 1, turns do
          await(microtask.nextTurn())
        end
        controller:abort "stop"
        assert.equal("stop", support.reasonOf(work))
        assert.equal(before, helpers.countDescriptors())
      end
    end
  end)

  it("can be cancelled while a FIFO has no writer, and reads one that has", function()
    directory.shell "mkfifo fifo"
    local reason = support.reasonOf(microtask.timeout(10, fs.readFile, at "fifo"))
    assert.equal("TimeoutError", reason.name)
    local fifo <close> = await(fs.open(at "fifo"))
    await(fs.writeFile(at "fifo", "through"))
    assert.equal("through", await(fifo:readAll()))
  end)

  it("has a dropped file closed by the collector", function()
    local before = helpers.countDescriptors()
    await(fs.open("/dev/null"):andThen(function() end))
    assert.equal(before + 1, helpers.countDescriptors())
    support.kilobytes()
  end)
end)
