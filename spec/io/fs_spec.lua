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

  it("reads a file that is shorter than it states", function()
    local path = "/sys/devices/system/cpu/online"
    local file <close> = assert(io.open(path))
    local text = file:read "a"
    assert.is_true(await(fs.stat(path)).size > #text)
    assert.equal(text, await(fs.readFile(path)))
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

  it("refuses a file that is past the limit without reading it", function()
    directory.shell "truncate -s 3G large"
    local source = ([[
      print(select(2, pcall(await, require("microtask.fs").readFile(%q))).code)
      print(collectgarbage "count" < 20000)
    ]]):format(at "large")
    assert.equal("EFBIG\ntrue\n", support.output(source))
  end)

  it("fails only the read that memory cannot hold #large", function()
    if support.isSanitized then
      return pending "a sanitizer cannot start under a cap on memory"
    end
    directory.shell "truncate -s 120M large; truncate -s 1G larger; printf ok >small"
    local source = ([[
      for _, path in ipairs { %q, %q, "/dev/zero", %q } do
        local _, result = pcall(await, require("microtask.fs").readFile(path))
        print(result.code or result)
      end
    ]]):format(at "large", at "larger", at "small")
    assert.equal(("ENOMEM\n"):rep(3) .. "ok\n", support.output(source, "ulimit -v 200000; "))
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
    raises("#2 to 'writeFile' (stream or string expected, got nil)", fs.writeFile, at "a")
    raises("the modes are", fs.open, at "a", "z")
  end)

  it("ignores no table of options, in any call", function()
    local second = { open = "r", chmod = "644" }
    for name in ("writeFile appendFile rename symlink copyFile"):gmatch "%S+" do
      second[name] = at "b"
    end
    for name, call in pairs(fs) do
      local arguments = { at "a", second[name] }
      arguments[#arguments + 1] = { force = true }
      raises(("to '%s' (unknown option 'force')"):format(name), call, table.unpack(arguments))
    end
    raises("bad option 'mode'", fs.writeFile, at "a", "", { mode = "rw" })
    raises("bad option 'skip'", fs.walk, at "a", { skip = ".git" })
    raises("table of options expected", fs.writeFile, at "a", "", "600")
  end)

  it("bears the count from gsub and the index from map", function()
    await(fs.writeFile(at "a", ("a-b"):gsub("-", "+")))
    assert.equal(3, await(microtask.map({ at "a" }, fs.stat))[1].size)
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
    support.cancelAfter(helpers.fileRoundTrips, fs.readFile, at "fifo")
    local fifo <close> = await(fs.open(at "fifo"))
    await(fs.writeFile(at "fifo", "through"))
    assert.equal("through", await(fifo:readAll()))
  end)

  it("leaves nothing open when its realm closes, after whichever job", function()
    directory.write("a", "text")
    collectgarbage "stop"
    local _ <close> = support.defer(function()
      collectgarbage "restart"
    end)
    local before = helpers.countDescriptors()
    for _, call in ipairs { { fs.readFile, at "a" }, { fs.readdir, directory.path } } do
      local drains = 0
      repeat
        local queue = microtask.Queue.new { policy = "explicit" }
        local realm = microtask.Realm.new { queue = queue }
        local work = realm:call(table.unpack(call))
        for _ = 1, drains do
          helpers.fileRoundTrips()
          queue:checkpoint()
        end
        local hadEnded = work:status() ~= "pending"
        -- The thread returns, and the job that would take its result never runs.
        helpers.fileRoundTrips()
        realm:close()
        helpers.fileRoundTrips()
        assert.is_true(helpers.countDescriptors() <= before)
        helpers.eventually(function()
          queue:checkpoint()
          return work:status() ~= "pending"
        end)
        drains = drains + 1
      until hadEnded
    end
  end)

  it("has a dropped file closed by the collector", function()
    local before = helpers.countDescriptors()
    await(fs.open("/dev/null"):andThen(function() end))
    assert.equal(before + 1, helpers.countDescriptors())
    support.kilobytes()
  end)
end)

describe("an open file", function()
  it("reads, writes and seeks at one position, in the order of the calls", function()
    directory.write("a", "one\ntwo\nthree\n")
    local file <close> = await(fs.open(at "a", "r+"))
    assert.same({ "one", 4 }, { await(file:readLine()), await(file:seek()) })
    assert.equal("t", await(file:read(1)))
    file:write "WO"
    assert.equal("\nthree\n", await(file:readAll()))
    file:write "four"
    file:seek("set", 4)
    assert.equal("tWO", await(file:readLine()))
    await(file:sync())
    assert.equal(16, await(file:seek("end", -2)))
    failsWith("EINVAL", "seek " .. at "a", file:seek("set", -1))
    await(file:write "!")
    assert.equal("one\ntWO\nthree\nfo!r", support.readFile(at "a"))
    raises("'set', 'cur' or 'end'", file.seek, file, "start")
  end)

  it("keeps its position when a read is cancelled on its way", function()
    directory.write("a", "abcdef")
    local file <close> = await(fs.open(at "a", "r+"))
    support.reasonOf(microtask.group(function(g)
      local read = file:read()
      raises("a read is waiting", file.write, file, "x")
      g:cancel()
      await(read)
    end))
    await(file:write "X")
    assert.equal("bcdef", await(file:readAll()))
  end)

  it("follows a log, and cannot be written if it was opened to be read", function()
    directory.write("log", "one\n")
    local file <close> = await(fs.open(at "log"))
    assert.same({ "one" }, { await(file:readLine()), await(file:readLine()) })
    for _, text in ipairs { "two", "three\n" } do
      await(fs.appendFile(at "log", text))
      assert.equal(text:match "%a+", await(file:readLine()))
    end
    failsWith("EBADF", "not open for writing", file:write "x")
  end)

  it("fulfils a write that cancellation is too late for, and stays open", function()
    local file <close> = await(fs.open(at "a", "w"))
    await(microtask.group(function(g)
      local written = file:write "one"
      g:cancel()
      return written
    end))
    await(file:write "two")
    assert.equal("onetwo", support.readFile(at "a"))
  end)

  it("says that it must be reopened, once a write has failed", function()
    local file <close> = await(fs.open("/dev/full", "w"))
    failsWith("ENOSPC", "reopen the file", file:write "one")
    failsWith("ENOSPC", "reopen the file", file:write "two")
    support.lacks(support.reasonOf(fs.writeFile("/dev/full", "x")), "reopen")
  end)

  it("waits for a FIFO's reader, until it is cancelled", function()
    directory.shell "mkfifo fifo"
    support.cancelAfter(helpers.fileRoundTrips, fs.open, at "fifo", "w")
    local written = fs.writeFile(at "fifo", "through")
    helpers.fileRoundTrips()
    assert.equal("through", await(fs.readFile(at "fifo")))
    await(written)
  end)
end)

describe("links, modes and copies", function()
  it("makes and reads a link", function()
    directory.write("a", "x")
    await(fs.symlink("a", at "link"))
    assert.same(
      { "link", "file" },
      { await(fs.lstat(at "link")).type, await(fs.stat(at "link")).type }
    )
    assert.equal("a", await(fs.readlink(at "link")))
    assert.equal(await(fs.realpath(at "a")), await(fs.realpath(at "./link")))
    failsWith("EEXIST", "symlink", fs.symlink("b", at "link"))
  end)

  it("copies the bytes and the permissions, and never empties the original", function()
    local text = ("data"):rep(200000)
    directory.write("a", text)
    directory.write("b", text .. "longer")
    await(fs.chmod(at "a", "750"))
    await(fs.symlink("a", at "link"))
    await(fs.copyFile(at "a", at "link"))
    await(fs.copyFile(at "a", at "b"))
    failsWith("EISDIR", "copy", fs.copyFile(directory.path, at "b"))
    assert.same(
      { text, "100750" },
      { support.readFile(at "b"), ("%o"):format(await(fs.stat(at "b")).mode) }
    )
    raises("a mode expected", fs.chmod, at "a", "rwx")
    for _, digits in ipairs { 400, 440, 444, 555, 644 } do
      raises("in quotes", fs.chmod, at "a", digits)
    end
    raises("in quotes", fs.writeFile, at "a", "", { mode = 600 })
  end)

  it("refuses to remove a folder by the name of a dot, before it removes anything", function()
    directory.shell "mkdir -p a/b"
    for _, name in ipairs { "a/.", "a/b/../" } do
      failsWith("EINVAL", "remove", fs.remove(at(name), { recursive = true }))
    end
    assert.same({ "b" }, await(fs.readdir(at "a")))
  end)

  it("makes a temporary folder", function()
    local path = await(fs.mkdtemp(at "work-"))
    assert.same({ at "work-", "directory" }, { path:sub(1, -7), await(fs.stat(path)).type })
  end)

  it("names a failure that libuv has no name for", function()
    local failures = require "microtask.io.backend.failures"
    local message = "Unknown system error -122: Unknown system error -122"
    assert.equal("EDQUOT", failures.fromLuv("write a", message).code)
  end)
end)

describe("fs.walk", function()
  it("goes depth first, in order, follows no link, and bears a folder's removal", function()
    directory.shell "mkdir -p b/c gone/x; touch a b/c/d b.txt; ln -s b link"
    local found = {}
    for path, type in fs.walk(directory.path .. "/") do
      found[#found + 1] = path:sub(#directory.path + 2) .. ":" .. type
      if path == at "gone" then
        await(fs.remove(path, { recursive = true }))
      end
    end
    assert.equal(
      "a:file b:directory b/c:directory b/c/d:file b.txt:file gone:directory link:link",
      table.concat(found, " ")
    )
    assert.equal("ENOENT", raises("walk", fs.walk(at "missing")).code)
  end)

  it("leaves out what `skip` names, with all below it", function()
    directory.shell "mkdir -p .git/objects src; touch .git/objects/a src/a.lua src/a.o"
    local function isUnwanted(path, type)
      return type == "directory" and path:find "%.git$" or path:find "%.o$"
    end
    for _, skip in ipairs { isUnwanted, microtask.async(isUnwanted) } do
      local found = {}
      for path in fs.walk(directory.path, { skip = skip }) do
        found[#found + 1] = path
      end
      assert.same({ at "src", at "src/a.lua" }, found)
    end
  end)

  it("gives a folder that cannot be read to `onError`, and goes on", function()
    directory.shell "mkdir a b; touch b/c"
    local log, note = support.journal()
    for path in fs.walk(directory.path, { onError = note }) do
      note(path)
      if path == at "a" then
        directory.shell "rmdir a; touch a"
      end
    end
    assert.same({ at "a", "ENOTDIR", at "b", at "b/c" }, { log[1], log[2].code, log[3], log[4] })
    support.contains(log[2], at "a")
    assert.is_nil(fs.walk(at "missing", { onError = note })())
    assert.equal("ENOENT", log[5].code)
  end)

  it("lists a folder that takes several reads", function()
    directory.shell "seq -w 2500 | xargs touch"
    local names = await(fs.readdir(directory.path))
    assert.same({ 2500, "0001", "2500" }, { #names, names[1], names[2500] })
  end)
end)

describe("fs.watch", function()
  local function nextPath(watcher)
    return await(watcher:next()).value.path
  end

  it("gives each changed entry of a folder, once while it is unread", function()
    local watcher <close> = fs.watch(directory.path)
    directory.shell "for i in 1 2 3; do echo >>a; echo >>b; done"
    helpers.fileRoundTrips()
    assert.same({ at "a", at "b" }, { nextPath(watcher), nextPath(watcher) })
    support.cancelAfter(helpers.fileRoundTrips, nextPath, watcher)
    directory.write("c", "")
    for change in microtask.each(watcher) do
      assert.equal(at "c", change.path)
      watcher:close()
    end
    assert.is_true(await(watcher:next()).done)
  end)

  it("gives no change to a next that has lost a race, until the program returns", function()
    local watcher <close> = fs.watch(directory.path)
    local abandoned = support.abandon(watcher:next())
    directory.shell "echo >a; echo >b"
    helpers.fileRoundTrips()
    assert.same({ at "a", at "b" }, { nextPath(watcher), await(abandoned).value.path })
  end)

  it("goes on watching a file that an editor has replaced", function()
    local watcher <close> = fs.watch(directory.write("a", ""))
    for _ = 1, 2 do
      directory.shell "echo new >a.tmp; mv a.tmp a"
      assert.equal(at "a", nextPath(watcher))
    end
    assert.equal("ENOENT", raises("watch " .. at "b", fs.watch, at "b").code)
  end)

  it("gives its own path when the system has dropped changes #large", function()
    local watcher <close> = fs.watch(directory.path)
    directory.shell "seq 9000 | xargs touch"
    repeat
    until nextPath(watcher) == directory.path
  end)

  it("ends with its folder, but not when that is only changed", function()
    directory.shell "mkdir a"
    local watcher <close> = fs.watch(at "a")
    directory.shell "chmod 700 a; touch a/b"
    assert.same({ at "a", at "a/b" }, { nextPath(watcher), nextPath(watcher) })
    directory.shell "mv a c"
    assert.equal(at "a", nextPath(watcher))
    assert.is_true(await(watcher:next()).done)
  end)

  it("is closed by the collector, but not while a `next` waits", function()
    local dropped = setmetatable({ fs.watch(directory.path) }, { __mode = "v" })
    local change = dropped[1]:next()
    support.kilobytes()
    directory.write("a", "")
    assert.equal(at "a", await(change).value.path)
    support.kilobytes()
    assert.is_nil(dropped[1])
  end)

  it("ends with its scope", function()
    local watcher
    support.reasonOf(microtask.timeout(1, function()
      watcher = fs.watch(directory.path)
      await(support.never())
    end))
    assert.is_true(await(watcher:next()).done)
  end)
end)
