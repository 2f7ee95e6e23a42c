-- `fetch` and names, with a resolver that does as each spec needs: see spec/host/fake_resolver.c.
local support = require "spec.support.init"

local RESOLVER = os.getenv "MICROTASK_BUILD" .. "/spec/host/libfake_resolver.so"
-- A look-up that hangs takes a minute, so a script that waits for one is ended, and fails.
local PRELOAD = ("ASAN_OPTIONS=verify_asan_link_order=0 LD_PRELOAD=%s timeout 40 "):format(RESOLVER)

local PRELUDE = [[
  local net, uv = require "microtask.net", require "luv"
  local requests = 0
  local function serve(host, port)
    return net.listen({ host = host, port = port or 0 }, function(stream)
      if await(stream:readUntil "\r\n\r\n") then
        requests = requests + 1
        await(stream:write("HTTP/1.1 200 OK\r\n\r\n" .. host))
      end
    end)
  end
  local function post(host, port)
    local url = ("http://%s:%d"):format(host, port)
    return await(await(require "microtask.fetch"(url, { proxy = "", method = "POST" })):text())
  end
  -- A listener whose backlog is full lets no attempt end.
  local function silence(host, port)
    local socket = uv.new_tcp "inet"
    socket:bind(host, port)
    require("microtask.io.posix").listen(socket:fileno(), 0)
    socket:unref()
    return await(net.connect { host = host, port = port })
  end
  local function abandonLookups(count)
    for index = 1, count do
      pcall(await, microtask.timeout(5, post, "hang" .. index, 1))
    end
  end
]]

local function output(source)
  assert(require("lfs").attributes(RESOLVER), "without it, the system's resolver would be asked")
  return support.output(PRELUDE .. source, PRELOAD)
end

describe("fetch", function()
  it("races past addresses that never answer, and sends its request once", function()
    local text = output [[
      local server <close> = serve "127.0.0.4"
      local spare <close> = serve("127.0.0.5", server.port)
      local first <close> = silence("127.0.0.2", server.port)
      local second <close> = silence("127.0.0.3", server.port)
      local name = "is_127.0.0.2_127.0.0.6_127.0.0.3_127.0.0.4_127.0.0.5"
      post(name, server.port)
      print(requests, require("microtask.io.fetch.client").countTransfers())
    ]]
    assert.equal("1\t0\n", text)
  end)

  it("waits for a slow address when the others refuse, and leaves none when cancelled", function()
    local text = output [[
      local server <close> = serve "127.0.0.1"
      local first <close> = silence("127.0.0.2", server.port)
      local slow = microtask.timeout(700, post, "is_127.0.0.2_127.0.0.3", server.port)
      print(select(2, pcall(await, slow)).name)
      print(select(2, pcall(post, "is_127.0.0.3_127.0.0.4_127.0.0.5", server.port)).code)
      print(require("microtask.io.fetch.client").countTransfers())
    ]]
    assert.equal("TimeoutError\nECONNREFUSED\n0\n", text)
  end)

  it("looks an international name up in its ASCII form", function()
    assert.equal(
      "127.0.0.9\n",
      output [[
      local server <close> = serve "127.0.0.9"
      print(post("BÜCHER.test", server.port))
    ]]
    )
  end)

  it("waits for no look-up that hangs: not for another name, and not as it closes", function()
    local text = output [[
      local server <close> = serve "127.0.0.1"
      abandonLookups(30)
      print(post("is_127.0.0.1", server.port))
      require("microtask.io.fetch.client").disconnect()
    ]]
    assert.equal("127.0.0.1\n", text)
  end)

  it("gives a child no descriptor of a look-up", function()
    local text = output [[
      local function listInherited()
        return await(require("microtask.process").run { "ls", "/proc/self/fd" }).stdout
      end
      local function countThreads()
        local status <close> = assert(io.open "/proc/self/status")
        return tonumber(status:read("a"):match "Threads:%s*(%d+)")
      end
      local before = listInherited()
      abandonLookups(3)
      local threads, scope = countThreads(), microtask.CancelScope.new()
      local waiting = scope:spawn(post, "hang", 1)
      repeat await(microtask.nextTurn()) until countThreads() > threads
      print(listInherited() == before)
      scope:cancel()
      pcall(await, waiting)
    ]]
    assert.equal("true\n", text)
  end)
end)
