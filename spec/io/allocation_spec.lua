-- Each allocation of a call into the C modules fails in turn: see spec/host/failing_malloc.c.
local support = require "spec.support.init"

local certificates = require "spec.support.certificates"()

local LIBRARY = os.getenv "MICROTASK_BUILD" .. "/spec/host/libfailing_malloc.so"
local PRELOAD = ("ASAN_OPTIONS=verify_asan_link_order=0 timeout 100 env LD_PRELOAD=%s "):format(
  LIBRARY
)

-- `failEach` calls `run` with what `prepare` makes, until no allocation is left to fail. The result
-- must be right, or else a lack of memory. So must that of a second try with the same object.
local PRELUDE = [[
  -- An empty name stands for all that the program has loaded already.
  local start = assert(package.loadlib("", "failing_malloc_start"))
  local stop = assert(package.loadlib("", "failing_malloc_stop"))
  local function failEach(library, expected, run, prepare)
    local function judge(nth, ok, result)
      local isMemory = result == "not enough memory" or not ok and result.code == "ENOMEM"
      if not isMemory and result ~= expected then
        error(("allocation %d of %s: %s"):format(nth, library or "Lua", result))
      end
    end
    assert(run(prepare and prepare()) == expected)
    -- The hook that measures coverage allocates too, and outside the call.
    debug.sethook()
    local failures = 0
    for nth = 1, math.maxinteger do
      local prepared = prepare and prepare()
      collectgarbage()
      start(library, nth)
      local ok, result = pcall(run, prepared)
      if not stop() then
        return assert(result == expected and failures > 0, result)
      end
      judge(nth, ok, result)
      failures = failures + (ok and 0 or 1)
      if prepared and not ok then
        judge(nth, pcall(run, prepared))
      end
    end
  end
]]

local function run(source)
  support.output(PRELUDE .. source, PRELOAD)
end

