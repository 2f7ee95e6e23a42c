-- Decodes a response's head by RFC 7541, for a client that allows no dynamic table.

local NAMES = [[
  accept-charset accept-encoding accept-language accept-ranges accept access-control-allow-origin
  age allow authorization cache-control content-disposition content-encoding content-language
  content-length content-location content-range content-type cookie date etag expect expires from
  host if-match if-modified-since if-none-match if-range if-unmodified-since last-modified link
  location max-forwards proxy-authenticate proxy-authorization range referer refresh retry-after
  server set-cookie strict-transport-security transfer-encoding user-agent vary via www-authenticate
]]
local STATIC, lastIndex = {}, 7
for word in ("200 204 206 304 400 404 500" .. NAMES):gmatch "%S+" do
  lastIndex = lastIndex + 1
  STATIC[lastIndex] = tonumber(word) and { ":status", word } or { word, "" }
end

-- The Huffman code is canonical, so it follows from the bytes of each length. These are enough for
-- ASCII text.
local BY_LENGTH = {
  [5] = "012aceiost",
  [6] = " %-./3456789=A_bdfghlmnpru",
  [7] = ":BCDEFGHIJKLMNOPQRSTUVWYjkqvwxyz",
  [8] = "&*,;XZ",
  [10] = '!"()?',
  [11] = "'+|",
  [12] = "#>",
  [13] = "\0$@[]~",
  [14] = "^}",
  [15] = "<`{",
  [19] = "\\",
}
-- A key is a code behind a leading 1.
local BY_CODE, nextCode = {}, 1
for length = 1, 19 do
  nextCode = 2 * nextCode
  for byte in (BY_LENGTH[length] or ""):gmatch "." do
    BY_CODE[nextCode], nextCode = byte, nextCode + 1
  end
end

local function decodeHuffman(bytes)
  local text, code = {}, 1
  for bit = 0, 8 * #bytes - 1 do
    code = code << 1 | bytes:byte(bit // 8 + 1) >> (7 - bit % 8) & 1
    if BY_CODE[code] then
      text[#text + 1], code = BY_CODE[code], 1
    end
  end
  assert(code > 0 and code < 256, "a header is not ASCII")
  return table.concat(text)
end

local function readInteger(block, at, mask)
  local value, shift = block:byte(at) & mask, 0
  local hasMore = value == mask
  while hasMore do
    at = at + 1
    value, shift = value + ((block:byte(at) & 127) << shift), shift + 7
    hasMore = block:byte(at) > 127
  end
  return value, at + 1
end

local function readString(block, at)
  local size, first = readInteger(block, at, 127)
  local bytes = block:sub(first, first + size - 1)
  return block:byte(at) > 127 and decodeHuffman(bytes) or bytes, first + size
end

local function readField(block, at)
  local first = block:byte(at)
  local index, name
  index, at = readInteger(block, at, first > 127 and 127 or first > 63 and 63 or 15)
  if first > 127 then
    return STATIC[index][1], STATIC[index][2], at
  elseif index > 0 then
    return STATIC[index][1], readString(block, at)
  end
  name, at = readString(block, at)
  return name, readString(block, at)
end

--- A space at the start is the update that empties the table.
return function(block)
  local headers, at = {}, block:match "^ *()"
  while at <= #block do
    local name, value
    name, value, at = readField(block, at)
    headers[name] = headers[name] and headers[name] .. "\n" .. value or value
  end
  return headers
end
