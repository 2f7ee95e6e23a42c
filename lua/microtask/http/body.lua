-- A request's body, as the transport of a stream that is made only if the handler asks for it.

local errors = require "microtask.io.errors"
local streams = require "microtask.io.stream"

local CONTINUE = "HTTP/1.1 100 Continue\r\n\r\n"

---@class microtask.RequestBody: microtask.Transport
---@field statedLength integer its `content-length`, or 0
---@field isWanted boolean bytes should be added as they arrive
---@field isDiscarded boolean
---@field owesContinue boolean the client waits for our word before it sends
---@field private connection microtask.Connection|false until no more will be added
---@field private early string what was added before there was a reader
---@field private failure any why it is not whole
---@field private reader microtask.Reader?
---@field private isTaken boolean? by `takeWhole`
local Body = { name = "the request's body", isReadable = true, isWritable = false }
local bodyMeta = { __index = Body }

---@param connection microtask.Connection|false false for a request that has no body
---@param statedLength integer
---@param expectsContinue? boolean
---@return microtask.RequestBody
function Body.new(connection, statedLength, expectsContinue)
  return setmetatable({
    connection = connection,
    statedLength = statedLength,
    owesContinue = expectsContinue or false,
    early = "",
    isWanted = false,
    isDiscarded = false,
  }, bodyMeta)
end

---@param bytes string
---@param isWhole boolean
function Body:add(bytes, isWhole)
  self.owesContinue = false
  if self.isDiscarded then
    return
  elseif not self.reader then
    self.early = self.early .. bytes
  elseif bytes ~= "" then
    self.reader:receive(bytes)
  end
  return isWhole and self:finish()
end

---@private
---@param failure? any
function Body:finish(failure)
  if self.connection then
    self.connection, self.failure = false, failure
    return self.reader and self.reader:finish(failure)
  end
end

---@param reason? any
function Body:fail(reason)
  self:finish(reason or errors.closed("read " .. self.name))
end

--- The next request is behind the rest of this body, so that must be read, though nobody wants it.
function Body:discard()
  if self.connection then
    self.connection:feedBody()
  end
  if self.connection then
    self.isDiscarded, self.isWanted = true, true
    self:fail()
  end
end

--- Whether the client is keeping us waiting.
---@return boolean
function Body:isAwaited()
  return self.isDiscarded or self.reader ~= nil and self.reader:isWaiting()
end

function Body:sendContinue()
  if self.owesContinue and self.connection then
    self.owesContinue = false
    self.connection:writeAside(CONTINUE)
  end
end

--- Most bodies arrive with their heads, and need no stream.
---@param maxBytes number
---@return string? bytes
function Body:takeWhole(maxBytes)
  local early = self.early
  if not (self.connection or self.failure or self.reader or self.isTaken or #early > maxBytes) then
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
  elseif not self.connection then
    reader:finish(self.failure)
  end
  return stream
end

function Body:resume()
  local connection = self.connection
  if connection and not self.isWanted then
    self.isWanted = true
    self:sendContinue()
    connection:feedBody()
  end
end

function Body:pause()
  self.isWanted = self.isDiscarded
end

--- The collector may call this, so the discarding waits for the end of the response.
Body.close = Body.pause

return Body
