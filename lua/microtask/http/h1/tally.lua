-- Counting what the system has taken of a response of HTTP/1.1, for `onResponse`. The bytes of the
-- head, and those that frame a chunk, are no part of the body.

---@class microtask.H1Tally
---@field private outcome microtask.RequestOutcome
---@field private status integer
---@field private headBytes integer that have yet to be taken
---@field private length integer? of the body, if that is known
local Tally = {}
local tallyMeta = { __index = Tally }

---@param outcome microtask.RequestOutcome
---@param status integer
---@param headBytes integer
---@param length integer?
---@return microtask.H1Tally
function Tally.new(outcome, status, headBytes, length)
  local self = { outcome = outcome, status = status, headBytes = headBytes, length = length }
  return setmetatable(self, tallyMeta)
end

--- A write is the rest of the head, some framing, a piece of the body, and more framing.
---@param takenBytes integer from the start of the write
---@param framingBytes integer before the piece
---@param pieceBytes number at most
function Tally:add(takenBytes, framingBytes, pieceBytes)
  if takenBytes == 0 then
    return
  end
  local outcome, ofHead = self.outcome, math.min(takenBytes, self.headBytes)
  self.headBytes, outcome.status = self.headBytes - ofHead, self.status
  outcome.bytes = outcome.bytes
    + math.max(0, math.min(takenBytes - ofHead - framingBytes, pieceBytes))
  outcome.isWhole = self.headBytes == 0 and outcome.bytes == self.length
end

--- The head has been written alone. What is left of it goes before any later write.
---@param takenBytes integer
function Tally:addHead(takenBytes)
  self:add(takenBytes, 0, 0)
  self.headBytes = 0
end

--- The system has taken the end of the response.
function Tally:finish()
  self.outcome.isWhole = true
end

return Tally
