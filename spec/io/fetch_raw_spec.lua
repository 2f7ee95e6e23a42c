-- `fetch` against servers that write their own bytes, to do what no good one would.
local fetch = require "microtask.fetch"
local helpers = require "spec.support.io"
local microtask = require "microtask"
local net = require "microtask.net"
local process = require "microtask.process"
local support = require "spec.support.init"

local await, failsWith = microtask.await, helpers.failsWith

helpers.forbidLeaks(function()
  require("microtask.io.fetch.client").disconnect()
end)

--- `respond(head, stream)` gives the reply, and true to keep the connection.
local function serve(respond)
  local heads, scope, ended = {}, microtask.CancelScope.new()
  local server = await(scope:spawn(net.listen, { port = 0 }, function(stream)
    pcall(function()
      repeat
        local head = await(stream:readUntil "\r\n\r\n")
        heads[#heads + 1] = head
        local reply, isKept = respond(assert(head), stream)
        await(stream:write(reply))
      until not isKept
    end)
  end))
  return "http://127.0.0.1:" .. server.port,
    heads,
    support.defer(function()
      scope:cancel()
      scope:finish(microtask.Promise.resolve())
      await(ended)
    end)
end

local function fetchReply(reply, options)
  local url, heads, _ <close> = serve(function()
    return reply
  end)
  return await(fetch(url, options)), heads[1]
end

local function encoded(encoding, bytes)
  return (fetchReply("HTTP/1.1 200 OK\r\nContent-Encoding: " .. encoding .. "\r\n\r\n" .. bytes))
end

--- The bytes that a JavaScript expression gives, with zlib as `z`.
local function pack(expression)
  local source = "const z = require('zlib'); process.stdout.write(" .. expression .. ")"
  return await(process.run { "node", "-e", source }).stdout
end

local OK = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"

describe("fetch, when a kept connection closes without a reply", function()
  for _, case in ipairs {
    { method = "POST", body = "x" },
    { method = "POST" },
    { method = "DELETE" },
    { method = "GET", isRepeated = true },
  } do
    it(
      ("sends a %s %s a body %s"):format(
        case.method,
        case.body and "with" or "without",
        case.isRepeated and "again" or "once"
      ),
      function()
        local count = 0
        local url, _, _ <close> = serve(function()
          count = count + 1
          return count == 2 and "" or OK, count ~= 2
        end)
        await(await(fetch(url)):text())
        local response = fetch(url, { method = case.method, body = case.body })
        if case.isRepeated then
          assert.same({ 200, 3 }, { await(response).status, count })
        else
          failsWith("ECONNRESET", "without a reply", response)
          assert.equal(2, count)
        end
      end
    )
  end
end)

describe("fetch, with a compressed body", function()
  it("decodes each format, and several layers or members", function()
    for encoding, expression in pairs {
      ["X-GZIP"] = "Buffer.concat([z.gzipSync('te'), z.gzipSync('xt'), Buffer.alloc(3)])",
      deflate = "z.deflateRawSync('text')",
      ["deflate, br"] = "z.brotliCompressSync(z.deflateSync('text'))",
    } do
      assert.equal("text", await(encoded(encoding, pack(expression)):text()))
    end
    assert.equal("", await(encoded("gzip", ""):text()))
  end)

  it("rejects one that is cut short or damaged", function()
    for encoding, call in pairs { gzip = "gzipSync", br = "brotliCompressSync" } do
      local bytes = pack("z." .. call .. "(require('crypto').randomBytes(5000).toString('hex'))")
      failsWith("ECONNRESET", "cut short", encoded(encoding, bytes:sub(1, #bytes // 2)):text())
    end
    failsWith("EPROTO", "cannot be decompressed", encoded("gzip", "plain text"):text())
  end)

  it("gives the bytes of an unknown coding, and asks for a range without one", function()
    assert.equal("é", await(encoded("UTF-8", "é"):text()))
    support.contains(
      select(2, fetchReply(OK, { headers = { Range = "bytes=0-1" } })),
      "accept-encoding: identity"
    )
  end)

  it("inflates 100 MB only as fast as it is read #large", function()
    local body <close> =
      encoded("gzip, gzip", pack "z.gzipSync(z.gzipSync(Buffer.alloc(1e8)))").body
    local before, size = support.kilobytes(), #await(body:read())
    await(microtask.sleep(20))
    assert(support.kilobytes() - before < 2000)
    for chunk in
      function()
        return await(body:read())
      end
    do
      size = size + #chunk
    end
    assert.equal(1e8, size)
  end)
end)

describe("fetch, with odd headers", function()
  it("rejects a switch of protocols", function()
    local url, _, _ <close> = serve(function()
      return "HTTP/1.1 101 Switching Protocols\r\nUpgrade: x\r\n\r\n", true
    end)
    failsWith("EPROTO", "101", fetch(url))
  end)

  it("reads 40,000 of them, and folded ones #large", function()
    local response <close> =
      fetchReply("HTTP/1.1 200 OK\r\nb: c\r\n\td \r\n" .. ("a:1\r\n"):rep(40000) .. "\r\n")
    assert.same({ 3 * 40000 - 2, "c d" }, { #response.headers.a, response.headers.b })
  end)

  it("follows a location that is given twice, unless told not to or the two differ", function()
    local url, _, _ <close> = serve(function(head)
      local second = head:match "^GET /to/(%a+)"
      return second
          and "HTTP/1.1 302 Found\r\nLocation: /a\r\nLocation: /" .. second .. "\r\n\r\nmoved"
        or OK
    end)
    assert.equal(url .. "/a", await(fetch(url .. "/to/a")).url)
    failsWith("EPROTO", "differ", fetch(url .. "/to/b"))
    local manual = await(fetch(url .. "/to/a", { redirect = "manual" }))
    assert.same({ 302, false, "moved" }, { manual.status, manual.redirected, await(manual:text()) })
  end)
end)

describe("fetch, with a streamed body", function()
  it("ends with a refusal, though its source is idle", function()
    local refusal = "HTTP/1.1 401 No\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nno\r\n0\r\n\r\n"
    local url, _, _ <close> = serve(function()
      return refusal, true
    end)
    local response = await(fetch(url, { method = "POST", body = microtask.Channel.new() }))
    assert.equal("no", await(response:text()))
  end)

  it("sends the stated length, or rejects before the server has it all", function()
    local bodies = {}
    local url, _, _ <close> = serve(function(_, stream)
      bodies[#bodies + 1] = await(stream:read(4))
      return OK
    end)
    local function put(...)
      local channel = microtask.Channel.new(9)
      for _, chunk in ipairs { ... } do
        channel:trySend(chunk)
      end
      channel:close()
      return fetch(url, { method = "PUT", body = channel, headers = { ["content-length"] = 4 } })
    end
    failsWith("EMSGSIZE", "longer", put("ab", "cd", "e"))
    failsWith("EMSGSIZE", "has 3 bytes", put("xy", "z"))
    assert.equal(200, await(put("12", "34")).status)
    for _, body in ipairs(bodies) do
      assert(body == "1234" or #body < 4, body)
    end
  end)
end)

describe("fetch and the system", function()
  it("gives a child none of its descriptors", function()
    local function listInherited()
      return await(process.run { "ls", "/proc/self/fd" }).stdout
    end
    local before = listInherited()
    local url, _, _ <close> = serve(function()
      return "HTTP/1.1 200 OK\r\n\r\n", true
    end)
    local _ <close> = await(fetch(url))
    assert.equal(before, listInherited())
  end)

  it("names a lack of descriptors", function()
    local url, _, _ <close> = serve(function()
      return "HTTP/1.1 200 OK\r\n\r\n"
    end)
    local directory <close> = support.directory()
    directory.write(
      "s.lua",
      [[
      local await, fetch, held = require("microtask").await, require "microtask.fetch", {}
      await(await(fetch(...)):text())
      repeat local file = io.open "/dev/null" held[#held + 1] = file until not file
      print(select(2, pcall(await, fetch(...))).code)
      for _, file in ipairs(held) do file:close() end
    ]]
    )
    local line = ("ulimit -n 64; exec %s s.lua %s"):format(support.lua, url)
    assert.equal(
      "EMFILE\n",
      await(process.run({ "sh", "-c", line }, { cwd = directory.path })).stdout
    )
  end)

  it("uses the proxy that it is given, and the environment's except for this machine", function()
    local proxy, proxied, _ <close> = serve(function()
      return OK
    end)
    local url, direct, _ <close> = serve(function()
      return OK
    end)
    await(fetch(url .. "/given", { proxy = proxy }))
    support.lacks(support.reasonOf(fetch(url, { proxy = "odd://me:secret@127.0.0.1" })), "secret")
    local source = [[for _, host in ipairs { "LOCALHOST", "a.localhost", "service.invalid" } do
      require("microtask").await(require "microtask.fetch"("http://" .. host .. ":%s"))
    end]]
    local argv = {
      "env",
      "no_proxy=",
      "NO_PROXY=",
      "http_proxy=" .. proxy,
      support.lua,
      "-e",
      source:format(url:match "%d+$"),
    }
    assert.equal("", await(process.run(argv)).stderr)
    assert.same({ 2, 2 }, { #proxied, #direct })
    support.contains(proxied[1], "GET " .. url .. "/given ")
    support.contains(proxied[2], "GET http://service.invalid")
  end)
end)
