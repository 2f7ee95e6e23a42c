-- The process exits cleanly from each state, by each route. Under the sanitizers, a report fails
-- it.
local helpers = require "spec.support.io"
local microtask = require "microtask"
local net = require "microtask.net"
local process = require "microtask.process"
local support = require "spec.support.init"

local await = microtask.await

local PRELUDE = [[
  local microtask = require "microtask"
  local fetch, fs = require "microtask.fetch", require "microtask.fs"
  local net, process = require "microtask.net", require "microtask.process"
  local await, port = microtask.await, math.tointeger(...)
  local function ready() print "ready" io.stdout:flush() end
  local function forever(fn) microtask.spawn(function() while true do fn() end end) end
]]

local STATES = {
  ["a fetch"] = "fetch('http://127.0.0.1:' .. port) "
    .. "repeat await(microtask.sleep(1)) until io.open 'accepted'",
  ["a look-up"] = "forever(function() await(net.lookup 'localhost') end)",
  ["a child"] = "print(process.spawn { 'sleep', '60' }.pid)",
  ["a blocked write"] = "await(net.connect { port = port }):write(('x'):rep(1 << 24))",
  ["a lingering socket"] = "local s = await(net.connect { port = port }) "
    .. "await(s:write(('x'):rep(1 << 20))) s:close()",
  ["a watcher"] = "fs.watch('.'):next()",
  ["a listing"] = "forever(function() await(fs.readdir '/usr/bin') end)",
  ["a read of its input"] = "process.stdin:read()",
}

local WAIT = "ready() await(microtask.sleep(math.huge))"
local ROUTES = {
  ["the script's end"] = { runner = support.lua, ending = "ready()", status = 0 },
  ["an error"] = { runner = support.command, ending = "ready() error 'expected'", status = 1 },
  ["closing the state"] = {
    runner = support.command,
    ending = "ready() os.exit(5, true)",
    status = 5,
  },
  ["process.exit"] = { runner = support.command, ending = "ready() process.exit(6)", status = 6 },
  SIGHUP = { runner = support.command, ending = WAIT, status = 129 },
  SIGINT = { runner = support.command, ending = WAIT, status = 130 },
  SIGTERM = { runner = support.command, ending = WAIT, status = 143 },
  ["a closed output"] = {
    runner = support.command,
    ending = "while true do ready() await(microtask.nextTurn()) end",
    status = 141,
  },
}

--- Gives the line before "ready", if there is one.
local function waitUntilReady(child)
  local first = await(child.stdout:readLine())
  return first ~= "ready" and await(child.stdout:readLine()) and first
end

for state, beginning in pairs(STATES) do
  describe("a script with " .. state, function()
    for route, way in pairs(ROUTES) do
      it(
        "exits cleanly by " .. route .. (route == "the script's end" and "" or " #large"),
        function()
          local directory <close> = support.directory()
          directory.write("s.lua", PRELUDE .. beginning .. " " .. way.ending)
          local released, release = microtask.Promise.withResolvers()
          local _ <close> = support.defer(function()
            release()
          end)
          local silent <close> = net.listen({ port = 0 }, function()
            directory.write("accepted", "")
            await(released)
          end)
          local line = ("exec %s s.lua %d"):format(way.runner, silent.port)
          local child <close> = process.spawn({ "sh", "-c", line }, { cwd = directory.path })
          local pid = waitUntilReady(child)
          if route:find "^SIG" then
            child:kill(route)
          elseif way.status == 141 then
            child.stdout:close()
          end
          local stderr = await(child.stderr:readAll())
          assert.equal(way.status, await(child:wait()).code, stderr)
          assert(stderr == "" or way.status <= 1 and not stderr:find "Sanitizer", stderr)
          helpers.eventually(function()
            return not (pid and helpers.isRunning(pid))
          end)
        end
      )
    end
  end)
end

describe("a finalizer that uses I/O as the state closes", function()
  local CALLS = [[
    local function try(fn, ...) print((pcall(fn, ...))) end
    local function use()
      try(require("microtask.fs").appendFile, "log", "x")
      try(require("microtask.net").connect, { port = port })
      try(require("microtask.net").listen, { port = 0 }, print)
      try(require("microtask.process").spawn, { "true" })
      try(require "microtask.fetch", "http://127.0.0.1:" .. port)
      try(stream.write, stream, "x")
    end
  ]]
  local LOAD = [[
    require "microtask.fs" require "microtask.process" require "microtask.fetch"
    local function stall() await(Promise.new(print)) end
    port = require("microtask.net").listen({ port = 0 }, stall).port
    stream = await(require("microtask.net").connect { port = port })
  ]]
  local KEEP = " kept = setmetatable({}, { __gc = use }) "

  it("gets errors if it is older than luv", function()
    local result = support.script(CALLS .. KEEP .. LOAD)
    assert.equal(0, result.status, result.stderr)
    support.contains(result.stdout, ("false\n"):rep(5))
  end)

  it("does not crash if it is newer, or if it is the first to load the modules", function()
    for _, source in ipairs { CALLS .. LOAD .. KEEP, CALLS .. KEEP } do
      -- Lua never finalizes what is made as the state closes, so a leak here is no fault.
      local result = support.script(source)
      assert(result.status == 0 or result.stderr:find "ERROR: LeakSanitizer", result.stderr)
    end
  end)
end)

describe("a state that closes during a slow look-up", function()
  local PRELOAD = "ASAN_OPTIONS=verify_asan_link_order=0 LD_PRELOAD=%s/spec/host/libslow_lookup.so"

  for name, call in pairs {
    fetch = [[require "microtask.fetch", "http://slow.invalid/", { proxy = "" }]],
    connect = [[require("microtask.net").connect, { host = "slow.invalid", port = 1 }]],
  } do
    it("leaves no thread of a cancelled " .. name .. " to crash", function()
      local source = [[local microtask = require "microtask"
        print(select(2, pcall(microtask.await, microtask.timeout(20, %s))).name)]]
      local result = support.shell(
        (PRELOAD .. " %s -e %s"):format(
          os.getenv "MICROTASK_BUILD",
          support.lua,
          support.quote(source:format(call))
        )
      )
      assert.same({ stdout = "TimeoutError\n", stderr = "", status = 0 }, result)
    end)
  end
end)