describe("a lack of memory fails only the one call", function()
  it("of json.decode, wherever its buffer or its stack grows", function()
    run [[
      local json = require "microtask.json"
      local long = ("x"):rep(100000)
      local text = ("["):rep(900) .. '"\\n' .. long .. '\\n' .. long .. '"' .. ("]"):rep(900)
      failEach(nil, "\n" .. long .. "\n" .. long, function()
        local value = json.decode(text)
        while type(value) == "table" do
          value = value[1]
        end
        return value
      end)
    ]]
  end)

  it("of json.encode, wherever its buffer grows", function()
    run [[
      local json = require "microtask.json"
      local value = { ("é\n"):rep(2000), ("x"):rep(30000), { 0.1, 12345, "short" } }
      failEach(nil, json.encode(value), function()
        return json.encode(value)
      end)
    ]]
  end)

  it("of json.decode, under the system's own cap", function()
    if support.isSanitized then
      return pending "a sanitizer cannot start under a cap on memory"
    end
    local source = [[
      local json = require "microtask.json"
      local text = '"\\n' .. ("x"):rep(70 << 20) .. '"'
      collectgarbage()
      print(pcall(json.decode, text))
      print(json.decode '"\\u0041"')
    ]]
    assert.equal("false\tnot enough memory\nA\n", support.output(source, "ulimit -v 200000; "))
  end)

  it("that parses a URL #rock", function()
    run [[
      local parse = require "microtask.io.message.url"
      failEach("libcurl", "http://u:p@a:81/c?d http://a:81/c?d http a 81", function()
        local url = assert(parse("c?d#e", "http://u:p@a:81/b"))
        return ("%s %s %s %s %s"):format(url.full, url.shown, url.scheme, url.host, url.port)
      end)
    ]]
  end)

  it("of a decoder, which may be called again #rock", function()
    run [[
      local curl = require "microtask.io.curl"
      for library, case in pairs {
        libz = { "deflate", "\120\156\75\4\0\0\98\0\98" },
        libbrotlidec = { "br", "\11\0\128\97\3" },
      } do
        failEach(library .. ".so", "a", function(decoder)
          return (decoder:pull())
        end, function()
          local decoder = curl.newDecoder(case[1])
          decoder:feed(case[2])
          return decoder
        end)
      end
    ]]
  end)

  it("of an encoder, whose Brotli would otherwise end the process #rock", function()
    run [[
      local encoders = require "microtask.http.encoder"
      for _, coding in ipairs { "gzip", "br" } do
        local function compress()
          local encoder <close> = encoders.new(coding)
          return encoder:add(("text"):rep(1000), "flush") .. encoder:add("more", "finish")
        end
        failEach("http/encoder", compress(), compress)
      end
    ]]
  end)

  it("of fetch #rock", function()
    run [[
      local fetch, net = require "microtask.fetch", require "microtask.net"
      local server <close> = net.listen({ port = 0 }, function(stream)
        pcall(function()
          await(stream:readUntil "\r\n\r\n")
          await(stream:write "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\nbody")
        end)
      end)
      -- Collecting the body of a request that never began reports an error of its own.
      microtask.on("suppressedError", function() end)
      for _, library in ipairs { "io/curl.so", "libcurl" } do
        failEach(library, "body", function()
          return await(await(fetch("http://127.0.0.1:" .. server.port, { proxy = "" })):text())
        end)
      end
    ]]
  end)

  it("of TLS, and says so #rock", function()
    local files = certificates.server { caFile = certificates.caFile }
    local texts = ("local ca, chain, key = %q, %q, %q\n"):format(
      support.readFile(files.caFile),
      support.readFile(files.certFile),
      support.readFile(files.keyFile)
    )
    run(texts .. [[
      local openssl = require "microtask.io.openssl"
      local function check(code, description)
        if code and code ~= "handshake" then
          error(description, 0)
        end
      end
      local newContext, authorities = openssl.newContext, openssl.newAuthorities(ca)
      local ofServer = newContext { server = true, protocols = "", chain = chain, key = key }
      local ofClient = newContext { protocols = "", authorities = authorities }
      local message = ("x"):rep(40000)
      local function converse()
        local from, to = openssl.newSession(ofClient, "127.0.0.1"), openssl.newSession(ofServer)
        local client, server, bytes = from, to, ""
        while bytes do
          local _, reply, code, description = from:decrypt(bytes)
          check(code, description)
          from, to, bytes = to, from, reply
        end
        local sealed, code, description = client:encrypt(message, 0, #message)
        check(code, description)
        local plain, _, lastCode, lastDescription = server:decrypt(sealed)
        check(lastCode, lastDescription)
        return plain
      end
      failEach(nil, message, converse)
      failEach("io/openssl.so", message, converse)
      -- OpenSSL 3.0 does not always record the cause, so here only a recorded one must be told.
      failEach("libssl", message, function()
        local ok, result = pcall(converse)
        assert(result ~= "malloc failure", result)
        return ok and result or error("not enough memory", 0)
      end)
    ]])
  end)

  it("that serves a connection of HTTP/2 #rock", function()
    local h2 = require "spec.support.h2_frames"
    local input = h2.PREFACE
      .. h2.head(1, "POST /", { "a", ("b"):rep(500) })
      .. h2.frame("DATA", h2.END, 1, ("c"):rep(500))
    run(("local input = %q"):format(input) .. [[
      local nghttp2 = require "microtask.http.nghttp2"
      local function converse()
        local session, body = nghttp2.newSession(10, 1000, 1000), nil
        assert(nghttp2.receive(session, input))
        for name, _, bytes in nghttp2.takeEvent, session do
          body = name == "body" and bytes
        end
        nghttp2.writeHead({ session, 1 }, 200, { a = "b" }, nil, body)
        return nghttp2.takeOutput(session):sub(-500)
      end
      for _, library in ipairs { "libnghttp2", "http/nghttp2" } do
        failEach(library, ("c"):rep(500), converse)
      end
    ]])
  end)

  it("that reads frames, and no later read goes on past the lost bytes #rock", function()
    run [[
      local wire = require "microtask.http.wire"
      local long = ("x"):rep(100)
      local frames = "\1\100" .. long .. "\128\100" .. long
      failEach(nil, long .. long, function(link)
        wire.readFrames(link, frames)
        return link.message
      end, function()
        local link = { message = false }
        local function post(_, message)
          link.message = message
          return true
        end
        link[0] = wire.newFlow(1000, math.huge, true, link, {}, { post = post })
        return link
      end)
      failEach("libcrypto", wire.answerKey "a", function()
        return wire.answerKey "a"
      end)
    ]]
  end)
end)
