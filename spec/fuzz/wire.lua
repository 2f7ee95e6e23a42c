-- What the fuzzer does with an input, whose first byte chooses the test and the size of its pieces.
-- Beside memory errors it looks for any input that means something else when it comes in pieces,
-- and for a header that adds a line.
local wire = require "microtask.http.wire"

-- A router's tree, in which a literal and a parameter both lead nowhere, and `*` takes everything.
local CATCH_ALL = { a = {}, {}, { [3] = { GET = { "rest" } } } }

local function eachPiece(input, size)
  local first = 1 - size
  return function()
    first = first + size
    return first <= #input and input:sub(first, first + size - 1) or nil
  end
end

local function useHead(parser, head, url, path)
  assert(not (path .. "/"):find "/%.%./" and not path:find "\0")
  assert(path == "*" or select(2, wire.findRoute(CATCH_ALL, "GET", url, true)).rest == path:sub(2))
  wire.parseHeaders(head)
  wire.parseForm(url)
  assert(wire.formatResponse(parser, 200, nil, nil, path))
end

--- Gives the whole requests. A fault and a lack of input both end the list.
local function readRequests(input, size)
  local parser, seen, pending = wire.newParser(300, 100), {}, nil
  for piece in eachPiece(input, size) do
    local offset = 0
    while offset < #piece do
      local text, method, url, path, hasBody, isWhole
      if pending then
        offset, text, isWhole = wire.readBody(parser, piece, offset)
        pending = offset and pending .. text
      else
        offset, text, method, url, path, hasBody = wire.readHead(parser, piece, offset)
        pending, isWhole = method and text, method and not hasBody
      end
      if method then
        useHead(parser, text, url, path)
      end
      if not offset then
        return seen
      elseif isWhole then
        seen[#seen + 1], pending = pending, nil
      end
    end
  end
  return seen
end

local function readMessages(input, size)
  local framer, seen = wire.newFramer(300, #input % 2 == 0), {}
  for piece in eachPiece(input, size) do
    local offset, opcode, payload = wire.readMessage(framer, piece, 0)
    while offset do
      seen[#seen + 1] = opcode .. payload
      offset, opcode, payload = wire.readMessage(framer, piece, offset)
    end
    if opcode then
      return seen
    end
  end
  return seen
end

local function inAnyPieces(read)
  return function(input, size)
    local whole, split = read(input, #input + 1), read(input, size)
    assert(#whole == #split and table.concat(whole) == table.concat(split), "the pieces matter")
  end
end

local function formatHeader(input, size)
  local headers = { [input:sub(1, size)] = { input:sub(size + 1) } }
  local bytes = wire.formatResponse(wire.newParser(1, 1), 204, headers)
  assert(not bytes or select(2, bytes:gsub("[\r\n]", "")) <= 2 * 6, "a header has added a line")
  assert(not bytes or bytes:find("\r\n\r\n", 1, true) == #bytes - 3)
end

local function readResponse(input)
  local _, head, status = wire.readHead(wire.newParser(300, 0, true), input, 0)
  return status and wire.parseHeaders(head, true)
end

local function frameAndRead(input)
  local frame = wire.formatFrame(wire.newFramer(0, true), 2, input)
  assert(select(3, wire.readMessage(wire.newFramer(#input, false), frame, 0)) == input)
end

local requests = inAnyPieces(readRequests)
local TESTS = {
  requests,
  requests,
  requests,
  inAnyPieces(readMessages),
  formatHeader,
  readResponse,
  frameAndRead,
  wire.parseForm,
}

return function(input)
  local choice = input:byte() or 0
  TESTS[choice % #TESTS + 1](input:sub(2), choice // #TESTS + 1)
end
