-- Copying one stream to another.

require("microtask.lowlevel").hideFrames()
local microtask = require "microtask"

local await, isCancelled = microtask.await, microtask.isCancelled

--- A chunk whose write was withdrawn goes back, so that cancelling loses no byte of the source.
---@param source microtask.Stream
---@param target microtask.Stream
---@param chunk string
local function forward(source, target, chunk)
  local mustWait = isCancelled() or target.writer and target.writer.current
  local written = target:write(chunk)
  local ok, reason = pcall(await, written)
  if ok then
    return
  end
  local isWithdrawn = mustWait and isCancelled() and written:status() ~= "fulfilled"
  if isWithdrawn and not (source.closing or target.closing) then
    source.reader.buffer:putBack(chunk)
  end
  error(reason, 0)
end

---@param source microtask.Stream
---@param target microtask.Stream
---@return integer count
return function(source, target)
  local count, chunk = 0, await(source:read())
  while chunk do
    forward(source, target, chunk)
    count, chunk = count + #chunk, await(source:read())
  end
  return count
end
