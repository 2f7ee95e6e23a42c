-- Writing a whole file: it has the old contents or the new, and all else about it stays.
local fs = require "microtask.fs"
local helpers = require "spec.support.io"
local microtask = require "microtask"
local support = require "spec.support.init"

local await, Promise = microtask.await, microtask.Promise

local LARGE = ("new!"):rep(1 << 18)
local IS_ROOT = support.lines("id -u")[1] == "0"
local CAN_MOUNT = support.shell("unshare -rm mount -t tmpfs none /mnt").status == 0

local PRELUDE = [[
  local microtask, fs, uv = require "microtask", require "microtask.fs", require "luv"
  local await, large = microtask.await, ("new!"):rep(1 << 18)
  local function try(promise)
    local ok, reason = pcall(await, promise)
    print(ok and "ok" or reason.code or reason)
  end
]]
local AS_USER = "if uv.getuid() == 0 then uv.setgid(65534) uv.setuid(65534) end "

local directory

local function at(name)
  return directory.path .. "/" .. name
end

local function read(name)
  return support.readFile(at(name))
end

--- Under coverage, a process that has changed its user says that it cannot write its counts.
local function output(command)
  local result = directory.shell(command)
  assert.equal("", (result.stderr:gsub("profiling:[^\n]*\n", "")))
  return (result.stdout:gsub("%s+", " "):gsub(" $", ""))
end

--- The leak checker cannot work in a process that has changed its user, or that has no /proc.
local function script(source, setUp)
  return ("ASAN_OPTIONS=detect_leaks=0 %s -e %s"):format(
    support.lua,
    support.quote((setUp or "") .. PRELUDE .. source)
  )
end

local function withMounts(command)
  return output("unshare -rm sh -ec " .. support.quote(command))
end

local function itIf(isPossible, reason)
  return isPossible and it or function(name)
    pending(("%s (%s)"):format(name, reason))
  end
end

local itAsRoot = itIf(IS_ROOT, "it needs root")
local itWithMounts = itIf(CAN_MOUNT, "it needs a mount namespace")

--- Cancels a call one turn later each time, until it is too late, and looks at each outcome.
local function cancelAtEachTurn(prepare, inspect, ...)
  local turns = 0
  repeat
    prepare()
    local controller = microtask.AbortController.new()
    local work = microtask.withSignal(controller.signal, ...)
    for _ = 1, turns do
      await(microtask.nextTurn())
    end
    local hadEnded = work:status() ~= "pending"
    controller:abort "stop"
    local ok, reason = pcall(await, work)
    assert(ok or reason == "stop", reason)
    inspect(ok)
    turns = turns + 1 + turns // 8
  until hadEnded
end

helpers.forbidLeaks()

before_each(function()
  directory = support.directory()
end)

after_each(function()
  local _ <close> = directory
end)

describe("a write from a stream", function()
  for name, links in pairs { ["a file"] = "true", ["a file with two names"] = "ln a b" } do
    it("replaces " .. name .. " only once the stream has ended well", function()
      directory.write("a", "old")
      output(links)
      local names = await(fs.readdir(directory.path))
      local near, far, _ <close> = helpers.pair()
      await(far:write "half")
      local late = microtask.timeout(20, fs.writeFile, at "a", near)
      assert.equal("TimeoutError", support.reasonOf(late).name)
      local cut = fs.writeFile(at "a", near)
      near:close()
      assert.equal("ClosedError", support.reasonOf(cut).name)
      assert.same({ "old", names }, { read "a", await(fs.readdir(directory.path)) })
      local source <close> = await(fs.open(directory.write("source", LARGE)))
      await(fs.writeFile(at "a", source, { sync = true }))
      assert.is_true(read "a" == LARGE)
    end)
  end

  it("takes its turn among the other writes, and is read even so", function()
    local source <close> = await(fs.open(directory.write("source", "second")))
    local path = at "a"
    await(
      Promise.all { fs.writeFile(path, "1"), fs.writeFile(path, source), fs.writeFile(path, "3") }
    )
    assert.same({ "3", "" }, { read "a", await(source:readAll()) })
  end)

  it("does not hold up an exit, and then leaves no file", function()
    directory.write(
      "script.lua",
      [[
        local fs, process = require "microtask.fs", require "microtask.process"
        fs.writeFile("a", process.spawn({ "cat" }).stdout)
        await(sleep(20))
        process.exit(0)
      ]]
    )
    assert.equal(
      "script.lua",
      output("timeout -s KILL 50 " .. support.command .. " script.lua && ls -A")
    )
  end)
end)

