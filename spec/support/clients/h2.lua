-- The client of spec/support/clients.lua for HTTP/2. It always reads its socket, and opens the
-- window of a stream only as the spec reads that stream.
local assert = require "luassert"
local decodeHeaders = require "spec.support.clients.hpack"
local h2 = require "spec.support.h2_frames"
local microtask = require "microtask"
local web = require "spec.support.web"

local await = microtask.await

local FRAME_BYTES, FIRST_WINDOW = 16384, 65535

--- A server that has closed is noticed by reading. No frame may come in the middle of a head.
local function write(connection, bytes)
  return connection.isInHead or connection.stream:write(bytes):catch(type)
end

local function waitUntil(connection, condition)
  while not (condition() or connection.hasEnded) do
    await(connection.news)
  end
end

local function tellNews(connection)
  local tell = connection.tell
  connection.news, connection.tell = microtask.Promise.withResolvers()
  return tell and tell()
end

local Call = { read = web.readCall }
local callMeta = { __index = Call }

--- Gives the frames of as much of the body as the windows allow.
local function takeData(call)
  local connection, frames = call.connection, {}
  while call.unsent and not call.isReset do
    local left = #call.unsent - call.offset
    local size = math.min(left, FRAME_BYTES, call.window, connection.window)
    local flags = size == left and call.isLast and h2.END or 0
    if size == 0 and left > 0 then
      break
    elseif size > 0 or flags ~= 0 then
      local bytes = call.unsent:sub(call.offset + 1, call.offset + size)
      frames[#frames + 1] = h2.frame("DATA", flags, call.id, bytes)
    end
    call.window, connection.window = call.window - size, connection.window - size
    call.offset, call.unsent = call.offset + size, size < left and call.unsent or nil
  end
  return table.concat(frames)
end

local function waitUntilSent(call)
  waitUntil(call.connection, function()
    return not call.unsent or call.isReset
  end)
end

function Call:finish(bytes)
  assert(not self.unsent, "the start of the body is still waiting")
  self.unsent, self.offset, self.isLast = bytes, 0, true
  write(self.connection, takeData(self))
  return microtask.spawn(waitUntilSent, self)
end

--- Gives a head or some bytes, or nil if no more will come.
local function take(call)
  waitUntil(call.connection, function()
    return call.received[1] or call.isWhole or call.isReset
  end)
  return table.remove(call.received, 1)
end

function Call:readHead()
  local headers = assert(take(self), "the server has ended the stream")
  local status = tonumber(headers[":status"])
  headers[":status"] = nil
  return { status = status, headers = headers }
end

function Call:readChunk()
  local bytes = take(self)
  if bytes and not (self.isWhole or self.isReset) then
    write(self.connection, h2.openWindow(self.id, #bytes))
  end
  return bytes
end

function Call:readSome()
  waitUntilSent(self)
  local response, chunks = self:readHead(), {}
  for bytes in self.readChunk, self do
    chunks[#chunks + 1] = bytes
  end
  response.body, response.isWhole = table.concat(chunks), self.isWhole
  return response
end

function Call:expectEnd()
  assert.is_nil(take(self))
end

function Call:leave()
  self.isReset = true
  write(self.connection, h2.reset(self.id))
end

local handlers = {}

function handlers.HEADERS(_, call, flags, payload)
  table.insert(call.received, decodeHeaders(payload))
  call.isWhole = flags & h2.END ~= 0
end

function handlers.DATA(_, call, flags, payload)
  call.received[#call.received + 1] = payload ~= "" and payload or nil
  call.isWhole = flags & h2.END ~= 0
end

function handlers.RST_STREAM(_, call)
  call.isReset = true
end

function handlers.WINDOW_UPDATE(connection, call, _, payload)
  local owner = call or connection
  owner.window = owner.window + string.unpack(">I4", payload)
  for _, each in pairs(connection.calls) do
    write(connection, takeData(each))
  end
end

function handlers.SETTINGS(connection, _, flags, payload)
  for at = 1, #payload, 6 do
    local setting, value = string.unpack(">I2I4", payload, at)
    assert(setting ~= 4 or value == FIRST_WINDOW, "this client knows only the usual first window")
  end
  return flags & h2.ACK == 0 and write(connection, h2.frame("SETTINGS", h2.ACK, 0, ""))
end

function handlers.PING(connection, _, _, payload)
  write(connection, h2.frame("PING", h2.ACK, 0, payload))
end

function handlers.GOAWAY() end

--- Gives nil if the connection ends first, in whatever way.
local function readExactly(stream, count)
  local ok, bytes = pcall(await, stream:read(count))
  return ok and bytes and #bytes == count and bytes or nil
end

local function readFrames(connection)
  local _ <close> = connection
  while true do
    local header = readExactly(connection.stream, 9)
    if not header then
      return
    end
    local size, kind, flags, id = h2.parseHeader(header)
    local payload = size == 0 and "" or readExactly(connection.stream, size)
    if not payload then
      return
    end
    handlers[kind](connection, connection.calls[id], flags, payload)
    tellNews(connection)
  end
end

local Connection = {}
local connectionMeta = { __index = Connection }

--- HTTP/2 has lower-case names, no space around a value, and the host of a target apart.
local function encodeHead(request)
  local method, target = request[1]:match "^(%S+) (.*)"
  local host, path = target:match "^http://([^/?]*)/?(.*)"
  local headers = request.body and { "content-length", tostring(#request.body) } or {}
  for index = 2, #request do
    local name, value = request[index]:match "^(.-):[ \t]*(.-)[ \t]*$"
    table.move({ name:lower(), value }, 1, 2, #headers + 1, headers)
  end
  local line = { method, path and "/" .. path or target, host or request.host }
  return h2.fields(table.concat(line, " "), headers)
end

function Connection:send(request)
  request = type(request) == "string" and { request } or request
  self.lastId = self.lastId + 2
  local call = setmetatable({
    connection = self,
    id = self.lastId,
    window = FIRST_WINDOW,
    unsent = request.body or request.part,
    offset = 0,
    isLast = request.body ~= nil,
    received = {},
    isWhole = false,
  }, callMeta)
  self.calls[call.id] = call
  local flags = (call.unsent and 0 or h2.END) | (request.isUnfinished and 0 or h2.END_HEADERS)
  write(self, h2.frame("HEADERS", flags, call.id, encodeHead(request)) .. takeData(call))
  self.isInHead = request.isUnfinished
  return call
end

function Connection:expectEnd()
  await(self.reading)
  for _, call in pairs(self.calls) do
    assert.same({}, call.received)
  end
end

function Connection:close()
  self.hasEnded = true
  self.stream:close()
  tellNews(self)
end

connectionMeta.__close = Connection.close

return function(stream)
  local self = { stream = stream, calls = {}, lastId = -1, window = FIRST_WINDOW }
  tellNews(setmetatable(self, connectionMeta))
  write(self, h2.PREFACE)
  self.reading = microtask.spawn(readFrames, self)
  return self
end
