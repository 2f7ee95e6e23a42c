local helpers = require "spec.support.io"
local microtask = require "microtask"
local net = require "microtask.net"
local process = require "microtask.process"
local support = require "spec.support.init"

local await, timeout = microtask.await, microtask.timeout
local failsWith, raises, reasonOf = helpers.failsWith, support.raises, support.reasonOf

local certificates = require "spec.support.certificates"()
helpers.forbidLeaks()

local function trusting(options)
  options = options or {}
  options.caFile = certificates.caFile
  return options
end

local function pair()
  return helpers.pair(certificates.server(), trusting())
end

local function echo(stream)
  pcall(await, stream:pipeTo(stream))
end

local function listen(tls, handler)
  local server = net.listen({ port = 0, tls = tls }, handler or echo)
  return server, helpers.stopping(server)
end

local function ask(server, tls, host)
  return microtask.spawn(function()
    local stream <close> = await(net.connect { host = host, port = server.port, tls = tls })
    stream:write "hello\n"
    return await(stream:readLine()), stream.alpn
  end)
end

describe("a TLS client", function()
  it("checks the chain, and the name or the address", function()
    local server, _ <close> = listen(certificates.server())
    assert.equal("hello", (await(ask(server, trusting()))))
    assert.equal("hello", (await(ask(server, trusting(), "localhost"))))
    assert.equal("hello", (await(ask(server, trusting { serverName = "localhost." }))))
    assert.equal("hello", (await(ask(server, { verify = false, serverName = "other" }))))
    failsWith("ECERT", "local issuer", ask(server, true))
    failsWith("ECERT", "hostname mismatch", ask(server, trusting { serverName = "other" }))
    failsWith("ECERT", "IP address mismatch", ask(server, trusting { serverName = "127.0.0.2" }))
  end)

  it("names the cause when the server speaks no TLS, leaves, or stalls", function()
    local behaviours = {
      function(stream)
        stream:write "HTTP/1.1 400 Bad Request\r\n\r\n"
        await(stream:readAll())
      end,
      function(stream)
        await(stream:read())
      end,
      function(stream)
        await(stream:readAll())
      end,
    }
    local server, _ <close> = listen(nil, function(stream)
      pcall(table.remove(behaviours, 1), stream)
    end)
    failsWith("EPROTO", "TLS handshake with 127.0.0.1", ask(server, trusting()))
    failsWith("ECONNRESET", "TLS handshake", ask(server, trusting()))
    support.cancelAfter(helpers.roundTrip, ask, server, trusting())
  end)

  it("trusts the system's authorities after it had no descriptor to read them with", function()
    local files = certificates.server()
    local source = [[
      local net, held = require "microtask.net", {}
      local server <close> = net.listen({ port = 0, tls = { certFile = %q, keyFile = %q } }, type)
      repeat local file = io.open "/dev/null" held[#held + 1] = file until not file
      print(select(2, pcall(await, net.connect { port = server.port, tls = true })).code)
      for _, file in ipairs(held) do file:close() end
      await(net.connect { port = server.port, tls = true }):close()
    ]]
    local setUp = ("ulimit -n 64; SSL_CERT_DIR=/none SSL_CERT_FILE=%s "):format(certificates.caFile)
    assert.equal("EMFILE\n", support.output(source:format(files.certFile, files.keyFile), setUp))
  end)

  it("checks no name that only its conversion to ASCII has made empty, or wide", function()
    for _, name in ipairs { "\u{AD}", "\u{3002}test", "\255" } do
      raises("needs a 'serverName'", net.connect, { port = 1, tls = { serverName = name } })
    end
  end)

  for _, version in ipairs { "-tls1_2", "-tls1_3" } do
    it("talks to openssl s_server " .. version, function()
      local files = certificates.server()
      local argv = { "openssl", "s_server", "-accept", "127.0.0.1:0", "-rev", version }
      local rest = { "-cert", files.certFile, "-key", files.keyFile, "-alpn", "two" }
      local peer <close> = process.spawn(table.move(rest, 1, #rest, #argv + 1, argv))
      await(peer.stdout:readUntil "ACCEPT 127.0.0.1:")
      local server = { port = tonumber(await(peer.stdout:readLine())) }
      assert.same({ "olleh", "two" }, { await(ask(server, trusting { alpn = { "one", "two" } })) })
    end)
  end
end)

describe("a TLS server", function()
  local function runClient(server, ...)
    local argv = { "openssl", "s_client", "-quiet", "-verify_return_error", "-connect" }
    local rest = { "127.0.0.1:" .. server.port, "-CAfile", certificates.caFile, ... }
    return await(process.run(table.move(rest, 1, #rest, #argv + 1, argv), { stdin = "hi\n" }))
  end

  it("talks to openssl s_client from version 1.2, and ends cleanly", function()
    local server, _ <close> = listen(certificates.server(), function(stream)
      stream:write(await(stream:readLine()):upper())
    end)
    for _, version in ipairs { "-tls1_2", "-tls1_3" } do
      local result = runClient(server, version)
      assert.same({ true, "HI" }, { result.ok, result.stdout }, result.stderr)
    end
    local old = runClient(server, "-tls1_1", "-cipher", "ALL:@SECLEVEL=0")
    support.contains(old.stderr, "alert protocol version")
  end)

  it("chooses a protocol in its own order, and refuses a client that shares none", function()
    local chosen
    local server, _ <close> = listen(certificates.server { alpn = { "b", "a" } }, function(stream)
      chosen = stream.alpn
      echo(stream)
    end)
    assert.same({ "hello", "b" }, { await(ask(server, trusting { alpn = { "a", "b" } })) })
    assert.equal("b", chosen)
    assert.same({ "hello" }, { await(ask(server, trusting())) })
    failsWith("EPROTO", "no application protocol", ask(server, trusting { alpn = { "c" } }))
  end)

  it("demands a certificate from its caFile, and runs no handler without one", function()
    local suppressed <close> = support.heard "suppressedError"
    local count = 0
    local server, _ <close> = listen(certificates.server(trusting()), function(stream)
      count = count + 1
      echo(stream)
    end)
    local function readFirst(tls)
      local stream <close> = await(net.connect { port = server.port, tls = tls })
      return await(stream:read())
    end
    failsWith("ECERT", "certificate required", microtask.spawn(readFirst, trusting()))
    failsWith("ECERT", "unknown ca", microtask.spawn(readFirst, certificates.stranger(trusting())))
    assert.equal("hello", (await(ask(server, certificates.client(trusting())))))
    assert.same({ 1, 0 }, { count, #suppressed })
  end)

  it("lets a client resume a session only if it demands no certificate", function()
    local client, session = certificates.client(), certificates.path .. "/session"
    local function isResumable(tls, version)
      local server, _ <close> = listen(tls, function(stream)
        await(stream:readLine())
      end)
      os.remove(session)
      local own = { "-cert", client.certFile, "-key", client.keyFile }
      assert(runClient(server, version, "-sess_out", session, table.unpack(own)).ok)
      local argv = { "openssl", "s_client", version, "-ign_eof", "-sess_in", session, "-connect" }
      argv[#argv + 1] = "127.0.0.1:" .. server.port
      return await(process.run(argv, { stdin = "hi\n" })).stdout:find "Reused" ~= nil
    end
    for _, version in ipairs { "-tls1_2", "-tls1_3" } do
      assert.is_true(isResumable(certificates.server(), version))
      assert.is_false(isResumable(certificates.server(trusting()), version))
    end
  end)

  it("is held up by no silent client, even in its shutdown", function()
    local server = listen(certificates.server())
    local silent <close> = await(net.connect { port = server.port })
    assert.equal("hello", (await(ask(server, trusting()))))
    await(server:shutdown())
    assert.is_nil(await(silent:read()))
  end)

  it("gives a handshake ten seconds #slow", function()
    local server, _ <close> = listen(certificates.server())
    local start = microtask.now()
    local silent <close> = await(net.connect { port = server.port })
    assert.is_nil(await(silent:read()))
    local elapsed = microtask.now() - start
    assert(elapsed > 9900 and elapsed < 25000, elapsed)
  end)

  it("names the file that it cannot use", function()
    local good, other = certificates.server(), certificates.client()
    local function refuses(part, certFile, keyFile)
      raises(part, listen, { certFile = certFile, keyFile = keyFile })
    end
    refuses("certFile /no/such: no such file or directory (ENOENT)", "/no/such", good.keyFile)
    refuses("certFile " .. good.keyFile .. ": it must hold certificates", good.keyFile)
    refuses("keyFile " .. other.keyFile .. ": it must hold the", good.certFile, other.keyFile)
    local locked = certificates.path .. "/locked.key"
    support.shell(
      ("openssl pkey -in %s -aes128 -passout pass:x -out %s"):format(good.keyFile, locked)
    )
    refuses("unencrypted", good.certFile, locked)
    failsWith("ENOENT", "caFile /no/such", net.connect { port = 1, tls = { caFile = "/no/such" } })
  end)

  it("takes one file with both parts, as Windows saves it", function()
    local files = certificates.server()
    local text = support.readFile(files.certFile) .. support.readFile(files.keyFile)
    local both =
      support.writeFile(certificates.path .. "/both", "\u{FEFF}" .. text:gsub("\n", "\r\n"))
    local server, _ <close> = listen { certFile = both }
    assert.equal("hello", (await(ask(server, trusting()))))
  end)

  it("and a client refuse bad options", function()
    raises("needs a 'certFile'", listen, {})
    raises("'tls' must be a table", listen, true)
    raises("unknown option 'verify' of a TLS server", listen, certificates.server { verify = true })
    raises("unknown option 'ca'", net.connect, { port = 1, tls = { ca = "x" } })
    raises("'alpn' must be a list", net.connect, { port = 1, tls = { alpn = { "" } } })
    raises("'serverName' must be", net.connect, { port = 1, tls = { serverName = ".com" } })
    raises("needs a 'serverName'", net.connect, { path = "x", tls = true })
  end)
end)

describe("a TLS stream", function()
  it("carries large writes both ways at once, and each side may end first #heavy", function()
    local near, far, _ <close> = pair()
    local data = ("0123456789abcdef"):rep(600000)
    near:write(data)
    near:write "!"
    near:shutdown()
    far:write(data)
    assert(await(far:readAll()) == data .. "!")
    far:write "?"
    far:shutdown()
    assert(await(near:readAll()) == data .. "?")
  end)

  it("holds a writer back, and still closes cleanly with the buffers full", function()
    local near, far, _ <close> = pair()
    local piece, count = ("x"):rep(10000), 0
    local written
    repeat
      written, count = near:write(piece), count + 1
      await(microtask.Promise.race { written, microtask.detach(microtask.nextTurn) })
      assert(count < 5000, "nothing held the writer back")
    until written:status() == "pending"
    local all = far:readAll()
    await(written)
    near:close()
    assert.equal(count * #piece, #await(all))
  end)

  it("rejects a read when it is cut without the closing message", function()
    local near, far, _ <close> = pair()
    await(far:write "half")
    far.transport.lower:shutdown(function() end)
    failsWith("ECONNRESET", "without TLS's closing message", near:readAll())
    assert.equal("half", await(near:read()))
  end)

  it("rejects a read of a record that was tampered with", function()
    local near, far, _ <close> = pair()
    far.transport.lower:tryWrite("\23\3\3\0\32" .. ("x"):rep(32))
    failsWith("EPROTO", "bad record mac", near:read())
    failsWith("EPROTO", "bad record mac", near:write "x")
  end)

  it("loses no byte to a cancelled read, and is cut by a cancelled write #heavy", function()
    local near, far, _ <close> = pair()
    far:write "first "
    support.cancelAfter(helpers.roundTrip, near.readLine, near)
    far:write "line\n"
    assert.equal("first line", await(near:readLine()))
    reasonOf(timeout(10, far.write, far, ("x"):rep(30000000)))
    assert.equal("ECONNRESET", reasonOf(near:readAll()).code)
  end)

  -- A limit on memory cannot aim at one allocation, so here a session pretends to lack it.
  local function starve(session, method, callsLeft)
    return setmetatable({}, {
      __index = function(_, name)
        return function(_, ...)
          callsLeft = callsLeft - (name == method and 1 or 0)
          if name == method and callsLeft < 0 then
            error("not enough memory", 0)
          end
          return session[name](session, ...)
        end
      end,
    })
  end

  it("fails a read that there is no memory to decrypt", function()
    local near, far, _ <close> = pair()
    near.transport.session = starve(near.transport.session, "decrypt", 0)
    far:write "x"
    failsWith("ENOMEM", "read 127.0.0.1", near:read())
  end)

  it("is cut by a write whose later part there is no memory to encrypt #heavy", function()
    local near, far, _ <close> = pair()
    near.transport.sender.session = starve(near.transport.session, "encrypt", 200)
    local all = far:readAll()
    failsWith("ENOMEM", "write 127.0.0.1", near:write(("x"):rep(20000000)))
    near:close()
    assert.equal("ECONNRESET", reasonOf(all).code)
  end)

  it("is cut by a close whose message there is no memory for", function()
    local near, far, _ <close> = pair()
    near.transport.sender.session = starve(near.transport.session, "closingMessage", 0)
    near:close()
    assert.equal("ECONNRESET", reasonOf(far:readAll()).code)
  end)

  it("cannot be given to a child", function()
    local near, _, _ <close> = pair()
    raises("no descriptor", process.spawn, { "cat" }, { stdin = near })
  end)
end)

describe("a TLS stream, when a session ticket has arrived in part,", function()
  --- The ticket holds the client's certificate, and so takes two records. Gives the stream after
  --- the first, and a function that lets the rest through.
  local function connectMidTicket()
    local files = certificates.server()
    local line = "exec openssl s_server -accept 127.0.0.1:0 -rev -tls1_3 -max_send_frag 512 "
      .. ("-Verify 1 -cert %s -key %s"):format(files.certFile, files.keyFile)
    local peer = process.spawn({ "sh", "-c", line }, { stderr = "ignore" })
    await(peer.stdout:readUntil "ACCEPT 127.0.0.1:")
    local far = await(net.connect { port = tonumber(await(peer.stdout:readLine())) })
    local stream, near, closing = helpers.pair()
    local function passRecord()
      local head = await(far:read(5))
      await(near:write(head .. await(far:read((string.unpack(">I2", head, 4))))))
    end
    near:pipeTo(far):catch(function() end)
    local secured = stream:startTls(certificates.client(trusting()))
    repeat
      passRecord()
      helpers.roundTrip()
    until secured:status() ~= "pending" and stream.transport.isHandshaking
    local function passRest()
      far:pipeTo(near):catch(function() end)
    end
    return stream,
      passRest,
      near,
      support.defer(function()
        local _ <close> = peer
        local _ <close> = closing
        far:close()
      end)
  end

  it("holds a write and a shutdown until the rest has", function()
    local stream, passRest, _, _ <close> = connectMidTicket()
    local written, shut = stream:write "abc\n", stream:shutdown()
    passRest()
    await(microtask.Promise.all { written, shut })
    assert.equal("cba\n", await(stream:readAll()))
  end)

  it("sends its closing message once the rest has", function()
    local stream, passRest, _, _ <close> = connectMidTicket()
    local socket, sent, resolve = stream.transport.lower, microtask.Promise.withResolvers()
    local closeAfter = socket.closeAfter
    function socket:closeAfter(bytes)
      resolve(bytes)
      closeAfter(self, bytes)
    end
    stream:close()
    assert.equal("pending", sent:status())
    passRest()
    assert.is_string(await(sent))
  end)

  it("fails the write if the connection ends first", function()
    local stream, _, near, _ <close> = connectMidTicket()
    local written = stream:write "abc\n"
    near:shutdown()
    failsWith("ECONNRESET", "closing message", written)
  end)
end)

describe("startTls", function()
  it("upgrades both ends in place, and later writes wait for it", function()
    local near, far, _ <close> = helpers.pair()
    near:write "STARTTLS\n"
    assert.equal("STARTTLS", await(far:readLine()))
    local accepted = far:startTls(certificates.server { server = true, alpn = { "mail" } })
    local connected = near:startTls(trusting { alpn = { "mail" } })
    near:write "secret\n"
    assert.equal("secret", await(far:readLine()))
    assert.equal(near, await(connected))
    assert.same({ "mail", "mail" }, { await(accepted).alpn, near.alpn })
  end)

  it("works over TLS too, as through a proxy #heavy", function()
    local near, far, _ <close> = pair()
    far:startTls(certificates.server { server = true })
    await(near:startTls(trusting()))
    near:write(("x"):rep(5000000))
    near:shutdown()
    assert.equal(5000000, #await(far:readAll()))
  end)

  it("refuses plain bytes that were slipped in before it", function()
    local near, far, _ <close> = helpers.pair()
    near:write "STARTTLS\nDELETE ALL\n"
    await(far:readLine())
    failsWith("EPROTO", "plain bytes", far:startTls(certificates.server { server = true }))
    assert.equal("ClosedError", reasonOf(far:read()).name)
  end)

  it("closes the stream when it fails or is cancelled", function()
    local near, far, _ <close> = helpers.pair()
    local accepted = far:startTls(certificates.stranger { server = true })
    accepted:catch(function() end)
    failsWith("ECERT", "self-signed", near:startTls(trusting()))
    assert.equal("ClosedError", reasonOf(near:write "x").name)
    failsWith("ECERT", "unknown ca", accepted)
    local other, _, _ <close> = helpers.pair()
    reasonOf(timeout(5, other.startTls, other, trusting()))
    assert.equal("ClosedError", reasonOf(other:read()).name)
  end)

  it("raises with no name to check, or while a read waits", function()
    local near, far, _ <close> = helpers.pair()
    raises("needs a 'serverName'", far.startTls, far, trusting())
    raises("with a colon", far.startTls, {})
    near:read()
    raises("a read or a write is waiting", near.startTls, near)
  end)
end)
