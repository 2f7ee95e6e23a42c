-- Sending a response. All of this runs in the request's scope.

local bodies = require "microtask.io.message.bodies"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local responses = require "microtask.http.responses"
local streams = require "microtask.io.stream"

local await, format = microtask.await, responses.format

-- A long string is written in slices, so that each slow client holds only one slice's copy of it.
local SLICE_BYTES = 256 * 1024
local LAST_CHUNK = "0\r\n\r\n"
local CLOSED_EARLY = "the response's body is closed; "
  .. "the server closes it, so do not hold it in a <close> variable"

local sending = {}

--- A write fails only because the client has gone, which cancels the scope and is no fault of ours.
---@param exchange microtask.ServerExchange
---@param written microtask.Promise
local function awaitWrite(exchange, written)
  if not pcall(await, written) then
    exchange.connection:abandon()
    lowlevel.checkpoint()
  end
end

---@param exchange microtask.ServerExchange
---@param bytes string
function sending.write(exchange, bytes)
  local connection = exchange.connection
  exchange.hasBegun = true
  awaitWrite(exchange, connection:getWriter():write(connection, bytes))
end

--- A client that sends its whole body before it reads must not be left waiting for us.
---@param exchange microtask.ServerExchange
local function beginEnding(exchange)
  exchange.isEnding = true
  local body = exchange.connection.body
  return body and body:discard()
end

--- Goes on after `tryWrite`.
---@param exchange microtask.ServerExchange
---@param bytes string
---@param offset integer
---@param failure microtask.Error?
local function sendRest(exchange, bytes, offset, failure)
  local connection = exchange.connection
  local job =
    { verb = "write", subject = bytes, offset = offset, failure = failure, owner = connection }
  beginEnding(exchange)
  awaitWrite(exchange, connection:getWriter():add(job))
end

--- The head waits for the first chunk, but for no more than a turn of the loop. So a source that
--- fails at once still gives a 500, and the client of a quiet one still gets its head.
---@param exchange microtask.ServerExchange
---@param head string
---@return fun(): string takeHead gives "" once the head has gone
local function holdHead(exchange, head)
  local function takeHead()
    local taken = head
    head = ""
    return taken
  end
  local connection = exchange.connection
  local function sendHead()
    if head ~= "" and connection.phase == "busy" then
      exchange.hasBegun = true
      connection:writeAside(takeHead())
    end
  end
  lowlevel.queueCompletion(lowlevel.protect(sendHead, function(raised)
    connection:fail(raised)
  end))
  return takeHead
end

---@param exchange microtask.ServerExchange
---@param takeHead fun(): string
---@param bytes string
---@param isChunked boolean
local function writeSlices(exchange, takeHead, bytes, isChunked)
  for first = 1, #bytes, SLICE_BYTES do
    local slice = #bytes > SLICE_BYTES and bytes:sub(first, first + SLICE_BYTES - 1) or bytes
    if isChunked then
      sending.write(exchange, takeHead() .. ("%x\r\n"):format(#slice) .. slice .. "\r\n")
    else
      sending.write(exchange, takeHead() .. slice)
    end
  end
end

---@param exchange microtask.ServerExchange
---@param takeHead fun(): string
---@param later microtask.LaterBody
local function writeChunks(exchange, takeHead, later)
  local count, length = 0, later.framing == "length" and later.length
  for chunk in bodies.chunksOf(later.source) do
    if type(chunk) ~= "string" then
      responses.fail(exchange.request, "the response's body gave a %s, not a string", type(chunk))
    end
    count = count + #chunk
    if length and count > length then
      responses.fail(
        exchange.request,
        "the response's body is longer than its content-length of %d",
        length
      )
    end
    writeSlices(exchange, takeHead, chunk, later.framing == "chunked")
  end
  if length and count < length then
    responses.fail(
      exchange.request,
      "the response's body has %d bytes, but its content-length is %d",
      count,
      length
    )
  end
end

---@param exchange microtask.ServerExchange
---@param head string
---@param later microtask.LaterBody?
local function send(exchange, head, later)
  if not later then
    beginEnding(exchange)
    return sending.write(exchange, head)
  end
  local takeHead = holdHead(exchange, head)
  local _ <close> = setmetatable({}, { __close = takeHead })
  if type(later.source) == "string" then
    beginEnding(exchange)
    return writeSlices(exchange, takeHead, later.source, false)
  end
  exchange.needsReset = later.framing == "close"
  writeChunks(exchange, takeHead, later)
  beginEnding(exchange)
  sending.write(exchange, takeHead() .. (later.framing == "chunked" and LAST_CHUNK or ""))
  exchange.needsReset = false
end

--- Closes a source as its block ends. A channel may have other readers, and so stays open.
---@class (private) microtask.SourceCloser
---@field source any
local closerMeta = {}

---@param closer microtask.SourceCloser
function closerMeta.__close(closer)
  local source = closer.source
  if source and source.close and (bodies.isStream(source) or source.next) then
    await(microtask.shield(source.close, source))
  end
end

--- Sends a response that has no source. Most are short, and the system takes them whole.
---@param exchange microtask.ServerExchange
---@param response any
---@param kind type the response's
function sending.sendString(exchange, response, kind)
  local connection = exchange.connection
  if connection.phase ~= "busy" then
    return
  end
  local bytes, later = format(connection, exchange.request, response, kind)
  if later or connection.writer then
    return send(exchange, bytes, later)
  end
  exchange.hasBegun = true
  local offset, failure = connection.transport:tryWrite(bytes)
  if offset < #bytes then
    sendRest(exchange, bytes, offset, failure)
  end
end

--- Sends a response whose body may be a source, and closes that whatever happens.
---@param exchange microtask.ServerExchange
---@param response microtask.HttpResponse
function sending.sendSource(exchange, response)
  local source = bodies.isSource(response.body) and response.body
  local closer <close> = setmetatable({ source = source }, closerMeta)
  lowlevel.checkpoint()
  if streams.is(source) and source.closing then
    responses.fail(exchange.request, CLOSED_EARLY)
  end
  -- The source may be about to read the request's body.
  local body, status = exchange.connection.body, response.status
  if body and not (math.type(status) and status >= 300) then
    body:sendContinue()
  end
  local head, later = format(exchange.connection, exchange.request, response, "table")
  if body then
    body.owesContinue = false
  end
  if later and not bodies.isStream(source) then
    -- From here on, `each` closes it.
    closer.source = false
  end
  send(exchange, head, later)
end

return sending
