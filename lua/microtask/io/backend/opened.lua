-- The calls on an open file that a stream does not offer. Each takes the file's transport.

local failures = require "microtask.io.backend.failures"
local handles = require "microtask.io.backend.handles"
local microtask = require "microtask"
local posix = require "microtask.io.posix"
local requests = require "microtask.io.backend.requests"

local await, uv = microtask.await, handles.uv

local CURRENT_POSITION = -1
local NO_ROOM = { ENOSPC = true, EDQUOT = true, EFBIG = true }

local opened = {}

---@param file microtask.File
---@param call function
---@param ... any after the descriptor
---@return any result
local function change(file, call, ...)
  return await(requests.use("write " .. file.name, file, call, file.descriptor, ...))
end

--- Opening the file has just fetched all this, so it takes no time.
---@param file microtask.Transport
---@return table? stat as luv gives it; nil unless it is a regular file
function opened.statRegular(file)
  local descriptor = file.seek and (file --[[@as microtask.File]]).descriptor
  local stat = descriptor and failures.check("stat " .. file.name, uv.fs_fstat(descriptor))
  return stat and stat.type == "file" and stat or nil
end

---@param file microtask.File
---@param mode integer
function opened.chmod(file, mode)
  change(file, uv.fs_fchmod, mode)
end

---@param file microtask.File
---@param size integer
function opened.truncate(file, size)
  change(file, uv.fs_ftruncate, size)
end

--- Copies the owner, the ACL, the other extended attributes and the flags.
---@param from microtask.File
---@param to microtask.File
function opened.copyAttributes(from, to)
  local ok, errno = posix.copyAttributes(from.descriptor, to.descriptor)
  if not ok then
    error(failures.fromErrno("write " .. to.name, errno))
  end
end

--- Raises, with the file as it was, if the file system can tell that it has no room for this size.
---@param file microtask.File
---@param size integer
---@param oldSize integer
function opened.reserve(file, size, oldSize)
  local ok, errno = posix.reserve(file.descriptor, size)
  local failure = not ok and failures.fromErrno("write " .. file.name, errno)
  if failure and NO_ROOM[failure.code] then
    opened.truncate(file, oldSize)
    error(failure)
  end
end

--- One system call writes it all, so that no other writer's bytes come between. If the disk takes
--- only a part, that is cut off again, unless another process has appended since.
---@param file microtask.File
---@param data string
function opened.append(file, data)
  local written = change(file, uv.fs_write, data, CURRENT_POSITION)
  local start = posix.seek(file.descriptor, "cur", 0) - written
  while written < #data do
    local ok, result = pcall(change, file, uv.fs_write, data:sub(written + 1), CURRENT_POSITION)
    if not ok then
      if assert(opened.statRegular(file)).size == start + written then
        uv.fs_ftruncate(file.descriptor, start)
      end
      error(result, 0)
    end
    written = written + result
  end
end

return opened
