-- Judges what a server has sent. Each reader gives what is wrong from its position on, or nil.

local CUT_SHORT = "it is cut short"
local LINE = "([%w!#$%%&'*+.^_`|~-]+): ([^\0\r\n]*)\r\n"
local OWN_HEADERS = "date content-type content-length transfer-encoding connection streamed allow "
  .. "upgrade sec-websocket-accept sec-websocket-version "

local function unlessExcused(isExcused)
  return not isExcused and CUT_SHORT or nil
end

local function readWebSocket(bytes, at, facts)
  while at <= #bytes do
    local first, size = bytes:byte(at, at + 1)
    local width = size == 126 and 2 or size == 127 and 8 or 0
    if at + 1 + width > #bytes then
      return unlessExcused(facts.mayBeCut)
    elseif size > 127 or not ("\x81\x82\x88\x89\x8a"):find(string.char(first), 1, true) then
      return "a frame is malformed"
    end
    at = at + 2 + width + (width > 0 and string.unpack(">I" .. width, bytes, at + 2) or size)
    if first == 0x88 and at <= #bytes then
      return "a frame follows the close"
    end
  end
  return unlessExcused(at == #bytes + 1 or facts.mayBeCut)
end

local function readHttp2(bytes, facts)
  local at, hasEnded = 1, {}
  while at + 8 <= #bytes do
    local size, kind, flags, id = string.unpack(">I3BBI4", bytes, at)
    local isMessage = kind <= 1
    if kind > 9 or at == 1 and kind ~= 4 or isMessage and (id % 2 == 0 or hasEnded[id]) then
      return "a frame is out of place"
    end
    hasEnded[id] = hasEnded[id] or isMessage and flags & 1 == 1 or kind == 3
    at = at + 9 + size
  end
  return unlessExcused(at == #bytes + 1 or facts.mayBeCut)
end

--- No handler sets more than one header of the client's choice, so a second has been smuggled in.
local function parseHead(head)
  local status, lines = head:match "^HTTP/1%.1 (%d%d%d) [^\r\n]*\r\n(.*)\r\n$"
  local headers, strangerCount = {}, 0
  local rest = status
    and lines:gsub(LINE, function(name, value)
      name = name:lower()
      local isStranger = headers[name] or not OWN_HEADERS:find(name .. " ", 1, true)
      headers[name], strangerCount = value, strangerCount + (isStranger and 1 or 0)
      return ""
    end)
  local isAmbiguous = headers["content-length"] and headers["transfer-encoding"]
  return rest == "" and strangerCount <= 1 and not isAmbiguous and tonumber(status), headers
end

--- Gives the position after the body, which is past the end if that is cut short.
local function skipChunks(bytes, at)
  repeat
    local digits, first = bytes:match("^(%x+)\r\n()", at)
    if not digits then
      return bytes:find("^%x*\r?$", at) and math.huge
    end
    at = first + tonumber(digits, 16) + 2
    if at <= #bytes + 1 and bytes:sub(at - 2, at - 1) ~= "\r\n" then
      return nil
    end
  until digits == "0" or at > #bytes + 1
  return at
end

local function skipBody(bytes, at, status, headers)
  if status < 200 or status == 204 or status == 304 then
    return at
  elseif headers["transfer-encoding"] then
    return skipChunks(bytes, at)
  elseif headers["content-length"] then
    return at + tonumber(headers["content-length"])
  end
  return headers.connection == "close" and #bytes + 1
end

local function readHttp1(bytes, at, facts)
  local _, last = bytes:find("\r\n\r\n", at, true)
  if not last then
    return unlessExcused(at > #bytes or facts.mayBeCut)
  end
  local status, headers = parseHead(bytes:sub(at, last))
  if not status then
    return "a head is malformed"
  elseif status == 101 then
    return readWebSocket(bytes, last + 1, facts)
  end
  local function readRest(after)
    if not after then
      return "a body is malformed"
    elseif after > #bytes + 1 then
      return unlessExcused(facts.mayBeCut or headers.streamed)
    elseif headers.connection == "close" and after <= #bytes then
      return "something follows the last response"
    end
    return readHttp1(bytes, after, facts)
  end
  -- Nothing in a response tells that it answers HEAD.
  local problem = readRest(skipBody(bytes, last + 1, status, headers))
  return (not facts.mayHaveHead or problem and readRest(last + 1)) and problem or nil
end

--- `facts` has `isHttp2`, `mayHaveHead`, and `mayBeCut` if the client has not taken all.
return function(bytes, facts)
  if facts.isHttp2 and not bytes:find "^H" then
    return readHttp2(bytes, facts)
  end
  return readHttp1(bytes, 1, facts)
end
