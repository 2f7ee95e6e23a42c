-- The codes and the payload of a WebSocket's close, and how long closing may take.

local lowlevel = require "microtask.lowlevel"
local stall = require "microtask.io.stream.stall"
local timers = require "microtask.io.backend.timers"
local utf8 = require "utf8"

-- How long the peer may take to answer our close, or to take more of the bytes before it.
local MAX_SILENT_MS = 2000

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
  MAX_ANSWER_DELAY_MS = 500,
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

--- Calls a method of the link in a completion. The timer keeps the loop alive until it is closed.
---@param ms integer
---@param link microtask.Link
---@param act fun(link: microtask.Link)
---@return microtask.RealTimer
function closing.after(ms, link, act)
  local timer = timers.new(true)
  timer:start(ms, function()
    lowlevel.queueCompletion(act, link)
  end)
  return timer
end

--- The same, once the peer has had all our bytes for a while, or has stopped taking them.
---@param link microtask.Link
---@param act fun(link: microtask.Link)
---@return microtask.RealTimer
function closing.whenStalled(link, act)
  local receiveCount = link.receiveCount
  -- The answer may be behind messages that the program is still working through.
  local function isCatchingUp()
    local hasReceived = link.receiveCount ~= receiveCount
    receiveCount = link.receiveCount
    return hasReceived and not link.isFlowing
  end
  return stall.watch(link.writer, MAX_SILENT_MS, isCatchingUp, function()
    act(link)
  end)
end

return closing
