-- The body of a request, handed to libcurl a piece at a time.

local bodies = require "microtask.io.message.bodies"
local errors = require "microtask.io.errors"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"

local await = microtask.await

-- How long the last bytes of a stated length wait for their source to end.
local MAX_HELD_MS = 1000

---@class microtask.Upload
---@field private chunk string
---@field private offset integer
---@field private isLast boolean
---@field private what string
---@field private size integer? as the request states it
---@field private onTaken function?
local Upload = {}
local uploadMeta = { __index = Upload }

---@param what string
---@param body any a string, or else what `pump` will be given
---@param size integer? -1 if it is not known
---@return microtask.Upload
function Upload.new(what, body, size)
  local isWhole = type(body) == "string"
  local self = {
    what = what,
    size = size ~= -1 and size or nil,
    chunk = isWhole and body or "",
    offset = 0,
    isLast = isWhole or not body,
  }
  return setmetatable(self, uploadMeta)
end

---@param most integer
---@return string|false bytes "" at the end, and false if there are none yet
function Upload:take(most)
  local piece = self.chunk:sub(self.offset + 1, self.offset + most)
  self.offset = self.offset + #piece
  if self.offset == #self.chunk and self.onTaken then
    self.onTaken()
    self.onTaken = nil
  end
  return (piece ~= "" or self.isLast) and piece
end

---@private
---@param chunk any
---@param count integer of the bytes before it
function Upload:checkChunk(chunk, count)
  if type(chunk) ~= "string" then
    local problem = ("fetch: the body gave a %s, not a string"):format(type(chunk))
    error(microtask.newError("TypeError", problem))
  elseif self.size and count + #chunk > self.size then
    local problem = "the body is longer than its content-length of " .. self.size
    error(errors.new(self.what, "EMSGSIZE", problem))
  end
end

--- Reads a chunk only when the one before has been taken, so memory stays bounded.
---
--- A server that has the stated length acts on it. So the chunk that completes it is held back
--- until the source has ended, unless the source takes so long that it may be waiting for the
--- reply.
---@param body any a stream, or a source for `each`
---@param wake fun() tells libcurl that there is more
function Upload:pump(body, wake)
  local count, held = 0, nil
  local function release()
    if held then
      self.chunk, self.offset, held = held, 0, nil
    end
    wake()
  end
  local timer <close> = self.size and lowlevel.realClock:setTimeout(release, MAX_HELD_MS)
  for chunk in bodies.chunksOf(body) do
    self:checkChunk(chunk, count)
    count = count + #chunk
    if timer and chunk ~= "" and count == self.size then
      held = chunk
      timer:refresh()
    elseif chunk ~= "" then
      await(lowlevel.operation(self.what, function(resolve)
        held, self.onTaken = chunk, resolve
        release()
      end))
    end
  end
  if self.size and count < self.size then
    local problem = ("the body has %d bytes, but its content-length is %d"):format(count, self.size)
    error(errors.new(self.what, "EMSGSIZE", problem))
  end
  self.isLast = true
  release()
end

return Upload
