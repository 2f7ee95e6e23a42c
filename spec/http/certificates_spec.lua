-- `net.connect`, WebSocket and `fetch` judge certificates alike: each case goes to all three.
local fetch = require "microtask.fetch"
local fetchClient = require "microtask.io.fetch.client"
local helpers = require "spec.support.io"
local http = require "microtask.http"
local microtask = require "microtask"
local net = require "microtask.net"
local process = require "microtask.process"
local support = require "spec.support.init"
local uv = require "luv"

local await = microtask.await

local certificates = require "spec.support.certificates"()
helpers.forbidLeaks(fetchClient.disconnect)

local ACCEPTED = "accepted"

local function path(name)
  return name and (name:find "^/" and name or certificates.path .. "/" .. name)
end

local function shell(command)
  local result = support.shell(("cd %s && %s"):format(certificates.path, command))
  assert(result.status == 0, result.stderr)
end

local function ownedBy(name, options)
  options.certFile, options.keyFile = path(name and name .. ".pem"), path(name and name .. ".key")
  return options
end

setup(function()
  local issue, authority = certificates.issue, "basicConstraints=critical,CA:TRUE"
  local function named(name, names)
    issue(name, { extensions = support.quote("subjectAltName=" .. names) })
  end
  named("names", "DNS:a.test,DNS:UPPER.test,DNS:xn--bcher-kva.test,IP:127.0.0.2,IP:::1")
  named("wildcards", "DNS:*.wild.test,DNS:p*.part.test,DNS:a.*.inner.test,DNS:*.test")
  named("addressAsName", "DNS:127.0.0.1")
  issue("commonName", { commonName = "a.test", extensions = "basicConstraints=CA:FALSE" })
  issue("commonNameToo", { commonName = "a.test" })
  issue("expired", { from = -2, to = -1 })
  issue("early", { from = 1, to = 2 })
  issue("forClients", { extensions = "subjectAltName=IP:127.0.0.1 extendedKeyUsage=clientAuth" })
  issue("forServers", { extensions = "extendedKeyUsage=serverAuth" })
  issue("issuer", { extensions = authority })
  issue("issued", { issuer = "issuer" })
  issue("byLeaf", { issuer = "client" })
  issue("weak", { key = "rsa:512" })
  issue("weakIssuer", { key = "rsa:512", extensions = authority })
  issue("byWeak", { issuer = "weakIssuer" })
  shell [[cat issued.pem issuer.pem >chained.pem && cp issued.key chained.key &&
    cat byLeaf.pem client.pem >underLeaf.pem && cp byLeaf.key underLeaf.key &&
    cp server.pem mismatched.pem && cp client.key mismatched.key &&
    : >empty.pem && head -c 300 ca.pem >cut.pem && mkdir none hashed &&
    cp ca.pem hashed && openssl rehash hashed]]
end)

local function serve(name, caFile)
  local tls = ownedBy(name, { caFile = path(caFile) })
  local server = http.serve({ port = 0, tls = tls }, function(request)
    return request.path == "/" and "hello" or http.websocket(function() end)
  end)
  return server.port, helpers.stopping(server)
end

--- A proxy that takes any name to the port, so that `fetch` needs no resolver.
local function tunnelTo(port, tls)
  local proxy = net.listen({ port = 0, tls = tls }, function(near)
    pcall(function()
      await(near:readUntil "\r\n\r\n")
      local far <close> = await(net.connect { port = port })
      await(near:write "HTTP/1.1 200 OK\r\n\r\n")
      await(microtask.Promise.race { near:pipeTo(far), far:pipeTo(near) })
    end)
  end)
  return (tls and "https" or "http") .. "://127.0.0.1:" .. proxy.port, helpers.stopping(proxy)
end

local function withName(files, name)
  return {
    caFile = files.caFile,
    certFile = files.certFile,
    keyFile = files.keyFile,
    serverName = name,
  }
end

local CLIENTS = {}

function CLIENTS.net(port, files, name)
  local stream <close> = await(net.connect { port = port, tls = withName(files, name) })
  await(stream:write "GET / HTTP/1.1\r\nhost: a\r\n\r\n")
  assert.equal("HTTP/1.1 200 OK", await(stream:readLine()))
end

function CLIENTS.webSocket(port, files, name)
  local url = ("wss://127.0.0.1:%d/socket"):format(port)
  await(await(http.connectWebSocket(url, { tls = withName(files, name) })):close())
end

