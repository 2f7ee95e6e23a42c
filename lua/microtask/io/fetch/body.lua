-- The transport of a response's body: back-pressure on the transfer, and decoding.

local errors = require "microtask.io.errors"
local lowlevel = require "microtask.lowlevel"

---@class microtask.BodySource
---@field what string
---@field resume fun(self) asks again for the bytes that `offer` has refused
---@field fail fun(self, reason: any)
---@field close fun(self)

---@class microtask.Body: microtask.Transport
---@field reader microtask.Reader
---@field decoding microtask.Decoding?
---@field private source microtask.BodySource
---@field private isFull boolean the reader wants no more for now
---@field private isDecoding boolean the decoder has input left
---@field private hasRefused boolean? and so the source is paused
---@field private hasAllInput boolean?
local Body = { isReadable = true, isWritable = false }
local bodyMeta = { __index = Body }

---@param name string
---@param source microtask.BodySource
---@return microtask.Body
function Body.new(name, source)
  return setmetatable(
    { name = name, source = source, isFull = false, isDecoding = false },
    bodyMeta
  )
end

---@param failure? any
function Body:finish(failure)
  local isWhole = not self.decoding or self.decoding:close()
  self.decoding, self.isDecoding = nil, false
  if not (failure or isWhole) then
    failure = errors.new(self.source.what, "ECONNRESET", "the compressed body is cut short")
  end
  self.reader:finish(failure)
end

--- The reader asks again once it has used what it was given. If that was nothing, we ask ourselves.
---@private
function Body:decode()
  local hasGiven = false
  repeat
    local piece, problem = self.decoding:pull()
    if problem then
      error(errors.new(self.source.what, "EPROTO", "the body cannot be decompressed: " .. problem))
    elseif not piece then
      self.isDecoding = false
      if self.hasAllInput then
        self:finish()
      end
      return
    elseif piece ~= "" then
      hasGiven = true
      self.reader:receive(piece)
    end
  until self.isFull or lowlevel.spendBudget()
  if not hasGiven then
    lowlevel.queueCompletion(self.resume, self)
  end
end

---@param bytes string
---@return boolean isTaken
function Body:offer(bytes)
  self.hasRefused = self.isFull or self.isDecoding
  if self.hasRefused then
    return false
  elseif self.decoding then
    self.isDecoding = true
    self.decoding:feed(bytes)
    self:decode()
  else
    self.reader:receive(bytes)
  end
  return true
end

function Body:endInput()
  self.hasAllInput = true
  if not self.isDecoding then
    self:finish()
  end
end

--- A small body can inflate to more than memory holds, which must fail only its own reader.
function Body:resume()
  self.isFull = false
  if self.isDecoding then
    local ok, raised = pcall(self.decode, self)
    if not ok then
      return self.source:fail(raised)
    end
  end
  if self.hasRefused and not self.isDecoding and not self.reader.hasEnded then
    self.hasRefused = false
    self.source:resume()
  end
end

function Body:pause()
  self.isFull = true
end

function Body:close()
  if self.decoding then
    self.decoding:close()
  end
  self.decoding, self.isDecoding = nil, false
  self.source:close()
end

return Body
