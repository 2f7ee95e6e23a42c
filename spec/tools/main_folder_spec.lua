-- What a script finds beside itself: modules, and assets.
local support = require "spec.support.init"

local contains, quote = support.contains, support.quote

-- Neither of the signs could stand in `package.path`.
local FOLDER = "mes scripts; été?"

--- Writes the files into FOLDER, and runs a command line in the folder above it.
local function run(line, files)
  local directory <close> = support.directory()
  for name, text in pairs(files) do
    directory.write(FOLDER .. "/" .. name, text)
  end
  return directory.shell(line:gsub("%u+", { COMMAND = support.command, APP = quote(FOLDER) }))
end

local function output(line, files)
  local result = run(line, files)
  assert.same({ 0, "" }, { result.status, result.stderr })
  return result.stdout
end

describe("a script's own folder #unix", function()
  local MODULES = {
    ["main.lua"] = 'print(require "a", require "b", require "c.d", (require "e"))',
    ["a.lua"] = "return 1",
    ["b/init.lua"] = "return 2",
    ["c/d.alua"] = "return await 3",
    ["e/init.alua"] = "return 4",
  }

  it("is searched for modules, from wherever the script is run", function()
    assert.equal("1\t2\t3\t4\n", output("COMMAND APP/main.lua", MODULES))
  end)

  it("is that of the file, and not of a link to it", function()
    assert.equal("1\t2\t3\t4\n", output("ln -s APP/main.lua link && COMMAND link", MODULES))
  end)

  it("is found for a script with a backslash in its name", function()
    local files = { ["x\\y.lua"] = 'print((require "a"))', ["a.lua"] = "return 1" }
    assert.equal("1\n", output("COMMAND APP/x?y.lua", files))
  end)

  it("is searched after every other place, C modules' too", function()
    local files = { ["main.lua"] = 'print(type(require "lfs"))', ["lfs.lua"] = "return 1" }
    assert.equal("table\n", output("COMMAND APP/main.lua", files))
  end)

  it("may hold a C module", function()
    local line = ("cp %s APP/lfs.so && COMMAND APP/main.lua"):format(
      package.searchpath("lfs", package.cpath)
    )
    local main = [[require "microtask" package.cpath = "" print(type(require("lfs").dir))]]
    assert.equal("function\n", output(line, { ["main.lua"] = main }))
  end)

  it("is searched by workers and their workers, also after a change of folder", function()
    local files = {
      ["main.lua"] = [[require("lfs").chdir "/"
        print(await(require("microtask.worker").spawn("outer"):call "ask"))]],
      ["outer.lua"] = [[return { ask = function()
        return await(require("microtask.worker").run(function() return (require "inner") end))
      end }]],
      ["inner.lua"] = "return 'found'",
    }
    assert.equal("found\n", output("COMMAND APP/main.lua", files))
  end)

  it("is named when a module is missing, as is the line of one that is broken", function()
    local files = { ["main.lua"] = "require(...)", ["bad.lua"] = "\nreturn +" }
    contains(run("COMMAND APP/main.lua none", files).stderr, FOLDER .. "/'")
    contains(run("COMMAND APP/main.lua bad", files).stderr, "bad.lua:2:")
  end)
end)

describe("assets #unix", function()
  local LIST = [[
    local function list(name)
      local lines = {}
      for path, bytes in pairs(require "microtask.assets"(name)) do
        lines[#lines + 1] = path .. "=" .. bytes
      end
      table.sort(lines)
      return table.concat(lines, " ")
    end ]]
  local FILES = {
    ["main.lua"] = LIST .. "print(list(...))",
    ["in_worker.lua"] = ("local function work() %s return list 'public/css' end "):format(LIST)
      .. "print(await(require('microtask.worker').run(work)))",
    ["public/index.html"] = "<p>\r\n",
    ["public/.well-known/é a"] = "",
    ["public/css/site.css"] = "\0\255",
  }
  local ALL = ".well-known/é a= css/site.css=\0\255 index.html=<p>\r\n\n"

  it("are the files below a folder beside the main script, byte for byte", function()
    assert.equal(ALL, output("COMMAND APP/main.lua public", FILES))
    assert.equal(ALL, output(support.lua .. " APP/main.lua ./public/", FILES))
    assert.equal("site.css=\0\255\n", output("COMMAND APP/in_worker.lua", FILES))
  end)

  it("are in the current folder if there is no script", function()
    local line = "cd APP && COMMAND -e " .. quote(FILES["main.lua"]) .. " public"
    assert.equal(ALL, output(line, FILES))
  end)

  it("are in the current folder under busted", function()
    local spec = 'it("reads", function() assert(require "microtask.assets" "public".a) end)'
    local directory <close> = support.directory()
    directory.write("public/a", "")
    directory.write("a_spec.lua", spec)
    local line = "%s %s/spec/support/busted.lua --helper=microtask.busted -o TAP a_spec.lua"
    assert.matches("^ok 1 ", directory.shell(line:format(support.lua, support.root)).stdout)
  end)

  it("follow links, and leave out what is no file", function()
    local line = "mkdir APP/x && cd APP/x && ln -s ../public/css && ln -s nowhere .#lock"
      .. " && mkfifo pipe && COMMAND ../main.lua x"
    assert.equal("css/site.css=\0\255\n", output(line, FILES))
  end)

  it("raise an IOError for a folder that is missing, is a file, or holds itself", function()
    local line = "ln -s .. APP/public/css/up && COMMAND APP/main.lua "
    for name, code in pairs { none = "ENOENT", ["main.lua"] = "ENOTDIR", public = "ELOOP" } do
      local result = run(line .. name, FILES)
      assert.equal(1, result.status)
      contains(result.stderr, "IOError: read ")
      contains(result.stderr, code)
      contains(result.stderr, "main.lua:8:")
    end
  end)
end)