function CLIENTS.fetch(port, files, name)
  local options, host = withName(files), name or "127.0.0.1"
  local proxy, _ <close> = tunnelTo(port)
  options.proxy = name and proxy
  local url = ("https://%s:%d/"):format(host:find ":" and "[" .. host .. "]" or host, port)
  assert.equal("hello", await(await(fetch(url, options)):text()))
end

local function verdictOf(client, ...)
  local ok, reason = pcall(client, ...)
  return ok and ACCEPTED or reason.code or reason, not ok and tostring(reason) or ""
end

local function allGive(expected, port, files, name)
  for clientName, client in pairs(CLIENTS) do
    local verdict, message = verdictOf(client, port, files, name)
    assert.equal(expected, verdict, clientName .. " " .. message)
  end
end

local function setEnvironment(variables)
  local before = {}
  for name, value in pairs(variables) do
    before[name] = os.getenv(name) or false
    uv.os_setenv(name, path(value))
  end
  return support.defer(function()
    for name, value in pairs(before) do
      (value and uv.os_setenv or uv.os_unsetenv)(name, value or nil)
    end
  end)
end

local function system(file, folder)
  return { SSL_CERT_FILE = file, SSL_CERT_DIR = folder or "none" }
end

-- By default the server shows server.pem, and the client trusts ca.pem and expects 127.0.0.1.
local CASES = {
  { "a good certificate", ACCEPTED },
  { "one that has expired", "ECERT", server = "expired" },
  { "one that is not valid yet", "ECERT", server = "early" },
  { "one that has signed itself", "ECERT", server = "stranger" },
  { "one that is only for clients", "ECERT", server = "forClients" },
  { "one signed by a certificate that is no authority", "ECERT", server = "underLeaf" },
  { "an authority with a weak key", "ECERT", server = "byWeak", caFile = "weakIssuer.pem" },

  { "the right name", ACCEPTED, server = "names", name = "a.test" },
  { "a wrong name", "ECERT", server = "names", name = "b.test" },
  { "a name below the right one", "ECERT", server = "names", name = "x.a.test" },
  { "a name with a dot at its end", ACCEPTED, server = "names", name = "a.test." },
  { "a name in capitals", ACCEPTED, server = "names", name = "A.TEST" },
  { "a certificate in capitals", ACCEPTED, server = "names", name = "upper.test" },
  { "an international name", ACCEPTED, server = "names", name = "bücher.test" },
  { "one in capitals", ACCEPTED, server = "names", name = "BÜCHER.test" },
  { "one with a combining mark", ACCEPTED, server = "names", name = "bu\u{308}cher.test" },
  { "a wrong international name", "ECERT", server = "names", name = "böcher.test" },
  { "a name in the CN, and no others", "ECERT", server = "commonName", name = "a.test" },
  { "a name in the CN, beside an address", "ECERT", server = "commonNameToo", name = "a.test" },
  { "an IPv6 address", ACCEPTED, server = "names", name = "0:0::1" },
  { "a wrong address", "ECERT", server = "names" },
  { "an address that is given as a name", "ECERT", server = "addressAsName" },
  { "a wildcard", ACCEPTED, server = "wildcards", name = "a.wild.test" },
  { "a wildcard for no label", "ECERT", server = "wildcards", name = "wild.test" },
  { "a wildcard for two labels", "ECERT", server = "wildcards", name = "a.b.wild.test" },
  { "a wildcard for part of a label", "ECERT", server = "wildcards", name = "pa.part.test" },
  { "a wildcard in the middle", "ECERT", server = "wildcards", name = "a.b.inner.test" },
  { "a wildcard for a whole top domain", "ECERT", server = "wildcards", name = "a.test" },

  { "a chain with an intermediate", ACCEPTED, server = "chained" },
  { "a chain that lacks its intermediate", "ECERT", server = "issued" },
  { "the intermediate as the caFile", ACCEPTED, server = "issued", caFile = "issuer.pem" },
  { "the server's own certificate as the caFile", ACCEPTED, caFile = "server.pem" },
  { "another of that authority's as the caFile", "ECERT", caFile = "client.pem" },
  { "a missing caFile", "ENOENT", caFile = "missing.pem" },
  { "an empty caFile", "ECERT", caFile = "empty.pem" },
  { "a caFile that is cut short", "ECERT", caFile = "cut.pem" },
  { "a folder as the caFile", "EISDIR", caFile = "none" },
  { "a caFile with no end #heavy", "EFBIG", caFile = "/dev/zero" },

  { "the system's own authorities", "ECERT", caFile = false },
  { "SSL_CERT_FILE", ACCEPTED, caFile = false, system = system "ca.pem" },
  { "an empty SSL_CERT_FILE", "ECERT", caFile = false, system = system "empty.pem" },
  { "SSL_CERT_DIR", ACCEPTED, caFile = false, system = system("missing.pem", "hashed") },
  {
    "a caFile beside those",
    "ECERT",
    caFile = "stranger.pem",
    system = system("ca.pem", "hashed"),
  },

  { "a client's certificate", ACCEPTED, demands = "ca.pem", client = "client" },
  { "one with its chain", ACCEPTED, demands = "ca.pem", client = "chained" },
  { "one of a trusted intermediate", ACCEPTED, demands = "issuer.pem", client = "issued" },
  { "a client with none", "ECERT", demands = "ca.pem" },
  { "a client with a stranger's", "ECERT", demands = "ca.pem", client = "stranger" },
  { "a client's that has expired", "ECERT", demands = "ca.pem", client = "expired" },
  { "a client's that is only for servers", "ECERT", demands = "ca.pem", client = "forServers" },
  { "a client's with a weak key", "ECERT", client = "weak" },
  { "a client's with another's key", "ECERT", client = "mismatched" },
  { "a missing certFile", "ENOENT", client = "missing" },
}

