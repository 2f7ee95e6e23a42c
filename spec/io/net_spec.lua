local helpers = require "spec.support.io"
local microtask = require "microtask"
local net = require "microtask.net"
local support = require "spec.support.init"
local uv = require "luv"

local await, failsWith, raises = microtask.await, helpers.failsWith, support.raises

local function echo(stream)
  for line in stream:lines() do
    await(stream:write(line .. "\n"))
  end
end

local function ask(address, line)
  local stream <close> = await(net.connect(address))
  stream:write(line .. "\n")
  stream:shutdown()
  return await(stream:readAll())
end

helpers.forbidLeaks()

describe("net", function()
  it("serves by name, by number and by path", function()
    local directory <close> = support.directory()
    local tcp <close> = net.listen({ host = "127.0.0.1", port = 0 }, echo)
    local unix <close> = net.listen({ path = directory.path .. "/socket" }, echo)
    assert.equal("a\n", ask({ host = "localhost", port = tcp.port }, "a"))
    assert.equal("b\n", ask({ host = tcp.host, port = tcp.port }, "b"))
    assert.equal("b\n", ask({ host = "0177.0.0.01", port = tcp.port }, "b"))
    assert.equal("c\n", ask({ path = unix.path }, "c"))
    support.contains(table.concat(await(net.lookup "localhost"), " "), "127.0.0.1")
  end)

  it("sends without delay and probes a silent peer, at both ends", function()
    local function describeOptions(stream)
      -- Loading LuaSocket ignores SIGPIPE, and the programs of later specs would inherit that.
      local probe = require("microtask.io.posix").callKeepingPipeAction(require, "socket").tcp()
      probe:setfd(stream.transport.socket)
      local text = ("%s %s"):format(probe:getoption "tcp-nodelay", probe:getoption "keepalive")
      probe:setfd(-1)
      return text
    end
    local server <close> = net.listen({ port = 0 }, function(stream)
      stream:write(describeOptions(stream))
    end)
    local stream <close> = await(net.connect { port = server.port })
    assert.equal("true true", describeOptions(stream))
    assert.equal("true true", await(stream:readAll()))
  end)

  it("names the operation and the address in a failure", function()
    local server = net.listen({ port = 0 }, echo)
    local address = "127.0.0.1:" .. server.port
    local reason = raises("listen " .. address, net.listen, { port = server.port }, echo)
    assert.equal("EADDRINUSE", reason.code)
    server:close()
    failsWith("ECONNREFUSED", "connect " .. address, net.connect { port = server.port })
    failsWith("ENOENT", "connect /no/such", net.connect { path = "/no/such" })
    failsWith("ENAMETOOLONG", "connect /xx", net.connect { path = "/" .. ("x"):rep(200) })
    failsWith("EINVAL", "lookup", net.lookup "")
  end)

  it("raises at a bad address", function()
    raises("from 0 to 65535", net.connect, { port = 70000 })
    raises("either a path", net.connect, { path = "a", port = 1 })
    raises("NUL", net.connect, { host = "a\0b", port = 1 })
    raises("NUL", net.listen, { path = "a\0b" }, echo)
    raises("bad argument #2 to 'listen'", net.listen, { port = 0 })
  end)

  it("reports a handler's failure, closes its stream, and goes on", function()
    local suppressed <close> = support.heard "suppressedError"
    local server <close> = net.listen({ port = 0 }, function(stream)
      local line = await(stream:readLine())
      stream:write(line == "fail" and error("boom", 0) or line)
    end)
    assert.equal("", ask({ port = server.port }, "fail"))
    assert.equal("fine", ask({ port = server.port }, "fine"))
    assert.same({ "boom" }, { table.unpack(suppressed) })
  end)

  it("sends all that a handler wrote and did not await #heavy", function()
    local server <close> = net.listen({ port = 0 }, function(stream)
      await(stream:readLine())
      stream:write(("x"):rep(20000000))
    end)
    assert.equal(20000000, #ask({ port = server.port }, ""))
  end)

  it(
    "sends all that a handler wrote, though the client's bytes are unread or late #heavy",
    function()
      local server <close> = net.listen({ port = 0 }, function(stream)
        await(stream:write(("x"):rep(8000000)))
      end)
      local client <close> = await(net.connect { port = server.port })
      local count = 0
      for chunk in
        function()
          return await(client:read())
        end
      do
        count = count + #chunk
        pcall(await, client:write "hello")
      end
      assert.equal(8000000, count)
    end
  )

  it("is not ended by a rejection that a handler leaves unhandled", function()
    local result = support.script [[
      local net = require "microtask.net"
      local server = net.listen({ port = 0 }, function(stream)
        Promise.reject(await(stream:read()))
      end)
      local function visit(text)
        local client <close> = await(net.connect { port = server.port })
        client:write(text)
        await(client:readAll())
      end
      visit "suppressed"
      local remove = microtask.on("unhandledRejection", print)
      visit "heard"
      remove()
      Promise.reject "outside"
      microtask.run()
    ]]
    assert.matches("^heard\t", result.stdout)
    assert.matches("suppressed.*unhandled rejection: outside", result.stderr)
    assert.equal(1, result.status)
  end)

  it("keeps its handlers at close, and stops them when its scope is cancelled", function()
    local controller, server = microtask.AbortController.new(), nil
    local serving = microtask.withSignal(controller.signal, function()
      server = net.listen({ port = 0 }, echo)
      await(support.never())
    end)
    local client <close> = await(net.connect { port = server.port })
    for _, line in ipairs { "before", "after" } do
      client:write(line .. "\n")
      assert.equal(line, await(client:readLine()))
      server:close()
    end
    controller:abort "stop"
    assert.equal("stop", support.reasonOf(serving))
    assert.is_nil(await(client:read()))
  end)

  it("stops accepting, and stops connecting, when cancelled", function()
    local port
    support.reasonOf(microtask.timeout(0, function()
      port = net.listen({ port = 0 }, echo).port
      net.connect { port = port }
      microtask.CancelScope.current():cancel()
      net.listen({ port = 0 }, echo)
      await(support.never())
    end))
    failsWith("ECONNREFUSED", "connect", net.connect { port = port })
  end)

  it("closes a dropped stream, but not one that is being read", function()
    local ended, resolve = microtask.Promise.withResolvers()
    local server <close> = net.listen({ port = 0 }, function(stream)
      support.kilobytes()
      stream:write "hello"
      resolve(await(stream:readAll()))
    end)
    local function readAndDrop()
      return await(net.connect { port = server.port }):read()
    end
    assert.equal("hello", await(readAndDrop()))
    helpers.eventually(function()
      return support.kilobytes() and ended:status() == "fulfilled"
    end)
  end)

  it("holds 10,000 connections at once #large", function()
    local allowed <close> = helpers.allowDescriptors(11000)
    if not allowed then
      return pending "the hard limit on descriptors is under 11,000"
    end
    local server <close> = helpers.startScript [[
      print(net.listen({ port = 0 }, function(stream)
        await(stream:write(await(stream:read())))
        await(stream:read())
      end).port)
      microtask.run()
    ]]
    local port, indices = math.tointeger(await(server.stdout:readLine())), {}
    for index = 1, 10000 do
      indices[index] = index
    end
    local streams = await(microtask.map(indices, function()
      local stream = await(net.connect { port = port })
      stream:write "x"
      return assert(await(stream:read()) == "x") and stream
    end, { concurrency = 200 }))
    assert(helpers.countDescriptors() > 10000)
    for _, stream in ipairs(streams) do
      stream:close()
    end
  end)

  it("rejects when descriptors run out, and the server recovers", function()
    local directory <close> = support.directory()
    directory.write(
      "script.lua",
      [[
      local microtask, net = require "microtask", require "microtask.net"
      local await, held = microtask.await, {}
      microtask.on("suppressedError", function() end)
      local server <close> = net.listen({ port = 0 }, function(stream)
        await(stream:write "hi")
        await(stream:read())
      end)
      local _, reason = pcall(function()
        while true do held[#held + 1] = await(net.connect { port = server.port }) end
      end)
      print(reason.code)
      for _, stream in ipairs(held) do stream:close() end
      print(await(microtask.retry(function()
        local stream <close> = await(net.connect { port = server.port })
        return assert(await(stream:read()))
      end, { attempts = 5 })))
    ]]
    )
    local result = directory.shell(("ulimit -n 60 && %s script.lua"):format(support.lua))
    assert.same({ stdout = "EMFILE\nhi\n", stderr = "", status = 0 }, result)
  end)
end)

describe("a script with sockets", function()
  local CONNECTED = [[
    local net = require "microtask.net"
    local server = net.listen({ port = 0 }, function(stream) await(stream:read()) end)
    local client = await(net.connect { port = server.port })
  ]]

  for name, ending in pairs {
    ["closes one on its last line"] = "client:close() server:close()",
    ["leaves a read pending"] = "client:read():andThen(print)",
    ["leaves a write pending"] = "client:write(('x'):rep(1 << 25)):andThen(print)",
    ["leaves a lookup pending"] = "net.lookup('localhost'):andThen(print)",
    ["leaves a listing pending"] = "require('microtask.fs').readdir('.'):andThen(print)",
  } do
    it("ends cleanly if it " .. name, function()
      local result = support.script(CONNECTED .. ending)
      assert.same({ 0, "" }, { result.status, result.stdout }, result.stderr)
    end)
  end

  local WRITE = [[
    local stream = await(require("microtask.net").connect { port = %d })
    await(stream:write(("x"):rep(1e6)))
    print "written" io.stdout:flush()
  ]]

  for name, way in pairs {
    ["its end"] = { support.lua, "" },
    ["a close and its end"] = { support.lua, "stream:close()" },
    ["a close and the loop's end"] = { support.lua, "stream:close() microtask.run()" },
    ["the command's os.exit"] = { support.command, "os.exit(0)" },
  } do
    it("delivers what it wrote before " .. name .. ", though its peer is slow and talks", function()
      local received, resolve = microtask.Promise.withResolvers()
      local exiting, noteExiting = microtask.Promise.withResolvers()
      local server <close> = net.listen({ port = 0 }, function(stream)
        await(exiting)
        await(stream:write "late")
        resolve(stream:readAll())
        await(received)
      end)
      local source = "local microtask = require 'microtask' local await = microtask.await "
        .. WRITE:format(server.port)
        .. way[2]
      local line = ("exec %s -e %s"):format(way[1], support.quote(source))
      local child <close> = require("microtask.process").spawn { "sh", "-c", line }
      await(child.stdout:readLine())
      -- After its last line, the child either sleeps while it waits for its peer, or is gone.
      helpers.waitUntilStill(child.pid)
      noteExiting()
      assert.equal(1e6, #await(received))
      assert.equal("", await(child.stderr:readAll()))
      assert.is_true(await(child:wait()).ok)
    end)
  end

  it("is stopped by Ctrl-C #rock", function()
    local child <close> = helpers.startScript(CONNECTED .. "print 'ready' microtask.run()")
    await(child.stdout:readLine())
    child:kill "SIGINT"
    support.contains(await(child.stderr:readAll()), "interrupted")
    assert.equal(1, await(child:wait()).code)
  end)
end)

describe("a program's own luv handles", function()
  it("keep the loop alive, and wake it with a job", function()
    local log, note = support.journal()
    local timer, far = uv.new_timer(), microtask.setTimeout(error, 60000)
    timer:start(1, 0, function()
      note(select(2, pcall(await, 1)))
      timer:close()
      microtask.queueMicrotask(function()
        far:cancel()
      end)
    end)
    microtask.run()
    support.contains(log[1], "cannot await inside a luv callback")
  end)

  it("work without the I/O rock", function()
    local output = support.output [[
      local timer = require("luv").new_timer()
      print(await(Promise.new(function(resolve)
        timer:start(1, 0, function() timer:close() resolve "fired" end)
      end)), microtask.step() and microtask.step())
    ]]
    assert.equal("fired\tnil\n", output)
  end)

  it("shorten the time that step gives", function()
    local timer = uv.new_timer()
    timer:start(5000, 0, error)
    microtask.step()
    local ms = microtask.step()
    timer:close()
    -- luv 1.44 crashes if the state ends while a handle of the program's is still closing.
    microtask.step()
    assert(ms > 0 and ms <= 5000, ms)
  end)

  -- In this process, an earlier `fetch` may have left a timer for its idle connections.
  it("leave step with only I/O to wait for", function()
    local output = support.output [[
      local _ <close> = require("microtask.net").listen({ port = 0 }, print)
      print(require("microtask").step() == math.huge)
    ]]
    assert.equal("true\n", output)
  end)
end)
