-- Our HTTP and WebSocket against other people's.
local certificates = require "spec.support.certificates"()
local http = require "microtask.http"
local json = require "microtask.json"
local microtask = require "microtask"
local process = require "microtask.process"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await = microtask.await

local function echoMessages(socket)
  for message, kind in microtask.each(socket) do
    await(socket[kind == "text" and "send" or "sendBinary"](socket, message))
  end
end

local function echo(request)
  return request.headers.upgrade == "websocket"
      and http.websocket(echoMessages, { protocols = { "b" } })
    or { body = request.body }
end

local function run(argv, stdin)
  local result = await(process.run(argv, { stdin = stdin }))
  assert(result.ok, result.stderr)
  return result.stdout
end

local function startPeer(name)
  local child = web.keep(process.spawn { "node", "spec/support/peers.js", name })
  return child, { port = tonumber(await(child.stdout:readLine())) }
end

describe("the HTTP server serves", function()
  web.forbidLeaks()

  it("curl, on kept connections, in each version and over TLS", function()
    local plain = web.url(web.serve(echo))
    local secure = web.url(web.serve(echo, { tls = certificates.server() }), "/", "https")
    local function curl(stdin, ...)
      return run({ "curl", "-sS", "--noproxy", "*", "--cacert", certificates.caFile, ... }, stdin)
    end
    assert.equal("a1a0", curl("", "-d", "a", "-w", "%{num_connects}", secure, secure))
    assert.equal("a", curl("", "-d", "a", "--http1.0", plain))
    assert.equal("a", curl("", "-d", "a", "--http1.0", secure))
    assert.equal("a", curl("", "-d", "a", "--http2", plain))
    support.contains(curl("", "--head", plain), "HTTP/1.1 200 OK\r\n")
    local large = ("0123456789"):rep(200000)
    assert.equal(large, curl(large, "--expect100-timeout", "60", "-T", "-", secure))
  end)

  it("Node's http and fetch", function()
    local port = tostring(web.serve(echo).port)
    assert.equal(
      "éa false\néa true\ntrue\n",
      run { "node", "spec/support/peers.js", "httpClient", port }
    )
  end)

  it("the client of ws", function()
    local port = tostring(web.serve(echo).port)
    assert.equal(
      "b p\né!\n4000\n",
      run { "node", "spec/support/peers.js", "webSocketClient", port }
    )
  end)

  support.needing("chromium", it)("a page with a WebSocket to Chromium #slow", function()
    local page = [[<!doctype html><meta charset="utf-8"><script>
      const socket = new WebSocket(`ws://${location.host}/echo`, "b");
      socket.onopen = () => socket.send("é".repeat(100000));
      socket.onmessage = ({ data }) => { document.title = data.length; socket.close(4000) };
      const ended = new Promise((resolve) => (socket.onclose = resolve)).then((event) => {
        document.title += ` ${event.code} ${event.wasClean}`;
      });
    </script>]]
    local server = web.serve(http.router {
      ["GET /echo"] = echo,
      ["GET /"] = function()
        return { headers = { ["content-type"] = "text/html" }, body = page }
      end,
    })
    local views = run {
      "node",
      "spec/support/browser.js",
      "chromium",
      "open:" .. web.url(server),
      "await:ended",
    }
    assert.equal("100000 4000 true", json.decode(views:match "([^\n]+)\n$").title)
  end)
end)

describe("connectWebSocket", function()
  it("speaks to the server of ws", function()
    local child, server = startPeer "webSocketServer"
    local socket <close> =
      await(http.connectWebSocket(web.url(server, "/", "ws"), { protocols = { "a" } }))
    assert.same({ "a", "p" }, { socket.protocol, await(child.stdout:readLine()) })
    socket:send "é"
    socket:sendBinary(("\0\255"):rep(100000))
    assert.same({ "é", "text" }, { await(socket:receive()) })
    assert.same({ ("\0\255"):rep(100000), "binary" }, { await(socket:receive()) })
    await(socket:close(4000, "bye"))
    assert.same({ 4000, "4000 bye" }, { socket.closeCode, await(child.stdout:readLine()) })
  end)
end)

describe("our handler sees what Node's does", function()
  local random = math.random

  local function pick(...)
    return (select(random(select("#", ...)), ...))
  end

  local function words(most, ...)
    local parts = {}
    for index = 1, random(0, most) do
      parts[index] = pick(...)
    end
    return table.concat(parts)
  end

  local function newBody(lines)
    local kind, text = random(3), words(40, "a", "\r\n", "0\r\n\r\n", "GET / HTTP/1.1", "é", " ")
    if kind == 1 then
      return ""
    elseif kind == 2 then
      table.insert(
        lines,
        random(#lines + 1),
        pick("Content-Length: ", "content-length:\t00") .. #text
      )
      return text
    end
    table.insert(
      lines,
      random(#lines + 1),
      pick("Transfer-Encoding: chunked", "transfer-encoding:CHUNKED ")
    )
    local parts = {}
    while text ~= "" do
      local size = random(#text)
      parts[#parts + 1] = pick("%x", "%X", "0%x"):format(size) .. pick("", ";a", ";a=b", ';a="b c"')
      parts[#parts + 1], text = text:sub(1, size), text:sub(size + 1)
    end
    parts[#parts + 1] = pick("0", "000", "0\r\ntrailer: t") .. "\r\n\r\n"
    return table.concat(parts, "\r\n")
  end

  local function newRequest()
    local lines = { "Host: " .. pick("a", "a:80", "[::1]") }
    for index = 2, random(6) do
      lines[index] = pick("Accept", "X-A", "x-a", "Cookie", "x_b!")
        .. pick(":", ": ", ":\t ")
        .. "v"
        .. words(4, "a", ",", " ", ":", '"')
    end
    local body = newBody(lines)
    local target = "/"
      .. words(5, "a", "/", "%20", "%2F", "+", "%C3%A9", ";")
      .. pick("", "?" .. words(9, "a", "b", "=", "&", "+", "%26", "%z", "?"))
    local line = ("%s %s HTTP/1.1\r\n"):format(
      pick("GET", "POST", "PUT", "DELETE", "PROPFIND"),
      target
    )
    return pick("", "", "\r\n") .. line .. table.concat(lines, "\r\n") .. "\r\n\r\n" .. body
  end

  local function mirror(request)
    local seen = { body = await(request:text()) }
    for _, name in ipairs { "method", "url", "path", "query", "headers" } do
      seen[name] = request[name]
    end
    return { json = seen }
  end

  local function converse(server, pieces, count)
    local stream <close>, seen = web.send(server), {}
    for _, piece in ipairs(pieces) do
      await(stream:write(piece))
      await(microtask.nextTurn())
    end
    for index = 1, count do
      local response = web.read(stream)
      assert.equal(200, response.status, table.concat(pieces))
      seen[index] = json.decode(response.body)
    end
    return seen
  end

  it("of pipelined requests that are split at random", function()
    local ours, _, nodes = web.serve(mirror), startPeer "mirror"
    for seed = 1, tonumber(os.getenv "HTTP_SEEDS") or 60 do
      math.randomseed(seed)
      local count, bytes, pieces = random(4), "", {}
      for _ = 1, count do
        bytes = bytes .. newRequest()
      end
      local most = pick(3, 30, 3000)
      while bytes ~= "" do
        local size = random(most)
        pieces[#pieces + 1], bytes = bytes:sub(1, size), bytes:sub(size + 1)
      end
      assert.same(converse(nodes, pieces, count), converse(ours, pieces, count), "seed " .. seed)
    end
  end)
end)