describe("net, WebSocket and fetch", function()
  for _, case in ipairs(CASES) do
    it(("agree on %s: %s"):format(case[1], case[2]), function()
      local _ <close> = setEnvironment(case.system or {})
      local port, _ <close> = serve(case.server or "server", case.demands)
      local caFile = case.caFile ~= false and path(case.caFile or "ca.pem") or nil
      allGive(case[2], port, ownedBy(case.client, { caFile = caFile }), case.name)
    end)
  end

  for what, case in pairs {
    ["a server's weak key"] = { "ECERT", "-cert weak.pem -key weak.key -tls1_2" },
    ["a refusal of the client in TLS 1.2"] = {
      "ECERT",
      "-cert server.pem -key server.key -tls1_2 -Verify 1 -verify_return_error",
    },
    ["TLS 1.1"] = { "EPROTO", "-cert server.pem -key server.key -tls1_1" },
  } do
    it(("agree on %s: %s"):format(what, case[1]), function()
      local line = "exec openssl s_server -accept 127.0.0.1:0 -www -cipher ALL:@SECLEVEL=0 "
      local peer <close> = process.spawn({ "sh", "-c", line .. case[2] }, { cwd = path "." })
      await(peer.stdout:readUntil "ACCEPT 127.0.0.1:")
      local port = tonumber(await(peer.stdout:readLine()))
      allGive(case[1], port, ownedBy("client", { caFile = path "ca.pem" }))
    end)
  end

  it("hear that their certificate was refused, even in the middle of a large write", function()
    local port, _ <close> = serve("server", "ca.pem")
    local files, data = ownedBy("stranger", { caFile = path "ca.pem" }), ("x"):rep(20000000)
    local stream <close> = await(net.connect { port = port, tls = files })
    helpers.failsWith("ECERT", "unknown ca", stream:write(data))
    files.method, files.body = "POST", data
    helpers.failsWith("ECERT", "unknown ca", fetch("https://127.0.0.1:" .. port, files))
  end)

  for code, reply in pairs { ECONNRESET = "", EPROTO = "HTTP/1.1 400 Bad Request\r\n\r\n" } do
    it("agree on a server that speaks no TLS: " .. code, function()
      local server = net.listen({ port = 0 }, function(stream)
        await(stream:read())
        await(stream:write(reply))
      end)
      local _ <close> = helpers.stopping(server)
      allGive(code, server.port, { caFile = path "ca.pem" })
    end)
  end
end)

