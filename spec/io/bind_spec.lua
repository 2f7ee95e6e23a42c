-- Listening sockets that outlive their servers.
local helpers = require "spec.support.io"
local microtask = require "microtask"
local net = require "microtask.net"
local process = require "microtask.process"
local support = require "spec.support.init"
local uv = require "luv"

local await = microtask.await

local function listen(bound, greeting)
  return net.listen({ descriptor = bound.descriptor }, function(stream)
    await(stream:write(greeting))
  end)
end

local function connect(where)
  return await(net.connect { port = where.port, path = where.path })
end

local function hear(client)
  local _ <close> = client
  return await(client:readAll())
end

describe("a bound socket", function()
  helpers.forbidLeaks()

  for _, kind in ipairs { "TCP", "Unix" } do
    it("keeps its clients from one server to the next: " .. kind, function()
      local directory <close> = support.directory()
      local path = kind == "Unix" and directory.path .. "/socket" or nil
      local bound <close> = net.bind { path = path, port = not path and 0 or nil }
      local early, first = connect(bound), listen(bound, "first")
      assert.same({ bound.host, bound.port, path }, { first.host, first.port, first.path })
      assert.equal("first", hear(early))
      await(first:shutdown())
      local waiting = connect(bound)
      local second <close> = listen(bound, "second")
      assert.same({ "second", "second" }, { hear(waiting), hear(connect(second)) })
      bound:close()
      assert.same({}, { bound.descriptor, path and (uv.fs_stat(path)) })
    end)
  end

  it("leaves a server its copy when it closes", function()
    local bound = net.bind { port = 0 }
    local server <close> = listen(bound, "still")
    bound:close()
    assert.equal("still", hear(connect(server)))
    server:close()
    helpers.failsWith("ECONNREFUSED", "connect", net.connect { port = server.port })
  end)

  it("keeps its backlog through a shutdown", function()
    local bound <close> = net.bind { port = 0 }
    local waiting = connect(bound)
    await(listen(bound, "old"):shutdown())
    local _ <close> = listen(bound, "new")
    assert.equal("new", hear(waiting))
  end)

  it("has a burst of clients shared among its servers", function()
    local bound <close> = net.bind { port = 0 }
    local clients, counts = {}, { a = 0, b = 0 }
    for index = 1, 41 do
      clients[index] = connect(bound)
    end
    local _ <close> = listen(bound, "a")
    local _ <close> = listen(bound, "b")
    for _, client in ipairs(clients) do
      local name = hear(client)
      counts[name] = counts[name] + 1
    end
    assert.is_true(math.min(counts.a, counts.b) >= 15)
  end)

  it("is not collected while only its number is kept, and keeps no loop alive", function()
    assert.equal(
      "true\n",
      support.output [[
        local net = require "microtask.net"
        local descriptor = net.bind({ port = 0 }).descriptor
        collectgarbage()
        collectgarbage()
        local server <close> = net.listen({ descriptor = descriptor }, print)
        print(server.port > 0)
      ]]
    )
  end)

  it("is a child's descriptor 3, and stays open here", function()
    local bound <close> = net.bind { port = 0 }
    local source = [[
      local microtask, server = require "microtask"
      server = require("microtask.net").listen({ descriptor = 3 }, function(stream)
        server:close()
        stream:write "child"
      end)
      microtask.run()
    ]]
    for _ = 1, 2 do
      local client = connect(bound)
      local child <close> = process.spawn(
        { support.lua, "-e", source },
        { descriptors = { bound.descriptor }, stdin = "ignore", stderr = "inherit" }
      )
      assert.equal("child", hear(client))
      assert.is_true(await(child:wait()).ok)
    end
  end)

  it("is refused for an address that is in use", function()
    local bound <close> = net.bind { port = 0 }
    assert.equal("EADDRINUSE", select(2, pcall(net.bind, { port = bound.port })).code)
  end)
end)

describe("a descriptor", function()
  helpers.forbidLeaks()

  local function codeFor(descriptor)
    return select(2, pcall(net.listen, { descriptor = descriptor }, print)).code
  end

  it("must be that of a listening socket", function()
    local near, _, _ <close> = helpers.pair()
    local file = assert(uv.fs_open("/dev/null", "r", 0))
    assert.same({ "ENOTSOCK", "EINVAL" }, { codeFor(file), codeFor(near.transport:lend()) })
    uv.fs_close(file)
    assert.equal("EBADF", codeFor(file))
    local _, failure = pcall(process.spawn, { "true" }, { descriptors = { file } })
    assert.equal("EBADF", failure.code)
  end)

  it("says what to do about a bound socket that is given whole, or has closed", function()
    local bound = net.bind { port = 0 }
    local options = { descriptor = bound.descriptor }
    support.raises("pass its .descriptor", net.listen, { descriptor = bound }, print)
    bound:close()
    support.raises("keep that open until every server has started", net.listen, options, print)
  end)

  it("takes the place of an address", function()
    support.raises("its own address", net.listen, { descriptor = 3, port = 0 }, print)
    support.raises("not a descriptor", net.listen, { descriptor = 3, reusePort = true }, print)
    for _, bad in ipairs { -1, 1.5, "3", 2 ^ 31 } do
      support.raises("'descriptor' must be", net.listen, { descriptor = bad }, print)
      support.raises("list of descriptors", process.spawn, { "true" }, { descriptors = { bad } })
    end
  end)
end)
