local fetch = require "microtask.fetch"
local helpers = require "spec.support.io"
local json = require "dkjson"
local microtask = require "microtask"
local process = require "microtask.process"
local support = require "spec.support.init"

local await, timeout = microtask.await, microtask.timeout
local failsWith, raises, reasonOf = helpers.failsWith, support.raises, support.reasonOf

local directory, peer, base, otherBase, secureBase

local function get(path, options)
  return await(fetch(base .. path, options))
end

local function getJson(path, options)
  return await(get(path, options):json())
end

local function serving(text)
  return get("/text/" .. text:gsub(".", function(byte)
    return ("%02x"):format(byte:byte())
  end))
end

local function waitForHanging(count)
  helpers.eventually(function()
    return getJson("/counts").hanging == count
  end)
end

setup(function()
  directory = support.directory()
  directory.shell [[openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 \
    -subj /CN=peer -addext subjectAltName=IP:127.0.0.1 -keyout key -out certificate]]
  local argv =
    { "node", "spec/support/http.js", directory.path .. "/key", directory.path .. "/certificate" }
  peer = process.spawn(argv, { stderr = "inherit" })
  local ports = json.decode(await(peer.stdout:readLine()))
  base, otherBase = "http://127.0.0.1:" .. ports[1], "http://127.0.0.1:" .. ports[2]
  secureBase = "https://127.0.0.1:" .. ports[3]
end)

teardown(function()
  local _ <close> = directory
  await(peer:close())
end)

helpers.forbidLeaks(function()
  local client = require "microtask.io.fetch.client"
  local stillOpen = client.countTransfers()
  client.disconnect()
  assert.equal(0, stillOpen)
end)

