-- What the HTTP and WebSocket specs need: servers, and a client that sends exactly what it is told.
local busted = require "busted"
local helpers = require "spec.support.io"
local http = require "microtask.http"
local microtask = require "microtask"
local net = require "microtask.net"
local support = require "spec.support.init"

local await = microtask.await

local web = {}

local open = {}

--- Makes each spec of the file fail if it leaves anything open.
function web.forbidLeaks()
  busted.setup(function()
    await(require "microtask.fetch"("http://127.0.0.1:1/"):catch(type))
  end)
  -- Left alone, fetch's client would close and open again at moments that depend on the machine.
  helpers.forbidLeaks(function()
    local client = require "microtask.io.fetch.client"
    helpers.eventually(function()
      return client.countTransfers() == 0
    end)
    client.disconnect()
  end)
end

local function closeAll()
  while open[1] do
    local _ <close> = table.remove(open)
  end
end

--- Wraps busted's `it`, so that a spec closes what it has opened here.
function web.closing(it)
  return function(name, spec)
    it(name, function()
      local _ <close> = setmetatable({}, { __close = closeAll })
      spec()
    end)
  end
end

function web.keep(closable)
  open[#open + 1] = closable
  return closable
end

function web.serve(handler, options)
  options = options or {}
  options.port = not options.path and 0 or nil
  local server = http.serve(options, handler)
  web.keep(helpers.stopping(server))
  return server
end

--- A body of these chunks. A function among them is called in its turn.
function web.generate(...)
  local chunks = { ... }
  return microtask.asyncGenerator(function()
    for _, chunk in ipairs(chunks) do
      if type(chunk) == "function" then
        chunk()
      else
        microtask.yield(chunk)
      end
    end
  end)()
end

--- Raises, once a client has all that was sent to it.
function web.failLate()
  helpers.roundTrip()
  error "late"
end

--- A handler that waits until it is cancelled, a promise that it has begun, and one of the reason.
function web.newStuckHandler()
  local begun, begin = microtask.Promise.withResolvers()
  local cancelled, cancel = microtask.Promise.withResolvers()
  return function()
    begin()
    cancel(support.reasonOf(microtask.sleep(math.huge)))
    await()
  end,
    begun,
    cancelled
end

function web.url(server, path, scheme)
  return ("%s://127.0.0.1:%d%s"):format(scheme or "http", server.port, path or "/")
end

--- Connects, and sends the bytes.
function web.send(server, bytes, tls)
  local stream = web.keep(await(net.connect { port = server.port, path = server.path, tls = tls }))
  await(stream:write(bytes or ""))
  return stream
end

--- Waits until the server has given up on a new, silent client. By its own clock, the shorter of
--- its timeouts has then passed for every older connection too.
function web.outlastTimeout(server)
  await(web.send(server):readAll())
end

--- The text of a request: `head("GET /", "accept: x")`.
function web.head(line, ...)
  return table.concat({ line .. " HTTP/1.1", "host: test", ... }, "\r\n") .. "\r\n\r\n"
end

function web.post(body, ...)
  return web.head("POST /", "content-length: " .. #body, ...) .. body
end

--- Gives the status and the headers, with each repeat on a line of its own.
function web.readHead(stream)
  local text = assert(await(stream:readUntil "\r\n\r\n"), "the server has closed the connection")
  local response = { status = tonumber(text:match "^HTTP/1%.1 (%d+) "), headers = {}, text = text }
  for name, value in text:gmatch "\r\n([^:]+): ([^\r]*)" do
    local earlier = response.headers[name:lower()]
    response.headers[name:lower()] = earlier and earlier .. "\n" .. value or value
  end
  return response
end

--- Gives nil if the body is cut short.
function web.readChunk(stream)
  local line = await(stream:readLine())
  return line and await(stream:read(tonumber(line, 16) + 2)):sub(1, -3)
end

--- Gives the response with as much `body` as comes, and whether it `isWhole`.
function web.readSome(stream)
  local response = web.readHead(stream)
  local length, chunks = tonumber(response.headers["content-length"]), {}
  if not response.headers["transfer-encoding"] then
    response.body = await(length and stream:read(length) or stream:readAll())
    response.isWhole = not length or #(response.body or "") == length
    return response
  end
  repeat
    local chunk = web.readChunk(stream)
    chunks[#chunks + 1] = chunk
  until not chunk or chunk == ""
  response.body, response.isWhole = table.concat(chunks), chunks[#chunks] == ""
  return response
end

local function expectWhole(response)
  assert(response.isWhole, "the body is cut short")
  return response
end

--- The method `read` of a call of either client's.
function web.readCall(call)
  return expectWhole(call:readSome())
end

function web.read(stream)
  return expectWhole(web.readSome(stream))
end

function web.ask(server, bytes)
  return web.read(web.send(server, bytes))
end

--- A frame as a client sends it, with a mask of zeros. `first` has the FIN bit and the opcode.
function web.frame(first, payload, isUnmasked)
  local bit, size = isUnmasked and 0 or 0x80, #payload
  local header = size < 126 and string.pack("BB", first, bit | size)
    or size < 65536 and string.pack(">BBI2", first, bit | 126, size)
    or string.pack(">BBI8", first, bit | 127, size)
  return header .. (isUnmasked and "" or "\0\0\0\0") .. payload
end

--- Gives the opcode and the payload of a server's frame.
function web.readFrame(stream)
  local first, size = await(stream:read(2)):byte(1, 2)
  local width = size == 126 and 2 or size == 127 and 8
  size = width and string.unpack(">I" .. width, await(stream:read(width))) or size
  return first & 15, await(stream:read(size))
end

function web.upgradeHead(...)
  local key = "sec-websocket-key: dGhlIHNhbXBsZSBub25jZQ=="
  local version = "sec-websocket-version: 13"
  return web.head("GET /", "connection: upgrade", "upgrade: websocket", key, version, ...)
end

return web
