-- A connection in memory. The server sees the contract of lua/microtask/io/types/transport.lua, and
-- the fuzzer plays the client and the system through the rest.
local errors = require("microtask.io.transport").errors

local Transport = {
  name = "the fuzzer",
  peer = { host = "127.0.0.1", port = 1 },
  isReadable = true,
  isWritable = true,
}
local transportMeta = { __index = Transport }

--- `complain` hears of a breach of the contract, which the server might catch if it were raised.
function Transport.new(complain)
  return setmetatable(
    { complain = complain, pieces = {}, output = {}, room = math.huge, endings = {} },
    transportMeta
  )
end

-- The server's side

function Transport:resume(reader)
  self.reader, reader.isFlowing = reader, true
end

function Transport:pause(reader)
  self.reader, reader.isFlowing = nil, false
end

local function take(self, data, offset)
  if self.isClosed or self.isShut or self.hangUp == "reset" then
    return offset, errors.new("write " .. self.name, "EPIPE", "broken pipe")
  end
  local count = math.min(#data - offset, self.room)
  self.room, self.output[#self.output + 1] = self.room - count, data:sub(offset + 1, offset + count)
  self.hasHeldBack = self.hasHeldBack or offset + count < #data
  return offset + count
end

local function checkTurn(self)
  if self.writing and not self.isClosed then
    self.complain "a write has overtaken another"
  end
end

function Transport:tryWrite(data, offset)
  checkTurn(self)
  return take(self, data, offset or 0)
end

function Transport:write(done, data, offset)
  checkTurn(self)
  if self.isClosed then
    return done(errors.closed("write " .. self.name))
  end
  self.writing = { done = done, data = data, offset = offset }
end

function Transport:shutdown(done)
  table.insert(self.endings, done)
end

function Transport:findOwnAddress()
  return self.peer
end

function Transport:countUnacknowledged()
  return self.writing and #self.writing.data - self.writing.offset or 0
end

function Transport:hasInput()
  return not self.isClosed and (self.pieces[1] or self.hangUp) ~= nil
end

function Transport:findHangUp()
  return not self.isClosed and self.hangUp or nil
end

function Transport:close()
  self.isClosed = true
end

function Transport:closeAfter(bytes)
  if bytes and not self.writing then
    take(self, bytes, 0)
  end
  self:close()
end

Transport.cut = Transport.close

-- The client's side

function Transport:send(bytes)
  self.pieces[#self.pieces + 1] = not self.hangUp and bytes ~= "" and bytes or nil
end

--- `how` is "end" or "reset".
function Transport:leave(how)
  self.hangUp = self.hangUp == "reset" and "reset" or how
end

local function pollOutput(self)
  local writing = self.writing
  if writing then
    local failure
    writing.offset, failure = take(self, writing.data, writing.offset)
    if not failure and writing.offset < #writing.data then
      return false
    end
    self.writing = nil
    writing.done(failure)
  elseif self.endings[1] then
    self.isShut = true
    table.remove(self.endings, 1)()
  else
    return false
  end
  return true
end

local function pollInput(self)
  local reader = self.reader
  if not (reader and self:hasInput()) then
    return false
  elseif self.pieces[1] then
    reader:receive(table.remove(self.pieces, 1))
  else
    self:pause(reader)
    reader:finish(self.hangUp == "reset" and errors.new(reader.what, "ECONNRESET", "reset") or nil)
  end
  return true
end

--- Does what the poller would, and tells whether the server has heard of anything.
function Transport:poll()
  local hasNews = pollOutput(self)
  while pollInput(self) do
    hasNews = true
  end
  return hasNews
end

return Transport
