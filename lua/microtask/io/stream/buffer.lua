-- Bytes that have arrived and have not been read, kept as the chunks that they came in.

require "microtask.claim"()

---@class microtask.Buffer
---@field size integer
---@field private chunks table<integer, string>
---@field private first integer
---@field private last integer
---@field private offset integer how much of the first chunk has been taken
---@field private searched integer the chunks up to this one have no line break
---@field private searchedSize integer how many bytes those hold
local Buffer = {}
local bufferMeta = { __index = Buffer }

---@return microtask.Buffer
function Buffer.new()
  local self =
    { size = 0, chunks = {}, first = 1, last = 0, offset = 0, searched = 0, searchedSize = 0 }
  return setmetatable(self, bufferMeta)
end

---@param chunk string
function Buffer:add(chunk)
  local last = self.last + 1
  self.chunks[last], self.last, self.size = chunk, last, self.size + #chunk
end

---@private
---@param most integer
---@return string
function Buffer:takeFromFirst(most)
  local first, offset = self.first, self.offset
  local chunk = self.chunks[first]
  if #chunk - offset > most then
    self.offset = offset + most
    return chunk:sub(offset + 1, offset + most)
  end
  self.chunks[first], self.offset = nil, 0
  if first == self.last then
    self.first, self.last = 1, 0
  else
    self.first = first + 1
  end
  return offset == 0 and chunk or chunk:sub(offset + 1)
end

---@param count integer at least 1, and at most `size`
---@return string
function Buffer:take(count)
  self.size, self.searched, self.searchedSize = self.size - count, 0, 0
  local piece = self:takeFromFirst(count)
  if #piece == count then
    return piece
  end
  local pieces, missing = { piece }, count - #piece
  while missing > 0 do
    piece = self:takeFromFirst(missing)
    pieces[#pieces + 1], missing = piece, missing - #piece
  end
  return table.concat(pieces)
end

--- Searches each byte once, however many chunks a line comes in.
---@return integer? length of the first line, with its line break
function Buffer:lineLength()
  for index = math.max(self.first, self.searched + 1), self.last do
    local chunk, skipped = self.chunks[index], index == self.first and self.offset or 0
    local position = chunk:find("\n", skipped + 1, true)
    if position then
      return self.searchedSize + position - skipped
    end
    self.searched, self.searchedSize = index, self.searchedSize + #chunk - skipped
  end
end

return Buffer
