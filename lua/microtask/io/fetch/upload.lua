-- The body of a request, handed to libcurl a piece at a time.

require "microtask.claim"()
local driver = require("microtask.core").driver
local each = require "microtask.each"
local microtask = require "microtask"

local await = microtask.await

---@class microtask.Upload
---@field private chunk string
---@field private offset integer
---@field private isLast boolean
---@field private isWhole boolean
---@field private onTaken function?
local Upload = {}
local uploadMeta = { __index = Upload }

---@param body any a string, or else what `pump` will be given
---@return microtask.Upload
function Upload.new(body)
  local isWhole = type(body) == "string"
  local self = { chunk = isWhole and body or "", offset = 0, isLast = isWhole, isWhole = isWhole }
  return setmetatable(self, uploadMeta)
end

---@param most integer
---@return string|false bytes "" at the end, and false if there are none yet
function Upload:take(most)
  local piece = self.chunk:sub(self.offset + 1, self.offset + most)
  self.offset = self.offset + #piece
  if self.offset == #self.chunk and self.onTaken then
    driver.queueCompletion(self.onTaken)
    self.onTaken = nil
  end
  return (piece ~= "" or self.isLast) and piece
end

---@return boolean couldRewind
function Upload:rewind()
  self.offset = self.isWhole and 0 or self.offset
  return self.isWhole
end

---@param body any
---@return function iterator, any, any, any
local function chunksOf(body)
  if type(body) == "table" and body.read then
    return function()
      return await(body:read())
    end, nil, nil, nil
  end
  return each(body)
end

--- Reads a chunk only when the one before has been taken, so memory stays bounded.
---@param body any a stream, or a source for `each`
---@param wake fun() tells libcurl that there is more
function Upload:pump(body, wake)
  for chunk in chunksOf(body) do
    if type(chunk) ~= "string" then
      error(
        microtask.newError(
          "TypeError",
          "fetch: the body gave a " .. type(chunk) .. ", not a string"
        )
      )
    elseif chunk ~= "" then
      local taken, resolve = microtask.Promise.withResolvers()
      self.chunk, self.offset, self.onTaken = chunk, 0, resolve
      wake()
      await(taken)
    end
  end
  self.isLast = true
  wake()
end

return Upload
