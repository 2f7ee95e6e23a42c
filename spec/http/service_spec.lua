-- Drives examples/service as its users would. The executable first builds it into one file.
local certificates = require "spec.support.certificates"()
local fetch = require "microtask.fetch"
local fs = require "microtask.fs"
local helpers = require "spec.support.io"
local json = require "microtask.json"
local microtask = require "microtask"
local net = require "microtask.net"
local process = require "microtask.process"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await, contains = microtask.await, support.contains

local PASSWORD, COOKIE = "correct horse", "session=known"
local FILE_HEAD = '--b\r\ncontent-disposition: form-data; name="file"; filename="%s"\r\n\r\n'
local FILE_END = "\r\n--b--\r\n"

-- Debian has no luaossl for Lua 5.5.
describe("the example service #lua54", function()
  local home, redis, redisPort, program

  local function askRedis(command)
    return support.shell(("redis-cli -p %d %s"):format(redisPort, command)).stdout
  end

  --- A shell line that runs the service in `home`.
  local function getLine(variables)
    local line = "cd %s && PORT=0 WORKERS=2 REDIS_PORT=%d %s exec %s"
    return line:format(home.path, redisPort, variables, program)
  end

  local function start(variables, descriptors)
    local argv = { "sh", "-c", getLine(variables or "") }
    local child = web.keep(process.spawn(argv, { descriptors = descriptors }))
    local service = { child = child, log = {} }

    function service.waitFor(event)
      repeat
        local line = await(child.stdout:readLine()) or error(await(child.stderr:readAll()))
        table.insert(service.log, json.decode(line))
      until service.log[#service.log].event == event
      return service.log[#service.log]
    end

    --- Gives the status, the text and the headers. It is a member's request, unless it has headers.
    function service.ask(path, options)
      options = options or {}
      options.redirect, options.headers = "manual", options.headers or { cookie = COOKIE }
      local response = await(fetch(web.url(service, path), options))
      return response.status, await(response:text()), response.headers
    end

    --- Waits for a clean end, and gives the log's entries for requests.
    function service.finish()
      local requests = {}
      for line in child.stdout:lines() do
        table.insert(service.log, json.decode(line))
      end
      assert.same({ "", 0 }, { await(child.stderr:readAll()), await(child:wait()).code })
      for _, entry in ipairs(service.log) do
        requests[#requests + 1] = not entry.event and entry or nil
      end
      return requests
    end

    function service.stop()
      child:kill "SIGTERM"
      return service.finish()
    end

    service.port = service.waitFor("listening").port
    return service
  end

  local function countUploads()
    local ok, names = pcall(await, fs.readdir(home.path .. "/uploads"))
    return ok and #names or 0
  end

  --- A file that is being written has no name yet, so only the service's descriptors show it.
  local function countDrafts(service)
    local command = ("ls -l /proc/%d/fd | grep /uploads/ || true"):format(service.child.pid)
    return #support.lines("(" .. command .. ") 2>/dev/null")
  end

  --- Sends an upload of "first half" but for its end, and waits until its draft is there.
  local function beginUpload(service)
    local body = FILE_HEAD:format "slow.txt" .. "first half"
    local length = "content-length: " .. #body + #FILE_END
    local kind = "content-type: multipart/form-data; boundary=b"
    local stream = web.send(service, web.head("POST /files", "cookie: " .. COOKIE, kind, length))
    await(stream:write(body))
    helpers.eventually(function()
      return countDrafts(service) == 1
    end)
    return stream
  end

  setup(function()
    home = support.directory()
    local probe = net.bind { port = 0 }
    redisPort = probe.port
    probe:close()
    local line = "exec -a redis-server redis-check-rdb --bind 127.0.0.1 --save '' --port "
    redis = await(microtask.detach(process.spawn, { "bash", "-c", line .. redisPort }))
    repeat
    until assert(await(redis.stdout:readLine())):find "Ready to accept"

    -- Debian installs lua-redis for no Lua after 5.3.
    local command = 'env LUA_PATH_5_4="$LUA_PATH_5_4;/usr/share/lua/5.3/?.lua" ' .. support.command
    local script = support.root .. "/examples/service/main.alua"
    program = command .. " " .. script
    if support.executable then
      local built = home.shell(("%s build %s --assets public -o share"):format(command, script))
      assert.equal(0, built.status, built.stderr)
      program = "./share"
    end
  end)

  before_each(function()
    home.shell "rm -rf uploads"
    askRedis "flushall"
    askRedis "set session:known ada"
  end)

  teardown(function()
    local _ <close> = home
    redis:kill "SIGKILL"
    await(redis:wait())
    redis:close()
  end)

  it("logs a member in and out, and keeps no password", function()
    local line = ("echo %s | (%s set-password lin)"):format(PASSWORD, getLine "")
    assert.same({ stdout = "", stderr = "", status = 0 }, support.shell(line))
    support.lacks(askRedis "hget users lin", PASSWORD)
    local service = start()
    local function logIn(password)
      local form = { name = "lin", password = password }
      return service.ask("/login", { method = "POST", form = form })
    end
    assert.equal(401, (logIn "wrong"))
    assert.equal(401, (logIn { bytes = PASSWORD }))
    local status, _, headers = logIn(PASSWORD)
    assert.equal(303, status)
    contains(headers["set-cookie"], "HttpOnly")
    local own = { cookie = headers["set-cookie"]:match("^session=" .. ("%x"):rep(32)) }
    assert.equal(200, (service.ask("/files", { headers = own })))
    assert.equal(303, (service.ask("/logout", { method = "POST", headers = own })))
    assert.equal(401, (service.ask("/files", { headers = own })))
    support.lacks(json.encode(service.stop()), PASSWORD)
  end)

  it("shares a file among members, and never as a page", function()
    local service, name, page = start(), 'é "<b>\r\nx: y.html', "<script>alert(1)</script>"
    contains(select(2, service.ask("/", { headers = {} })), "<h1>Shared files</h1>")
    local function upload(filename, headers)
      local form = { file = { filename = filename, type = "text/html", bytes = page } }
      return (service.ask("/files", { method = "POST", form = form, headers = headers }))
    end
    assert.equal(401, upload(name, {}))
    assert.equal(403, upload(name, { cookie = COOKIE, ["sec-fetch-site"] = "same-site" }))
    assert.equal(422, upload "\255")
    assert.equal(303, upload(name))

    local list = json.decode((select(2, service.ask "/files")))
    assert.same(
      { { id = list[1].id, name = 'é "<b>x: y.html', size = #page, user = "ada" } },
      list
    )
    local path = "/files/" .. list[1].id
    local status, text, headers = service.ask(path)
    assert.same({ 200, page }, { status, text })
    assert.equal("application/octet-stream", headers["content-type"])
    assert.equal(
      [[attachment; filename="__ _<b>x: y.html"; ]]
        .. [[filename*=UTF-8''%C3%A9%20%22%3Cb%3Ex%3A%20y.html]],
      headers["content-disposition"]
    )
    local range = { cookie = COOKIE, range = "bytes=1-6" }
    assert.equal("script", (select(2, service.ask(path, { headers = range }))))
    assert.equal(401, (service.ask(path, { headers = {} })))
    assert.equal(404, (service.ask "/files/unknown"))
    assert.equal(1, countUploads())
    service.stop()
  end)

  it("leaves no file of an upload that its client or the end of the grace has cut", function()
    local service = start "GRACE_MS=50"
    beginUpload(service):close()
    helpers.eventually(function()
      return countDrafts(service) == 0
    end)
    beginUpload(service)
    local requests = service.stop()
    assert.same({ 2, 0, "0\n" }, { #requests, countUploads(), askRedis "hlen files" })
    contains(requests[1].failure, "AbortError")
  end)

  it("finishes an upload that is under way at SIGTERM", function()
    local service = start()
    local stream = beginUpload(service)
    service.child:kill "SIGTERM"
    service.waitFor "draining"
    await(stream:write(FILE_END))
    assert.equal(303, web.read(stream).status)
    stream:close()
    local entry = service.finish()[1]
    assert.same({ "ada", "/files", 303 }, { entry.user, entry.url, entry.status })
    local id = askRedis("hkeys files"):match "%x+"
    assert.equal("first half", support.readFile(home.path .. "/uploads/" .. id))
  end)

  it("answers and logs every request, however long, across a restart", function()
    local service, isRestarted = start(), false
    local path, count = "/?" .. ("x"):rep(20000), 0
    local clients = microtask.map({ 1, 2, 3, 4 }, function()
      repeat
        assert.equal(200, (service.ask(path, { headers = { connection = "close" } })))
        count = count + 1
        await(microtask.sleep(5))
      until isRestarted
    end)
    service.child:kill "SIGUSR2"
    assert.is_nil(service.waitFor("restart").failure)
    isRestarted = true
    await(clients)
    local requests = service.stop()
    assert.equal(count, #requests)
    for _, entry in ipairs(requests) do
      assert.same({ path, 200 }, { entry.url, entry.status })
    end
  end)

  it("renews its certificate at SIGHUP, and keeps it if the next is bad", function()
    -- The file is replaced whole, since the second worker may be reading it as it starts.
    local function install(name)
      local files = certificates[name]()
      home.shell(
        ("cat %s %s >next.pem && mv next.pem tls.pem"):format(files.certFile, files.keyFile)
      )
    end
    install "client"
    local service = start "CERT_FILE=tls.pem"
    local function connect()
      return net.connect { port = service.port, tls = { caFile = certificates.caFile } }
    end
    assert.equal("ECERT", support.reasonOf(connect()).code)
    install "server"
    service.child:kill "SIGHUP"
    assert.is_nil(service.waitFor("renewal").failure)
    home.write("tls.pem", "half a file")
    service.child:kill "SIGHUP"
    contains(service.waitFor("renewal").failure, "tls.pem")
    await(connect()):close()
    service.stop()
  end)

  it("serves a socket that it has inherited, where a client is already waiting", function()
    local socket <close> = net.bind { port = 0 }
    local stream = web.send(socket, web.head("GET /?%ff", "connection: close"))
    local service = start("LISTEN_FDS=1", { socket.descriptor })
    local status = web.read(stream).status
    stream:close()
    local entry = service.stop()[1]
    assert.same({ 200, 200, "/?%ff" }, { status, entry.status, entry.url })
  end)
end)
