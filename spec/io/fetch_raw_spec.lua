-- `fetch` against servers that write their own bytes, to do what no good one would.
local fetch = require "microtask.fetch"
local helpers = require "spec.support.io"
local microtask = require "microtask"
local net = require "microtask.net"
local process = require "microtask.process"
local support = require "spec.support.init"

local await, failsWith = microtask.await, helpers.failsWith

local certificates = require "spec.support.certificates"()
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

  it("gives no coding or length that is untrue of the body", function()
    local bytes = pack "z.gzipSync('text')"
    for _, case in ipairs {
      { 200, "gzip", body = "text" },
      { 404, "identity, GZIP", body = "text" },
      { 200, "identity", isKept = true, body = bytes },
      { 200, "gzip, zstd", isKept = true, body = bytes },
      { 206, "gzip", isKept = true, body = bytes },
      { 304, "gzip", isKept = true, body = "" },
      { 200, "gzip", isKept = true, body = "", method = "HEAD" },
    } do
      local head = "HTTP/1.1 %d X\r\nContent-Encoding: %s\r\nContent-Length: %d\r\n\r\n"
      local reply = head:format(case[1], case[2], #bytes) .. (case.body ~= "" and bytes or "")
      local response = fetchReply(reply, { method = case.method })
      assert.same(
        case.isKept and { case[2], tostring(#bytes) } or {},
        { response.headers["content-encoding"], response.headers["content-length"] }
      )
      assert.equal(case.body, await(response:text()))
    end
  end)

  it("does not pass on a wish for zstd, which it cannot decode", function()
    for given, sent in pairs { ["gzip, ZSTD;q=1, br"] = "gzip, br", zstd = "identity" } do
      local _, head = fetchReply(OK, { headers = { ["accept-encoding"] = given } })
      support.contains(head, "accept-encoding: " .. sent .. "\r\n")
    end
  end)

  it("inflates 100 MB only as fast as it is read #large", function()
    local body <close> =
      encoded("gzip, gzip", pack "z.gzipSync(z.gzipSync(Buffer.alloc(1e8)))").body
    local before, size = support.kilobytes(), #await(body:read())
    helpers.letBytesFlow()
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

  it("reads 4,900 of them, and folded ones", function()
    local response <close> =
      fetchReply("HTTP/1.1 200 OK\r\nb: c\r\n\td \r\n" .. ("a:1\r\n"):rep(4900) .. "\r\n")
    assert.same({ 3 * 4900 - 2, "c d" }, { #response.headers.a, response.headers.b })
  end)

  local function readReply(lines, body)
    return microtask.spawn(function()
      local response = fetchReply("HTTP/1.1 200 OK\r\n" .. lines .. "\r\n\r\n" .. (body or ""))
      return await(response:text()), response.headers["content-length"]
    end)
  end

  it("reads 250 KB of them, and calls any more, or a longer line, a bad response", function()
    local line = "a: " .. ("x"):rep(83000)
    assert.equal("", (await(readReply(line:rep(3, "\r\n")))))
    failsWith("EPROTO", "headers", readReply(line:rep(4, "\r\n")))
    failsWith("EPROTO", "", readReply(line .. line))
    failsWith("EPROTO", "", readReply("Transfer-Encoding: chunked", "0\r\n" .. line .. "\r\n\r\n"))
  end)

  it("refuses to send more than a million bytes of them", function()
    local options = { headers = { a = ("x"):rep(1 << 20) } }
    failsWith("EMSGSIZE", "1000000 bytes", microtask.spawn(fetchReply, OK, options))
  end)

  it("rejects a body whose length is in doubt", function()
    for _, length in ipairs { "5\r\nContent-Length: 2", "2, 5", "2x", "+2", "", ("9"):rep(20) } do
      failsWith("EPROTO", "", readReply("Content-Length: " .. length, "hello"))
    end
    failsWith("EPROTO", "", readReply("Transfer-Encoding: gzip, chunked", "1\r\nx\r\n0\r\n\r\n"))
  end)

  it("gives a repeated length once, and none for a body in chunks", function()
    local twice = "Content-Length: 2\r\nContent-Length: 2"
    assert.same({ "he", "2" }, { await(readReply(twice, "he")) })
    local both = "Content-Length: 9\r\nTransfer-Encoding: chunked"
    assert.same({ "x" }, { await(readReply(both, "1\r\nx\r\n0\r\n\r\n")) })
  end)

  it("resolves a location as RFC 3986 does", function()
    local location
    local url, heads, _ <close> = serve(function()
      local reply = location and "HTTP/1.1 302 Found\r\nLocation: " .. location .. "\r\n\r\n"
      location = nil
      return reply or OK
    end)
    for reference, target in pairs {
      [""] = "/b/c/d?q/r",
      ["#s"] = "/b/c/d?q/r",
      ["?y"] = "/b/c/d?y",
      ["?y#s"] = "/b/c/d?y",
      ["g#s/../x"] = "/b/c/g",
      ["g?y/../x"] = "/b/c/g?y/../x",
      ["."] = "/b/c/",
      [".."] = "/b/",
      ["./"] = "/b/c/",
      ["../.."] = "/",
      ["../../../g"] = "/g",
      ["/./g"] = "/g",
      ["..g"] = "/b/c/..g",
      ["g/../h"] = "/b/c/h",
    } do
      location = reference
      local response <close> = await(fetch(url .. "/b/c/d?q/r"))
      assert.same({ reference, target }, { reference, heads[#heads]:match " (%S+)" })
      assert.equal(url .. target, response.url)
    end
  end)

  it("follows a location that is given twice, unless told not to or the two differ", function()
    local url, _, _ <close> = serve(function(head)
      local second = head:match "^GET /to/(%a+)"
      return second
          and "HTTP/1.1 302 Found\r\nLocation: /a\r\nLocation: /" .. second .. "\r\n\r\nmoved"
        or OK
    end)
    assert.equal(url .. "/a", await(fetch(url .. "/to/a")).url)
    failsWith("EPROTO", "ocation", fetch(url .. "/to/b"))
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

describe("fetch, with a proxy", function()
  local PASSWORD = { ["proxy-authorization"] = "Basic secret" }

  it("tells it the password, even after a redirect, and never tells an origin", function()
    local url, heads, _ <close> = serve(function(head)
      return head:find "/first" and "HTTP/1.1 302 Found\r\nLocation: http://b.test/\r\n\r\n" or OK
    end)
    await(fetch("http://a.test/first", { proxy = url, headers = PASSWORD }))
    await(fetch(url, { headers = PASSWORD }))
    support.contains(heads[1], "secret")
    support.contains(heads[2], "secret")
    support.lacks(heads[3], "secret")
  end)

  it("keeps a tunnel for the password that opened it", function()
    local inner = {}
    local proxy, heads, _ <close> = serve(function(head, stream)
      if not head:find "^CONNECT" then
        inner[#inner + 1] = head
        return OK, true
      end
      await(stream:write "HTTP/1.1 200 OK\r\n\r\n")
      await(stream:startTls(certificates.server { server = true }))
      return "", true
    end)
    for _, headers in ipairs { PASSWORD, PASSWORD, {} } do
      local options = { proxy = proxy, headers = headers, caFile = certificates.caFile }
      await(await(fetch("https://localhost", options)):text())
    end
    assert.same({ 5, 3 }, { #heads, #inner })
    support.contains(heads[1], "secret")
    support.lacks(table.concat(inner), "secret")
  end)

  it("names what it has refused", function()
    for status, code in pairs { [407] = "EACCES", [403] = "EACCES", [502] = "ECONNREFUSED" } do
      local proxy, _, _ <close> = serve(function()
        return ("HTTP/1.1 %d No\r\nContent-Length: 0\r\n\r\n"):format(status)
      end)
      failsWith(code, "the proxy answered " .. status, fetch("https://a.test", { proxy = proxy }))
    end
    failsWith("EPROTONOSUPPORT", "proxy", fetch("http://a.test", { proxy = "odd://127.0.0.1" }))
    failsWith("EINVAL", "proxy", fetch("http://a.test", { proxy = "http://127.0.0.1:port" }))
  end)

  it("names what a SOCKS proxy has refused", function()
    for code, reply in pairs { EACCES = 2, EHOSTUNREACH = 4, ECONNREFUSED = 5 } do
      local socks = net.listen({ port = 0 }, function(stream)
        await(stream:read())
        await(stream:write "\5\0")
        await(stream:read())
        await(stream:write(string.pack("BBBBI4I2", 5, reply, 0, 1, 0, 0)))
      end)
      local _ <close> = helpers.stopping(socks)
      local options = { proxy = "socks5h://127.0.0.1:" .. socks.port }
      failsWith(code, "SOCKS", fetch("http://a.test", options))
    end
  end)
end)

describe("fetch and the system", function()
  it("closes an idle connection while another transfer waits #slow", function()
    local closed, onClosed = microtask.Promise.withResolvers()
    local idle, _, _ <close> = serve(function(_, stream)
      await(stream:write(OK))
      onClosed(await(stream:read()))
      return ""
    end)
    local busy, _, _ <close> = serve(function()
      return "HTTP/1.1 200 OK\r\n\r\n", true
    end)
    local _ <close> = await(fetch(busy))
    await(await(fetch(idle)):text())
    assert.is_nil(await(microtask.timeout(20000, await, closed)))
  end)

  it("drops the rest of a body when its response is closed", function()
    local url, _, _ <close> = serve(function()
      return "HTTP/1.1 200 OK\r\n\r\nthe start", true
    end)
    local response = await(fetch(url))
    await(response:close())
    assert.equal("ClosedError", support.reasonOf(response:text()).name)
  end)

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

  it("fails only the body that memory cannot hold #large", function()
    if support.isSanitized then
      return pending "a sanitizer cannot start under a cap on memory"
    end
    local bomb = pack "z.gzipSync(z.gzipSync(Buffer.alloc(2e8), { level: 1 }))"
    local url, _, _ <close> = serve(function(head, stream)
      if head:find "^GET /packed" then
        return "HTTP/1.1 200 OK\r\nContent-Encoding: gzip, gzip\r\n\r\n" .. bomb
      end
      await(stream:write "HTTP/1.1 200 OK\r\n\r\n")
      while head:find "^GET /endless" do
        await(stream:write(("x"):rep(1 << 20)))
      end
      return "ok"
    end)
    local source = [[local await, fetch = require("microtask").await, require "microtask.fetch"
      for _, path in ipairs { "/endless", "/packed", "/small" } do
        local _, result = pcall(await, await(fetch(%q .. path)):text())
        print(result.code or result)
      end]]
    local line = ("ulimit -v 100000; exec %s -e %s"):format(
      support.lua,
      support.quote(source:format(url))
    )
    local result = await(process.run { "sh", "-c", line })
    assert.equal("ENOMEM\nENOMEM\nok\n", result.stdout, result.stderr)
  end)

  it("fails only the request in whose callback an error is raised", function()
    local headers = require "microtask.io.message.headers"
    local parse = headers.parse
    local _ <close> = support.defer(function()
      headers.parse = parse
    end)
    function headers.parse(block)
      if block:find "^HTTP/1.1 500" then
        error("a fault", 0)
      end
      return parse(block)
    end
    local url, _, _ <close> = serve(function(head)
      return head:find "^GET /bad" and "HTTP/1.1 500 No\r\n\r\n" or OK
    end)
    local bad, good = fetch(url .. "/bad"), fetch(url)
    assert.equal("a fault", support.reasonOf(bad))
    assert.equal("", await(await(good):text()))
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
