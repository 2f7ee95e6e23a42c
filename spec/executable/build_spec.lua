-- `microtask build`, and the programs that it writes. `scripts/test --executable` runs these.
local support = require "spec.support.init"

local command, contains, quote = support.command, support.contains, support.quote

local function newProject(files)
  local directory = support.directory()
  for name, text in pairs(files) do
    directory.write(name, text)
  end
  function directory.build(arguments)
    return directory.shell(command .. " build " .. arguments)
  end
  return directory
end

local function succeeds(stdout, result)
  assert.same({ stdout = stdout, stderr = "", status = 0 }, result)
end

local function fails(part, result)
  contains(result.stderr, part)
  support.lacks(result.stderr, "traceback")
  assert.equal(1, result.status)
end

describe("a built program #executable", function()
  it("runs its script as the command would, with every argument", function()
    local project <close> = newProject {
      ["l'été/my app.alua"] = "\239\187\191#!/bin/false\r\nsetTimeout(print, 1, await 7)\r\n"
        .. "print(arg[0], #arg, ...)",
    }
    succeeds("", project.build(quote "l'été/my app.alua" .. " -o app"))
    succeeds("./app\t3\t--help\tbuild\t\n7\n", project.shell "rm -r l* && ./app --help build ''")
  end)

  it("can take a profile, with the names of its functions and with its workers", function()
    local project <close> = newProject {
      ["main.lua"] = [[local running = require("microtask.profile").start()
        local count = async(function() for _ = 1, 2e7 do end end)
        await(count()) await(require("microtask.worker").run(count))
        io.write(running:json())]],
    }
    succeeds("", project.build "main.lua -o app")
    local result = project.shell "rm main.lua && ./app"
    contains(result.stdout, '"functionName":"count"')
    contains(result.stdout, "(worker pool)")
  end)

  it("holds each module that is named, in turn, for its workers too", function()
    local project <close> = newProject {
      ["src/main.lua"] = [[local worker = require "microtask.worker"
        print(require "a", await(worker.spawn("jobs"):call "ask"), (require("d" .. "ynamic")))]],
      ["src/a/init.lua"] = 'return (require "a.b")',
      ["src/a/b.alua"] = "return await 1",
      ["src/jobs.lua"] = 'return { ask = function() return (require "far") end }',
      ["src/dynamic.lua"] = "return 3",
      ["rocks/far.lua"] = "return 2",
    }
    local line = "LUA_PATH_5_4='rocks/?.lua' %s build src/main.lua --module dynamic -o app"
    succeeds("", project.shell(line:format(command)))
    succeeds("1\t2\t3\n", project.shell "rm -r src rocks && ./app")
  end)

  it("searches what it holds when the command would search the disk", function()
    local project <close> = newProject {
      ["main.lua"] = [[
        package.preload.a = function() return "preloaded" end
        table.insert(package.searchers, 2, function(name) return name == "b" and type or nil end)
        print(await(require("microtask.worker").run(function() return (require "a") end)))
        print(require "b", require "c.d")]],
      ["a.lua"] = "",
      ["b.lua"] = "",
      ["c/d.lua"] = "return select(2, ...)",
    }
    succeeds("", project.build "main.lua -o app")
    succeeds("preloaded\nstring\tc/d.lua\tc/d.lua\n", project.shell "./app")
  end)

  it("reads no module from the disk, and ignores Lua's variables", function()
    local project <close> = newProject {
      ["main.lua"] = [[
        local function try()
          require("microtask.syntax").install()
          package.path, package.cpath = "./?.lua", "./?.so"
          for name in ("plain keywords lfs"):gmatch "%a+" do assert(not pcall(require, name)) end
          return select(2, pcall(require, ("plain"):lower())):match "microtask build as %S+"
        end
        print(package.path, try(), await(require("microtask.worker").run(try)))]],
      ["plain.lua"] = "",
      ["keywords.alua"] = "",
    }
    succeeds("", project.build "main.lua -o app")
    local line = "cp %s . && LUA_INIT=error LUA_INIT_5_4=error LUA_PATH_5_4='./?.lua' ./app"
    succeeds(
      ("\tmicrotask build as --module"):rep(2) .. "\n",
      project.shell(line:format(package.searchpath("lfs", package.cpath)))
    )
  end)

  it("names the source's files and lines in a traceback, and shows them in a trace", function()
    local project <close> = newProject {
      ["src/main.lua"] = [[local recording = require("microtask.trace").start()
        pcall(await, require "lib.task"()) recording:stop() recording:save "t.html"
        await(require "lib.task"())]],
      ["src/lib/task.alua"] = 'return async function()\n await sleep(1)\n error "boom"\nend',
    }
    succeeds("", project.build "src/main.lua -o app")
    local result = project.shell "rm -r src && ./app"
    assert.equal(1, result.status)
    contains(result.stderr, "microtask: lib/task.alua:3: boom")
    contains(result.stderr, "\tmain.lua:3: in main chunk")
    support.lacks(result.stderr, "embedded")
    contains(support.readFile(project.path .. "/t.html"), "await sleep(1)")
  end)

  it("has the assets that it was given, by the names that the command would take", function()
    local project <close> = newProject {
      ["src/main.lua"] = [[local assets = require "microtask.assets"
        print(assets("web/public")["css/a.css"], assets("./web/public/css/")["a.css"],
          next(assets "web/public/empty"), assets("../data").b, (pcall(assets, "none")))]],
      ["src/web/public/css/a.css"] = "\0a",
      ["data/b"] = "b",
    }
    local expected = "\0a\t\0a\tnil\tb\tfalse\n"
    succeeds(
      expected,
      project.shell("mkdir src/web/public/empty && " .. command .. " src/main.lua")
    )
    succeeds("", project.build "src/main.lua --assets src/web/public/ --assets data -o app")
    succeeds(expected, project.shell "rm -r src data && ./app")
  end)

  it("is built with a warning if it reads assets, and was given none", function()
    local project <close> = newProject { ["a.lua"] = [[require "microtask.assets" "public"]] }
    contains(project.build("a.lua -o app").stderr, "no --assets was given")
  end)

  it("gives neither a part of a folder, nor another folder of the same name", function()
    local project <close> = newProject {
      ["src/main.lua"] = [[local assets = require "microtask.assets"
        print(assets("../data/css").a, assets("css").a, (pcall(assets, ".")))]],
      ["src/css/a"] = "inside",
      ["data/css/a"] = "outside",
    }
    succeeds("", project.build "src/main.lua --assets css --assets data -o app")
    succeeds("outside\tinside\tfalse\n", project.shell "./app")
  end)

  it("is the same, byte for byte, wherever and by whichever command it is built", function()
    local files = { ["a.alua"] = 'require "b" require "lfs"', ["b.lua"] = "", ["c/1"] = "1" }
    files["c/2"] = "2"
    local one <close> = newProject(files)
    local other <close> = newProject(files)
    succeeds("", one.build "a.alua --assets c -o app")
    local line = "lua5.4 bin/microtask build @/a.alua --assets @/c -o @/app --runtime "
    succeeds("", support.shell(line:gsub("@", other.path) .. command))
    succeeds("", one.shell(("cmp app %s/app"):format(other.path)))
  end)

  it("says so if it has been cut short, and survives strip", function()
    local project <close> = newProject { ["a.lua"] = "print 'whole'" }
    succeeds("", project.build "a.lua -o app")
    for _, bytes in ipairs { 1, 100, 4096, 20000, 500000 } do
      local result = project.shell(("cp app cut && truncate -s -%d cut && ./cut"):format(bytes))
      fails("./cut: this file has been cut short", result)
    end
    succeeds("whole\n", project.shell "strip app && ./app")
  end)

  it("loads several C modules, one of which holds others", function()
    local project <close> = newProject {
      ["a.lua"] = [[print(require("lfs").mkdir ~= nil, require("ssl").newcontext ~= nil,
        require("socket").gettime() > 0, type(require "microtask.luasocket"))]],
    }
    local built = project.build "a.lua -o app"
    assert.equal(0, built.status)
    contains(built.stderr, "module 'ssl.core' needs libssl.so")
    support.lacks(built.stderr, "libc.so")
    succeeds("true\ttrue\ttrue\ttable\n", project.shell "TMPDIR=/nowhere ./app")
  end)
end)

