local Decoding = require "microtask.io.fetch.decoding"
local clients = require "spec.support.clients"
local fetch = require "microtask.fetch"
local helpers = require "spec.support.io"
local http = require "microtask.http"
local microtask = require "microtask"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await, generate = microtask.await, web.generate

local TEXT = ("0123456789abcdef"):rep(64)
local GZIP, BOTH = "accept-encoding: gzip", "accept-encoding: gzip, deflate, br"

local function pullAll(decoding, bytes)
  local pieces = {}
  decoding:feed(bytes)
  repeat
    local piece, problem = decoding:pull()
    assert.is_nil(problem)
    pieces[#pieces + 1] = piece
  until not piece
  return table.concat(pieces)
end

local function decode(response)
  local decoding = Decoding.new(response.headers["content-encoding"] or "")
  local text = decoding and pullAll(decoding, response.body) or response.body
  assert.is_true(not decoding or decoding:close())
  return text
end

local function asText(body, headers)
  headers = headers or {}
  headers["Content-Type"] = headers["Content-Type"] or "text/plain"
  return { headers = headers, body = body }
end

local function newNoise(size)
  math.randomseed(size)
  local words = {}
  for index = 1, size // 8 do
    words[index] = string.pack("j", math.random(0))
  end
  return table.concat(words)
end

clients.describe("a server with compress", function(client)
  local function serve(handler)
    return client.serve(handler, { compress = true })
  end

  local function answering(response, ...)
    return client.send(
      serve(function()
        return response
      end),
      { ... }
    )
  end

  it("chooses by accept-encoding, and always says that it varies", function()
    local connection = client.connect(serve(microtask.async(function()
      return TEXT
    end)))
    for accepted, coding in pairs {
      ["gzip, deflate, br"] = "br",
      ["GZip"] = "gzip",
      ["x-gzip"] = "gzip",
      ["br;q=0.5, gzip ; Q=0.51"] = "gzip",
      ["*"] = "br",
      ["br;q=0, *;q=0.1"] = "gzip",
      ["gzip;q=0.001, identity;q=0"] = "gzip",
      ["gzip;q=0.5, identity"] = false,
      ["gzip;q=0.000, br;q=high"] = false,
      ["*;q=0"] = false,
      ["deflate, gzipped, zstd"] = false,
      [""] = false,
    } do
      local header = accepted ~= "" and "accept-encoding: " .. accepted or nil
      local got = connection:send({ "GET /", header }):read()
      assert.equal(coding or nil, got.headers["content-encoding"], accepted)
      assert.same({ TEXT, "accept-encoding" }, { decode(got), got.headers.vary })
      assert.equal(tostring(#got.body), got.headers["content-length"])
    end
  end)

  it("compresses JSON and errors, keeps cookies, and leaves the handler's table alone", function()
    local headers = { Vary = { "Origin", "cookie" }, ["set-cookie"] = { "a=1", "b=2" } }
    local response = { status = 404, headers = headers, json = TEXT, cookies = { c = "3" } }
    local got = answering(response, "GET /", GZIP):read()
    assert.same({ 404, "gzip" }, { got.status, got.headers["content-encoding"] })
    assert.same(
      { '"' .. TEXT .. '"', "application/json" },
      { decode(got), got.headers["content-type"] }
    )
    assert.equal("Origin, cookie, accept-encoding", got.headers.vary)
    support.contains(got.headers["set-cookie"], "a=1\nb=2\nc=3")
    assert.same({ Vary = { "Origin", "cookie" }, ["set-cookie"] = { "a=1", "b=2" } }, headers)
    for _, vary in ipairs { "*", "origin, Accept-Encoding" } do
      assert.equal(vary, answering(asText(TEXT, { vary = vary }), "GET /"):read().headers.vary)
    end
  end)

  it("leaves alone what is short, not text, a range, coded, or not to be transformed", function()
    local short = TEXT:sub(2)
    for index, case in ipairs {
      { short, short },
      { short, asText(generate(short), { ["content-length"] = #short }) },
      { TEXT, { body = generate(TEXT) } },
      { TEXT, asText(TEXT, { ["Content-Type"] = "image/png" }) },
      { TEXT, asText(TEXT, { ["Content-Encoding"] = "identity" }) },
      { TEXT, asText(TEXT, { ["Cache-Control"] = "public, No-Transform" }) },
      { TEXT, asText(TEXT, { ["content-digest"] = "sha-256=::" }) },
      { TEXT, { status = 206, body = TEXT }, vary = "accept-encoding" },
      { TEXT, TEXT, "range: bytes=0-", vary = "accept-encoding" },
    } do
      local got = answering(case[2], "GET /", BOTH, case[3]):read()
      assert.same({ case[1], case.vary }, { got.body, got.headers.vary }, "case " .. index)
    end
  end)

  it("answers HEAD as it does GET", function()
    local length = { ["content-length"] = #TEXT }
    local server = serve(function(request)
      local isBare = request.path == "/bare" and request.method == "HEAD"
      return request.path == "/string" and TEXT
        or asText(not isBare and generate(TEXT) or nil, length)
    end)
    for _, path in ipairs { "/string", "/source", "/bare" } do
      local connection = client.connect(server)
      local head = connection:send({ "HEAD " .. path, BOTH }):readHead().headers
      local got = connection:send({ "GET " .. path, BOTH }):read()
      head.date, got.headers.date, got.headers["transfer-encoding"] = nil, nil, nil
      assert.same(got.headers, head)
      assert.same({ "br", TEXT }, { head["content-encoding"], decode(got) })
    end
  end)

  it("flushes each event of a stream, in gzip unless only br will do", function()
    for accepted, coding in pairs { [BOTH] = "gzip", ["accept-encoding: br"] = "br" } do
      local channel = microtask.Channel.new(1)
      local events = asText(channel, { ["Content-Type"] = "text/event-stream" })
      local call = answering(events, "GET /", accepted)
      assert.equal(coding, call:readHead().headers["content-encoding"])
      local decoding = Decoding.new(coding)
      for _, event in ipairs { "data: a\n\n", "data: b\n\n" } do
        await(channel:send(event))
        assert.equal(event, pullAll(decoding, call:readChunk()))
      end
      channel:close()
      assert.equal("", pullAll(decoding, call:readChunk()))
      assert.is_true(decoding:close())
      assert.equal("", decode(answering(asText(generate()), "GET /", accepted):read()))
    end
  end)

  it("gives each coding of a file its own etag, and keeps conditions and ranges right", function()
    local server = serve(http.files { ["a.txt"] = TEXT })
    local function ask(...)
      return client.send(server, { "GET /a.txt", ... }):readHead()
    end
    local plain, packed = ask().headers.etag, ask(GZIP).headers.etag
    assert.equal(plain:sub(1, -2) .. '~gzip"', packed)
    assert.is_nil(ask(GZIP).headers["accept-ranges"])
    for index, case in ipairs {
      { 304, packed, BOTH, "if-none-match: " .. packed },
      { 304, packed, GZIP, 'if-none-match: "x~br", W/' .. packed },
      { 304, plain, GZIP, "if-none-match: " .. plain },
      { 200, plain, "if-none-match: " .. packed },
      { 200, plain, "if-match: " .. packed },
      { 206, plain, GZIP, "range: bytes=5-9", "if-range: " .. plain },
      { 200, plain, GZIP, "range: bytes=5-9", "if-range: " .. packed },
    } do
      local head = ask(table.unpack(case, 3))
      local got = { head.status, head.headers.etag, head.headers.vary }
      assert.same({ case[1], case[2], "accept-encoding" }, got, "case " .. index)
    end
    local weak = answering(asText(TEXT, { ETag = 'W/"a"' }), "GET /", GZIP):read()
    assert.equal('W/"a"', weak.headers.etag)
  end)

  it("never lets a range go on from compressed bytes, and names them in a 304", function()
    local folder = web.keep(support.directory())
    for name, bytes in pairs { ["a.txt"] = TEXT, ["a.png"] = TEXT, ["short.txt"] = "0123456789" } do
      folder.write(name, bytes)
    end
    local server = serve(http.files(folder.path))
    local range = "range: bytes=5-"
    for name, statuses in pairs {
      ["a.txt"] = { 412, 200, 200 },
      ["a.png"] = { 206, 206, 206 },
      ["short.txt"] = { 206, 206, 206 },
    } do
      local function ask(...)
        return client.send(server, { "GET /" .. name, ... }):readHead()
      end
      local first = ask(GZIP).headers
      local date = first["last-modified"]
      assert.same(statuses, {
        ask(GZIP, range, "if-match: " .. first.etag).status,
        ask(GZIP, range, "if-range: " .. date).status,
        ask(GZIP, range, "if-unmodified-since: " .. date).status,
      }, name)
      assert.equal(206, ask(range, "if-range: " .. date).status)
      local same = ask(GZIP, "if-modified-since: " .. date)
      assert.same({ 304, first.etag }, { same.status, same.headers.etag })
    end
  end)

  it("cuts a source that fails, or that breaks the length that it has stated", function()
    local heard <close> = support.heard "suppressedError"
    for index, body in ipairs {
      generate(TEXT, TEXT, web.failLate),
      generate(TEXT),
      generate(TEXT, TEXT, "!"),
    } do
      local response = asText(body, { ["content-length"] = 2 * #TEXT })
      assert.is_false(answering(response, "GET /", GZIP):readSome().isWhole)
      helpers.eventually(function()
        return heard[index]
      end)
    end
    support.contains(heard[2], "has 1024 bytes, but its content-length is 2048")
  end)

  it("refuses a bad response in the same words", function()
    for cause, response in pairs {
      ["not boolean"] = false,
      ["unknown field 'name'"] = { name = TEXT },
      ["does not match the body"] = asText(TEXT, { ["content-length"] = 2000 }),
      ["must be a whole number"] = asText(generate(TEXT), { ["content-length"] = "2e3" }),
      ['"vary" must be text'] = asText(TEXT, { vary = { "a", b = "c" } }),
      ['"etag" must be text'] = asText(TEXT, { etag = true }),
      ['"location" has a line break'] = asText(TEXT, { location = "\n" }),
      ['"1" is not a header'] = asText(TEXT, { "a" }),
      ["gave a number"] = asText(generate(1)),
    } do
      local heard <close> = support.heard "suppressedError"
      local got = answering(response, "GET /", GZIP):read()
      assert.same({ 500, "Internal Server Error" }, { got.status, got.body }, cause)
      support.contains(heard[1], cause)
    end
  end)

  it("lets the loop turn all through a long body #large", function()
    for size, accepted in pairs { [1 << 19] = GZIP, [3 << 19] = BOTH } do
      local noise, turns = newNoise(size), 0
      local call = answering(noise, "HEAD /", accepted)
      local reading = microtask.spawn(call.readHead, call)
      while reading:status() == "pending" do
        await(microtask.nextTurn())
        turns = turns + 1
      end
      assert.is_true(size > 1 << 20 or turns >= size >> 16)
      assert.is_true(decode(answering(noise, "GET /", accepted):read()) == noise)
    end
  end)

  it("passes on a response of fetch, and tells onResponse the bytes that it sent", function()
    local upstream, sent =
      serve(function()
        return asText(generate(TEXT, TEXT), { ["set-cookie"] = { "a=1", "b=2" } })
      end), microtask.Channel.new(1)
    local proxy = client.serve(function()
      return fetch(web.url(upstream), { headers = { connection = "close" } })
    end, {
      compress = true,
      onResponse = function(info)
        sent:trySend(info.bytes)
      end,
    })
    for _, accepted in ipairs { "accept-encoding: br", "accept: */*" } do
      local got = client.ask(proxy, { "GET /", accepted })
      assert.same({ TEXT .. TEXT, "a=1\nb=2" }, { decode(got), got.headers["set-cookie"] })
      assert.same({ "accept-encoding", #got.body }, { got.headers.vary, await(sent:receive()) })
    end
  end)
end)

describe("compression", function()
  web.forbidLeaks()

  it("lets a WebSocket through", function()
    local server = web.serve(function()
      return http.websocket(function(socket)
        await(socket:send(TEXT))
      end)
    end, { compress = true })
    local options = { headers = { ["accept-encoding"] = "gzip" } }
    local socket = await(http.connectWebSocket(web.url(server), options))
    assert.equal(TEXT, (await(socket:receive())))
    await(socket:close())
  end)

  it("frees an encoder when its client leaves, its source fails or its realm closes", function()
    local encoders, made = require "microtask.http.encoder", {}
    local new = encoders.new
    local _ <close> = support.defer(function()
      encoders.new = new
    end)
    function encoders.new(...)
      made[#made + 1] = new(...)
      return made[#made]
    end
    local heard <close> = support.heard "suppressedError"
    local realm <close> = microtask.Realm.new()
    local server = realm:call(http.serve, { port = 0, compress = true }, function(request)
      local isFailing = request.path == "/fail"
      return asText(generate(TEXT, isFailing and web.failLate or function()
        await(support.never())
      end))
    end)
    web.keep(helpers.stopping(server))
    for index, path in ipairs { "/leave", "/fail", "/realm" } do
      local stream = web.send(server, web.head("GET " .. path, GZIP))
      web.readHead(stream)
      local _ = path == "/leave" and stream:close() or path == "/realm" and realm:close()
      helpers.eventually(function()
        return not pcall(made[index].add, made[index], "", "go on")
      end)
    end
    assert.equal(1, #heard)
  end)

  it(
    "is loaded only if it is asked for, and reports a bad response with its handler's line",
    function()
      local result = support.script [[local http = require "microtask.http"
      http.serve({ port = 0, compress = false }, print):close()
      assert(not package.loaded["microtask.http.encoder"])
      local server <close> = http.serve({ port = 0, compress = true }, function()
        return { name = true }
      end)
      await(await(require "microtask.fetch"("http://127.0.0.1:" .. server.port)):text())
    ]]
      support.contains(result.stderr, "script.lua:4: where it began\nduring GET /")
      support.lacks(result.stderr, "microtask/http")
    end
  )
end)
