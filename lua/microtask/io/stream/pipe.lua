-- Copying one stream to another.

local microtask = require "microtask"

local await = microtask.await

--- What is known not to have been written goes back, so that the source loses no byte of it. That
--- is not known once a write has failed, or has been stopped by closing the target.
---@param source microtask.Stream
---@param target microtask.Stream
---@param chunk string
local function forward(source, target, chunk)
  local written = target:write(chunk)
  local job = target.writer:findJob(written)
  local ok, reason = pcall(await, written)
  if ok then
    return
  end
  local isKnown = not (job and job.done and (job.failure or target.closing))
  local rest = written:status() ~= "fulfilled" and chunk:sub((job and job.offset or 0) + 1) or ""
  if isKnown and rest ~= "" and not source.closing then
    source.reader.buffer:putBack(rest)
  end
  error(reason, 0)
end

--- The empty write finds a target that cannot be written before anything is read for it.
---@param source microtask.Stream
---@param target microtask.Stream
---@return integer count
return function(source, target)
  await(target:write "")
  local count, chunk = 0, await(source:read())
  while chunk do
    forward(source, target, chunk)
    count, chunk = count + #chunk, await(source:read())
  end
  return count
end