describe("microtask build #executable", function()
  local FILES = {
    ["a.lua"] = 'require "b"',
    ["b.lua"] = "",
    ["c/file"] = "data",
    ["bad.lua"] = "\n\nlocal = 1",
    ["keyword.lua"] = "\nlocal x = await f()",
    ["uses_bad.lua"] = 'require "worse"',
    ["worse.alua"] = "\n\n\nawait 1 +",
    ["uses_fake.lua"] = 'require "fake"',
    ["fake.so"] = "no library",
    ["old"] = "an earlier build",
    ["d/c/file"] = "other data",
    ["d/e/a.lua"] = "",
    ["d/a.lua"] = "",
  }
  local LIST = "find . -type f | sort | xargs cksum"

  for arguments, problem in pairs {
    ["bad.lua -o old"] = "bad.lua:3:",
    ["keyword.lua -o old"] = "keyword.lua:2:",
    ["uses_bad.lua -o app"] = "worse.alua:4:",
    ["uses_fake.lua -o app"] = "fake.so is no C module",
    ["none.lua -o app"] = "none.lua: no such file",
    ["a.lua -o app --module none"] = "module 'none' was not found",
    ["a.lua -o app --assets none"] = "none: no such file",
    ["d/e/a.lua -o app --assets c --assets d/c"] = "would both be the assets 'c/'",
    ["d/a.lua -o app --assets c"] = "--assets c may be",
    ["a.lua -o ./b.lua"] = "b.lua is one of the inputs",
    ["a.lua -o c/file --assets c"] = "c/file is one of the inputs",
    ["a.lua -o c"] = "is no plain file",
    ["a.lua -o none/app"] = "cannot write none/app: no such file",
  } do
    it("changes nothing, and says why, for " .. arguments, function()
      local project <close> = newProject(FILES)
      local before = project.shell(LIST)
      fails(problem, project.build(arguments))
      assert.same(before, project.shell(LIST))
    end)
  end

  it("leaves no part of a file that it could not finish", function()
    local project <close> = newProject(FILES)
    local before = project.shell(LIST)
    local line = ("ulimit -f 100; %s build a.lua -o old"):format(command)
    fails("cannot write old: file too large", project.shell(line))
    assert.same(before, project.shell(LIST))
  end)

  it("overwrites neither its script nor its runtime, and builds on no built program", function()
    local project <close> = newProject(FILES)
    contains(project.build("a.lua -o a.lua").stderr, "would be overwritten")
    fails("one of the inputs", project.shell(("cp %s m && ./m build a.lua -o m"):format(command)))
    succeeds("", project.shell "./m build a.lua -o app")
    fails("app is a built program", project.build "a.lua -o again --runtime app")
  end)

  it("lists the modules that it could not find, once each", function()
    local source = 'pcall(require, "x") pcall(require, "x") require "string" require "luv" print(1)'
    local project <close> = newProject { ["a.lua"] = source }
    local notes = "microtask: module 'x' was not found; a.lua names it\n"
    assert.same({ stdout = "", stderr = notes, status = 0 }, project.build "a.lua -o app")
    succeeds("1\n", project.shell "./app")
  end)
end)