describe("a file that has changed is read again, even beside a kept connection", function()
  it("when it is the caFile", function()
    local port, _ <close> = serve "server"
    local files = { caFile = path "changing.pem" }
    for _, step in ipairs {
      { "rm -f changing.pem", "ENOENT" },
      { "cp ca.pem changing.pem", ACCEPTED },
      { "cp stranger.pem changing.pem", "ECERT" },
      { "ln -sf ca.pem changing.pem", ACCEPTED },
    } do
      shell(step[1])
      allGive(step[2], port, files)
    end
  end)

  it("when it is the certFile or the keyFile", function()
    local port, _ <close> = serve("server", "ca.pem")
    local files = ownedBy("own", { caFile = path "ca.pem" })
    for _, step in ipairs {
      { "cp client.pem own.pem; cp client.key own.key", ACCEPTED },
      { "cp stranger.key own.key", "ECERT" },
      { "cp stranger.pem own.pem", "ECERT" },
      { "cp chained.pem own.pem; cp chained.key own.key", ACCEPTED },
    } do
      shell(step[1])
      allGive(step[2], port, files)
    end
  end)

  it("when it is the system's", function()
    local _ <close> = setEnvironment(system("system.pem", "system"))
    local port, _ <close> = serve "server"
    for _, step in ipairs {
      { "cp ca.pem system.pem", ACCEPTED },
      { "cp stranger.pem system.pem", "ECERT" },
      { "cp -r hashed system", ACCEPTED },
      { "rm system/*.0", "ECERT" },
    } do
      shell(step[1])
      allGive(step[2], port, {})
    end
  end)
end)

describe("the authorities", function()
  local openssl = require "microtask.io.openssl"

  it("of the system are parsed once, for all three and for any client certificate", function()
    shell "cat ca.pem issuer.pem >once.pem"
    local _ <close> = setEnvironment(system "once.pem")
    local port, _ <close> = serve "server"
    local parse = spy.on(openssl, "newAuthorities")
    local _ <close> = support.defer(function()
      parse:revert()
    end)
    for _, client in ipairs { false, "client", "chained" } do
      allGive(ACCEPTED, port, ownedBy(client or nil, {}))
      shell "touch once.pem"
      fetchClient.disconnect()
    end
    assert.equal(1, #parse.calls)
  end)

  it("of files that have changed, or are long unused, are freed without the collector", function()
    local load = require("microtask.io.transport.tls.options").load
    shell "cp ca.pem first.pem; for n in $(seq 80); do ln -sf ca.pem copy$n.pem; done"
    local replaced = load({ caFile = path "first.pem" }, false)
    shell "cp stranger.pem first.pem"
    local unused = load({ caFile = path "first.pem" }, false)
    assert.same({ false, true }, { replaced.parsed ~= nil, unused.parsed ~= nil })
    for index = 1, 80 do
      load({ caFile = path("copy" .. index .. ".pem") }, false)
    end
    assert.is_nil(unused.parsed)
  end)

  it("of a connection last, though many others have been loaded since it began #heavy", function()
    local port, _ <close> = serve "server"
    shell "for n in $(seq 80); do ln -sf ca.pem copy$n.pem; done"
    local all = {}
    for index = 1, 80 do
      local client = index % 2 == 0 and CLIENTS.net or CLIENTS.fetch
      all[index] =
        microtask.spawn(verdictOf, client, port, { caFile = path("copy" .. index .. ".pem") })
    end
    for _, verdict in ipairs(all) do
      assert.equal(ACCEPTED, (await(verdict)))
    end
  end)

  it("of the system do not judge an origin, whatever options OpenSSL is configured with", function()
    local port, _ <close> = serve "names"
    local settings = "openssl_conf=a\n[a]\nssl_conf=b\n[b]\nsystem_default=c\n[c]\nOptions=Bugs\n"
    local _ <close> = setEnvironment {
      OPENSSL_CONF = support.writeFile(path "bugs.cnf", settings),
      SSL_CERT_FILE = "ca.pem",
    }
    local child <close> = helpers.startScript(
      ("print(select(2, pcall(await, require 'microtask.fetch' 'https://127.0.0.1:%d')))"):format(
        port
      )
    )
    support.contains(await(child.stdout:readAll()), "ECERT")
  end)

  it("of the system judge an https proxy, which is shown no certificate", function()
    local port, _ <close> = serve "issued"
    local function ask(proxyTls, systemFile)
      local _ <close> = setEnvironment(system(systemFile))
      local proxy, _ <close> = tunnelTo(port, proxyTls)
      local options = ownedBy("client", { caFile = path "issuer.pem", proxy = proxy })
      return (
        verdictOf(function()
          await(await(fetch("https://127.0.0.1:" .. port, options)):text())
        end)
      )
    end
    assert.equal(ACCEPTED, ask(ownedBy("server", {}), "ca.pem"))
    assert.equal("ECERT", ask(ownedBy("issued", {}), "stranger.pem"))
    assert.equal("ECERT", ask(ownedBy("names", {}), "ca.pem"))
    assert.not_equal(ACCEPTED, ask(ownedBy("server", { caFile = path "ca.pem" }), "ca.pem"))
  end)
end)