describe("a write that is cancelled", function()
  local function restore()
    directory.write("a", "old")
  end

  for name, links in pairs { ["a file"] = "", ["a file with two names"] = "ln a b" } do
    it("leaves " .. name .. " old if it rejects, and new if not, and no other file", function()
      directory.write("source", LARGE)
      restore()
      output(links .. "\ntrue")
      local names = await(fs.readdir(directory.path))
      local function inspect(ok)
        assert(read "a" == (ok and LARGE or "old"), "it has other contents")
        assert.same(names, await(fs.readdir(directory.path)))
      end
      cancelAtEachTurn(restore, inspect, fs.writeFile, at "a", LARGE)
      cancelAtEachTurn(restore, inspect, fs.copyFile, at "source", at "a")
    end)
  end

  it("leaves no file where there was none", function()
    cancelAtEachTurn(function()
      os.remove(at "a")
    end, function(ok)
      assert.same({ ok and "a" or nil }, await(fs.readdir(directory.path)))
    end, fs.writeFile, at "a", LARGE)
  end)

  it("appends all or nothing", function()
    cancelAtEachTurn(restore, function(ok)
      assert(read "a" == "old" .. (ok and LARGE or ""), "it has other contents")
    end, fs.appendFile, at "a", LARGE)
  end)

  it("does not wait for a source that never ends", function()
    output "echo old >a; ln a b; mkfifo fifo"
    support.cancelAfter(helpers.fileRoundTrips, fs.copyFile, at "fifo", at "a")
    assert.equal("old\n", read "a")
  end)
end)

describe("a write that finds no room", function()
  local SOURCE = [[
    try(fs.writeFile("a", large)) try(fs.copyFile("../source", "a"))
    try(fs.appendFile("a", large)) try(fs.writeFile("linked", large))
    try(fs.writeFile("new", large))
  ]]
  local SET_UP = "cd disk; echo old >a; echo old >linked; ln linked other; "
  local LOOK = "; cat a linked; ls -A"

  before_each(function()
    directory.write("source", LARGE)
    output "mkdir disk"
  end)

  it("changes nothing under a limit on the size of files", function()
    assert.equal(
      ("EFBIG "):rep(5) .. "old old a linked other",
      output(SET_UP .. "trap '' XFSZ; ulimit -f 1000; " .. script(SOURCE) .. LOOK)
    )
  end)

  itWithMounts("changes nothing on a full disk", function()
    assert.equal(
      ("ENOSPC "):rep(5) .. "old old a linked other",
      withMounts("mount -t tmpfs -o size=300k none disk; " .. SET_UP .. script(SOURCE) .. LOOK)
    )
  end)

  it("fails alone, and not the calls beside it", function()
    local source = [[
      for _, call in ipairs { fs.appendFile, fs.writeFile } do
        local calls = { call("a", "one"), call("a", "two"), call("a", large) }
        await(microtask.Promise.allSettled(calls))
        for _, promise in ipairs(calls) do try(promise) end
        print(await(fs.readFile "a"))
      end
    ]]
    assert.equal(
      "ok ok EFBIG onetwo ok ok EFBIG two",
      output("trap '' XFSZ; ulimit -f 1000; " .. script(source))
    )
  end)
end)

