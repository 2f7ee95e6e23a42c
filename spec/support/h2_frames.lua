-- The frames of HTTP/2, for a client that sends exactly what it is told.
local h2 = { END = 1, ACK = 1, END_HEADERS = 4, MAX_WINDOW = (1 << 31) - 1 }

local KINDS = { [0] = "DATA", "HEADERS", "PRIORITY", "RST_STREAM", "SETTINGS", "PUSH_PROMISE" }
table.move({ "PING", "GOAWAY", "WINDOW_UPDATE", "CONTINUATION" }, 1, 4, 6, KINDS)
local NUMBERS = { UNKNOWN = 99 }
for number, kind in pairs(KINDS) do
  NUMBERS[kind] = number
end

function h2.frame(kind, flags, id, payload)
  return string.pack(">I3BBI4", #payload, NUMBERS[kind], flags, id) .. payload
end

--- Gives the payload's size, the kind, the flags and the stream's id.
function h2.parseHeader(bytes)
  local size, number, flags, id = string.unpack(">I3BBI4", bytes)
  return size, KINDS[number], flags, id
end

local function literal(text)
  local size, bytes = #text - 127, { math.min(#text, 127) }
  while size >= 0 do
    bytes[#bytes + 1], size =
      size % 128 + (size >= 128 and 128 or 0), size >= 128 and size // 128 or -1
  end
  return string.char(table.unpack(bytes)) .. text
end

--- One header, as HPACK writes it plainly. Unless `isKept`, it stays out of the table.
function h2.field(name, value, isKept)
  return (isKept and "\64" or "\0") .. literal(name) .. literal(value)
end

--- `line` is such as "GET /", or "GET / host". `headers` has names and values in turn.
function h2.fields(line, headers)
  local method, path, host = line:match "^(%S+) (%S+) ?(.*)"
  local list = { ":method", method, ":scheme", "http", ":path", path }
  list[7], list[8] = ":authority", host ~= "" and host or "test"
  table.move(headers or {}, 1, #(headers or {}), #list + 1, list)
  local parts = {}
  for index = 1, #list, 2 do
    parts[#parts + 1] = h2.field(list[index], list[index + 1])
  end
  return table.concat(parts)
end

--- The head of a request. That of a GET ends it.
function h2.head(id, line, headers)
  local flags = h2.END_HEADERS | (line:find "^GET" and h2.END or 0)
  return h2.frame("HEADERS", flags, id, h2.fields(line, headers))
end

function h2.reset(id)
  return h2.frame("RST_STREAM", 0, id, string.pack(">I4", 8))
end

function h2.openWindow(id, size)
  return h2.frame("WINDOW_UPDATE", 0, id, string.pack(">I4", size))
end

--- Sets the window of every stream.
function h2.setWindows(size)
  return h2.frame("SETTINGS", 0, 0, string.pack(">I2I4", 4, size))
end

h2.MAGIC, h2.PING = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", h2.frame("PING", 0, 0, "12345678")

--- It allows the server no table of headers, and opens the connection's window fully.
h2.PREFACE = h2.MAGIC
  .. h2.frame("SETTINGS", 0, 0, string.pack(">I2I4", 1, 0))
  .. h2.openWindow(0, h2.MAX_WINDOW - 65535)

--- Huffman's code has five bits for each of 0 to 2, and six for the other digits.
local function decodeDigits(bytes)
  local bits, left, number = string.unpack(">I" .. #bytes, bytes), 8 * #bytes, 0
  for _ = 1, 3 do
    local short = bits >> (left - 5) & 31
    left = left - (short <= 2 and 5 or 6)
    number = 10 * number + (short <= 2 and short or (bits >> left & 63) - 22)
  end
  return number
end

local INDEXED_STATUSES = { 200, 204, 206, 304, 400, 404, 500 }

--- Of a response's head, it decodes only the status, which comes first.
function h2.readStatus(block)
  local first, size, rest = block:match "^ *(.)(.?)(.*)"
  if first:byte() >= 128 then
    return INDEXED_STATUSES[first:byte() - 135]
  end
  local text = rest:sub(1, size:byte() & 127)
  return size:byte() >= 128 and decodeDigits(text) or tonumber(text)
end

return h2
