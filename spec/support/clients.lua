-- One client for each version of HTTP, so that a spec of meaning is written once.
--
-- A request is a line such as "GET /", or a table of that and lines of headers. The table may have:
--   body          the whole body, whose length is stated
--   part          the start of a body, whose rest is for `finish`
--   host          in the place of "test"
--   isUnfinished  the end of the head never comes
--
-- A connection has its `stream`, and:
--   send(request)  gives a call, and does not wait
--   expectEnd()    awaits the server's close, before which nothing more of a response may come
--   close()
--
-- A call has its `connection`, and:
--   finish(bytes)  ends the body, and gives a promise that the server has made room for it
--   readHead()     gives `status` and `headers`, with each repeat on a line of its own
--   readChunk()    gives the next piece of the body
--   readSome()     gives the response with as much `body` as comes, and whether it `isWhole`
--   read()         the same, for one that must be whole
--   expectEnd()    awaits the end of what carries it, which is the connection or only a stream
--   leave()        closes that
local busted = require "busted"
local microtask = require "microtask"
local net = require "microtask.net"
local web = require "spec.support.web"

local function newClient(version, alpn, over)
  local client = { version = version, alpn = alpn, http2 = version == "2" or nil }

  --- Gives a connection over a stream that is open already.
  function client.over(stream)
    return web.keep(over(stream))
  end

  function client.ifHttp1(value)
    return not client.http2 and value or nil
  end

  --- Over TLS, ALPN alone must choose the version.
  function client.serve(handler, options)
    options = options or {}
    options.http2 = not options.tls and client.http2 or nil
    return web.serve(handler, options)
  end

  function client.connect(server, tls)
    local address = { port = server.port, path = server.path, tls = tls }
    return client.over(microtask.await(net.connect(address)))
  end

  function client.send(server, request, tls)
    return client.connect(server, tls):send(request)
  end

  function client.ask(server, request)
    return client.send(server, request):read()
  end

  return client
end

local clients = {
  newClient("1.1", "http/1.1", require "spec.support.clients.h1"),
  newClient("2", "h2", require "spec.support.clients.h2"),
}

--- Defines the specs once for each client. They fail if they leave anything open.
function clients.describe(name, define)
  for _, client in ipairs(clients) do
    busted.describe(("over HTTP/%s, %s"):format(client.version, name), function()
      web.forbidLeaks()
      define(client)
    end)
  end
end

return clients
