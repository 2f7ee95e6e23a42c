-- The codes and the payload of a WebSocket's close.

local utf8 = require "utf8"

local closing = {
  NORMAL = 1000,
  GOING_AWAY = 1001,
  BAD_FRAME = 1002,
  NO_CODE = 1005,
  CUT = 1006,
  BAD_TEXT = 1007,
  TOO_LARGE = 1009,
  HANDLER_FAILED = 1011,
  MAX_REASON_BYTES = 123,
}

--- The IOError of each code that a connection can fail with.
closing.FAILURES = {
  [closing.BAD_FRAME] = { "EPROTO", "the peer has broken the protocol" },
  [closing.CUT] = { "ECONNRESET", "the connection was cut without a closing handshake" },
  [closing.BAD_TEXT] = { "EPROTO", "the peer has sent text that is not UTF-8" },
  [closing.TOO_LARGE] = { "EMSGSIZE", "a message is larger than maxMessageBytes" },
}

--- Whether a close may carry it, by IANA's registry.
---@param code any
---@return boolean
function closing.isCode(code)
  code = math.type(code) and math.tointeger(code) or 0
  return code >= 1000 and code <= 1003
    or code >= 1007 and code <= 1014
    or code >= 3000 and code <= 4999
end

---@param payload string
---@return integer code
---@return string? reason nil if the payload is bad, and the code is then the one to fail with
function closing.parse(payload)
  if payload == "" then
    return closing.NO_CODE, ""
  end
  local code, reason = #payload >= 2 and string.unpack(">I2", payload), payload:sub(3)
  if not closing.isCode(code) then
    return closing.BAD_FRAME
  elseif not utf8.len(reason) then
    return closing.BAD_TEXT
  end
  return code, --[[@as integer]]
    reason
end

---@param code? integer
---@param reason? string
---@return string payload
function closing.format(code, reason)
  return code and closing.isCode(code) and string.pack(">I2", code) .. (reason or "") or ""
end

return closing
