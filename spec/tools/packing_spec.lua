-- The parts of `microtask build` that need no executable. spec/executable/ has the rest.
local archive = require "microtask.packing.archive"
local scan = require "microtask.packing.scan"
local support = require "spec.support.init"

describe("the modules that some code names", function()
  local function named(code)
    assert(load(code))
    return table.concat(scan(code), " ")
  end

  it("are those of each literal require", function()
    local code = [==[
      require "a" require'b.c' require ( -- why
        [[d]] ) local ok = pcall(require, "\101") local f = require("f").g
      local import = require import "g" local m = require(name) m "no"
      local found = pcall(require, name) print(found, "no")
    ]==]
    assert.equal("a b.c d e f g", named(code))
  end)

  it("are those of an xpcall, whatever its handler", function()
    local code = [[
      xpcall(require, debug.traceback, "a") xpcall(worker.spawn, wrap(f, "no"), "b")
      xpcall(require, function(e) for _, v in f() do if v then return e, "no" end end end, "c")
      local ok, found = xpcall(require, print, "microtask.worker") found.spawn "d"
      print(xpcall(require, print), "no") xpcall(require, print, name)
    ]]
    assert.equal("a b c microtask.worker d", named(code))
  end)

  it("are never in a comment or a string, or computed", function()
    local code = [==[
      -- require "a"
      --[[ require "b" ]] print 'require "c"' print [[require "d"]]
      require("e" .. x) require(name) required "f" local t = { "require", "g" } x = 0x1p-2 // 1e+3
    ]==]
    assert.equal("", named(code))
  end)

  it("are those of worker.spawn under any name, and of no other spawn", function()
    local code = [[
      worker.spawn "a"
      local threads = require("microtask.worker") threads.spawn("b")
      require("microtask.worker").spawn "c"
      local spawn = threads.spawn spawn "d" pcall(worker.spawn, "e")
      local w = worker.spawn(name) w "no" game.spawn "orc" threads.run "no"
    ]]
    assert.equal("a microtask.worker b microtask.worker c d e", named(code))
  end)

  it("are those of worker.cluster", function()
    local code = [[
      worker.cluster("a", { size = 2 }, "no") local cluster = worker.cluster cluster "b"
      local running = worker.cluster "c" running:call "no" stars.cluster "no"
    ]]
    assert.equal("a b c", named(code))
  end)

  it("are those of a worker.spawn that is a constant, or comes from a pcall", function()
    local code = [[
      local threads <const> = require "microtask.worker" threads.spawn "a"
      local start <const> = threads.spawn start "b" print(x > "no")
      local ok, found = pcall(require, "microtask.worker") found.spawn "c"
      list[1] = worker.spawn print(list[2], "no")
    ]]
    assert.equal("microtask.worker a b microtask.worker c", named(code))
  end)
end)

describe("an archive", function()
  local entries = { [""] = "", a = "same\0", same = "same\0", ["é/b"] = ("\255"):rep(1000) }
  local pieces, size = archive.encode(entries)
  local bytes = table.concat(pieces)

  it("gives back its entries", function()
    assert.equal(size, #bytes)
    assert.same(entries, archive.decode(bytes))
  end)

  it("is refused if it has been cut anywhere", function()
    for length = 0, #bytes - 1 do
      assert.is_nil(archive.decode(bytes:sub(1, length)))
    end
  end)
end)

describe("the rock's command #rock #unix", function()
  local function run(arguments)
    local directory <close> = support.directory()
    directory.write("a.lua", "")
    local result = directory.shell(support.command .. " " .. arguments)
    assert.equal("a.lua\n", directory.shell("ls -A").stdout)
    return result
  end

  it("says how to get the runtime that `build` needs", function()
    local result = run "build a.lua -o a"
    assert.equal(2, result.status)
    support.contains(result.stderr, "--runtime PATH")
    support.contains(result.stderr, "scripts/build-executable")
  end)

  it("refuses an empty path", function()
    for _, options in ipairs { "-o ''", "-o a --assets ''" } do
      local result = run("build a.lua --runtime a.lua " .. options)
      assert.equal(2, result.status)
      support.contains(result.stderr, "a path cannot be empty")
    end
  end)

  it("refuses a runtime that is some other file", function()
    for _, path in ipairs { "/bin/sh", "a.lua" } do
      local result = run("build a.lua -o a --runtime " .. path)
      assert.equal(1, result.status)
      support.contains(result.stderr, path .. " is not microtask's executable")
    end
  end)
end)
