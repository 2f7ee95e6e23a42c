-- C modules, which reach the runtime through a table.
local programs = require "spec.support.programs"
local support = require "spec.support.init"

local BUILD = assert(os.getenv "MICROTASK_BUILD", "run scripts/test")

--- Compiles a source of the project against copies of the headers, which `sed` has edited.
local function compile(directory, edit, source, output)
  local script = [[
    cp -r %s/csrc %s/examples/module . && sed -i '%s' csrc/include/*.h &&
    gcc -shared -fPIC -I/usr/include/lua5.4 -Icsrc/include %s -o %s]]
  local result = directory.shell(script:format(support.root, support.root, edit, source, output))
  assert(result.status == 0, result.stderr)
end

describe("a C module", function()
  it("works under lua, under the command and in a host", function()
    local source = support.readFile "examples/module/use.lua"
    for _, runner in ipairs { support.lua, support.command, BUILD .. "/spec/host/run" } do
      programs.assertPrints(runner, "use.lua", source)
    end
  end)

  it("links nothing of ours", function()
    support.lacks(support.shell("nm -Du " .. BUILD .. "/primes.so").stdout, " mt_")
  end)

  it("stays loaded, with the core, while its thread outlives the state #lua54 #rock", function()
    local output = support.output [[
      require("primes").count(1 << 40)
      local libraries = getmetatable(debug.getregistry()._CLIBS)
      local unload = libraries.__gc
      function libraries.__gc(loaded)
        unload(loaded)
        local maps = io.open("/proc/self/maps"):read "a"
        print(maps:find "primes.so" ~= nil, maps:find "microtask/core.so" ~= nil)
      end
    ]]
    assert.equal("true\ttrue\n", output)
  end)

  it("is refused at load if it needs a newer table #slow", function()
    local directory <close> = support.directory()
    compile(directory, "s/MT_API_VERSION [0-9]*$/MT_API_VERSION 99/", "module/primes.c", "new.so")
    local open = assert(package.loadlib(directory.path .. "/new.so", "luaopen_primes"))
    support.raises("needs a newer microtask: version 99", open)
  end)
end)

describe("a second copy of the runtime", function()
  it("shares the state's runtime if it is of the same build", function()
    local directory <close> = support.directory()
    directory.shell(("cp %s/microtask/core.so ."):format(BUILD))
    local open = assert(package.loadlib(directory.path .. "/core.so", "luaopen_microtask_core"))
    assert.equal(require "microtask.core", open())
  end)

  it("is refused at load if it is of another #slow", function()
    local directory <close> = support.directory()
    compile(
      directory,
      's/define MT_VERSION .*/define MT_VERSION "9"/',
      "csrc/microtask.c",
      "other.so"
    )
    local open = assert(package.loadlib(directory.path .. "/other.so", "luaopen_microtask_core"))
    support.raises("already has microtask of another build", open)
  end)
end)
