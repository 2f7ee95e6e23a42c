-- A carrier in front of a request's own, which compresses what passes through. So a response is
-- checked, counted and closed just as it is without compression, by `sending.lua`.

local encoders = require "microtask.http.encoder"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local plan = require "microtask.http.compression.plan"
local writeSlices = require("microtask.http.sending").writeSlices

-- A slice takes a millisecond or two, and two of them use up the budget of a turn.
local SLICE_BYTES, BYTES_FOR_A_CALL = 32 * 1024, 1024
-- A string up to this long is compressed before its head is sent, which can then state its length.
local AHEAD_BYTES = 1024 * 1024

---@class microtask.Compressor: microtask.Carrier
---@field private carrier microtask.Carrier
---@field private wishes microtask.Wishes
---@field private encoder microtask.Encoder? for a body that is sent in pieces
local Compressor = {}
local compressorMeta = { __index = Compressor }

function compressorMeta.__close(self)
  lowlevel.close(self.encoder)
end

---@param carrier microtask.Carrier
---@param wishes microtask.Wishes
---@return microtask.Compressor
function Compressor.new(carrier, wishes)
  return setmetatable({ carrier = carrier, wishes = wishes }, compressorMeta)
end

--- A closed realm drops its calls without unwinding them, so `<close>` alone would not do.
---@param coding "gzip"|"br"
---@param isSparing boolean
---@return microtask.Encoder
local function newEncoder(coding, isSparing)
  local encoder = encoders.new(coding, isSparing)
  return lowlevel.own(encoder, encoder.close)
end

--- Awaits between slices, so that other requests get their turns.
---@param encoder microtask.Encoder
---@param bytes string
---@param lastStep "flush"|"finish"
---@return string
local function compress(encoder, bytes, lastStep)
  local pieces = {}
  for first = 1, #bytes, SLICE_BYTES do
    local slice = #bytes > SLICE_BYTES and bytes:sub(first, first + SLICE_BYTES - 1) or bytes
    pieces[#pieces + 1] = encoder:add(slice, first + #slice > #bytes and lastStep or "go on")
    if lowlevel.spendBudget(1 + #slice // BYTES_FOR_A_CALL) then
      microtask.await(microtask.nextTurn())
    end
  end
  return pieces[2] and table.concat(pieces) or pieces[1]
end

--- Unlike another carrier's, it may await.
function Compressor:writeHead(status, given, defaultType, body)
  local carrier = self.carrier
  local headers, coding, size = plan.make(self.wishes, status, given, defaultType, body)
  if not coding then
    return carrier:writeHead(status, headers, defaultType, body)
  elseif type(body) == "string" and body ~= "" and size <= AHEAD_BYTES then
    self.encoder = newEncoder(coding, false)
    local bytes = compress(self.encoder, body, "finish")
    lowlevel.close(self.encoder)
    self.encoder = nil
    local left, problem, name = carrier:writeHead(status, headers, defaultType, bytes)
    if left == "body" then
      writeSlices(carrier, bytes)
      return "end"
    end
    return left, problem, name
  end
  local left, problem, name = carrier:writeHead(status, headers, defaultType, true)
  if left == "body" then
    self.encoder = newEncoder(coding, not size)
    return left, size
  end
  return left, problem, name
end

function Compressor:write(bytes)
  self.carrier:write(self.encoder and compress(self.encoder, bytes, "flush") or bytes)
end

function Compressor:finishResponse()
  if self.encoder then
    self.carrier:write(self.encoder:add("", "finish"))
  end
  self.carrier:finishResponse()
end

function Compressor:flushHead()
  return self.carrier:flushHead()
end

function Compressor:sendContinue()
  return self.carrier:sendContinue()
end

function Compressor:fail(raised)
  return self.carrier:fail(raised)
end

return Compressor
