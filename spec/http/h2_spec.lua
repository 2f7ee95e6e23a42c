-- What is particular to HTTP/2.
local certificates = require "spec.support.certificates"()
local h2 = require "spec.support.h2_frames"
local helpers = require "spec.support.io"
local json = require "microtask.json"
local microtask = require "microtask"
local process = require "microtask.process"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await = microtask.await

local NO_ERROR, PROTOCOL_ERROR, INTERNAL_ERROR, CANCEL, ENHANCE_YOUR_CALM = 0, 1, 2, 8, 11
local PIECE = ("x"):rep(16384)

local Client = {}

function Client:send(...)
  await(self.stream:write(...))
end

--- Reads a frame, and notes what it says. Gives false once the server has closed the connection.
function Client:step()
  local isRead, header = pcall(await, self.stream:read(9))
  if not (isRead and header) then
    return false
  end
  local size, kind, flags, id = h2.parseHeader(header)
  local payload, heard = size > 0 and await(self.stream:read(size)) or "", self.heard[id]
  if kind == "HEADERS" then
    heard.status = h2.readStatus(payload)
  elseif kind == "DATA" then
    heard.body, self.order[#self.order + 1] = heard.body .. payload, id
  elseif kind == "RST_STREAM" then
    heard.reset = string.unpack(">I4", payload)
  elseif kind == "WINDOW_UPDATE" then
    heard.window = heard.window + string.unpack(">I4", payload)
  elseif kind == "GOAWAY" then
    self.lastId, self.code = string.unpack(">I4I4", payload)
  elseif kind == "PING" then
    self.pong = flags == h2.ACK
    self.ping = not self.pong and h2.frame("PING", h2.ACK, 0, payload) or self.ping
  end
  heard.isWhole = heard.isWhole or (kind == "HEADERS" or kind == "DATA") and flags & h2.END ~= 0
  return true
end

function Client:readUntil(condition)
  while not condition() do
    assert(self:step(), "the server has closed the connection")
  end
end

function Client:readAll()
  repeat
  until not self:step()
  self.stream:close()
end

--- Waits for the stream's end. Gives the status and the body, or "reset" and the code.
function Client:outcome(id)
  local heard = self.heard[id]
  self:readUntil(function()
    return heard.isWhole or heard.reset
  end)
  return heard.isWhole and { heard.status, heard.body } or { "reset", heard.reset }
end

function Client:ask(id, ...)
  self:send(h2.head(id, ...))
  return self:outcome(id)
end

--- After this the server has acted on all that was sent, and its answers have been read.
function Client:catchUp()
  for _ = 1, 3 do
    self.pong = false
    self:send(h2.PING)
    self:readUntil(function()
      return self.pong
    end)
  end
end

local function connect(server, ...)
  local heard = setmetatable({}, {
    __index = function(all, id)
      all[id] = { body = "", window = 65535 }
      return all[id]
    end,
  })
  local stream = web.send(server, h2.PREFACE .. table.concat { ... })
  return setmetatable({ stream = stream, heard = heard, order = {} }, { __index = Client })
end

--- A server with a route for each way of behaving, and a record of its handlers.
local function serve(options)
  local seen = { running = 0, most = 0, pieces = 0, cancelled = {} }
  local gate, open = microtask.Promise.withResolvers()
  local routes = {
    ["/"] = function(request)
      return "version " .. request.version
    end,
    ["/text"] = function(request)
      return tostring(#await(request:text()))
    end,
    ["/gate"] = function(request)
      await(gate)
      return tostring(#await(request:text()))
    end,
    ["/unwind"] = function()
      local _ <close> = support.defer(function()
        await(microtask.shield(await, gate))
      end)
      await(support.never())
    end,
    ["/endless"] = function()
      return {
        body = microtask.asyncGenerator(function()
          while true do
            seen.pieces = seen.pieces + 1
            microtask.yield(PIECE)
          end
        end)(),
      }
    end,
    ["/broken"] = function()
      return {
        body = microtask.asyncGenerator(function()
          microtask.yield "half"
          error "broken"
        end)(),
      }
    end,
  }
  options = options or {}
  options.http2, seen.open = true, open
  local server = web.serve(function(request)
    seen.running = seen.running + 1
    seen.most = math.max(seen.most, seen.running)
    local _ <close> = support.defer(function()
      seen.running = seen.running - 1
      seen.cancelled[#seen.cancelled + 1] = microtask.isCancelled() and request.url or nil
    end)
    return routes[request.path](request)
  end, options)
  return server, seen
end

local function heads(count, line)
  local parts = {}
  for index = 1, count do
    parts[index] = h2.head(2 * index - 1, line)
  end
  return table.concat(parts)
end

local function run(argv, stdin)
  local result = await(process.run(argv, { stdin = stdin }))
  assert(result.ok, result.stderr)
  return result.stdout
end

local function curl(stdin, ...)
  return run({ "curl", "-sS", "--noproxy", "*", "--cacert", certificates.caFile, ... }, stdin)
end

local FINE = { 200, "version 2" }

describe("HTTP/2", function()
  web.forbidLeaks()

  describe("is spoken", function()
    local function tellVersion(request)
      return request.version
    end

    it("over TLS, as the options allow", function()
      local function findVersion(http2, alpn)
        local options = { http2 = http2, tls = certificates.server { alpn = alpn } }
        return curl("", web.url(web.serve(tellVersion, options), "/", "https"))
      end
      assert.equal("2", findVersion())
      assert.equal("1.1", findVersion(false))
      assert.equal("1.1", findVersion(nil, { "http/1.1" }))
      assert.equal("2", findVersion(nil, { "other", "h2" }))
      support.contains(select(2, pcall(findVersion, false, { "h2" })), "'http2' is false")
    end)

    it("without TLS only by a server that asks for it, beside HTTP/1.1", function()
      local server = serve { maxConnections = 2 }
      assert.same(FINE, connect(server):ask(1, "GET /"))
      assert.equal("version 1.1", web.ask(server, web.head "GET /").body)
      assert.is_true(web.ask(web.serve(tellVersion), h2.PREFACE).status >= 400)
    end)

    it("by a module that no other server loads", function()
      local output = support.output [[
        for _, http2 in ipairs { false, true } do
          require("microtask.http").serve({ port = 0, http2 = http2 }, print):close()
          print(package.loaded["microtask.http.nghttp2"] ~= nil)
        end
      ]]
      assert.equal("false\ntrue\n", output)
    end)
  end)

  describe("ends only the stream", function()
    it("of a request that it refuses", function()
      local client = connect((serve { maxHeaderBytes = 500, maxBodyBytes = 10 }))
      local id = 1
      for _, case in ipairs {
        { 400, "GET /a/%2e%2e/b" },
        { 400, "GET / user@host" },
        { 400, "GET /", { "host", "other" } },
        { 400, "GET /", { "a", "b\nc: d" } },
        { 413, "POST /", { "content-length", "11" } },
        { 417, "POST /", { "expect", "more" } },
        { 431, "GET /", { "a", ("b"):rep(500) } },
        { "reset", "GET /", { "connection", "close" } },
      } do
        assert.equal(case[1], client:ask(id, case[2], case[3])[1], case[2])
        id = id + 2
      end
      local fields = h2.field(":method", "CONNECT") .. h2.field(":authority", "test:1")
      client:send(h2.frame("HEADERS", h2.END_HEADERS, id, fields))
      assert.same({ 501, "Not Implemented" }, client:outcome(id))
      assert.same(FINE, client:ask(id + 2, "GET /"))
    end)

    it("of an upload that it refuses, which the client may finish before it reads", function()
      local client = connect((serve { maxBodyBytes = 10 }))
      assert.equal(413, client:ask(1, "POST /", { "content-length", "1000000" })[1])
      client:send(h2.head(3, "POST /text"))
      client:catchUp()
      client:send(h2.frame("DATA", 0, 3, PIECE))
      assert.equal(413, client:outcome(3)[1])
      assert.is_true(client.heard[1].window > 1000000 and client.heard[3].window > 1000000)
    end)

    it("whose body is shorter than it has stated, and tells onResponse why", function()
      local told, tell = microtask.Promise.withResolvers()
      local server = serve { onResponse = tell }
      local client = connect(server, h2.head(1, "POST /text", { "content-length", "5" }))
      client:catchUp()
      client:send(h2.frame("DATA", h2.END, 1, "four"))
      support.contains(await(told).reason, "does not match its content-length")
    end)

    it("whose body or trailers go wrong, and cancels its handler", function()
      local server, seen = serve { maxHeaderBytes = 500, maxBodyBytes = 10 }
      local client =
        connect(server, heads(2, "POST /text"), h2.head(5, "POST /text", { "content-length", "5" }))
      client:catchUp()
      client:send(
        h2.frame("DATA", 0, 1, ("x"):rep(11)),
        h2.frame("HEADERS", h2.END | h2.END_HEADERS, 3, h2.field("a", ("b"):rep(500))),
        h2.frame("DATA", h2.END, 5, "four")
      )
      assert.same({ 413, 431 }, { client:outcome(1)[1], client:outcome(3)[1] })
      assert.same({ "reset", PROTOCOL_ERROR }, client:outcome(5))
      assert.same(FINE, client:ask(7, "GET /"))
      assert.equal(3, #seen.cancelled)
    end)

    it("that the client resets, in silence", function()
      local reports <close> = support.heard "suppressedError"
      local server, seen = serve()
      local client = connect(server, h2.head(1, "GET /gate?a"), h2.head(3, "GET /gate?b"))
      client:catchUp()
      client:send(h2.reset(1))
      client:catchUp()
      seen.open()
      assert.same({ 200, "0" }, client:outcome(3))
      assert.same({ { "/gate?a" }, 0 }, { seen.cancelled, #reports })
    end)

    it("whose response fails after it has begun", function()
      local reports <close> = support.heard "suppressedError"
      local client = connect((serve()))
      assert.same({ "reset", INTERNAL_ERROR }, client:ask(1, "GET /broken"))
      assert.same({ 200, "half", 1 }, { client.heard[1].status, client.heard[1].body, #reports })
      assert.same(FINE, client:ask(3, "GET /"))
    end)

    it("whose upload stalls, or whose window never opens", function()
      local server, seen = serve { idleTimeoutMs = 100 }
      local client = connect(server, h2.setWindows(0), h2.head(1, "GET /gate"))
      client:send(h2.head(3, "POST /text"), h2.head(5, "GET /endless"), h2.head(7, "GET /"))
      for id = 3, 7, 2 do
        assert.same({ "reset", CANCEL }, client:outcome(id))
      end
      client:send(h2.openWindow(1, 100))
      seen.open()
      assert.same({ 200, "0" }, client:outcome(1))
    end)

    it("whose request goes on after its response, once that pauses", function()
      local client = connect((serve()))
      assert.same(FINE, client:ask(1, "POST /"))
      client:readUntil(function()
        return client.heard[1].reset == NO_ERROR
      end)
      assert.same(FINE, client:ask(3, "GET /"))
    end)
  end)

  describe("closes a connection", function()
    it("that is idle, whatever pings it sends", function()
      local client = connect((serve { idleTimeoutMs = 100 }))
      assert.same(FINE, client:ask(1, "GET /"))
      while pcall(client.catchUp, client) do
        await(microtask.sleep(10))
      end
      client:readAll()
    end)

    it("whose preface never comes", function()
      for _, limit in ipairs { "headerTimeoutMs", "idleTimeoutMs" } do
        local options = { headerTimeoutMs = math.huge, idleTimeoutMs = math.huge }
        options[limit], options.tls = 50, certificates.server()
        local tls = { caFile = certificates.caFile, alpn = { "h2" } }
        assert.is_true(#await(web.send(serve(options), "", tls):readAll()) > 0)
      end
    end)

    it("whose head never ends, after it has answered the others", function()
      local server, seen = serve { headerTimeoutMs = 100 }
      local client =
        connect(server, h2.head(1, "GET /gate"), h2.frame("HEADERS", 0, 3, h2.fields "GET /"))
      assert.equal(408, client:outcome(3)[1])
      seen.open()
      client:readAll()
      assert.same({ 200, "0" }, client:outcome(1))
    end)

    it("whose client reads nothing", function()
      local server, seen = serve { idleTimeoutMs = 200, maxConnections = 1 }
      connect(server, h2.setWindows(h2.MAX_WINDOW), h2.head(1, "GET /endless"))
      assert.same(FINE, connect(server):ask(1, "GET /"))
      assert.is_true(seen.pieces < 2000, seen.pieces)
    end)

    it("that breaks the protocol, and cancels its handlers", function()
      local server, seen = serve()
      local client = connect(server, h2.head(1, "GET /gate"))
      client:catchUp()
      client:send(h2.frame("DATA", 0, 0, "x"))
      client:readAll()
      assert.same({ PROTOCOL_ERROR, { "/gate" } }, { client.code, seen.cancelled })
    end)

    it("that is spare, for a new client or for a stream that waits", function()
      local server, seen = serve { maxConnections = 2 }
      local first, second = connect(server), connect(server)
      local third = connect(server, heads(2, "GET /gate"))
      first:readAll()
      second:readAll()
      third:catchUp()
      assert.same({ NO_ERROR, 2 }, { first.code, seen.running })
    end)
  end)

  describe("lets no stream hold up another", function()
    it("with a body that is not read, of which it takes only a window", function()
      local server, seen = serve()
      local client = connect(server, h2.head(1, "POST /gate"), h2.head(3, "POST /text"))
      client:send(h2.frame("DATA", 0, 1, PIECE):rep(3))
      client:catchUp()
      client:send(h2.frame("DATA", 0, 3, PIECE):rep(10), h2.frame("DATA", h2.END, 3, ""))
      assert.same({ 200, "163840" }, client:outcome(3))
      assert.equal(65535, client.heard[1].window)
      seen.open()
      client:send(h2.frame("DATA", h2.END, 1, ""))
      assert.same({ 200, "49152" }, client:outcome(1))
    end)

    it("with a shut window, behind which its source waits", function()
      local server, seen = serve()
      local client = connect(server, h2.head(1, "GET /endless"))
      helpers.letBytesFlow()
      assert.same(FINE, client:ask(3, "GET /"))
      assert.same({ 65535, true }, { #client.heard[1].body, seen.pieces <= 10 })
    end)

    it("with a response that never ends", function()
      local client = connect(serve(), h2.setWindows(h2.MAX_WINDOW), heads(3, "GET /endless"))
      client:readUntil(function()
        return #client.order == 300
      end)
      for id = 1, 5, 2 do
        assert.is_true(#client.heard[id].body > 80 * #PIECE)
      end
    end)
  end)

  describe("has a request wait its turn", function()
    it("behind maxStreams handlers, even those that still unwind", function()
      local server, seen = serve { maxStreams = 2 }
      local client = connect(server, heads(2, "GET /unwind"))
      client:catchUp()
      client:send(h2.reset(1), h2.reset(3), h2.head(5, "GET /"), h2.head(7, "GET /unwind"))
      client:catchUp()
      client:send(h2.reset(7))
      client:catchUp()
      assert.is_nil(client.heard[5].status)
      seen.open()
      assert.same(FINE, client:outcome(5))
      assert.same({ 2, 2 }, { seen.most, #seen.cancelled })
    end)

    it("behind maxConnections handlers of all connections and versions", function()
      local server, seen = serve { maxConnections = 5 }
      local old, clients =
        web.send(server, web.head "GET /gate"), { connect(server), connect(server) }
      for _, client in ipairs(clients) do
        client:catchUp()
      end
      for _, client in ipairs(clients) do
        client:send(heads(10, "GET /gate"))
        client:catchUp()
      end
      local late = web.send(server, web.head "GET /gate")
      helpers.roundTrip()
      assert.equal(5, seen.running)
      seen.open()
      for id = 1, 19, 2 do
        assert.same({ 200, 200 }, { clients[1]:outcome(id)[1], clients[2]:outcome(id)[1] })
      end
      assert.same({ 200, 200, 5 }, { web.read(old).status, web.read(late).status, seen.most })
    end)
  end)

  describe("gives back the room that it has borrowed, when", function()
    local function sendToEach(client, makeFrame)
      for id = 1, 11, 2 do
        client:send(makeFrame(id))
      end
    end
    for name, finish in pairs {
      ["its requests are answered"] = function(client)
        sendToEach(client, function(id)
          return h2.frame("DATA", h2.END, id, "")
        end)
        assert.same({ 200, "0" }, client:outcome(11))
      end,
      ["they are reset"] = function(client)
        sendToEach(client, h2.reset)
      end,
      ["they are refused"] = function(client)
        sendToEach(client, function(id)
          return h2.frame("DATA", 0, id, PIECE)
        end)
      end,
      ["the client breaks the protocol"] = function(client)
        client:send(h2.frame("DATA", 0, 0, "x"))
        client:readAll()
      end,
      ["the client goes"] = function() end,
    } do
      it(name, function()
        local server, seen = serve { maxConnections = 4, maxBodyBytes = 10 }
        local function fill()
          local client = connect(server, heads(6, "POST /text"))
          for _ = 1, 10 do
            client:catchUp()
          end
          assert.equal(4, seen.running)
          return client
        end
        local first = fill()
        finish(first)
        first.stream:close()
        fill()
      end)
    end
  end)

  describe("stops", function()
    it("by a shutdown, which answers even a request that crosses its warning", function()
      local server, seen = serve()
      local client = connect(server, h2.head(1, "GET /gate"))
      client:catchUp()
      local ended = server:shutdown()
      client:readUntil(function()
        return client.ping
      end)
      assert.equal(h2.MAX_WINDOW, client.lastId)
      client:send(h2.head(3, "GET /"), client.ping)
      client:readUntil(function()
        return client.lastId == 3
      end)
      client:send(h2.head(5, "GET /"))
      assert.equal("pending", (ended:status()))
      seen.open()
      client:readAll()
      await(ended)
      assert.same({ { 200, "0" }, FINE }, { client:outcome(1), client:outcome(3) })
      assert.is_nil(client.heard[5].status)
    end)

    it("by close, although the client confirms nothing", function()
      local server = serve()
      local client = connect(server)
      assert.same(FINE, client:ask(1, "GET /"))
      server:close()
      client:readAll()
      assert.same({ 1, NO_ERROR }, { client.lastId, client.code })
    end)

    it("by a cancelled shutdown, which waits for the handlers to unwind", function()
      local server, seen = serve { maxStreams = 2 }
      local client = connect(server, heads(2, "GET /unwind"))
      client:catchUp()
      local ended = microtask.timeout(1, server.shutdown, server)
      client:readAll()
      assert.same({ "pending", 2 }, { ended:status(), seen.running })
      seen.open()
      assert.same({ "TimeoutError", 0 }, { support.reasonOf(ended).name, seen.running })
    end)
  end)

  describe("drops a client that floods it", function()
    local OPEN_HEAD = h2.frame("HEADERS", 0, 3, h2.fields "GET /")
    local function always(bytes, first)
      return function(id)
        return id == 3 and first or bytes
      end
    end
    for name, makeFrames in pairs {
      ["requests that it resets"] = function(id)
        return h2.head(id, "GET /gate") .. h2.reset(id)
      end,
      ["requests that it has the server reset"] = function(id)
        return h2.head(id, "GET /gate") .. h2.openWindow(id, h2.MAX_WINDOW)
      end,
      ["more streams than it may have"] = function(id)
        return h2.head(id, "GET /gate")
      end,
      ["headers"] = always(h2.frame("CONTINUATION", 0, 3, h2.field("a", "b"):rep(100)), OPEN_HEAD),
      ["headers from its table"] = always(
        h2.frame("CONTINUATION", 0, 3, ("\190"):rep(100)),
        OPEN_HEAD .. h2.frame("CONTINUATION", 0, 3, h2.field("a", ("b"):rep(4000), true))
      ),
      ["empty CONTINUATIONs"] = always(h2.frame("CONTINUATION", 0, 3, ""), OPEN_HEAD),
      ["empty DATA"] = always(h2.frame("DATA", 0, 1, "")),
      ["pings"] = always(h2.PING),
      ["settings"] = always(h2.setWindows(1000)),
      ["window updates"] = always(h2.openWindow(1, 1)),
      ["priorities"] = always(h2.frame("PRIORITY", 0, 1, "\0\0\0\0\1")),
      ["frames of no known type"] = always(h2.frame("UNKNOWN", 0, 0, "12345678")),
    } do
      it("with " .. name, function()
        local server, seen = serve()
        local client, id = connect(server, h2.head(1, "POST /gate")), 3
        client:catchUp()
        local reading = microtask.spawn(client.readAll, client)
        while reading:status() == "pending" do
          assert(id < 400000, "it has not been dropped")
          local parts = {}
          for index = 1, 50 do
            parts[index], id = makeFrames(id), id + 2
          end
          pcall(client.send, client, table.concat(parts))
          await(microtask.nextTurn())
        end
        assert.same(FINE, connect(server):ask(1, "GET /"))
        assert.same({ 0, true }, { seen.running, seen.most <= 100 })
      end)
    end

    it("with resets, although it sends a body in many pieces between them", function()
      local client, id = connect(serve(), h2.head(1, "POST /text")), 3
      client:catchUp()
      local reading = microtask.spawn(client.readAll, client)
      while reading:status() == "pending" do
        assert(id < 4000, "it has not been dropped")
        for byte in h2.frame("DATA", 0, 1, ("x"):rep(100)):gmatch "." do
          pcall(client.send, client, byte)
          await(microtask.nextTurn())
        end
        for _ = 1, 40 do
          pcall(client.send, client, h2.head(id, "GET /gate"), h2.reset(id))
          id = id + 2
        end
      end
    end)

    it("and tells it why", function()
      local client = connect(serve(), h2.head(1, "POST /gate"))
      client:send(h2.frame("DATA", 0, 1, ""):rep(3000))
      client:readAll()
      assert.equal(ENHANCE_YOUR_CALM, client.code)
    end)

    it("but not one that cancels half of very many requests", function()
      local client = connect((serve()))
      for first = 1, 20000, 100 do
        local parts = {}
        for id = first, first + 99, 4 do
          parts[#parts + 1] = h2.head(id, "GET /gate") .. h2.reset(id) .. h2.head(id + 2, "GET /")
        end
        client:send(table.concat(parts))
        assert.same(FINE, client:outcome(first + 98))
      end
    end)

    it("nor one that only cancels, and takes its time", function()
      local client, id = connect((serve())), 1
      local function cancel(count)
        for _ = 1, count do
          client:send(h2.head(id, "GET /gate"), h2.reset(id))
          id = id + 2
        end
      end
      cancel(1180)
      web.outlastTimeout(web.serve(print, { idleTimeoutMs = 1500 }))
      cancel(40)
      assert.same(FINE, client:ask(id, "GET /"))
    end)
  end)

  describe("serves", function()
    local function serveSecurely(handler)
      local server = web.serve(handler, { tls = certificates.server() })
      return web.url(server, "/", "https"), server
    end

    local function echo(request)
      return { body = request.body }
    end

    it("curl, even if its upload is not read", function()
      local large = ("0123456789"):rep(500000)
      assert.equal(
        large .. "2",
        curl(large, "-T", "-", "-w", "%{http_version}", (serveSecurely(echo)))
      )
      local url = web.url(serve { tls = certificates.server() }, "/", "https")
      assert.equal("version 2", curl(large, "-m", "20", "--data-binary", "@-", url))
    end)

    it("nghttp, through small windows and with a long head", function()
      local large, cookies = ("0123456789"):rep(30000), {}
      for index = 1, 40 do
        cookies[index] = ("~"):rep(1000)
      end
      local url = serveSecurely(function()
        return { body = large, headers = { ["set-cookie"] = cookies } }
      end)
      assert.equal(large, run { "nghttp", "--no-verify-peer", "-w", "8", "-W", "10", url })
    end)

    it("Node's http2, with headers as in HTTP/1.1", function()
      local _, server = serveSecurely(function(request)
        local seen = request.headers.host .. " " .. request.headers.cookie
        local headers =
          { Seen = " " .. seen, Connection = "close", ["Keep-Alive"] = 1, upgrade = "a" }
        return { headers = headers, body = await(request:text()) .. (request.headers.late or "") }
      end)
      local headers = { [":status"] = 200, seen = "a:1 a=1; b=2", ["content-length"] = "2" }
      headers["content-type"] = "text/plain; charset=utf-8"
      assert.same(
        { headers = headers, hasDate = true, body = "é" },
        json.decode(run { "node", "spec/support/peers.js", "http2Client", tostring(server.port) })
      )
    end)

    it("h2load, with fewer handlers than it has streams", function()
      local url = web.url(serve { maxConnections = 8, tls = certificates.server() }, "/", "https")
      support.contains(run { "h2load", "-n", "5000", "-c", "4", "-m", "50", url }, "5000 2xx")
    end)

    support.needing("chromium", it)("twenty streams of events to Chromium #slow", function()
      local page = [[<!doctype html><script>
        const listen = (id) => new Promise((got) => (new EventSource(`/e?${id}`).onmessage = got));
        const heard = Promise.all(Array.from({ length: 20 }, (_, id) => listen(id)))
          .then((events) => (document.title = events.map(({ data }) => data).join("")));
      </script>]]
      local url = serveSecurely(function(request)
        if request.path ~= "/e" then
          return { headers = { ["content-type"] = "text/html" }, body = page }
        end
        local events = microtask.Channel.new(1)
        events:trySend(("data: %s\n\n"):format(request.version))
        return { headers = { ["content-type"] = "text/event-stream" }, body = events }
      end)
      local views =
        run { "node", "spec/support/browser.js", "chromium", "open:" .. url, "await:heard" }
      assert.equal(("2"):rep(20), json.decode(views:match "([^\n]+)\n$").title)
    end)
  end)

  local itUnsanitized = os.getenv "MICROTASK_SANITIZED" and pending or it
  itUnsanitized("takes 1,000,000 streams and 1 GB in flat memory #slow #large", function()
    local child = web.keep(helpers.startScript [[
      local options = { port = 0, http2 = true, maxBodyBytes = math.huge }
      print(require("microtask.http").serve(options, function(request)
        return request.method == "GET" and "hello" or { body = request.body }
      end).port)
      microtask.run()
    ]])
    local url = web.url { port = tonumber(await(child.stdout:readLine())) }
    local function findPeakAfter(streams, megabytes)
      local report = run { "h2load", "-n", tostring(streams), "-m", "50", url }
      support.contains(report, streams .. " 2xx")
      local command = "head -c %dM /dev/zero"
        .. " | curl -sS --noproxy '*' --http2-prior-knowledge -T - %s | wc -c"
      assert.equal(megabytes << 20, tonumber(run { "sh", "-c", command:format(megabytes, url) }))
      return tonumber(
        support.readFile(("/proc/%d/status"):format(child.pid)):match "VmHWM:%s*(%d+)"
      )
    end
    local before = findPeakAfter(50000, 50)
    local grownKilobytes = findPeakAfter(1000000, 1024) - before
    assert.is_true(grownKilobytes < 8192, grownKilobytes)
  end)

  itUnsanitized("outlives clients whose bodies fill its memory, either way #slow #large", function()
    local source = [[
      local answer = ("x"):rep(60000)
      print(require("microtask.http").serve({ port = 0, http2 = true }, function(request)
        return request.method == "GET" and answer or await(request:text { maxBytes = math.huge })
      end).port)
      io.stdout:flush()
    ]]
    local command = ('ulimit -v 300000; exec %s -e "$0" 2>/dev/null'):format(support.command)
    local child = web.keep(process.spawn { "sh", "-c", command, source })
    local server = { port = tonumber(await(child.stdout:readLine())) }
    local directory <close> = support.directory()
    directory.write("body", PIECE:rep(1280))
    local body = directory.path .. "/body"
    local report = run { "h2load", "-n200", "-c2", "-m100", "-d", body, web.url(server) }
    support.lacks(report, "200 2xx")
    local clients = {}
    for index = 1, 60 do
      clients[index] = connect(server, h2.setWindows(0), heads(100, "GET /"))
      pcall(clients[index].catchUp, clients[index])
    end
    for _, client in ipairs(clients) do
      client.stream:close()
    end
    assert.equal(
      "fits",
      curl(
        "",
        "--http2-prior-knowledge",
        "--retry",
        "3",
        "--retry-all-errors",
        "-d",
        "fits",
        web.url(server)
      )
    )
  end)
end)
