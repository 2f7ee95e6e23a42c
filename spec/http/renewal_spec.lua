-- `server:setTls`.
local certificates = require "spec.support.certificates"()
local clients = require "spec.support.clients"
local helpers = require "spec.support.io"
local microtask = require "microtask"
local net = require "microtask.net"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await = microtask.await

local function tellVersion(request)
  return request.version
end

local function trusting(name, alpn)
  return { caFile = ("%s/%s.pem"):format(certificates.path, name), alpn = alpn }
end

local function install(path, options)
  support.writeFile(path, support.readFile(options.certFile) .. support.readFile(options.keyFile))
end

clients.describe("setTls", function(client)
  local function ask(server, name)
    return client.send(server, "GET /", trusting(name, { client.alpn })):read().body
  end

  it("gives new connections the files as they are now, and leaves the old", function()
    local path = certificates.path .. "/live.pem"
    install(path, certificates.server())
    local server = web.serve(tellVersion, { tls = { certFile = path } })
    local old = client.connect(server, trusting("server", { client.alpn }))
    local unfinished = web.send(server)
    helpers.roundTrip()
    install(path, certificates.issue("renewed", {}))
    server:setTls { certFile = path }
    collectgarbage()
    assert.equal(client.version, ask(server, "renewed"))
    assert.equal(client.version, old:send("GET /"):read().body)
    await(unfinished:startTls(trusting("server", { client.alpn })))
    assert.equal(client.version, client.over(unfinished):send("GET /"):read().body)
  end)

  it("changes nothing if it raises", function()
    local server = web.serve(tellVersion, { tls = certificates.server() })
    local function codeFor(options)
      return select(2, pcall(server.setTls, server, options)).code
    end
    local mismatched = certificates.server()
    mismatched.keyFile = certificates.client().keyFile
    assert.equal("ECERT", codeFor(mismatched))
    assert.equal("ENOENT", codeFor { certFile = certificates.path .. "/none", alpn = { "other" } })
    support.raises("needs a 'certFile'", server.setTls, server, {})
    support.raises("unknown option 'port'", server.setTls, server, certificates.server { port = 1 })
    assert.equal(client.version, ask(server, "server"))
    server:setTls(certificates.server())
    assert.equal(client.version, ask(server, "server"))
  end)
end)

describe("setTls", function()
  web.forbidLeaks()

  local function findProtocol(server)
    return web.send(server, "", trusting("ca", { "h2", "http/1.1" })).alpn
  end

  it("obeys http2 = false, and can add HTTP/2 to an alpn of the server's own", function()
    local withH2 = certificates.server { alpn = { "h2" } }
    local without = web.serve(tellVersion, { tls = certificates.server(), http2 = false })
    support.raises("'http2' is false", without.setTls, without, withH2)
    without:setTls(certificates.server())
    assert.equal("http/1.1", findProtocol(without))
    local own = web.serve(tellVersion, { tls = certificates.server { alpn = { "http/1.1" } } })
    own:setTls(withH2)
    assert.equal("2", clients[2].send(own, "GET /", trusting("ca", { "h2" })):read().body)
    own:setTls(certificates.server())
    assert.equal("http/1.1", findProtocol(own))
  end)

  it("says that a server is plain, or closed", function()
    local plain = web.serve(tellVersion)
    support.raises("without 'tls'", plain.setTls, plain, certificates.server())
    local closed = net.listen({ port = 0, tls = certificates.server() }, print)
    closed:close()
    assert.equal("ClosedError", select(2, pcall(closed.setTls, closed, certificates.server())).name)
  end)

  for _, version in ipairs { "-tls1_2", "-tls1_3" } do
    it("lets no old ticket past a new demand for certificates, with " .. version, function()
      local server <close> = net.listen({ port = 0, tls = certificates.server() }, function(stream)
        await(stream:write "welcome")
      end)
      local function visit(option)
        local address, ticket = "127.0.0.1:" .. server.port, certificates.path .. "/ticket"
        local argv = { "openssl", "s_client", "-ign_eof", version, option, ticket, address }
        return await(require("microtask.process").run(argv)).stdout
      end
      support.contains(visit "-sess_out", "welcome")
      support.contains(visit "-sess_in", "Reused")
      server:setTls(certificates.server { caFile = certificates.caFile })
      support.lacks(visit "-sess_in", "welcome")
    end)
  end
end)
