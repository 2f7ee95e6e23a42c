-- Giving a handler's response to the carrier. All of this runs in the request's scope.

local bodies = require("microtask.io.message").bodies
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local responses = require "microtask.http.responses"
local streams = require("microtask.io.transport").streams

local await, fail, unpackResponse = microtask.await, responses.fail, responses.unpack
local type, TEXT, TAKE_OVER = type, responses.TEXT, responses.TAKE_OVER

-- A long string is written in slices, so that each slow client holds only one slice's copy of it.
local SLICE_BYTES = 256 * 1024
-- How long the last bytes of a stated length wait for their source to end.
local MAX_HELD_MS = 1000
local CLOSED_EARLY = "the response's body is closed; "
  .. "the server closes it, so do not hold it in a <close> variable"

local sending = {}

---@param carrier microtask.Carrier
---@param bytes string
local function writeSlices(carrier, bytes)
  for first = 1, #bytes, SLICE_BYTES do
    carrier:write(#bytes > SLICE_BYTES and bytes:sub(first, first + SLICE_BYTES - 1) or bytes)
  end
end

sending.writeSlices = writeSlices

--- The head waits for the first chunk, but for no more than a turn of the loop. So a source that
--- fails at once still gives a 500, and the client of a quiet one still gets its head.
---@param carrier microtask.Carrier
---@return table closer after which the head is left alone
local function flushHeadSoon(carrier)
  local isWanted = true
  lowlevel.queueCompletion(lowlevel.protect(function()
    if isWanted then
      carrier:flushHead()
    end
  end, function(raised)
    carrier:fail(raised)
  end))
  return setmetatable({}, {
    __close = function()
      isWanted = false
    end,
  })
end

---@param exchange microtask.ServerExchange
---@param source any
---@param length integer? that the headers have stated
---@param writeLast fun(carrier: microtask.Carrier, bytes: string) for the chunk that completes that
local function writeChunks(exchange, source, length, writeLast)
  local carrier, request, count = exchange.carrier, exchange.request, 0
  for chunk in bodies.chunksOf(source) do
    if type(chunk) ~= "string" then
      fail(request, "the response's body gave a %s, not a string", type(chunk))
    end
    count = count + #chunk
    if length and count > length then
      fail(request, "the response's body is longer than its content-length of %d", length)
    elseif count == length and chunk ~= "" then
      writeLast(carrier, chunk)
    else
      writeSlices(carrier, chunk)
    end
  end
  if length and count < length then
    fail(request, "the response's body has %d bytes, but its content-length is %d", count, length)
  end
end

---@param ended microtask.Promise
---@param carrier microtask.Carrier
---@param bytes string
local function writeOnceEnded(ended, carrier, bytes)
  pcall(await, lowlevel.realClock:timeout(MAX_HELD_MS, await, ended))
  lowlevel.checkpoint()
  writeSlices(carrier, bytes)
  carrier:flushHead()
end

--- A client of HTTP/1.1 takes a response for whole once it has as many bytes as were stated. So the
--- chunk that reaches that length waits for the source to end well, unless that takes so long that
--- it may never end. If the length is 0, the head waits.
---@param exchange microtask.ServerExchange
---@param source any
---@param length integer
local function writeHoldingBack(exchange, source, length)
  await(microtask.group(function(group)
    local ended, noteEnd = microtask.Promise.withResolvers()
    local function holdBack(carrier, bytes)
      group:spawn(writeOnceEnded, ended, carrier, bytes)
    end
    if length == 0 then
      holdBack(exchange.carrier, "")
    end
    writeChunks(exchange, source, length, holdBack)
    noteEnd()
  end))
end

---@param exchange microtask.ServerExchange
---@param source any
---@param length integer? that the headers have stated
local function writeSource(exchange, source, length)
  -- A channel cannot fail.
  local holdsBack = length and not bodies.isChannel(source)
  local _ <close> = not (holdsBack and length == 0) and flushHeadSoon(exchange.carrier)
  if holdsBack then
    writeHoldingBack(exchange, source, length --[[@as integer]])
  else
    writeChunks(exchange, source, length, writeSlices)
  end
end

--- Does what `writeHead` has left, which it has said in the last three arguments.
---@param exchange microtask.ServerExchange
---@param body any
---@param left "body"|"end"|false
---@param length any
---@param name any
local function sendRest(exchange, body, left, length, name)
  if not left then
    fail(exchange.request, length, tostring(name))
  elseif left == "body" and type(body) == "string" then
    writeSlices(exchange.carrier, body)
  elseif left == "body" then
    writeSource(exchange, body, length)
  end
  exchange.carrier:finishResponse()
end

--- Closes a source as its block ends.
---@class (private) microtask.SourceCloser
---@field source any
local closerMeta = {}

---@param closer microtask.SourceCloser
function closerMeta.__close(closer)
  local closed = closer.source and bodies.close(closer.source)
  if closed then
    await(closed)
  end
end

--- Sends a response whose body may be a source, and closes that whatever happens.
---@param exchange microtask.ServerExchange
---@param response microtask.HttpResponse
local function sendSource(exchange, response)
  local carrier, source = exchange.carrier, bodies.isSource(response.body) and response.body
  local closer <close> = setmetatable({ source = source }, closerMeta)
  lowlevel.checkpoint()
  if streams.is(source) and source.closing then
    fail(exchange.request, CLOSED_EARLY)
  end
  local status, headers, defaultType = unpackResponse(exchange.request, response)
  -- The source may be about to read the request's body.
  if status < 300 then
    carrier:sendContinue()
  end
  local left, length, name = carrier:writeHead(status, headers, defaultType, true)
  if left == "body" and not bodies.isStream(source) then
    -- From here on, `each` closes it.
    closer.source = false
  end
  if left ~= nil then
    sendRest(exchange, source, left, length, name)
  end
end

--- Most responses are short, and the carrier has sent them whole when `writeHead` returns.
---@param exchange microtask.ServerExchange
---@param response any
---@param kind type the response's
---@return microtask.Promise|false|nil rest the end of a protocol that has taken over
function sending.send(exchange, response, kind)
  ---@type integer, table?, string?, any
  local status, headers, defaultType, body = 200, nil, TEXT, response
  if kind == "table" then
    body = response.body
    if body and type(body) ~= "string" then
      return sendSource(exchange, response)
    elseif response[TAKE_OVER] then
      return response[TAKE_OVER](exchange, response)
    end
    status, headers, defaultType, body = unpackResponse(exchange.request, response)
  elseif kind ~= "string" then
    if exchange.carrier:mayAnswer() then
      fail(exchange.request, "a handler must return a string or a table, not %s", kind)
    end
    return
  end
  local left, length, name = exchange.carrier:writeHead(status, headers, defaultType, body)
  if left ~= nil then
    sendRest(exchange, body, left, length, name)
  end
end

--- Answers with 101. It raises the cancellation if the client has gone.
---@param exchange microtask.ServerExchange
---@param headers table
function sending.switchProtocols(exchange, headers)
  local left, problem, name = exchange.carrier:writeHead(101, headers)
  if left ~= nil then
    sendRest(exchange, nil, left, problem, name)
  end
  lowlevel.checkpoint()
end

return sending
