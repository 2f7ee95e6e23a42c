-- Writes the inputs that the fuzzer starts from: seeds.lua FOLDER
local input = require "spec.fuzz.input"

local TARGETS = "/text /json /form /some /pipe /late /long /none /name?a=b /drip /drip?fail "
  .. "/drip?length=2 /fail /wait /hang /a%2f/b/c?d=%41+e&f"
local LIVES = {
  { "end", "send 3 sendMuch 16 wait 4" },
  { "silence", "send 16" },
  { "silence", "stall 5 sendMuch 2 drip 9 readSome 6 wait 2" },
  { "reset", "sendMuch 2 shutdown wait 1 sendMuch 9 wait 3 cancel" },
  { "end", "sendMuch 2 flood turn stall 1 halfClose wait 2 readAll" },
}

local function head(line, ...)
  return table.concat({ line .. " HTTP/1.1", "Host: a", ... }, "\r\n") .. "\r\n\r\n"
end

local function frame(kind, flags, id, payload)
  return string.pack(">I3BBI4", #payload, kind, flags, id) .. payload
end

--- The first three bytes of a block are HPACK's for POST, http and a literal `:path`.
local function headers(id, flags, target, more)
  return frame(1, flags, id, string.pack("c3s1", "\x83\x86\x04", target) .. "\x01\x01a" .. more)
end

local function message(first, payload)
  return string.char(first, 0x80 | #payload) .. "\0\0\0\0" .. payload
end

local HTTP2 = input.PREFACE .. frame(4, 0, 0, "")
local UPGRADE = head(
  "GET /talk",
  "Connection: upgrade",
  "Upgrade: websocket",
  "Sec-WebSocket-Version: 13",
  "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ=="
)

local talks = {
  head("GET /text", "Cookie: x", "cookie:") .. head "HEAD http://a/drip" .. head "OPTIONS *",
  "GET /text HTTP/1.0\r\nConnection: keep-alive\r\n\r\nGET /drip HTTP/1.0\r\n\r\n",
  head("POST /pipe", "Expect: 100-continue", "Content-Length: 70002") .. "ab",
  head("POST /late", "Content-Length: 70002", "Connection: close") .. "ab",
  HTTP2 .. headers(1, 5, "/hang", "") .. headers(3, 5, "/late", "") .. frame(3, 0, 1, "\0\0\0\8"),
  HTTP2 .. headers(1, 0, "/text", "") .. frame(9, 4, 1, "\x0f\x14\x0c100-continue"),
  HTTP2 .. headers(1, 4, "/text", "\x0f\x0d\x011") .. frame(0, 0, 1, "a") .. frame(1, 5, 1, ""),
  HTTP2
    .. frame(4, 0, 0, "\0\4\0\0\0\1")
    .. headers(1, 5, "/drip", "")
    .. frame(8, 0, 1, "\0\0\0\9"),
  HTTP2
    .. frame(6, 0, 0, "12345678")
    .. frame(6, 1, 0, ("\0"):rep(8))
    .. frame(7, 0, 0, ("\0"):rep(8)),
  UPGRADE .. message(1, "é") .. message(0x89, "p") .. message(0x80, "b") .. message(
    0x88,
    "\3\xe8ok"
  ),
  UPGRADE .. message(0x82, "long") .. message(0x8a, "") .. message(0x81, "close") .. message(
    0x88,
    ""
  ),
  UPGRADE .. message(0x81, "hang") .. "\x82\xfe\0\x7emask" .. ("m"):rep(126) .. message(0x88, ""),
  UPGRADE .. message(0x81, "fail"),
}
for target in TARGETS:gmatch "%S+" do
  talks[#talks + 1] = head("POST " .. target, "Transfer-Encoding: chunked")
    .. '3;a="b"\r\n[1]\r\n0\r\nd: e\r\n\r\n'
    .. head("GET " .. target)
  talks[#talks + 1] = HTTP2
    .. headers(1, 4, target, "")
    .. headers(3, 5, target, "")
    .. frame(0, 1, 1, "[1]")
end

for index, bytes in ipairs(talks) do
  for number, life in ipairs(LIVES) do
    local file <close> = assert(io.open(("%s/seed-%d-%d"):format(arg[1], index, number), "wb"))
    assert(file:write(input.encode(life[1], life[2], bytes)))
  end
end
