-- The bytes of a response that could not go at once: a long one, or one in pieces.

local Writer = require("microtask.io.transport").Writer
local errors = require("microtask.io.transport").errors
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"

local await = microtask.await

local LAST_CHUNK = "0\r\n\r\n"

---@class microtask.H1Output
---@field private connection microtask.H1Connection
---@field writer microtask.Writer
---@field private held string what goes before the next piece, such as the head
---@field private framing "length"|"chunked"|"close"|nil of the pieces, until they have ended
local Output = {}
local outputMeta = { __index = Output }

--- Cancelling one of its writes closes the connection.
---@param connection microtask.H1Connection
---@return microtask.H1Output
function Output.new(connection)
  local writer = Writer.new(connection.transport, connection.close)
  return setmetatable({ connection = connection, writer = writer, held = "" }, outputMeta)
end

---@param bytes string
---@param framing "length"|"chunked"|"close"|nil
function Output:hold(bytes, framing)
  self.held, self.framing = bytes, framing
end

--- Writes in the server's own scope, where nobody waits for the outcome.
---@param bytes string
---@return microtask.Promise written
function Output:writeAside(bytes)
  return self.connection.service.acceptor.callInContext(function()
    local written = self.writer:write(self.connection, bytes)
    written:catch(errors.ignore)
    return written
  end)
end

--- Of a write that waits or fails, only the part that went at once is known to have been taken.
---@param written microtask.Promise
---@param job microtask.WriterJob? if it has had to wait
---@param size integer
---@return integer takenBytes
local function countTaken(written, job, size)
  local state = written:status()
  if job and state ~= "fulfilled" then
    return job.offset or 0
  end
  return state == "rejected" and 0 or size
end

function Output:flush()
  local held, tally = self.held, self.connection.tally
  self.held = ""
  local written = held ~= "" and self:writeAside(held)
  if written and tally then
    tally:addHead(countTaken(written, self.writer:findJob(written), #held))
  end
end

--- A write fails only because the client has gone, which cancels the scope and is no fault of ours.
---@private
---@param before string that frames the piece
---@param piece string
---@param after string
function Output:send(before, piece, after)
  local bytes, tally = self.held .. before .. piece .. after, self.connection.tally
  local written = self.writer:write(self.connection, bytes)
  local job = tally and self.writer:findJob(written)
  self.held = ""
  local isWritten = pcall(await, written)
  if tally then
    tally:add(countTaken(written, job, #bytes), #before, #after > 0 and #piece or math.huge)
  end
  if not isWritten then
    self.connection:abandon()
    lowlevel.checkpoint()
  end
end

---@param bytes string
function Output:write(bytes)
  if self.framing == "chunked" then
    return self:send(("%x\r\n"):format(#bytes), bytes, "\r\n")
  end
  self:send("", bytes, "")
end

function Output:finish()
  self:send("", "", self.framing == "chunked" and LAST_CHUNK or "")
  self.framing = nil
  if self.connection.tally then
    self.connection.tally:finish()
  end
end

---@return boolean
function Output:holdsHead()
  return self.held ~= ""
end

---@return boolean
function Output:isWriting()
  return self.writer.current ~= false
end

---@return boolean needsReset the response ends with the connection, and is not whole
function Output:close()
  self.writer:close()
  return self.framing == "close"
end

return Output
