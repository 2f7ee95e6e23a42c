-- The executable, and what it builds, in a root that holds nothing of ours but that one file.
local certificates = require "spec.support.certificates"()
local fetch = require "microtask.fetch"
local http = require "microtask.http"
local microtask = require "microtask"
local process = require "microtask.process"
local support = require "spec.support.init"

local await, command, contains = microtask.await, support.command, support.contains

--- A folder with glibc, and the libraries that these files need. It has no /proc, /dev or /etc.
local function newRoot(...)
  local root = support.directory()
  for _, file in ipairs { support.executable, ... } do
    for library in support.shell("ldd " .. file).stdout:gmatch "(/%S+) %(" do
      assert.equal(0, root.shell("cp --parents " .. library .. " .").status)
    end
  end
  root.enter = ("env -i %%s unshare --map-root-user --root=%s "):format(root.path)
  function root.run(line, variables)
    return root.shell(root.enter:format(variables or "") .. line)
  end
  return root
end

describe("the executable #executable", function()
  it("takes only glibc from the system, and exports only Lua's API", function()
    local needs = support.shell("readelf -d " .. command).stdout
    for library in needs:gmatch "NEEDED%)[^[]*%[([^.]*)" do
      assert(library == "libc" or library == "libm" or library:find "^ld%-", library)
    end
    local exports = support.lines("nm -D --defined-only " .. command .. " | grep ' T '")
    assert.is_true(#exports > 150)
    for _, line in ipairs(exports) do
      assert(line:find " T lua", line)
    end
  end)

  it("leads to the line of a stack overflow, whenever the collector runs", function()
    local source = "local kept = {} for i = 1, %d do kept[i] = {} end "
      .. "local function f() return 1 + f() end print(select(2, pcall(f)))"
    for count = 0, 7000, 700 do
      local result = support.shell(("%s -e '%s'"):format(command, source:format(count)))
      contains(result.stdout, ":1: stack overflow")
    end
  end)

  it("prints the licences of all that it holds", function()
    local text = support.shell(command .. " --licenses").stdout
    local names = "microtask Lua lua-luv libuv1 lua-lpeg libssl libcurl libidn2 llhttp"
    for name in names:gmatch "%S+" do
      assert(
        text:match("==== " .. name:gsub("%-", "%%-") .. "[^\n]*\n\n(.-)\n==== "):find "opyright"
      )
    end
  end)

  it("runs LUA_INIT, and finds modules on LUA_PATH, as the rock's command does", function()
    local directory <close> = support.directory()
    directory.write("x/found.lua", "return 2")
    local line = "env -i LUA_INIT=a=1 LUA_PATH='x/?.lua' %s -e 'print(a, (require \"found\"))'"
    assert.equal("1\t2\n", directory.shell(line:format(command)).stdout)
  end)
end)

describe("in a root of its own #executable", function()
  it("the example service answers, and drains at SIGTERM", function()
    local root <close> = newRoot(package.searchpath("_openssl", package.cpath))
    local line = "%s build examples/service/main.alua --assets public -o %s/s"
    assert.equal(0, support.shell(line:format(command, root.path)).status)
    local child <close> =
      process.spawn { "sh", "-c", "exec " .. root.enter:format "PORT=0 TMPDIR=/" .. "/s" }
    local url = "http://127.0.0.1:" .. await(child.stdout:readLine()):match '"port":(%d+)'
    contains(await(await(fetch(url)):text()), "<h1>Shared files</h1>")
    child:kill "SIGTERM"
    contains(await(child.stdout:readAll()), '"status":200')
    assert.same({ "", 0 }, { await(child.stderr:readAll()), await(child:wait()).code })
  end)

  it("a program has its worker, its C module and its assets", function()
    local root <close> = newRoot(package.searchpath("luasql.sqlite3", package.cpath))
    local project <close> = support.directory()
    project.write("main.lua", [[print(await(require("microtask.worker").spawn("db"):call "ask"))]])
    project.write("queries/sum.sql", "select 40 + 2")
    project.write(
      "db.lua",
      [[return { ask = function()
        local connection = require("luasql.sqlite3").sqlite3():connect ":memory:"
        return connection:execute(require "microtask.assets" "queries"["sum.sql"]):fetch()
      end }]]
    )
    local line = "%s build main.lua --assets queries -o %s/app"
    contains(project.shell(line:format(command, root.path)).stderr, "needs libsqlite3.so")
    contains(root.run("/app").stderr, "it needs /proc or a writable TMPDIR")
    root.shell "mkdir scratch"
    assert.same({ stdout = "42\n", stderr = "", status = 0 }, root.run("/app", "TMPDIR=/scratch"))
    assert.equal("", root.shell("ls -A scratch").stdout)
  end)

  it("a script in the root folder shares that with its workers", function()
    local root <close> = newRoot()
    root.write("a.lua", [[print(await(require("microtask.worker").spawn("b"):call "ask"))]])
    root.write(
      "b.alua",
      [[return { ask = function() return require "microtask.assets" "c".d end }]]
    )
    root.write("c/d", "found")
    root.shell(("cp %s microtask"):format(command))
    assert.same(
      { stdout = "found\n", stderr = "", status = 0 },
      root.run "--wd=/c /microtask /a.lua"
    )
  end)

  it("the executable builds a program", function()
    local root <close> = newRoot()
    root.write("a.alua", "print(await 1)")
    root.shell(("cp %s microtask"):format(command))
    assert.equal("", root.run("/microtask build a.alua -o a").stderr)
    assert.equal("1\n", root.run("/a").stdout)
  end)

  for _, place in ipairs {
    "etc/ssl/certs/ca-certificates.crt",
    "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "etc/pki/tls/certs/ca-bundle.crt",
    "etc/ssl/ca-bundle.pem",
    "etc/ssl/cert.pem",
  } do
    it(
      "the authorities are found in /" .. place .. ", unless SSL_CERT_FILE names others",
      function()
        local root <close> = newRoot()
        local server <close> = http.serve({ port = 0, tls = certificates.server() }, function()
          return "trusted"
        end)
        local source = [[local response = await require "microtask.fetch" "https://127.0.0.1:%d/"
        print(await response:text())]]
        root.write("get.alua", source:format(server.port))
        root.shell(("cp %s microtask"):format(command))
        local function get(variables)
          local line = root.enter:format(variables) .. "/microtask get.alua 2>&1"
          return await(process.run({ "sh", "-c", line .. " || true" })).stdout
        end
        contains(get "", "CERT")
        root.write(place, support.readFile(certificates.caFile))
        assert.equal("trusted\n", get "")
        contains(get "SSL_CERT_FILE=/none", "CERT")
        root.shell(("mv %s mine.pem"):format(place))
        assert.equal("trusted\n", get "SSL_CERT_FILE=/mine.pem")
      end
    )
  end
end)