describe("fetch", function()
  it("gets JSON from several requests at once", function()
    local fetchUser = microtask.async(function(id)
      local response = await(fetch(base .. "/users/" .. id))
      return await(response:json())
    end)
    assert.same(
      { { id = 1 }, { id = 2 } },
      await(microtask.Promise.all { fetchUser(1), fetchUser(2) })
    )
  end)

  it("fulfils for any status, with any bytes, once", function()
    local response = get "/status/404"
    assert.same({ 404, false, "status" }, { response.status, response.ok, await(response:text()) })
    assert.equal("ClosedError", reasonOf(response:text()).name)
    assert.equal("\0\255", await(serving("\0\255"):text()))
    assert.equal("", await(get("/status/204"):text()))
    assert.equal("", await(get("/status/200", { method = "head" }):text()))
  end)

  it("gives headers by lower-case name, after any interim response", function()
    local response <close> = get "/headers"
    assert.same(
      { 200, "a, b", "" },
      { response.status, response.headers["x-twice"], response.headers["x-empty"] }
    )
    assert.same({ "a=1, 2", "b=2" }, response:getSetCookie())
  end)

  it("sends a method, headers and a body", function()
    local seen =
      getJson("/echo?a b#c", { method = "PUT", headers = { A = 1, B = "" }, body = "\0" })
    assert.same({ "PUT", "/echo?a%20b", "\0" }, { seen.method, seen.url, seen.body })
    assert.same(
      { "1", "", "1" },
      { seen.headers.a, seen.headers.b, seen.headers["content-length"] }
    )
    seen = getJson("/echo", { method = "POST", json = { 1, "a" } })
    assert.same({ '[1,"a"]', "application/json" }, { seen.body, seen.headers["content-type"] })
    assert.equal("0", getJson("/echo", { method = "POST" }).headers["content-length"])
  end)

  it("streams a body from a generator or a stream, and fails as that does", function()
    local function chunks(last)
      return microtask.asyncGenerator(function()
        microtask.yield "a"
        microtask.yield ""
        microtask.yield(last or error("boom", 0))
      end)()
    end
    assert.equal("ab", getJson("/echo", { method = "POST", body = chunks "b" }).body)
    local options = { method = "POST", body = serving("relayed").body }
    assert.equal("relayed", getJson("/echo", options).body)
    assert.equal("boom", reasonOf(fetch(base .. "/sink", { method = "POST", body = chunks() })))
    support.contains(
      reasonOf(fetch(base .. "/sink", { method = "PUT", body = chunks(1) })),
      "number"
    )
    failsWith(
      "ESPIPE",
      "streamed",
      fetch(base .. "/redirect/307?to=/echo", { method = "PUT", body = chunks "b" })
    )
  end)

  it("stops an upload that the server has answered early", function()
    local channel = microtask.Channel.new(1)
    channel:send "first"
    local response = get("/early", { method = "POST", body = channel })
    assert.equal(413, response.status)
    response.body:close()
    -- If the upload was about to ask for its next piece, that wait ends a millisecond later.
    support.turns(1)
    await(microtask.sleep(5))
  end)

  it("raises at a bad request", function()
    raises("line break", fetch, base, { headers = { a = "1\r\nb: 2" } })
    raises("header's name", fetch, base, { headers = { ["a\nb"] = "1" } })
    raises("content-length", fetch, base, { headers = { ["Content-Length"] = "x" } })
    raises("bad option 'method'", fetch, base, { method = "GET / HTTP/1.1\r\n" })
    raises("has no body", fetch, base, { body = "x" })
    raises("either", fetch, base, { method = "PUT", body = "x", json = 1 })
    raises("goes in 'json'", fetch, base, { method = "PUT", body = {} })
    raises("cannot be encoded", fetch, base, { method = "PUT", json = print })
    raises("NUL", fetch, "http://a\0b")
  end)

  it("names the URL in a failure, without its password", function()
    local server = require("microtask.net").listen({ port = 0 }, print)
    server:close()
    local address = "127.0.0.1:" .. server.port
    failsWith("ECONNREFUSED", "fetch http://" .. address, fetch("http://me:secret@" .. address))
    failsWith("EINVAL", "fetch no%scheme", fetch "no%scheme")
    failsWith("EPROTONOSUPPORT", "file:", fetch "file:///dev/null")
    failsWith("ECONNRESET", "/drop", fetch(base .. "/drop"))
    failsWith("ECONNRESET", "/truncated", get("/truncated/length"):text())
    failsWith("ECONNRESET", "/truncated", get("/truncated/chunks"):text())
    failsWith("EFBIG", "/pour", get("/pour/100"):text { maxBytes = 1000 })
  end)

  it("reads JSON as people save it, and rejects anything else", function()
    assert.same({ a = 1 }, await(serving('\239\187\191{"a": 1}\r\n'):json()))
    assert.is_nil(await(serving("null"):json()))
    assert.is_false(await(serving("null"):json { null = false }))
    for _, text in ipairs { "", "<html>", "{} x", "[1" } do
      support.contains(reasonOf(serving(text):json()), "is not JSON")
    end
  end)

  it("follows 20 redirects, to http and https only", function()
    local response <close> = get "/hops/20"
    assert.same({ base .. "/hops/0", true }, { response.url, response.redirected })
    failsWith("ELOOP", "/hops/21", fetch(base .. "/hops/21"))
    failsWith("EPROTONOSUPPORT", "redirected", fetch(base .. "/redirect/302?to=file:///dev/null"))
  end)

  it("changes the method at a redirect as the web does", function()
    for case, expected in pairs {
      ["POST 301"] = "GET",
      ["PUT 302"] = "PUTx",
      ["PUT 303"] = "GET",
      ["POST 307"] = "POSTx",
    } do
      local method, status = case:match "(%u+) (%d+)"
      local seen = getJson("/redirect/" .. status .. "?to=/echo", { method = method, body = "x" })
      assert.equal(expected, seen.method .. seen.body)
    end
  end)

  it("sends credentials to their own origin only", function()
    local options = { headers = { Authorization = "a", Cookie = "c", Other = "o" } }
    local same = getJson("/redirect/302?to=/echo", options).headers
    local other = getJson("/redirect/302?to=" .. otherBase .. "/echo", options).headers
    assert.same({ "o", "a", "c" }, { same.other, same.authorization, same.cookie })
    assert.same({ "o" }, { other.other, other.authorization, other.cookie })
    local url = base:gsub("//", "//me:secret@")
      .. "/redirect/302?to="
      .. otherBase:sub(6)
      .. "/echo"
    assert.is_nil(await(await(fetch(url)):json()).headers.authorization)
  end)

  it("decodes compressed bodies, for a slow reader too #heavy", function()
    for _, encoding in ipairs { "gzip", "deflate" } do
      local response = get("/packed/" .. encoding .. "?megabytes=30")
      getJson "/counts"
      assert.equal(30 << 20, #await(response:text()))
    end
  end)

  it("reuses a connection", function()
    assert.equal(getJson "/port", getJson "/port")
  end)

  it("shows a certificate of its own", function()
    local url, certificate = secureBase .. "/authorized", directory.path .. "/certificate"
    local options =
      { caFile = certificate, certFile = certificate, keyFile = directory.path .. "/key" }
    assert.is_true(await(await(fetch(url, options)):json()))
    assert.is_false(await(await(fetch(url, { caFile = certificate })):json()))
    options.certFile = "missing"
    failsWith("ENOENT", "certFile missing", fetch(url, options))
  end)

  it("verifies certificates and their names", function()
    local options = { caFile = directory.path .. "/certificate" }
    assert.same({ id = 1 }, await(await(fetch(secureBase .. "/users/1", options)):json()))
    failsWith("ECERT", secureBase, fetch(secureBase .. "/users/1"))
    failsWith("ECERT", "localhost", fetch(secureBase:gsub("127.0.0.1", "localhost"), options))
  end)

  it("fulfils at the headers, and closes the connection when cancelled", function()
    support.cancelAfter(function()
      waitForHanging(1)
    end, fetch, base .. "/hang/head")
    local response = get "/hang/body"
    assert.equal("first", await(response.body:read()))
    reasonOf(timeout(1, response.text, response))
    reasonOf(microtask.group(function()
      response = get "/hang/body"
      error "boom"
    end))
    waitForHanging(0)
    support.contains(reasonOf(response:text()), "boom")
  end)

  it("closes the connection of a response that is dropped", function()
    await(fetch(base .. "/hang/body"):andThen(microtask.async(function(_)
      waitForHanging(1)
    end)))
    support.kilobytes()
    waitForHanging(0)
  end)

  it("holds the server back while nobody reads", function()
    local before = getJson("/counts").sent
    local _ <close> = get "/pour/500"
    for _ = 1, 100 do
      assert(getJson("/counts").sent - before < 30)
    end
  end)

  it("keeps a crawl to its limit, and stops it all at a fatal page #heavy", function()
    local pages, open, mostOpen = {}, 0, 0
    for index = 1, 200 do
      pages[index] = index % 20 == 0 and "/hang/head" or "/users/1"
    end
    local function visit(page)
      open, mostOpen = open + 1, math.max(mostOpen, open + 1)
      local _ <close> = support.defer(function()
        open = open - 1
      end)
      if page == "fatal" then
        waitForHanging(6)
        error("fatal", 0)
      end
      return getJson(page)
    end
    local results = await(microtask.map(pages, function(page)
      return (
        pcall(
          await,
          microtask.retry(function()
            return timeout(page == "/hang/head" and 20 or 60000, visit, page)
          end)
        )
      )
    end, { concurrency = 8 }))
    assert.same({ 8, true, false }, { mostOpen, results[1], results[20] })
    waitForHanging(0)
    local before = getJson("/counts").requests
    for index = 1, 200 do
      pages[index] = index == 1 and "fatal" or "/hang/body"
    end
    assert.equal("fatal", reasonOf(microtask.map(pages, visit, { concurrency = 7 })))
    waitForHanging(0)
    assert.equal(before + 6, getJson("/counts").requests)
  end)

  it("moves 1 GB each way in under 50 MB #large", function()
    local megabytes = support.isSanitized and 50 or 1024
    local output = support.output(([[
      local fetch, base, size = require "microtask.fetch", %q, 0
      local body = await(fetch(base .. "/pour/%d")).body
      for chunk in function() return await(body:read()) end do size = size + #chunk end
      local chunks = microtask.asyncGenerator(function()
        for _ = 1, size >> 16 do microtask.yield(("x"):rep(1 << 16)) end
      end)
      local response = await(fetch(base .. "/sink", { method = "PUT", body = chunks() }))
      local peakKilobytes = io.open("/proc/self/status"):read("a"):match "VmHWM:%%s*(%%d+)" + 0
      print(size >> 20, await(response:json()) >> 20, peakKilobytes >> 10)
    ]]):format(base, megabytes))
    local down, up, peak = output:match "(%d+)\t(%d+)\t(%d+)"
    assert.same({ megabytes, megabytes }, { tonumber(down), tonumber(up) })
    assert(support.isSanitized or tonumber(peak) < 50, peak)
  end)

  it("lets a script end with a body unread, or a request pending", function()
    support.output(([[
      local fetch, base = require "microtask.fetch", %q
      local kept = await(fetch(base .. "/hang/body"))
      microtask.run()
      fetch(base .. "/hang/head"):andThen(print)
      microtask.step()
    ]]):format(base))
    waitForHanging(0)
  end)
end)
