-- Bytes that have arrived and have not been read, kept as the chunks that they came in.

local cutLine = require("microtask.io.posix").cutLine

---@class microtask.Buffer
---@field size integer
---@field chunks table<integer, string>
---@field first integer
---@field private last integer
---@field offset integer how much of the first chunk has been taken
---@field sought string|false the delimiter that the next three are about
---@field private searched integer it does not end in the chunks up to this one
---@field private searchedSize integer how many bytes those hold
---@field private searchedTail string their last bytes, with which it may begin
local Buffer = {}
local bufferMeta = { __index = Buffer }

---@return microtask.Buffer
function Buffer.new()
  return setmetatable(
    { size = 0, chunks = {}, first = 1, last = 0, offset = 0, sought = false },
    bufferMeta
  )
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
  self.size, self.sought = self.size - count, false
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

--- Puts bytes that were taken back in front.
---@param bytes string
function Buffer:putBack(bytes)
  self:add(self.size > 0 and bytes .. self:take(self.size) or bytes)
end

---@param position integer from 1
---@return integer? byte nil if there is none there
function Buffer:byte(position)
  if position < 1 or position > self.size then
    return nil
  end
  local index, place = self.first, position + self.offset
  while place > #self.chunks[index] do
    index, place = index + 1, place - #self.chunks[index]
  end
  return self.chunks[index]:byte(place)
end

--- The quick way to take most lines: it gives nil unless the line ends inside the first chunk.
---@param maxBytes number
---@return string? line without its LF or CRLF
function Buffer:cutLine(maxBytes)
  local offset = self.offset
  local line, length = cutLine(self.chunks[self.first] or "", offset, maxBytes)
  if line then
    self.offset, self.size, self.sought = offset + length, self.size - length, false
  end
  return line
end

--- Searches each byte once, however many chunks come before the delimiter does.
---@param delimiter string
---@return integer? length of what is before it
function Buffer:find(delimiter)
  if self.sought ~= delimiter then
    self.sought, self.searched, self.searchedSize, self.searchedTail =
      delimiter, self.first - 1, 0, ""
  end
  local overlap = #delimiter - 1
  for index = self.searched + 1, self.last do
    local chunk, skipped = self.chunks[index], index == self.first and self.offset or 0
    local seam = self.searchedTail .. chunk:sub(skipped + 1, skipped + overlap)
    local position = seam:find(delimiter, 1, true)
    if position then
      return self.searchedSize - #self.searchedTail + position - 1
    end
    position = chunk:find(delimiter, skipped + 1, true)
    if position then
      return self.searchedSize + position - skipped - 1
    end
    self.searched, self.searchedSize = index, self.searchedSize + #chunk - skipped
    self.searchedTail = overlap > 0 and (#chunk - skipped > overlap and chunk or seam):sub(-overlap)
      or ""
  end
end

return Buffer
