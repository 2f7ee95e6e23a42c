-- A request's body, as the transport of a stream that is made only if the handler asks for it.

local Stall = require("microtask.io.transport").Stall
local errors = require("microtask.io.transport").errors
local streams = require("microtask.io.transport").streams

---@class microtask.RequestBody: microtask.Transport
---@field statedLength integer its `content-length`, or 0
---@field isWanted boolean bytes should be added as they arrive
---@field isDiscarded boolean
---@field private carrier microtask.Carrier|false until no more will be added
---@field private early string what was added before there was a reader
---@field private failure any why it is not whole
---@field private reader microtask.Reader?
---@field private stall microtask.Stall? since its last bytes
---@field private isTaken boolean? by `takeWhole`
local Body = { name = "the request's body", isReadable = true, isWritable = false }
Body.closedHint = "a body can be read only once, and only until the response ends"
local bodyMeta = { __index = Body }

---@param carrier microtask.Carrier|false false for a request that has no body
---@param statedLength integer
---@return microtask.RequestBody
function Body.new(carrier, statedLength)
  return setmetatable({
    carrier = carrier,
    statedLength = statedLength,
    early = "",
    isWanted = false,
    isDiscarded = false,
  }, bodyMeta)
end

---@param bytes string
---@param isWhole boolean
function Body:add(bytes, isWhole)
  self.stall = nil
  if self.isDiscarded then
    return
  elseif not self.reader then
    self.early = self.early .. bytes
  elseif bytes ~= "" then
    self.reader:receive(bytes)
  end
  if isWhole then
    self:finish()
  end
end

---@private
---@param failure? any
function Body:finish(failure)
  if self.carrier then
    self.carrier, self.failure = false, failure
    if self.reader then
      self.reader:finish(failure)
    end
  end
end

---@param reason? any
function Body:fail(reason)
  self:finish(reason or errors.closed("read " .. self.name, self.closedHint))
end

--- Nobody wants the rest of it. A reader that asks for more is told that it is closed.
function Body:discard()
  self.isDiscarded, self.isWanted = true, true
  self:fail()
end

--- Time counts against a client only while we wait for it.
---@param elapsedMs number
---@param limitMs number
---@return boolean hasStalled it has kept us waiting for that long
function Body:look(elapsedMs, limitMs)
  local isAwaited = self.isDiscarded or self.reader ~= nil and self.reader:isWaiting()
  if not isAwaited then
    self.stall = nil
    return false
  end
  self.stall = self.stall or Stall.new(limitMs)
  -- Asking sooner would set aside an abandoned read that is still gathering the body.
  return self.stall:look(elapsedMs, self) and (self.isDiscarded or self.reader:isWanted())
end

---@param status integer that refuses it
---@return microtask.Error reason for the handler of a body that has gone wrong
function Body.describeFault(status)
  if status == 413 then
    return errors.new("read " .. Body.name, "EFBIG", "it is larger than maxBodyBytes")
  end
  return errors.new("read " .. Body.name, "EPROTO", "its chunks or trailers are malformed")
end

--- Most bodies arrive with their heads, and need no stream.
---@param maxBytes number
---@return string? bytes
function Body:takeWhole(maxBytes)
  local early = self.early
  if not (self.carrier or self.failure or self.reader or self.isTaken or #early > maxBytes) then
    self.early, self.isTaken = "", true
    return early
  end
end

---@param site string?
---@return microtask.Stream
function Body:toStream(site)
  local stream, early = streams.new(self, site), self.early
  local reader = assert(stream.reader)
  self.reader, self.early = reader, ""
  if early ~= "" then
    reader:receive(early)
  end
  if self.isTaken then
    stream:close()
  elseif not self.carrier then
    reader:finish(self.failure)
  end
  return stream
end

function Body:resume()
  local carrier = self.carrier
  if carrier and not self.isWanted then
    self.isWanted = true
    carrier:readBody()
  end
end

function Body:pause()
  self.isWanted = self.isDiscarded
end

--- The collector may call this, so the discarding waits for the end of the response.
Body.close = Body.pause

return Body
