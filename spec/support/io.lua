-- What the I/O specs need.
local assert = require "luassert"
local busted = require "busted"
local microtask = require "microtask"
local net = require "microtask.net"
local process = require "microtask.process"
local support = require "spec.support.init"
local uv = require "luv"

local await = microtask.await

local PATIENCE_SECONDS = 30

local helpers = {}

--- Ends a connection with a reset, which no public call does.
function helpers.reset(stream)
  stream.transport:cut()
  stream:close()
end

function helpers.countDescriptors()
  local count = 0
  for _ in require("lfs").dir "/proc/self/fd" do
    count = count + 1
  end
  return count
end

--- Raises the limit on descriptors, for this process and its children, until the result is closed.
--- It gives nil if the system does not allow so many.
function helpers.allowDescriptors(count)
  local pid, before = math.tointeger(uv.os_getpid()), support.lines("ulimit -Sn")[1]
  local function set(limit)
    return support.shell(("prlimit --pid %d --nofile=%s:"):format(pid, limit)).status == 0
  end
  return set(count) and support.defer(function()
    set(before)
  end) or nil
end

local function countHandles()
  local count = 0
  uv.walk(function(handle)
    count = count + (handle:is_closing() and 0 or 1)
  end)
  return count
end

--- The system's letter for what a process is doing, or nil if there is no such process.
local function stateOf(pid)
  local file <close> = io.open("/proc/" .. pid .. "/stat")
  return file and (file:read "a" or ""):match "%) (%a)"
end

--- An orphan stays a zombie where nothing adopts it, as in some containers.
function helpers.isRunning(pid)
  local state = stateOf(pid)
  return state ~= nil and state ~= "Z"
end

--- Turns the loop until a condition holds, for what no event tells of.
function helpers.eventually(condition)
  local deadline = os.time() + PATIENCE_SECONDS
  while not condition() do
    if os.time() > deadline then
      error(("the condition is still false after %d seconds"):format(PATIENCE_SECONDS), 2)
    end
    await(microtask.sleep(1))
  end
end

--- Waits until another process is asleep in a system call, or has ended.
function helpers.waitUntilStill(pid)
  helpers.eventually(function()
    return stateOf(pid) == "S" or not helpers.isRunning(pid)
  end)
end

--- Makes a connection over loopback, and waits for its end. After that the loop has heard of all
--- that this process had sent to itself before, be it bytes, a FIN or a reset.
function helpers.roundTrip()
  local server <close> = net.listen({ port = 0 }, function() end)
  local client <close> = await(net.connect { port = server.port })
  await(client:readAll())
end

--- Makes more requests of the file system, one after another, than any one call needs. So a call
--- that began before has gone as far as it can.
function helpers.fileRoundTrips()
  for _ = 1, 50 do
    await(require("microtask.fs").stat ".")
  end
end

--- Gives two sockets of this process the turns to move 64 MB, at one read of 64 kB for each. So
--- whatever is unsent afterwards has been held back.
function helpers.letBytesFlow()
  support.turns(1000)
end

--- Makes each spec of the file fail if it leaves a handle or a descriptor open.
function helpers.forbidLeaks(tidyUp)
  local before
  local function count()
    return { descriptors = helpers.countDescriptors(), handles = countHandles() }
  end
  local function hasGrown(after)
    return after.descriptors > before.descriptors or after.handles > before.handles
  end
  -- libuv makes a few of its own at first use, and keeps them.
  busted.setup(function()
    await(process.run({ "cat" }, { stdin = "" }))
    net.listen({ port = 0 }, print):close()
    require("microtask.fs").watch("."):close()
  end)
  busted.before_each(function()
    before = count()
  end)
  busted.after_each(function()
    if tidyUp then
      tidyUp()
    end
    -- A closed socket may linger for a moment, and the collector may close what another file left.
    -- The looks are counted and not timed, so that a busy machine gets as many.
    local looksLeft, after = 200, count()
    while hasGrown(after) and looksLeft > 0 do
      await(microtask.sleep(5))
      looksLeft, after = looksLeft - 1, count()
    end
    if hasGrown(after) then
      assert.same(before, after)
    end
  end)
end

--- Two connected streams, which are closed when the third result is.
function helpers.pair(serverTls, clientTls)
  local accepted, resolve = microtask.Promise.withResolvers()
  local released, release = microtask.Promise.withResolvers()
  local server <close> = net.listen({ port = 0, tls = serverTls }, function(stream)
    resolve(stream)
    await(released)
  end)
  local near = await(net.connect { port = server.port, tls = clientTls })
  local far = await(accepted)
  return near, far, support.defer(function()
    near:close()
    far:close()
    release()
  end)
end

--- Closing the result shuts the server down, and cancels the handlers that take long to end.
function helpers.stopping(server)
  return support.defer(function()
    pcall(await, microtask.timeout(50, server.shutdown, server))
  end)
end

function helpers.failsWith(code, part, promise)
  local reason = support.reasonOf(promise)
  assert.same({ "IOError", code }, { reason.name, reason.code }, tostring(reason))
  support.contains(reason.message, part)
end

--- Starts source as a script of its own, with the usual names and the I/O modules defined.
function helpers.startScript(source)
  local prelude = [[local microtask = require "microtask"; local await = microtask.await; ]]
    .. [[local net, process = require "microtask.net", require "microtask.process"; ]]
    .. [[io.stdout:setvbuf "line"; ]]
  return process.spawn { support.lua, "-e", prelude .. source }
end

return helpers
