-- The ways in which a read takes bytes from the buffer.

local errors = require "microtask.io.errors"

--- Gives a read's result, false if it must wait, or nil and a reason.
---@alias microtask.Take (fun(reader: microtask.Reader): string|false|nil, any)

local takes = {}

local CR = 13

---@param reader microtask.Reader
---@return nil|false, any
local function lackOfBytes(reader)
  if reader.hasEnded then
    return nil, reader.failure
  end
  return false
end

---@param reader microtask.Reader
---@param what string
---@return nil, microtask.Error reason
local function tooLarge(reader, what)
  local reason, onTooLarge = errors.tooLarge(what, reader.amount), reader.source.onTooLarge
  if onTooLarge then
    onTooLarge(reason)
  end
  return nil, reason
end

--- Bytes that are fewer than a read asked for are its result only if the stream has ended cleanly.
---@type microtask.Take
local function takeRest(reader)
  local buffer = reader.buffer
  if reader.hasEnded and not reader.failure and buffer.size > 0 then
    return buffer:take(buffer.size)
  end
  return lackOfBytes(reader)
end

---@type microtask.Take
function takes.some(reader)
  local buffer = reader.buffer
  if buffer.size > 0 then
    return buffer:take(buffer.size)
  end
  return lackOfBytes(reader)
end

---@type microtask.Take
function takes.count(reader)
  local count = reader.amount --[[@as integer]]
  if reader.buffer.size >= count then
    return count > 0 and reader.buffer:take(count) or ""
  end
  return takeRest(reader)
end

---@type microtask.Take
function takes.all(reader)
  if reader.buffer.size > reader.amount then
    return tooLarge(reader, reader.what)
  elseif reader.hasEnded and not reader.failure then
    return takeRest(reader) or ""
  end
  return lackOfBytes(reader)
end

---@param reader microtask.Reader
---@param length integer? of what is before the delimiter, if that has arrived
---@param delimiter string
---@return string|false|nil result
---@return any reason
local function takeBefore(reader, length, delimiter)
  if not length then
    return takeRest(reader)
  end
  local piece = length > 0 and reader.buffer:take(length) or ""
  reader.buffer:take(#delimiter)
  return piece
end

---@type microtask.Take
function takes.delimited(reader)
  local buffer, delimiter = reader.buffer, reader.delimiter --[[@as string]]
  local length = buffer:find(delimiter)
  -- The last bytes may turn out to be the start of the delimiter.
  if (length or buffer.size - (reader.hasEnded and 0 or #delimiter - 1)) > reader.amount then
    return tooLarge(reader, reader.what)
  end
  return takeBefore(reader, length, delimiter)
end

---@type microtask.Take
function takes.line(reader)
  local buffer = reader.buffer
  local quick = buffer:cutLine(reader.amount)
  if quick then
    return quick
  end
  local length = buffer:find "\n"
  local size = length or buffer.size
  -- A CR is no part of the line if an LF follows it, or may yet.
  if (length or (size > reader.amount and not reader.hasEnded)) and buffer:byte(size) == CR then
    size = size - 1
  end
  if size > reader.amount then
    return tooLarge(reader, reader.what .. ": a line")
  end
  return takeBefore(reader, length and size, size == length and "\n" or "\r\n")
end

return takes
