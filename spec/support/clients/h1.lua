-- The client of spec/support/clients.lua for HTTP/1.1.
local assert = require "luassert"
local microtask = require "microtask"
local web = require "spec.support.web"

local await = microtask.await

local Call = { read = web.readCall }
local callMeta = { __index = Call }

local function chunk(bytes)
  return bytes ~= "" and ("%x\r\n"):format(#bytes) .. bytes .. "\r\n" or ""
end

function Call:finish(bytes)
  return self.connection.stream:write(self.isChunked and chunk(bytes) .. "0\r\n\r\n" or bytes)
end

function Call:readHead()
  return web.readHead(self.connection.stream)
end

function Call:readChunk()
  return web.readChunk(self.connection.stream)
end

--- Like a simple client, it reads only when the server has taken all that it has sent.
function Call:readSome()
  await(self.written)
  return web.readSome(self.connection.stream)
end

function Call:expectEnd()
  self.connection:expectEnd()
end

function Call:leave()
  self.connection:close()
end

local Connection = {}
local connectionMeta = { __index = Connection }

function Connection:send(request)
  request = type(request) == "string" and { request } or request
  local lines = { request[1] .. " HTTP/1.1", "host: " .. (request.host or "test") }
  table.move(request, 2, #request, 3, lines)
  local isChunked = request.part and not table.concat(lines):find "content%-length"
  lines[#lines + 1] = isChunked and "transfer-encoding: chunked"
    or request.body and "content-length: " .. #request.body
  local body = isChunked and chunk(request.part) or request.part or request.body or ""
  local rest = request.isUnfinished and "" or "\r\n\r\n" .. body
  local written = self.stream:write(table.concat(lines, "\r\n") .. rest)
  written:catch(type)
  return setmetatable({ connection = self, isChunked = isChunked, written = written }, callMeta)
end

function Connection:expectEnd()
  assert.is_nil(await(self.stream:read()))
end

function Connection:close()
  self.stream:close()
end

connectionMeta.__close = Connection.close

return function(stream)
  return setmetatable({ stream = stream }, connectionMeta)
end
