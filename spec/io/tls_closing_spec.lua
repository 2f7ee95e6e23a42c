-- However a TLS stream ends in good order, its peer gets the closing message.
local helpers = require "spec.support.io"
local microtask = require "microtask"
local net = require "microtask.net"
local process = require "microtask.process"
local support = require "spec.support.init"

local await = microtask.await

local certificates = require "spec.support.certificates"()
helpers.forbidLeaks()

local PRELUDE = [[
  local microtask, net = require "microtask", require "microtask.net"
  local await, exit = microtask.await, require("microtask.process").exit
  local port, tls = math.tointeger(arg[1]), { caFile = arg[2] }
  local stream = await(net.connect { port = port, tls = tls })
  local function ready() print "ready" io.stdout:flush() end
]]

--- Runs a script whose peer begins to read once it has printed a line. Gives that read.
local function readFrom(runner, source, prepare)
  local accepted, resolve = microtask.Promise.withResolvers()
  local server = net.listen({ port = 0, tls = certificates.server() }, function(stream)
    resolve(stream)
    await(support.never())
  end)
  local _ <close> = support.defer(function()
    pcall(await, microtask.timeout(0, server.shutdown, server))
  end)
  local script = support.writeFile(certificates.path .. "/script.lua", PRELUDE .. source)
  local line = ("exec %s %s %d %s"):format(runner, script, server.port, certificates.caFile)
  local child <close> = process.spawn { "sh", "-c", line }
  local stream = await(accepted)
  if prepare then
    prepare(stream)
  end
  await(child.stdout:readLine())
  local read = stream:readAll()
  pcall(await, read)
  child.stdin:close()
  assert.equal("", await(child.stderr:readAll()))
  return read
end

local WRITE = "await(stream:write 'all') ready() "
local ENDINGS = {
  ["the script's end"] = { support.lua, "" },
  ["the script's end under the command"] = { support.command, "" },
  ["process.exit"] = { support.command, "exit(3)" },
  ["the command's os.exit"] = { support.command, "os.exit(0)" },
  ["closing the state"] = { support.lua, "os.exit(0, true)" },
  ["a close just before the exit"] = { support.command, "stream:close() exit()" },
  ["the collector"] = { support.lua, "stream = nil collectgarbage() collectgarbage() io.read()" },
}

describe("the peer of a TLS stream reads a clean end", function()
  for name, ending in pairs(ENDINGS) do
    it("after " .. name, function()
      assert.equal("all", await(readFrom(ending[1], WRITE .. ending[2])))
    end)

    it("after " .. name .. ", when the stream was upgraded", function()
      local source = "await(stream:startTls(tls)) " .. WRITE .. ending[2]
      local read = readFrom(ending[1], source, function(stream)
        await(stream:startTls(certificates.server { server = true }))
      end)
      assert.equal("all", await(read))
    end)
  end

  -- No public call can fill a socket to its last byte, so here the socket pretends to be full.
  local CROWD = [[
    local socket, refusals = stream.transport.lower, 0
    local tryWrite = socket.tryWrite
    function socket:tryWrite(data)
      refusals = refusals + 1
      return refusals < 3 and 0 or tryWrite(self, data:sub(1, 10))
    end
    function socket.write() end
  ]]
  for _, ending in ipairs { "", "stream:close()", "stream:close() exit()" } do
    it(("when there is no room for the message at first, after '%s'"):format(ending), function()
      assert.equal("all", await(readFrom(support.command, WRITE .. CROWD .. ending)))
    end)
  end
end)

describe("the peer of a TLS stream reads a cut", function()
  local BEGIN = "stream:write(('x'):rep(1 << 25)):catch(function() end) ready() "

  for _, name in ipairs { "process.exit", "closing the state", "a close just before the exit" } do
    it("when a write is under way at " .. name, function()
      local read = readFrom(ENDINGS[name][1], BEGIN .. ENDINGS[name][2])
      assert.equal("ECONNRESET", support.reasonOf(read).code)
    end)
  end

  it("when the transport is cut", function()
    local read = readFrom(support.lua, WRITE .. "stream.transport:cut()")
    assert.equal("ECONNRESET", support.reasonOf(read).code)
  end)
end)
