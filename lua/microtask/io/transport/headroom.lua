-- Keeping room for luv. It allocates outside any `pcall`, and ends the process if that fails. So a
-- buffer of ours that grows must give up first, while a little memory is still free.

local posix = require "microtask.io.posix"

local HEADROOM_BYTES, BYTES_BETWEEN_LOOKS = 4 * 1024 * 1024, 1024 * 1024

--- By all buffers together, since the last look that found room.
local grownBytes = 0

--- Call this when a buffer that is already large has grown.
---@param bytes integer by how much
---@return boolean mayGoOn if not, it must drop what it holds, and fail with ENOMEM
return function(bytes)
  grownBytes = grownBytes + bytes
  if grownBytes < BYTES_BETWEEN_LOOKS then
    return true
  elseif not posix.hasRoom(HEADROOM_BYTES) then
    collectgarbage()
    if not posix.hasRoom(HEADROOM_BYTES) then
      return false
    end
  end
  grownBytes = 0
  return true
end
