-- Names, with a resolver that does as each spec needs: see spec/host/fake_resolver.c.
local support = require "spec.support.init"

local RESOLVER = os.getenv "MICROTASK_BUILD" .. "/spec/host/libfake_resolver.so"
-- A look-up that hangs takes a minute, so a script that waits for one is ended, and fails.
local PRELOAD = ("ASAN_OPTIONS=verify_asan_link_order=0 LD_PRELOAD=%s timeout 40 "):format(RESOLVER)

local PRELUDE = [[
  local net, uv = require "microtask.net", require "luv"
  local function count(folder)
    return #await(require("microtask.fs").readdir("/proc/self/" .. folder))
  end
  -- A listener whose backlog is full lets no attempt end.
  local function silence(host, port)
    local socket = uv.new_tcp "inet"
    socket:bind(host, port)
    require("microtask.io.posix").listen(socket:fileno(), 0)
    socket:unref()
    return await(net.connect { host = host, port = port })
  end
]]

local function output(source)
  return support.output(PRELUDE .. source, PRELOAD)
end

describe("a look-up", function()
  it(
    "does not wait behind others that hang, and they hold up neither files nor the exit",
    function()
      local text = output [[
      for index = 1, 20 do
        pcall(await, microtask.timeout(1, net.lookup, "hang" .. index))
      end
      print(table.concat(await(net.lookup "is_127.0.0.1_::1_127.0.0.1"), " "), count "fd" > 0)
    ]]
      assert.equal("127.0.0.1 ::1\ttrue\n", text)
    end
  )

  it("takes one thread for a name however often it is asked, and 128 for all names", function()
    local text = output [[
      local function abandon(name)
        pcall(await, microtask.timeout(0, net.lookup, name))
      end
      local before = count "task"
      for _ = 1, 50 do abandon "hang" end
      print(count "task" - before)
      for index = 1, 200 do abandon("hang" .. index) end
      print(count "task" - before)
    ]]
    assert.equal("1\n128\n", text)
  end)

  it("answers each of more names at once than there are threads", function()
    local text = output [[
      local asked = {}
      for index = 1, 600 do asked[index] = net.lookup("is_127.0.0." .. index % 200) end
      local right = 0
      for index, found in ipairs(await(Promise.all(asked))) do
        right = right + (table.remove(found) == "127.0.0." .. index % 200 and 1 or 0)
      end
      print(right)
    ]]
    assert.equal("600\n", text)
  end)

  it("asks for an international name in its ASCII form, and says when none exists", function()
    local text = output [[
      print(await(net.lookup "bücher.test")[1], select(2, pcall(await, net.lookup "other")).code)
    ]]
    assert.equal("127.0.0.9\tENOTFOUND\n", text)
  end)

  it("says that descriptors are lacking, and not that the name is", function()
    local source = [[
      local net, files = require "microtask.net", {}
      for file in function() return (io.open "/dev/null") end do files[#files + 1] = file end
      print(select(2, pcall(net.listen, { host = "localhost", port = 0 }, print)).code)
      for _ = 1, 2 do
        print(select(2, pcall(await, net.lookup "localhost")).code)
        table.remove(files):close()
      end
      for _, file in ipairs(files) do file:close() end
      print(#await(net.lookup "localhost") > 0)
    ]]
    assert.equal("EMFILE\nEMFILE\nEMFILE\ntrue\n", support.output(source, "ulimit -n 64; "))
  end)
end)

describe("connecting to a name", function()
  it("gives a WebSocket's server the ASCII form of an international one", function()
    local text = output [[
      local http = require "microtask.http"
      local server <close> = http.serve({ host = "127.0.0.9", port = 0 }, function(request)
        print(request.headers.host:match "[^:]*")
        return http.websocket(type)
      end)
      await(await(http.connectWebSocket("ws://bücher.test:" .. server.port)):close())
      await(server:shutdown())
    ]]
    assert.equal("xn--bcher-kva.test\n", text)
  end)

  it("races its addresses, and leaves nothing of the attempts that lose", function()
    local text = output [[
      local server <close> = net.listen({ host = "127.0.0.4", port = 0 }, function() end)
      local _ <close> = silence("127.0.0.2", server.port)
      local before = count "fd"
      local host = "is_127.0.0.2_127.0.0.3_127.0.0.4"
      local stream = await(net.connect { host = host, port = server.port })
      print(stream.remoteAddress.host)
      await(stream:readAll())
      stream:close()
      print(count "fd" - before, #microtask.inspect())
    ]]
    assert.equal("127.0.0.4\n0\t1\n", text)
  end)

  it("gives a failure of the system if all fail, and the reason if it is cancelled", function()
    local text = output [[
      local free <close> = net.listen({ port = 0 }, print)
      local address = { host = "is_127.0.0.2_127.0.0.3", port = free.port }
      print(select(2, pcall(await, net.connect(address))).code, #microtask.inspect())
      local _ <close> = silence("127.0.0.2", free.port)
      print(select(2, pcall(await, microtask.timeout(400, net.connect, address))).name)
    ]]
    assert.equal("ECONNREFUSED\t1\nTimeoutError\n", text)
  end)
end)
