-- The library's modules load the same from wherever a program keeps them, and in a worker.
local support = require "spec.support.init"

local PUBLIC = {
  "microtask",
  "microtask.coroutine",
  "microtask.fetch",
  "microtask.fs",
  "microtask.http",
  "microtask.json",
  "microtask.lowlevel",
  "microtask.luasocket",
  "microtask.net",
  "microtask.process",
  "microtask.syntax",
  "microtask.testing",
  "microtask.trace",
  "microtask.worker",
}

local texts = {}
for _, path in ipairs(support.lines "find lua -name '*.lua' -not -path '*/types/*'") do
  texts[path:match("^lua/(.*)%.lua$"):gsub("/", ".")] = support.readFile(path)
end

--- Runs a script that has the library's `texts` by name. Returns what it printed.
local function outputOf(source, setUp)
  local directory <close> = support.directory()
  local fields = {}
  for name, text in pairs(texts) do
    fields[#fields + 1] = ("[%q] = %q"):format(name, text)
  end
  directory.write("texts.lua", ("return { %s }"):format(table.concat(fields, ",")))
  directory.write("script.lua", 'local texts = dofile "texts.lua" ' .. source)
  local result = directory.shell(("%stimeout 60 %s script.lua"):format(setUp or "", support.lua))
  assert(result.status == 0 and result.stderr == "", result.stdout .. result.stderr)
  return result.stdout
end

--- Moves the C modules into `package.preload`, as in a program that links them, and ends all
--- searching for files.
local WITHOUT_FILES = [[
  local names = "luv lpeg microtask.core microtask.worker.threads microtask.http.wire "
    .. "microtask.io.curl microtask.io.openssl microtask.io.posix microtask.io.codec "
    .. "microtask.io.fields microtask.http.nghttp2 microtask.http.encoder"
  for name in names:gmatch "%S+" do
    package.preload[name] = package.searchers[3](name)
  end
  package.path, package.cpath = "", ""
  package.searchers = { package.searchers[1] }
]]

local BUNDLE = [[
  local parts = {}
  for name, text in pairs(texts) do
    parts[#parts + 1] = ("package.preload[%q] = function(...) %s end"):format(name, text)
  end
  parts[#parts + 1] = 'return function() error "no" end'
  local bundle = table.concat(parts, "\n")
]]

local WAYS = {
  ["in package.preload"] = [[
    for name, text in pairs(texts) do package.preload[name] = load(text, "=" .. name:reverse()) end
  ]],
  ["as stripped bytecode"] = [[
    for name, text in pairs(texts) do
      package.preload[name] = load(string.dump(load(text), true))
    end
  ]],
  ["as functions of one chunk"] = BUNDLE .. 'load(bundle, "=all")()',
  ["as functions of a chunk with no name"] = BUNDLE .. "load(bundle)()",
  ["behind a searcher of the host's"] = [[
    table.insert(package.searchers, function(name) return texts[name] and load(texts[name]) end)
  ]],
}

for way, before in pairs(WAYS) do
  describe("with no files, and its modules " .. way .. ",", function()
    it("the library works, in a worker too, and in that worker's worker #rock", function()
      local source = [[
        local json, fs = require "microtask.json", require "microtask.fs"
        local await = require("microtask").await
        print(await(require("microtask.worker").run(function()
          return await(require("microtask.worker").run(function()
            return json.encode { await(fs.readFile "script.lua"):sub(1, 5) }
          end))
        end)))
        print(type(require("microtask.http").serve))
      ]]
      assert.equal('["local"]\nfunction\n', outputOf(WITHOUT_FILES .. before .. source))
    end)
  end)
end

describe("the loader", function()
  for _, first in ipairs(PUBLIC) do
    it(("marks and keeps each module when %s is required first"):format(first), function()
      local source = [[
        local runs = {}
        for name, text in pairs(texts) do
          local counted = ("count(%q) %s"):format(name, text)
          package.preload[name] = load(counted, "=" .. name)
        end
        function count(name)
          assert(not runs[name], name .. " ran twice")
          runs[name] = true
        end
        local first = require(FIRST)
        local lowlevel = require "microtask.lowlevel"
        for name in pairs(package.loaded) do
          if name:find "^microtask" then package.loaded[name] = nil end
        end
        assert(require(FIRST) == first)
        -- A function with a module's chunk name is no call site if that module has been marked.
        for name in pairs(runs) do
          require(name)
          local site = load("return ((...)())", "=" .. name)(lowlevel.callSite)
          assert(site:find "^script%.lua:", name .. " is not marked")
        end
      ]]
      assert.equal("", outputOf(("local FIRST = %q "):format(first) .. source))
    end)
  end

  it("finds the trace page's files for a preloaded module, or says that it cannot", function()
    local source = WAYS["as stripped bytecode"]
      .. [[
      local recording = require("microtask.trace").start()
      recording:stop()
      print(recording:html():match "^<!%a+ html>" ~= nil)
      package.path = ""
      print(select(2, pcall(recording.html, recording)))
    ]]
    local expected = "the trace page needs the files of microtask/trace/page/ on package.path"
    assert.equal("true\n" .. expected .. "\n", outputOf(source))
  end)

  it("leaves the program's own code in a bundle visible", function()
    local source = [[
      local fail = load(bundle, "=all")()
      local microtask = require "microtask"
      local failed = microtask.retry(fail, { attempts = 1 })
      pcall(microtask.await, failed)
      local last = select(2, bundle:gsub("\n", "")) + 1
      for line in failed:traceback():gmatch "\n\tall:(%d+)" do print(tonumber(line) == last) end
    ]]
    assert.equal("true\n", outputOf(BUNDLE .. source))
  end)

  it("marks a module that a searcher finds after the host has replaced them all", function()
    local source = [[
      local lowlevel = require "microtask.lowlevel"
      package.searchers = { function() return load("return ...", "=late") end }
      print(require "microtask.late", load("return ((...)())", "=late")(lowlevel.callSite))
    ]]
    assert.equal("microtask.late\tscript.lua:3\n", outputOf(source))
  end)

  it("keeps luv's table, whether it was loaded before the library or after", function()
    for _, order in ipairs { '"luv", "microtask"', '"microtask", "luv"' } do
      local source = [[
        for _, name in ipairs { %s } do require(name) end
        local held = setmetatable({ package.loaded.luv }, { __mode = "v" })
        package.loaded.luv = nil
        collectgarbage()
        print(package.loaded.luv, held[1] == require "luv")
      ]]
      assert.equal("nil\ttrue\n", outputOf(source:format(order)))
    end
  end)

  it("gives what a module has put in package.loaded, if it returns nothing", function()
    local source = [[
      package.preload["microtask.extra"] = function(name) package.loaded[name] = "stored" end
      print((require "microtask.extra"))
    ]]
    assert.equal("stored\n", support.output(source))
  end)

  it("does not keep a stand-in that a test has put in package.loaded", function()
    local source = [[
      package.loaded["microtask.testing"] = "stand-in"
      print(require "microtask.testing")
      package.loaded["microtask.testing"] = nil
      print(type(require "microtask.testing"))
    ]]
    assert.equal("stand-in\ntable\n", support.output(source))
  end)

  it("leaves the host's own metatable on package.loaded, and the library works", function()
    local source = [[
      local own = {}
      setmetatable(package.loaded, own)
      local sum = require("microtask.worker").run(function() return 1 + 1 end)
      print(require("microtask").await(sum), getmetatable(package.loaded) == own)
    ]]
    assert.equal("2\ttrue\n", outputOf(source))
  end)

  it("gives a realm the host's copy of a module", function()
    local source = [[
      local realm = microtask.Realm.new { path = "./?.lua" }
      local json = realm:eval "return (require 'microtask.json')"
      realm:close()
      package.loaded["microtask.json"] = nil
      print(json == require "microtask.json")
    ]]
    assert.equal("true\n", support.output(source))
  end)

  it("names a missing rock, but passes on any other failure #rock", function()
    local source = [[
      for name, text in pairs(texts) do package.preload[name] = load(text) end
      package.preload["microtask.io.json"], package.preload["microtask.http.public"] = nil, nil
      package.preload["microtask.io.fs"] = load 'error("it is broken", 0)'
      for _, name in ipairs { "json", "http", "fs" } do
        print((select(2, pcall(require, "microtask." .. name))))
      end
    ]]
    assert.equal(
      "microtask.json needs the microtask-io rock: install it with LuaRocks\n"
        .. "microtask.http needs the microtask-http rock: install it with LuaRocks\n"
        .. "it is broken\n",
      outputOf(WITHOUT_FILES .. source)
    )
  end)
end)

describe("a worker", function()
  local START = [[
    local await, worker = require("microtask").await, require "microtask.worker"
    local function try(name)
      local thread <close> = worker.spawn(name)
      local ok, result = pcall(await, thread:call "answer")
      print(ok, result)
    end
  ]]

  it("finds the program's Lua modules in its maker's package.preload", function()
    local source = [[
      function package.preload.number() return 42 end
      function package.preload.job()
        return { answer = function() return (require "number") end }
      end
      try "job"
    ]]
    assert.equal("true\t42\n", outputOf(START .. source))
  end)

  it("says why it has no copy of a loader with upvalues, or of a host's in C", function()
    local source = [[
      local state = {}
      function package.preload.closure() return state end
      package.preload.native = os.clock
      try "closure"
      try "native"
    ]]
    local _, count = outputOf(START .. source):gsub("it has upvalues, or is written in C", "")
    assert.equal(2, count)
  end)

  it("has the library's modules after its maker has changed the search paths", function()
    local source = [[
      function package.preload.job() return { answer = function() return 42 end } end
      await(worker.spawn("job"):close())
      package.path, package.cpath = "", ""
      try "job"
    ]]
    assert.equal("true\t42\n", outputOf(START .. source))
  end)
end)

describe("a module that cannot be opened for lack of descriptors", function()
  local EXHAUST = [[
    local function requireWithNoneFree(name)
      local files = {}
      repeat
        local file = io.open "/dev/null"
        files[#files + 1] = file
      until not file
      local _, message = pcall(require, name)
      for _, file in ipairs(files) do file:close() end
      return message
    end
  ]]

  it("is not said to be missing, if it is the library's #rock", function()
    local source = [[
      require "microtask.fs"
      print(requireWithNoneFree "microtask.json")
    ]]
    assert.equal(
      "cannot load module 'microtask.json': too many open files\n",
      outputOf(EXHAUST .. source, "ulimit -n 64; ")
    )
  end)

  it("is not said to be missing in a worker", function()
    local source = [[
      local message = require("microtask.worker").run(requireWithNoneFree, "texts")
      print(require("microtask").await(message))
    ]]
    assert.equal(
      "cannot load module 'texts': too many open files\n",
      outputOf(EXHAUST .. source, "ulimit -n 64; ")
    )
  end)
end)
