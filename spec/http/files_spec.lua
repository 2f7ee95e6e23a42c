local clients = require "spec.support.clients"
local helpers = require "spec.support.io"
local http = require "microtask.http"
local lfs = require "lfs"
local microtask = require "microtask"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await = microtask.await

local DIGITS = "0123456789"
local LONG = DIGITS:rep(30000)
local THEN, THEN_TEXT = 784111777, "Sun, 06 Nov 1994 08:49:37 GMT"
local BEFORE_TEXT = "Sun, 06 Nov 1994 08:49:36 GMT"

local function newFolder(files)
  local folder = web.keep(support.directory())
  for name, bytes in pairs(files) do
    lfs.touch(folder.write(name, bytes), THEN, THEN)
  end
  return folder
end

local function run(folder, command)
  local result = folder.shell(command)
  assert(result.status == 0, result.stderr)
end

clients.describe("http.file", function(client)
  --- Gives a function that sends a request, and reads its head and any body.
  local function serveFolder(folder)
    local connection = client.connect(client.serve(function(request)
      return http.file(request, folder.path .. (request.query.path or request.path))
    end))
    return function(...)
      local call = connection:send { ... }
      local head = (...):find "^HEAD" and call:readHead()
      return head or call:read()
    end
  end

  it("gives a file with its type, its length and its validators, and HEAD the same", function()
    local ask = serveFolder(newFolder { ["a.txt"] = DIGITS, ["b.PNG"] = LONG, c = "" })
    for path, case in pairs {
      ["/a.txt"] = { "text/plain; charset=utf-8", DIGITS },
      ["/b.PNG"] = { "image/png", LONG },
      ["/c"] = { "application/octet-stream", "" },
    } do
      local got, head = ask("GET " .. path), ask("HEAD " .. path, "range: bytes=1-2")
      assert.same({ 200, 200, case[2] }, { got.status, head.status, got.body })
      got.headers.date, head.headers.date = nil, nil
      assert.same(got.headers, head.headers)
      assert.same({
        ["accept-ranges"] = "bytes",
        ["content-length"] = tostring(#case[2]),
        ["content-type"] = case[1],
        etag = got.headers.etag:match '^"[^"]+"$',
        ["last-modified"] = THEN_TEXT,
        ["x-content-type-options"] = "nosniff",
      }, got.headers)
    end
  end)

  it("gives an attachment its name, which stays text", function()
    local folder = newFolder { a = DIGITS }
    local server = client.serve(function(request)
      return http.file(request, folder.path .. request.path, { attachment = request.query.name })
    end)
    local function ask(target)
      return client.ask(server, "GET " .. target).headers["content-disposition"]
    end
    assert.equal('attachment; filename="a b.txt"', ask "/a?name=a%20b.txt")
    assert.equal(
      [[attachment; filename="_______;"; filename*=UTF-8''%C3%A9%22%5C%25%0D%0A%3B]],
      ask "/a?name=%C3%A9%22%5C%25%0D%0A%3B"
    )
    assert.equal('attachment; filename="a_"', ask "/a?name=a%FF")
    assert.is_nil(ask "/missing?name=a")
  end)

  it("blames no line of the server's for a bad argument in a handler's tail call", function()
    for _, compress in ipairs { false, true } do
      local heard <close> = support.heard "suppressedError"
      local server = client.serve(function()
        return http.file "a"
      end, { compress = compress })
      assert.equal(500, client.ask(server, "GET /").status)
      assert.matches("^bad argument #1 to 'file'", heard[1])
    end
  end)

  it("reports once a folder that is missing, and serves it when it has appeared", function()
    local unhandled <close> = support.heard "unhandledRejection"
    local heard <close> = support.heard "suppressedError"
    local folder = newFolder {}
    assert.equal(404, client.ask(client.serve(http.files(folder.path)), "GET /a").status)
    local server = client.serve(http.files(folder.path .. "/late"))
    assert.same(
      { 404, 404 },
      { client.ask(server, "GET /a").status, client.ask(server, "GET /").status }
    )
    run(folder, "mkdir late; printf here > late/a")
    assert.same({ "here", 1 }, { client.ask(server, "GET /a").body, #heard })
    support.contains(heard[1], "/late: there is no such folder")
    assert.equal(0, #unhandled)
  end)

  it("judges conditions in the order of RFC 9110", function()
    local folder = newFolder { a = DIGITS }
    local server = client.serve(function(request)
      return http.file(request, folder.path .. "/a")
    end)
    local etag = client.ask(server, "GET /").headers.etag
    for _, case in ipairs {
      { 304, "GET /", "if-none-match: " .. etag },
      { 304, "HEAD /", 'if-none-match: "a,b", W/' .. etag, "range: bytes=99-" },
      { 304, "GET /", "if-none-match: *" },
      { 200, "GET /", 'if-none-match: "x"', "if-modified-since: " .. THEN_TEXT },
      { 412, "POST /", "if-none-match: " .. etag },
      { 304, "GET /", "if-modified-since: " .. THEN_TEXT },
      { 200, "GET /", "if-modified-since: " .. BEFORE_TEXT },
      { 200, "GET /", "if-modified-since: tomorrow" },
      { 200, "POST /", "if-modified-since: " .. THEN_TEXT },
      { 200, "GET /", 'if-match: "x", ' .. etag, "if-unmodified-since: " .. BEFORE_TEXT },
      { 200, "GET /", "if-match: *" },
      { 412, "GET /", "if-match: W/" .. etag, "if-none-match: " .. etag },
      { 412, "GET /", "if-unmodified-since: " .. BEFORE_TEXT },
      { 200, "GET /", "if-unmodified-since: " .. THEN_TEXT },
      { 206, "GET /", "range: bytes=1-", "if-range: " .. etag },
      { 206, "GET /", "range: bytes=1-", "if-range: " .. THEN_TEXT },
      { 200, "GET /", "range: bytes=1-", "if-range: W/" .. etag },
      { 200, "GET /", "range: bytes=99-", "if-range: " .. BEFORE_TEXT },
    } do
      local head = client.send(server, { table.unpack(case, 2) }):readHead()
      assert.equal(case[1], head.status, table.concat(case, " "))
      assert.equal(case[1] ~= 412 and etag or nil, head.headers.etag)
    end
  end)

  it("gives one range, and the whole for what is not one", function()
    local ask, huge = serveFolder(newFolder { a = DIGITS, long = LONG, empty = "" }), ("9"):rep(400)
    for range, expected in pairs {
      ["bytes=2-4"] = { 206, "234", "bytes 2-4/10" },
      ["Bytes=0-0,"] = { 206, "0", "bytes 0-0/10" },
      ["bytes=7-"] = { 206, "789", "bytes 7-9/10" },
      ["bytes=-2"] = { 206, "89", "bytes 8-9/10" },
      ["bytes=-" .. huge] = { 206, DIGITS, "bytes 0-9/10" },
      ["bytes=" .. ("0"):rep(30) .. "9-" .. huge] = { 206, "9", "bytes 9-9/10" },
      ["bytes=10-"] = { 416, "Range Not Satisfiable", "bytes */10" },
      ["bytes=" .. huge .. "-"] = { 416, "Range Not Satisfiable", "bytes */10" },
      ["bytes=-0"] = { 416, "Range Not Satisfiable", "bytes */10" },
      ["bytes=5-2"] = { 200, DIGITS },
      ["bytes=0-1,4-5"] = { 200, DIGITS },
      ["bytes=-"] = { 200, DIGITS },
      ["lines=1-2"] = { 200, DIGITS },
    } do
      local got = ask("GET /a", "range: " .. range)
      assert.same(expected, { got.status, got.body, got.headers["content-range"] }, range)
    end
    assert.equal(LONG:sub(4, 280002), ask("GET /long", "range: bytes=3-280001").body)
    assert.equal(200, ask("GET /empty", "range: bytes=0-").status)
  end)

  it("answers 404 for whatever is no regular file", function()
    local folder = newFolder { ["sub/a"] = "" }
    run(folder, "mkfifo fifo && ln -s loop loop && ln -s /dev/null device")
    local ask = serveFolder(folder)
    for _, path in ipairs {
      "/none",
      "/sub",
      "/sub/a/b",
      "/fifo",
      "/loop",
      "/device",
      "/?path=/sub/a%00b",
      "/" .. ("n"):rep(300),
      ("/n"):rep(3000),
    } do
      assert.equal(404, ask("GET " .. path).status, path)
    end
  end)

  it("has a new etag for new bytes of the same size and time, and no date ahead", function()
    local folder = newFolder { a = "old" }
    local ask = serveFolder(folder)
    local etag = ask("GET /a").headers.etag
    lfs.touch(folder.write("a", "new"), THEN, THEN)
    assert.equal("new", ask("GET /a", "if-none-match: " .. etag).body)
    lfs.touch(folder.path .. "/a", THEN, os.time() + 10 ^ 9)
    support.contains(ask("GET /a").headers["last-modified"], os.date "!%Y")
  end)

  it("gives a plain table, to which a handler may add", function()
    local folder = newFolder { a = LONG }
    local server = client.serve(function(request)
      local response = await(http.file(request, folder.path .. request.path))
      os.remove(folder.path .. "/a")
      response.headers["content-disposition"], response.cookies = "attachment", { seen = "1" }
      return response
    end)
    for _, status in ipairs { 200, 404 } do
      local got = client.ask(server, "GET /a")
      assert.same({ status, "attachment" }, { got.status, got.headers["content-disposition"] })
      support.contains(got.headers["set-cookie"], "seen=1")
    end
  end)

  it("closes the file of a response that is never sent, with no help from the collector", function()
    local folder, kept = newFolder { a = LONG }, {}
    local heard <close> = support.heard "suppressedError"
    local server = client.serve(function(request)
      kept[#kept + 1] = await(microtask.timeout(10000, http.file, request, folder.path .. "/a"))
      return request.path == "/other" and "other" or error "no"
    end)
    local connection = client.connect(server)
    assert.equal("other", connection:send("GET /other"):read().body)
    assert.equal(500, connection:send("GET /"):read().status)
    helpers.eventually(function()
      return kept[1].body.closing and kept[2].body.closing
    end)
    assert.equal(1, #heard)
  end)

  --- Runs the command once the first chunk of a long file has been read.
  local function askWhile(command)
    local folder = newFolder { a = LONG, b = LONG:reverse() }
    local server = client.serve(function(request)
      local response = await(http.file(request, folder.path .. "/a"))
      local file = response.body
      response.body = microtask.asyncGenerator(function()
        microtask.yield(await(file:read()))
        run(folder, command)
        microtask.yield(await(file:readAll()))
      end)()
      return response
    end)
    return client.send(server, "GET /"):readSome()
  end

  it("never looks whole if the file changes while it is sent", function()
    local heard <close> = support.heard "suppressedError"
    for index, command in ipairs {
      "echo more >>a",
      "truncate -s 1000 a",
      "cat b 1<>a",
      "cat b 1<>a && touch -r b a",
    } do
      assert.is_false(askWhile(command).isWhole, command)
      helpers.eventually(function()
        return heard[index]
      end)
      assert.equal("ESTALE", heard[index].code)
    end
  end)

  it(
    "is the old file, whole, if that is replaced, moved, removed or given a mode #heavy",
    function()
      for _, command in ipairs { "mv b a", "mv a c && mv b a", "rm a", "ln a c", "chmod 400 a" } do
        local got = askWhile(command)
        assert.is_true(got.isWhole and got.body == LONG, command)
      end
    end
  )
end)

local SITE = {
  ["index.html"] = "front",
  ["a b.css"] = "style",
  ["docs/index.html"] = "docs",
  ["bare/a"] = "a",
  ['http:\\"\r\né/index.html'] = "odd",
  [".env"] = "secret",
  ["docs/.git/config"] = "secret",
  [".well-known/a"] = "known",
  [".well-known/.a"] = "secret",
}

clients.describe("http.files", function(client)
  local function expectAnswers(handler, answers)
    local connection = client.connect(client.serve(handler))
    for target, expected in pairs(answers) do
      local got = connection:send(target:find " " and target or "GET " .. target):read()
      local redirect = got.status == 301 and "to " .. got.headers.location
      assert.equal(expected, got.status == 200 and got.body or redirect or got.status, target)
    end
  end

  for kind, newSource in pairs {
    ["a folder"] = function()
      return newFolder(SITE).path
    end,
    assets = function()
      return require "microtask.assets"(newFolder(SITE).path)
    end,
  } do
    it("serves " .. kind .. " by the path, with indexes and without dot files", function()
      expectAnswers(http.files(newSource()), {
        ["/"] = "front",
        ["/index.html"] = "front",
        ["/a%20b.css?v=1"] = "style",
        ["/docs/"] = "docs",
        ["/docs?a=%20/b"] = "to docs/?a=%20/b",
        ['/http:\\"%0D%0A%C3%A9'] = "to http%3A%5C%22%0D%0A%C3%A9/",
        ["/.well-known/a"] = "known",
        ["/bare"] = 404,
        ["/bare/"] = 404,
        ["/bare/a/"] = 404,
        ["//docs"] = 404,
        ["/bare//a"] = 404,
        ["/./index.html"] = 404,
        ["/%2eenv"] = 404,
        ["/docs/.git/config"] = 404,
        ["/.well-known/.a"] = 404,
        ["DELETE /index.html"] = 405,
      })
    end)

    it("serves " .. kind .. " by a route's rest, whatever a handler puts there", function()
      local files = http.files(newSource())
      local function byQuery(request)
        request.params["*"] = request.query.name
        return files(request)
      end
      expectAnswers(http.router { ["GET /static/*"] = files, ["GET /named"] = byQuery }, {
        ["/static/"] = "front",
        ["/static/docs"] = "to docs/",
        ["/static/bare%2Fa"] = "a",
        ["/static/%2Fbare/a"] = 404,
        ["/named?name=bare/a"] = "a",
        ["/named?name=docs/../bare/a"] = 404,
        ["/named?name=bare/a%00"] = 404,
      })
    end)
  end

  it("serves a volume of Kubernetes, whose files are links into a hidden folder", function()
    local folder = newFolder {
      ["..v1/index.html"] = "one",
      ["..v1/sub/a"] = "a",
      ["..v1/.env"] = "secret",
      [".git/config"] = "secret",
    }
    run(
      folder,
      "ln -s ..v1 ..data && ln -s ..data/index.html ..data/sub . && ln -s ..data/.env env"
        .. " && ln -s .git/config config"
    )
    expectAnswers(http.files(folder.path), {
      ["/"] = "one",
      ["/sub/a"] = "a",
      ["/..data/index.html"] = 404,
      ["/env"] = 404,
      ["/config"] = 404,
    })
  end)

  it("follows only the links that stay inside, and a folder that is switched", function()
    local folder = newFolder {
      ["v1/sub/index.html"] = "one",
      ["v1/.env"] = "secret",
      ["v1-other/a"] = "secret",
      ["v2/a"] = "two",
    }
    run(
      folder,
      "ln -s v1 live && cd v1 && ln -s sub/index.html near && ln -s $PWD/sub far && ln -s . self"
        .. " && ln -s ../v1/near back && ln -s ../v1-other out && ln -s out/a a && ln -s .env env"
        .. " && ln -s loop loop && ln -s ../v1-other/a index.html && ln -s .. up"
    )
    local files = http.files(folder.path .. "/live")
    expectAnswers(files, {
      ["/near"] = "one",
      ["/back"] = "one",
      ["/far/"] = "one",
      ["/far"] = "to far/",
      ["/self/near"] = "one",
      ["/self"] = 404,
      ["/"] = 404,
      ["/a"] = 404,
      ["/out"] = 404,
      ["/out/a"] = 404,
      ["/up/v2/a"] = 404,
      ["/env"] = 404,
      ["/loop"] = 404,
    })
    run(folder, "ln -sfn v2 live")
    expectAnswers(files, { ["/a"] = "two", ["/near"] = 404 })
  end)

  it("gives an asset an etag that depends on its bytes alone, and ranges", function()
    local assets = { a = "\0one", b = "\0one" }
    local server = client.serve(http.files(assets))
    local etag = client.ask(server, "GET /a").headers.etag
    assert.equal('"0Nc2CrefWKseHj/mStd+LqC8"', etag)
    assert.equal(
      304,
      client.send(server, { "GET /b", "if-none-match: " .. etag }):readHead().status
    )
    assets.a = "\0two"
    local got = client.ask(server, { "GET /a", "if-none-match: " .. etag, "range: bytes=1-2" })
    assert.same({ 206, "tw" }, { got.status, got.body })
  end)
end)

describe("serving files", function()
  web.forbidLeaks()

  local REQUEST = { method = "GET", headers = {} }

  it("refuses bad arguments", function()
    support.raises("request expected", http.file, {}, "a")
    support.raises("string expected", http.file, REQUEST)
    support.raises("unknown option 'type'", http.file, REQUEST, "a", { type = "" })
    support.raises("a folder's path or a table of assets", http.files, "")
    support.raises("the asset 'a' must be a string", http.files, { a = true })
    support.raises("unknown option 'index'", http.files, ".", { index = "" })
  end)

  it("can be cancelled while it waits for a new file to settle", function()
    local path = newFolder({ a = LONG }).path .. "/a"
    local scope = microtask.CancelScope.new()
    local call = scope:spawn(function()
      local response = http.file(REQUEST, path)
      scope:cancel()
      await(response).body:close()
      await()
    end)
    assert.equal("AbortError", support.reasonOf(call).name)
  end)

  it("rejects for a lack of descriptors, and answers 403 for a lack of rights", function()
    local folder = newFolder { a = "a", locked = "" }
    run(folder, "chmod 755 . && chmod 0 locked")
    local source = [[local http, uv = require "microtask.http", require "luv"
      local function ask(name)
        return await(http.file({ method = "GET", headers = {} }, %q .. name))
      end
      print(ask("/a").status)
      if uv.getuid() == 0 then uv.setuid(65534) end
      print(ask("/locked").status)
      while uv.fs_open("/dev/null", "r", 0) do end
      print(select(2, pcall(ask, "/a")).code)]]
    -- A build for coverage complains at the exit, since it cannot write its counts.
    local result = support.script(source:format(folder.path), "ulimit -n 64; ")
    assert.same({ 0, "200\n403\nEMFILE\n" }, { result.status, result.stdout }, result.stderr)
  end)

  it("reads and writes dates as the C library does, in any time zone", function()
    local source = [[local dates = require "microtask.http.files.dates"
      math.randomseed(1)
      for _ = 1, 2000 do
        local seconds = math.random(0, 1 << 33)
        local text = os.date("!%a, %d %b %Y %H:%M:%S GMT", seconds)
        assert(dates.format(seconds) == text and dates.parse(text) == seconds, text)
        assert(dates.parse(os.date("!%a %b %e %H:%M:%S %Y", seconds)) == seconds, text)
      end
      local now = os.time()
      print(dates.parse(os.date("!%A, %d-%b-%y %H:%M:%S GMT", now)) == now)
      for _, text in ipairs { "29 Feb 2023 00", "01 Jan 2023 24", "01 Foo 2023 00" } do
        assert(not dates.parse("Mon, " .. text .. ":00:00 GMT"), text)
      end]]
    assert.equal("true\n", support.output(source, "TZ=XST-9:30 "))
  end)
end)
