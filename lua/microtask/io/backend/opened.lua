-- The calls on an open file that has no stream. Most of them await.

local failures = require "microtask.io.backend.failures"
local io = require "io"
local posix = require "microtask.io.posix"
local uv = require("microtask.io.backend.handles").uv

local CHUNK_BYTES = 1024 * 1024
local CURRENT_POSITION = -1
local NO_ROOM = { ENOSPC = true, EDQUOT = true, EFBIG = true }

local opened = {}

---@param file microtask.Held
---@param call function
---@param ... any after the descriptor
---@return any result
local function change(file, call, ...)
  return file:request("write " .. file.name, call, file.value, ...)
end

--- Opening the file has just fetched all this, so it takes no time.
---@param file microtask.Held
---@return table? stat as luv gives it; nil unless it is a regular file
function opened.statRegular(file)
  local stat = failures.check("stat " .. file.name, uv.fs_fstat(file.value))
  return stat.type == "file" and stat or nil
end

--- This costs a small part of what luv's table does.
---@param file microtask.Held
---@return integer? size nil unless it is a regular file
function opened.sizeOf(file)
  local size, errno = posix.regularSize(file.value)
  if errno then
    error(failures.fromErrno("stat " .. file.name, errno))
  end
  return size
end

--- Asks for one byte more than the file should have, so that one read also finds its end.
---@param file microtask.Held
---@param size integer
---@return string? bytes nil unless the file is small. Those of /proc have a size of 0.
function opened.readSmall(file, size)
  if size > 0 and size < CHUNK_BYTES then
    return file:request("read " .. file.name, uv.fs_read, file.value, size + 1, CURRENT_POSITION)
  end
end

--- A chunk at a time, so that a long write can be cancelled.
---@param file microtask.Held
---@param data string
function opened.write(file, data)
  local written = 0
  while written < #data do
    local isWhole = written == 0 and #data <= CHUNK_BYTES
    local chunk = isWhole and data or data:sub(written + 1, written + CHUNK_BYTES)
    written = written + change(file, uv.fs_write, chunk, CURRENT_POSITION)
  end
end

--- Gives a file its whole contents, and blocks until it has them.
---@param descriptor integer
---@param contents string|microtask.Stream
---@param sourcePath string? which is read in the place of a stream
function opened.rewriteNow(descriptor, contents, sourcePath)
  local source <close> = type(contents) ~= "string" and assert(io.open(sourcePath or "", "rb"))
  local size = 0
  repeat
    local chunk
    if source then
      chunk = source:read(CHUNK_BYTES) or ""
    else
      chunk = (contents --[[@as string]]):sub(size + 1, size + CHUNK_BYTES)
    end
    assert(assert(uv.fs_write(descriptor, chunk, size)) == #chunk, "a file was written in part")
    size = size + #chunk
  until chunk == ""
  assert(uv.fs_ftruncate(descriptor, size))
end

---@param file microtask.Held
function opened.sync(file)
  file:request("sync " .. file.name, uv.fs_fsync, file.value)
end

---@param file microtask.Held
---@param mode integer
function opened.chmod(file, mode)
  change(file, uv.fs_fchmod, mode)
end

---@param file microtask.Held
---@param size integer
function opened.truncate(file, size)
  change(file, uv.fs_ftruncate, size)
end

--- Copies the owner, the ACL, the other extended attributes and the flags.
---@param from microtask.Held
---@param to microtask.Held
function opened.copyAttributes(from, to)
  failures.checkErrno("write " .. to.name, posix.copyAttributes(from.value, to.value))
end

--- Raises, with the file as it was, if the file system can tell that it has no room for this size.
---@param file microtask.Held
---@param size integer
---@param oldSize integer
function opened.reserve(file, size, oldSize)
  local ok, errno = posix.reserve(file.value, size)
  local failure = not ok and failures.fromErrno("write " .. file.name, errno)
  if failure and NO_ROOM[failure.code] then
    opened.truncate(file, oldSize)
    error(failure)
  end
end

--- One system call writes it all, so that no other writer's bytes come between. If the disk takes
--- only a part, that is cut off again, unless another process has appended since.
---@param file microtask.Held
---@param data string
function opened.append(file, data)
  local written = change(file, uv.fs_write, data, CURRENT_POSITION)
  local start = written < #data and posix.seek(file.value, "cur", 0) - written
  while written < #data do
    local ok, result = pcall(change, file, uv.fs_write, data:sub(written + 1), CURRENT_POSITION)
    if not ok then
      if opened.sizeOf(file) == start + written then
        uv.fs_ftruncate(file.value, start)
      end
      error(result, 0)
    end
    written = written + result
  end
end

return opened
