-- Reading a file of settings at once, and telling cheaply whether it has changed.

local errors = require "microtask.io.errors"
local failures = require "microtask.io.backend.failures"
local uv = require("microtask.io.backend.handles").uv

local MAX_BYTES, CHUNK_BYTES = 16 * 1024 * 1024, 64 * 1024
local CURRENT_POSITION = -1
-- Two changes within one tick of a file system's clock leave the same time. The tick is longer
-- where that time has no fraction.
local FINE_TICK_SECONDS, COARSE_TICK_SECONDS = 0.02, 2

local closerMeta = {
  __close = function(closer)
    uv.fs_close(closer[1])
  end,
}

local smallFiles = {}

--- The stamp changes whenever the file does, unless the file is so new that it is not `isSure`.
---@param path string
---@return string stamp, boolean isSure
function smallFiles.stamp(path)
  local found, _, code = uv.fs_stat(path)
  if not found then
    return code, code == "ENOENT"
  end
  local changed, seconds, microseconds = found.ctime, uv.gettimeofday()
  local age = seconds - changed.sec + microseconds / 1e6 - changed.nsec / 1e9
  return string.pack("nnnnn", found.dev, found.ino, found.size, changed.sec, changed.nsec),
    age > (changed.nsec == 0 and COARSE_TICK_SECONDS or FINE_TICK_SECONDS)
end

--- A stamp of each file of a folder whose name matches.
---@param folder string
---@param pattern string
---@return string
function smallFiles.stampEach(folder, pattern)
  local stamps, listing = {}, uv.fs_scandir(folder)
  local name = listing and uv.fs_scandir_next(listing)
  while name do
    if name:find(pattern) then
      stamps[#stamps + 1] = name .. smallFiles.stamp(folder .. "/" .. name)
    end
    name = uv.fs_scandir_next(listing)
  end
  return table.concat(stamps)
end

--- Gives the bytes, or raises an IOError.
---@param what string
---@param path string
---@return string
function smallFiles.read(what, path)
  local descriptor = failures.check(what, uv.fs_open(path, "r", 0))
  local _ <close> = setmetatable({ descriptor }, closerMeta)
  local chunks, size = {}, 0
  repeat
    local chunk = failures.check(what, uv.fs_read(descriptor, CHUNK_BYTES, CURRENT_POSITION))
    chunks[#chunks + 1], size = chunk, size + #chunk
    if size > MAX_BYTES then
      error(errors.new(what, "EFBIG", ("more than %d bytes"):format(MAX_BYTES)))
    end
  until chunk == ""
  return table.concat(chunks)
end

return smallFiles
