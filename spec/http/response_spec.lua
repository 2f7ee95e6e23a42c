local fs = require "microtask.fs"
local clients = require "spec.support.clients"
local helpers = require "spec.support.io"
local microtask = require "microtask"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await, generate = microtask.await, web.generate

clients.describe("a response", function(client)
  --- Sends the request to a server whose handler returns this.
  local function answering(response, sent)
    local server = client.serve(function(request)
      return request.path == "/next" and "next" or response
    end)
    return client.send(server, sent or "GET /")
  end

  --- In HTTP/1.1, bytes that were left over would spoil the next response.
  local function expectNext(call)
    assert.equal("next", call.connection:send("GET /next"):read().body)
    return client.http2 and call:expectEnd()
  end

  it("that is a string is plain text, with today's date", function()
    local before = os.time()
    local response = answering("héllo"):read()
    assert.same({ 200, "héllo" }, { response.status, response.body })
    assert.equal("text/plain; charset=utf-8", response.headers["content-type"])
    local dates = {}
    for second = before - 1, os.time() do
      dates[os.date("!%a, %d %b %Y %H:%M:%S GMT", second)] = true
    end
    assert.is_true(dates[response.headers.date])
  end)

  it("may have a status, headers with lists, and JSON", function()
    local headers = { ["Set-Cookie"] = { "a=1", "b=2" }, age = 10 / 2, none = {}, Date = "then" }
    local response = answering({ status = 201.0, headers = headers, json = false }):read()
    assert.same({ 201, "false" }, { response.status, response.body })
    assert.same({
      ["set-cookie"] = "a=1\nb=2",
      age = "5",
      date = "then",
      ["content-type"] = "application/json",
      ["content-length"] = "5",
    }, response.headers)
    assert.equal("0", answering({}):read().headers["content-length"])
  end)

  it("decides its own framing, whatever the handler's headers say", function()
    local headers =
      { ["Transfer-Encoding"] = "chunked", connection = "keep-alive", ["Content-Length"] = 2 }
    local call = answering { headers = headers, body = "hi" }
    local response = call:read()
    assert.same({ "hi", "2" }, { response.body, response.headers["content-length"] })
    expectNext(call)
    call = answering { headers = { connection = "x-disclosed" } }
    assert.is_nil(call:read().headers.connection)
    expectNext(call)
    call = answering { headers = { Connection = "x-other, Close" } }
    assert.equal(client.ifHttp1 "close", call:read().headers.connection)
    call:expectEnd()
  end)

  it("has no body after HEAD, 204, 205 or 304", function()
    for _, case in ipairs {
      { "HEAD /", "hello", "5" },
      { "HEAD /", { headers = { ["content-length"] = 9 } }, "9" },
      { "HEAD /", { body = generate(error) } },
      { "GET /", { status = 204, body = "dropped" } },
      { "GET /", { status = 205, body = "dropped" }, "0" },
      { "GET /", { status = 304, body = generate(error) } },
      { "GET /", { status = 304, headers = { ["content-length"] = 9 }, body = "" }, "9" },
    } do
      local call = answering(case[2], case[1])
      local headers = call:readHead().headers
      assert.same({ case[3] }, { headers["content-length"], headers["transfer-encoding"] })
      expectNext(call)
    end
  end)

  it("that cannot be sent is a 500, and is reported with its cause", function()
    local cycle = {}
    cycle.self = cycle
    for cause, response in pairs {
      ["not boolean"] = false,
      ["not number"] = 5,
      ["unknown field 'name'"] = { name = "secret" },
      ["either 'body' or 'json'"] = { body = "", json = {} },
      ["a table goes in 'json'"] = { body = {} },
      ["await it first"] = { body = microtask.Promise.resolve() },
      ["from 200 to 599"] = { status = 101 },
      ["'headers' must be a table"] = { headers = "a: b" },
      ["JSON cannot hold"] = { json = cycle },
      ['"location" has a line break'] = { headers = { location = "/\r\nset-cookie: a" } },
      ['"list" has a line break'] = { headers = { list = { "a", "\n" } } },
      ['"nul" has a line break'] = { headers = { nul = "\0" } },
      ['"a: b" is not a header'] = { headers = { ["a: b"] = "c" } },
      ['"1" is not a header'] = { headers = { "a: b" } },
      ['"flag" must be text'] = { headers = { flag = true } },
      ['"map" must be text'] = { headers = { map = { a = 1 } } },
      ["does not match the body"] = { headers = { ["content-length"] = 1 }, body = "ab" },
      ['"content-length" does not match'] = { headers = { ["content-length"] = 1 } },
      ["must be a whole number"] = { headers = { ["content-length"] = -1 }, body = generate() },
      ["gave a number"] = { body = generate(1) },
      ["at once"] = { body = generate(function()
        error "at once"
      end) },
    } do
      local heard <close> = support.heard "suppressedError"
      local call = answering(response)
      local got = call:read()
      assert.same({ 500, "Internal Server Error" }, { got.status, got.body }, cause)
      assert.equal(1, #heard)
      support.contains(heard[1], cause)
      expectNext(call)
    end
  end)

  it("sends each chunk of a channel as it comes, after its head, and leaves it open", function()
    local channel = microtask.Channel.new(1)
    local call = answering { body = channel }
    assert.equal(client.ifHttp1 "chunked", call:readHead().headers["transfer-encoding"])
    for _, chunk in ipairs { "a", "b" } do
      await(channel:send "")
      await(channel:send(chunk))
      assert.equal(chunk, call:readChunk())
    end
    call:leave()
    helpers.roundTrip()
    assert.is_true(channel:trySend "nobody takes this")
    assert.equal(1, #channel)
  end)

  it("sends a file, with a length if it is given one, and always closes it", function()
    local text = support.readFile "README.md"
    local heard <close> = support.heard "suppressedError"
    for line, headers in pairs {
      ["GET /a"] = {},
      ["GET /b"] = { ["content-length"] = #text },
      ["HEAD /"] = {},
      ["GET /bad"] = { 1 },
    } do
      local file = await(fs.open "README.md")
      local call = answering({ headers = headers, body = file }, line)
      local body = line ~= "HEAD /" and call:read().body or call:readHead() and text
      assert.equal(line == "GET /bad" and "Internal Server Error" or text, body)
      expectNext(call)
      assert.equal("ClosedError", support.reasonOf(file:read()).name)
    end
    assert.equal(1, #heard)
  end)

  it("sends a long string, and a long chunk, whole #large", function()
    local text = ("0123456789"):rep(100000)
    assert.equal(text, answering(text):read().body)
    assert.equal(text .. "!", answering({ body = generate(text, "!") }):read().body)
  end)

  it("is cut, so that the client can tell, if its source fails after it has begun", function()
    local heard <close> = support.heard "suppressedError"
    local function expectCut(received, response)
      local got = answering(response):readSome()
      assert.same({ received, false }, { got.body, got.isWhole })
    end
    expectCut("a", { body = generate("a", web.failLate) })
    local headers = { ["content-length"] = 3 }
    expectCut("ab", { headers = headers, body = generate "ab" })
    expectCut("ab", { headers = headers, body = generate("ab", "cd") })
    assert.equal(3, #heard)
  end)

  it("never looks whole if its source fails or goes on after its stated length", function()
    local heard <close> = support.heard "suppressedError"
    local function ask(length, ...)
      local headers = { ["content-length"] = length }
      return answering({ headers = headers, body = generate(...) }):readSome()
    end
    assert.is_false(ask(3, "ab", "c", "", web.failLate).isWhole)
    assert.is_false(ask(3, "abc", helpers.roundTrip, "d").isWhole)
    assert.equal(500, ask(0, web.failLate).status)
    assert.equal(3, #heard)
    assert.equal("abc", ask(3, "ab", "c", "", helpers.roundTrip).body)
    assert.equal(200, ask(0, helpers.roundTrip).status)
  end)

  it("sends all of a stated length from a source that stays open #slow", function()
    local channel = microtask.Channel.new(1)
    channel:trySend "abc"
    local function ask(length, body)
      return answering { headers = { ["content-length"] = length }, body = body }
    end
    local stuck = web.newStuckHandler()
    local calls = { ask(3, channel), ask(3, generate("abc", stuck)), ask(0, generate(stuck)) }
    for index, call in ipairs(calls) do
      assert.equal(200, await(microtask.timeout(10000, call.readHead, call)).status)
      if index < 3 then
        local text = client.http2 and call:readChunk() or await(call.connection.stream:read(3))
        assert.equal("abc", text)
      end
    end
  end)

  it(
    "takes from its source only as fast as the client reads, and closes it when that leaves",
    function()
      local count, isClosed = 0, false
      local call = answering {
        body = microtask.asyncGenerator(function()
          local _ <close> = support.defer(function()
            isClosed = true
          end)
          while true do
            count = count + 1
            microtask.yield(("x"):rep(1 << 20))
          end
        end)(),
      }
      local heard <close> = support.heard "suppressedError"
      helpers.letBytesFlow()
      assert.is_true(count < 20)
      call:leave()
      helpers.eventually(function()
        return isClosed
      end)
      assert.equal(0, #heard)
    end
  )
end)

describe("the report of a response", function()
  web.forbidLeaks()

  it("from a handler that fails is reported with the line", function()
    local result = support.script [[
      local function find() await(microtask.nextTurn()) error { secret = true } end
      local server <close> = require("microtask.http").serve({ port = 0 }, function()
        await(microtask.spawn(find))
      end)
      print(await(await(require "microtask.fetch"("http://127.0.0.1:" .. server.port)):text()))
    ]]
    assert.same({ 0, "Internal Server Error\n" }, { result.status, result.stdout })
    support.contains(result.stderr, "script.lua:1:")
    support.contains(result.stderr, "script.lua:3:")
    support.lacks(result.stderr, "microtask/http")
  end)

  it("that cannot be sent is reported with its request, and its handler's line", function()
    local result = support.script [[local http = require "microtask.http"
      local route = http.router { ["GET /:id"] = async(function(request)
        return { json = request.params }
      end) }
      local server <close> = http.serve({ port = 0 }, route)
      await(await(require "microtask.fetch"("http://127.0.0.1:" .. server.port .. "/%ff")):text())
    ]]
    support.contains(result.stderr, "not valid UTF-8, at value.id")
    support.contains(result.stderr, "script.lua:2: where it began\nduring GET /%ff")
  end)
end)
