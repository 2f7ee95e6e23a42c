local certificates = require "spec.support.certificates"()
local clients = require "spec.support.clients"
local fetch = require "microtask.fetch"
local http = require "microtask.http"
local microtask = require "microtask"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await = microtask.await

local DEFAULTS = "; Path=/; HttpOnly; SameSite=Lax"

clients.describe("cookies", function(client)
  local ask, serve = client.ask, client.serve

  local function answering(response, options)
    return serve(function()
      return response
    end, options)
  end

  local function written(cookies)
    return ask(answering { cookies = cookies }, "GET /").headers["set-cookie"]
  end

  local function read(...)
    local cookies
    local server = serve(function(request)
      cookies = request.cookies
      return ""
    end)
    ask(server, { "GET /", ... })
    return cookies
  end

  it("are none without the header", function()
    assert.same({}, read())
    assert.is_nil(written {})
  end)

  it("are read as other programs set them", function()
    assert.same(
      { a = "x+/y==", b = "two words", c = "100%", d = "%zz é", e = "", f = '"' },
      read('cookie: a=x+/y==; b="two words";c=100%', 'cookie: d = %zz%20%C3%A9 ; e=; f="')
    )
  end)

  it("lose only the odd ones, and give the first of a name", function()
    assert.same({ a = "1", b = "2" }, read "cookie: ;; junk; a=1; =x; no word=3; a=4;\t; b=2;")
  end)

  it("are read under names that are no tokens", function()
    local expected = { ["cart[1]"] = "x", ["ns:k"] = "v", ["é"] = "1" }
    assert.same(expected, read "cookie: cart[1]=x; ns:k=v; é=1")
  end)

  it("write a number as a header does", function()
    assert.equal("a=3" .. DEFAULTS .. "\nb=0.5" .. DEFAULTS, written { a = 6 / 2, b = 0.5 })
  end)

  it("come back as they were set, whatever their bytes", function()
    local all = {}
    for byte = 0, 255 do
      all[byte + 1] = string.char(byte)
    end
    for _, value in ipairs { table.concat(all), "", " a ", '"a"', "%41", "a; Domain=x\r\nb: c" } do
      local pair, rest = written { name = value }:match "^([!-:<-~]*)(.*)"
      assert.equal(DEFAULTS, rest)
      assert.same({ name = value }, read("cookie: " .. pair))
    end
  end)

  it("have safe defaults, each of which can be changed", function()
    assert.equal("a=x+/==" .. DEFAULTS .. "\nb=7" .. DEFAULTS, written { b = 7, a = "x+/==" })
    local cookie = { value = "1", maxAge = 60.0, path = "/app", domain = "a.test" }
    cookie.secure, cookie.httpOnly, cookie.sameSite = true, false, "strict"
    assert.equal(
      "a=1; Max-Age=60; Domain=a.test; Path=/app; Secure; SameSite=Strict",
      written { a = cookie }
    )
    assert.equal("a=1; Path=/; HttpOnly", written { a = { value = "1", sameSite = false } })
  end)

  it("are deleted by false, also with a path or a domain", function()
    assert.equal("a=; Max-Age=0" .. DEFAULTS, written { a = false })
    local expected = "a=; Max-Age=0; Domain=a.test; Path=/app; HttpOnly; SameSite=Lax"
    assert.equal(expected, written { a = { value = false, path = "/app", domain = "a.test" } })
    assert.equal(expected, written { a = { maxAge = -1, path = "/app", domain = "a.test" } })
  end)

  it("are secure over TLS, unless they say not", function()
    local cookies = { a = "1", b = { value = "2", secure = false } }
    local server = answering({ cookies = cookies }, { tls = certificates.server() })
    local tls = { caFile = certificates.caFile, alpn = { client.alpn } }
    assert.equal(
      "a=1; Path=/; Secure; HttpOnly; SameSite=Lax\nb=2" .. DEFAULTS,
      client.send(server, "GET /", tls):read().headers["set-cookie"]
    )
  end)

  it("are secure wherever a browser demands it", function()
    assert.matches("; Secure;", written { a = { value = "1", sameSite = "None" } })
    assert.matches("; Secure;", written { ["__Secure-a"] = "1" })
    assert.matches("; Secure;", written { ["__Host-a"] = false })
  end)

  it("follow those in the headers, and change none of the handler's tables", function()
    local function newResponse()
      return { headers = { ["Set-Cookie"] = { "y=1", "z=2" } }, cookies = { a = { value = "1" } } }
    end
    local response = newResponse()
    local server = answering(response)
    for _ = 1, 2 do
      assert.equal("y=1\nz=2\na=1" .. DEFAULTS, ask(server, "GET /").headers["set-cookie"])
    end
    assert.same(newResponse(), response)
  end)

  it("go with JSON, with a source, and with a response of fetch", function()
    local upstream = web.serve(function()
      return { headers = { ["set-cookie"] = "z=1", connection = "close" } }
    end)
    local relayed = await(fetch(web.url(upstream)))
    for response, earlier in pairs {
      [{ json = {} }] = "",
      [{ body = web.generate "x" }] = "",
      [relayed] = "z=1\n",
    } do
      response.cookies = { a = "1" }
      local line = ask(answering(response), "GET /").headers["set-cookie"]
      assert.equal(earlier .. "a=1" .. DEFAULTS, line)
    end
  end)

  it("go with a response of http.file, and stay out of the next", function()
    local server = serve(function(request)
      local response = await(http.file(request, "README.md"))
      response.cookies = request.query
      return response
    end)
    assert.equal("a=1" .. DEFAULTS, ask(server, "GET /?a=1").headers["set-cookie"])
    assert.is_nil(ask(server, "GET /").headers["set-cookie"])
  end)

  it("give a 500 that names what is wrong with one", function()
    local heard <close> = support.heard "suppressedError"
    for problem, cookies in pairs {
      ["'cookies' must be a table"] = "a=1",
      ['"a;b": its name must be a word'] = { ["a;b"] = "1" },
      ['"1": its name must be a word'] = { "a=1" },
      ["'value' must be"] = { a = true },
      ["a finite number"] = { a = 0 / 0 },
      ["it has no 'value'"] = { a = { path = "/" } },
      ["unknown option 'expires'"] = { a = { value = "1", expires = 1 } },
      ["'maxAge' must be"] = { a = { value = "1", maxAge = math.huge } },
      ["'path' must be"] = { a = { value = "1", path = "/; Domain=x" } },
      ["'domain' must be"] = { a = { value = "1", domain = "x\r\na: b" } },
      ["'sameSite' must be"] = { a = { value = "1", sameSite = "Lax; x" } },
      ["only if it is 'secure'"] = { a = { value = "1", sameSite = "None", secure = false } },
      ["only with no 'domain'"] = { ["__Host-a"] = { value = "1", path = "/app" } },
    } do
      local response = ask(answering { cookies = cookies }, "GET /")
      assert.same({ 500 }, { response.status, response.headers["set-cookie"] })
      assert.matches(problem, tostring(table.remove(heard)), 1, true)
    end
  end)
end)

describe("a WebSocket's response", function()
  it("takes cookies like any other", function()
    local server = web.serve(function()
      local response = http.websocket(function() end)
      response.cookies = { a = "1" }
      return response
    end)
    local head = web.readHead(web.send(server, web.upgradeHead()))
    assert.same({ 101, "a=1" .. DEFAULTS }, { head.status, head.headers["set-cookie"] })
  end)
end)