describe("a process that is killed as it copies", function()
  it("leaves the old contents", function()
    output "echo old >a; mkfifo fifo"
    local source = [[
      fs.copyFile("fifo", "a")
      await(await(fs.open("fifo", "w")):write(large))
      uv.kill(uv.os_getpid(), "sigkill")
    ]]
    assert.equal(137, directory.shell(script(source)).status)
    assert.equal("old\n", read "a")
    if ("ext2/ext3 xfs btrfs tmpfs"):find(output "stat -fc %T .", 1, true) then
      assert.equal("a fifo", output "ls -A")
    end
  end)
end)

describe("a file that is replaced", function()
  it("keeps its mode, whatever `mode` says, and a reader keeps the old contents", function()
    for _, mode in ipairs { "600", "666", "4755" } do
      output("echo old >a; chmod " .. mode .. " a")
      local reader <close> = assert(io.open(at "a"))
      await(fs.writeFile(at "a", "new", { mode = "640", sync = true }))
      assert.same({ mode .. " new", "old\n" }, { output "stat -c %a a; cat a", reader:read "a" })
    end
  end)

  itAsRoot("keeps its owner, also where we could not give it one", function()
    output "chmod 777 .; echo old | tee a b c; chown 1234:5678 a b c; chmod 666 c"
    await(fs.writeFile(at "a", "new "))
    await(fs.copyFile(at "a", at "b"))
    assert.equal("ok", output(script(AS_USER .. 'try(fs.writeFile("c", "new "))')))
    assert.equal(
      ("1234:5678 "):rep(3) .. "new new new a b c",
      output "stat -c %u:%g a b c; cat a b c; ls -A"
    )
  end)

  support.needing("setfacl", it)("keeps its ACL, and inherits none", function()
    if directory.shell("touch a b; setfacl -m u:1234:r a; setfacl -dm u:99:rw .").status ~= 0 then
      pending "the file system has no ACLs"
    end
    local before = output "getfacl a b"
    await(Promise.all { fs.writeFile(at "a", "new"), fs.writeFile(at "b", "new") })
    assert.equal(before, output "getfacl a b")
  end)

  support.needing("setfattr", it)("keeps its extended attributes", function()
    if directory.shell("echo old >a; setfattr -n user.colour -v red a").status ~= 0 then
      pending "the file system has no extended attributes"
    end
    local reader <close> = assert(io.open(at "a"))
    await(fs.writeFile(at "a", "new"))
    assert.equal("rednew", output "getfattr --only-values -n user.colour a; cat a")
    assert.equal("old\n", reader:read "a")
  end)

  it("is found through links, which stay, even if it is not there yet", function()
    output "mkdir x; echo old >x/a; ln -s a x/near; ln -s x/near far; ln -s x/b dangling"
    await(Promise.all { fs.writeFile(at "far", "one "), fs.writeFile(at "dangling", "two ") })
    assert.equal("one two x/near a x/b", output "cat x/a x/b; readlink far x/near dangling")
    output "ln -s loop loop"
    helpers.failsWith("ELOOP", "open " .. at "loop", fs.writeFile(at "loop", ""))
  end)

  it("may have the longest name", function()
    local name = ("n"):rep(255)
    directory.write(name, "old")
    await(fs.writeFile(at(name), "new"))
    assert.equal("new", read(name))
  end)

  it("must be one that we may write, though its folder need not be", function()
    output "chmod 777 ."
    local source = [[
      await(fs.writeFile("a", "old ", { mode = "444" }))
      await(fs.mkdir "x") await(fs.writeFile("x/b", "a longer old text"))
      await(fs.chmod("x", "555"))
      try(fs.writeFile("a", "new")) try(fs.copyFile("x/b", "a"))
      try(fs.writeFile("x/b", "new")) try(fs.writeFile("x/c", "new"))
      await(fs.chmod("x", "755"))
    ]]
    assert.equal("EACCES EACCES ok EACCES", output(script(AS_USER .. source)))
    assert.equal("old new", output "cat a x/b")
  end)

  it("is named in a failure, as its draft is not", function()
    helpers.failsWith("ENOENT", "open " .. at "x/a", fs.writeFile(at "x/a", ""))
    helpers.failsWith("EISDIR", "open " .. directory.path, fs.writeFile(directory.path, ""))
    helpers.failsWith("EISDIR", "open " .. at "x/", fs.writeFile(at "x/", ""))
  end)

  it("is all that a watcher of it, or of its folder, hears of", function()
    local path = directory.write("a", "old")
    local ofFile <close> = fs.watch(path)
    local ofFolder <close> = fs.watch(directory.path)
    for _ = 1, 2 do
      await(fs.writeFile(path, LARGE))
      directory.write("#1", "")
      assert.equal(path, await(ofFile:next()).value.path)
      local seen = {}
      repeat
        seen[await(ofFolder:next()).value.path] = true
      until seen[path] and seen[at "#1"]
      assert.same({ [path] = true, [at "#1"] = true }, seen)
    end
  end)

  if not support.isSanitized then
    itWithMounts("has a draft with a name where none can be without, and removes that", function()
      local source = [[
        try(fs.writeFile("a", "new ")) try(fs.writeFile("b", "first "))
        try(microtask.timeout(20, fs.copyFile, "fifo", "a"))
      ]]
      assert.matches(
        "^ok ok TimeoutError.* new first a b fifo$",
        withMounts(
          "echo old >a; mkfifo fifo; "
            .. script(source, 'assert(os.execute "mount -t tmpfs none /proc") ')
            .. "; cat a b; ls -A"
        )
      )
    end)
  end
end)

