-- The process exits with its own status and all its output, whatever its workers are doing.
local script = require "spec.support.worker_script"
local support = require "spec.support.init"

local BUILD = assert(os.getenv "MICROTASK_BUILD", "run scripts/test")

local UNFLUSHED = 'io.write "unflushed" '

-- What a worker goes on doing once it has answered.
local WORKS = {
  spins = "setImmediate(function() while true do local _ = {} end end)",
  ["waits in os.execute"] = [[
    setImmediate(os.execute, "exec >&- 2>&-; while [ -e fifo ]; do sleep 0.05; done")]],
  ["has a thread of libuv's pool stuck in a FIFO"] = [[
    require("luv").fs_open("fifo", "r", 0, print)
    await(require("microtask.fs").stat ".")]],
  ["is stuck in a FIFO in a finalizer"] = [[
    kept = setmetatable({}, { __gc = function() io.open "fifo" end })]],
  ["is stuck in a write, whose stream the exit cannot flush"] = [[
    kept = setmetatable({}, { __gc = function()
      local file = io.open("fifo", "r+")
      while true do file:write "more" end
    end })]],
  ["uses OpenSSL in a finalizer that never ends"] = [[
    local ssl = require "ssl"
    kept = setmetatable({}, { __gc = function()
      while true do ssl.newcontext { mode = "client", protocol = "any" } end
    end })]],
  ["keeps the pool busy"] = [[
    local fs = require "microtask.fs"
    for _ = 1, 8 do spawn(function() while true do await(fs.readdir ".") end end) end]],
}

local ROUTES = {
  ["the script's end"] = { runner = support.lua, ending = "", status = 0 },
  ["os.exit"] = { runner = support.lua, ending = "os.exit(3)", status = 3 },
  ["os.exit that closes"] = { runner = support.command, ending = "os.exit(4, true)", status = 4 },
  ["a host's lua_close"] = { runner = BUILD .. "/spec/host/run", ending = "", status = 0 },
  ["a host's exit"] = { runner = BUILD .. "/spec/host/run", ending = "os.exit(5)", status = 5 },
}

local function run(work, route, rest)
  return script.run(route.runner, work, UNFLUSHED .. route.ending, rest)
end

for doing, work in pairs(WORKS) do
  describe("a process whose worker " .. doing .. " #unix", function()
    for name, route in pairs(ROUTES) do
      it("exits by " .. name .. (name == "os.exit" and "" or " #slow"), function()
        assert.same({ stdout = "unflushed", stderr = "", status = route.status }, run(work, route))
      end)
    end
  end)
end

describe("an exit that meets the full pipe of a stuck worker #unix", function()
  local STUCK = WORKS["is stuck in a write, whose stream the exit cannot flush"]
  local POOL = WORKS["has a thread of libuv's pool stuck in a FIFO"]:gsub('"fifo"', '"other"')
  local ENDING = 'file = io.open("saved", "w") file:write " and saved" os.exit(3)'

  for name, work in pairs {
    ["by itself"] = STUCK,
    ["at its deadline"] = 'os.execute "mkfifo other"' .. POOL .. STUCK,
  } do
    it("still flushes the other files " .. name, function()
      local result = run(work, { runner = support.lua, ending = ENDING }, '; echo " $?"; cat saved')
      assert.same({ stdout = "unflushed 3\n and saved", stderr = "", status = 0 }, result)
    end)
  end
end)

describe("a process with a stuck worker and a slow reader #unix #slow", function()
  it("waits past every deadline to deliver its stdout", function()
    local ending = 'io.write(("x"):rep((1 << 16) + 100)) os.exit(3)'
    local route = { runner = support.lua, ending = ending }
    local result = run(WORKS["is stuck in a FIFO in a finalizer"], route, "| (sleep 3; wc -c)")
    assert.equal(#"unflushed" + (1 << 16) + 100, tonumber(result.stdout))
  end)

  it("does not wait for a turn at stdout while the worker goes on writing", function()
    local work = [[
      kept = setmetatable({}, { __gc = function()
        while true do io.write(("x"):rep(1 << 22)) end
      end })]]
    local reader = 'while [ -n "$(head -c 4096)" ]; do echo; sleep 0.01; done'
    local result = run(work, ROUTES["os.exit"], ("| %s | wc -l"):format(reader))
    assert.is_true(tonumber(result.stdout) < (1 << 22) // 4096, result.stdout)
  end)
end)

describe("a process whose worker is frozen in malloc #unix", function()
  -- With one arena, some of these workers are frozen with the lock that the exit needs.
  it("exits all the same", function()
    local work = [[
      kept = setmetatable({}, { __gc = function()
        while true do local _ = ("x"):rep(5000) end
      end })]]
    local directory <close> = support.directory()
    directory.write("s.lua", script.source(work, UNFLUSHED .. "os.exit(3)"))
    local one = ('(text=$(timeout -s KILL 30 %s s.lua); echo "$text $?")'):format(support.lua)
    local all = "export MALLOC_ARENA_MAX=1; for _ in $(seq 12); do %s & done; wait"
    local expected = { stdout = ("unflushed 3\n"):rep(12), stderr = "", status = 0 }
    assert.same(expected, directory.shell(all:format(one)))
  end)
end)

describe("a library that a worker was the first to load #unix", function()
  it("is still whole while the worker closes at os.exit", function()
    local work = [[
      local function use()
        local context = require("ssl").newcontext { mode = "client", protocol = "any" }
        -- Lua does not finalize what is made as the state closes.
        getmetatable(context).__gc(context)
        return "whole"
      end
      use()
      kept = setmetatable({}, { __gc = function() io.write(" ", use()) end })]]
    local result = run(work, ROUTES["os.exit"])
    assert.same({ stdout = "unflushed whole", stderr = "", status = 3 }, result)
  end)
end)