describe("a file that a rename would change", function()
  it("is written in place if it has several names", function()
    output "echo a longer old text >a; ln a b"
    await(fs.writeFile(at "a", "new", { sync = true }))
    assert.equal("new", read "b")
    await(fs.copyFile(at "a", at "b"))
    assert.equal("new", read "b")
    await(fs.copyFile("/proc/version", at "a"))
    assert.equal(support.readFile "/proc/version", read "b")
  end)

  it("is written in place through a link of /proc", function()
    local before = output "touch out; stat -c %i out"
    for _, path in ipairs { "/dev/stdout", "/dev/fd/1" } do
      output(script(("await(fs.writeFile(%q, %q))"):format(path, path)) .. " >out")
      assert.equal(before .. " " .. path, output "stat -c %i out; cat out")
    end
  end)

  itWithMounts("is written in place if it is a mount point", function()
    output "echo a longer old text >real; touch a"
    local source = 'try(fs.writeFile("a", "new "))'
    assert.equal("ok", withMounts("mount --bind real a; " .. script(source)))
    assert.equal("new a real", output "cat real a; ls -A")
  end)

  it("gets every write if it is a pipe", function()
    local source = 'for n = 1, 3 do fs.writeFile("/dev/stdout", n .. " ") end microtask.run()'
    assert.equal("1 2 3", output(script(source) .. " | cat"))
  end)
end)

describe("calls that write one path at once", function()
  it("take effect in the order that they were made", function()
    directory.write("source", "copied")
    local calls = { fs.writeFile(at "a", LARGE), fs.copyFile(at "source", at "a") }
    calls[3] = fs.writeFile(at "a", LARGE)
    calls[4] = fs.writeFile(at "a", "0")
    for digit = 1, 9 do
      calls[#calls + 1] = fs.appendFile(at "a", tostring(digit))
    end
    await(Promise.all(calls))
    assert.equal("0123456789", read "a")
  end)

  it("are done together, so that they do not pile up #heavy", function()
    for _, call in ipairs { fs.writeFile, fs.appendFile } do
      local calls, turns = {}, {}
      for index = 1, 2000 do
        calls[index] = call(at "a", "x"):andThen(function()
          turns[microtask.loopStats().turns] = true
        end)
      end
      await(Promise.all(calls))
      assert.is_nil(next(turns, (next(turns))))
    end
    assert.equal(2001, #read "a")
  end)

  it("leave out one that is cancelled, unless it is fulfilled", function()
    local first
    cancelAtEachTurn(function()
      first = fs.writeFile(at "a", "first")
    end, function(ok)
      await(first)
      assert.equal(ok and "second" or "first", read "a")
    end, fs.writeFile, at "a", "second")
  end)

  for name, links in pairs { ["a file"] = "", ["a file with two names"] = "ln a b" } do
    it("go on when the realm of one is closed, which leaves " .. name .. " whole", function()
      local old = LARGE:upper() .. "longer"
      directory.write("source", LARGE)
      output("touch a\n" .. links)
      local write, copy = { fs.writeFile, at "a", LARGE }, { fs.copyFile, at "source", at "a" }
      for _, call in ipairs { write, copy } do
        local turns = 0
        repeat
          directory.write("a", old)
          local realm = microtask.Realm.new()
          local written = realm:call(table.unpack(call))
          written:catch(type)
          local appended = fs.appendFile(at "a", "!")
          for _ = 1, turns do
            await(microtask.nextTurn())
          end
          local hadEnded = written:status() ~= "pending"
          realm:close()
          await(appended)
          assert(read "a" == old .. "!" or read "a" == LARGE .. "!", "it has other contents")
          turns = turns + 1 + turns // 8
        until hadEnded
      end
    end)
  end

  it("are not held up by a realm whose jobs do not run, and stop when it is closed", function()
    output "mkfifo fifo"
    local realm = microtask.Realm.new { queue = microtask.Queue.new { policy = "explicit" } }
    realm:call(fs.writeFile, at "a", "first")
    await(fs.appendFile(at "a", "!"))
    realm:call(fs.copyFile, at "fifo", at "a")
    helpers.fileRoundTrips()
    realm:close()
    await(fs.appendFile(at "a", "?"))
    assert.equal("first!?", read "a")
  end)

  it("do not mix their bytes through two names", function()
    output "touch a; ln a b"
    local other = ("more"):rep(1 << 18)
    await(Promise.all { fs.writeFile(at "a", LARGE), fs.writeFile(at "b", other .. other) })
    assert(read "a" == LARGE or read "a" == other .. other, "it has other contents")
  end)
end)

describe("`process.exit`", function()
  local function exitAfter(source)
    directory.write(
      "s.lua",
      'local fs, microtask = require "microtask.fs", require "microtask" '
        .. source
        .. ' require("microtask.process").exit(3)'
    )
    local result = directory.shell("timeout 60 " .. support.command .. " s.lua")
    assert.same({ 3, "" }, { result.status, result.stderr })
  end

  it("finishes the whole-file writes that nobody has awaited, in their order", function()
    directory.write("source", LARGE)
    exitAfter [[
      fs.writeFile("a", "one") fs.appendFile("a", "two") fs.appendFile("a", "three")
      fs.copyFile("source", "b") fs.appendFile("b", "!")
      spawn(function()
        pcall(await, microtask.sleep(1e9))
        fs.writeFile("c", "last")
      end)
    ]]
    assert.same({ "onetwothree", "last" }, { read "a", read "c" })
    assert(read "b" == LARGE .. "!", "it has other contents")
  end)

  it("does not wait for a FIFO", function()
    output "mkfifo unread unwritten; echo old >a"
    exitAfter [[
      fs.writeFile("unread", "x") fs.appendFile("unread", "y")
      fs.copyFile("unwritten", "a") fs.appendFile("a", "new")
    ]]
    assert.equal("old\nnew", read "a")
  end)
end)

describe("the option `mode`", function()
  it("is that of what a call creates, whatever the umask, and of nothing else", function()
    local source = [[
      for _, mode in ipairs { "660", "777" } do
        await(fs.writeFile("a", "", { mode = mode }))
        await(fs.appendFile("b", "", { mode = mode, sync = true }))
        await(await(fs.open("link", "w", { mode = mode })):close())
      end
      await(fs.mkdir("d", { mode = "770" }))
      await(fs.mkdir("e/f", { mode = "550", recursive = true }))
      await(fs.writeFile("g", ""))
    ]]
    assert.equal(
      "660 660 660 770 750 550 640",
      output("umask 027; ln -s c link; " .. script(source) .. "; stat -c %a a b c d e e/f g")
    )
  end)
end)
