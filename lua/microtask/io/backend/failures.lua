-- luv's and the system's failures, as IOErrors.

local errors = require "microtask.io.errors"
local handles = require "microtask.io.backend.handles"
local posix = require "microtask.io.posix"

local failures = {}

---@param what string the operation and its subject
---@param errno integer
---@param explanation? string in the place of the errno's own words
---@return microtask.Error
function failures.fromErrno(what, errno, explanation)
  local description, code = posix.describe(errno)
  code = code or handles.uv.translate_sys_error(errno):match "^E[%u%d]+" or "EIO"
  return errors.new(what, code, explanation or (description:gsub("^%u", string.lower)))
end

---@param what string
---@param message string luv's, which begins with the code if libuv has a name for it
---@return microtask.Error
function failures.fromLuv(what, message)
  local errno = math.tointeger(message:match "^Unknown system error %-(%d+)")
  if errno then
    return failures.fromErrno(what, errno)
  end
  local code = message:match "^[%u%d_]+" or "EIO"
  if code == "EAI_NONAME" or code == "EAI_NODATA" then
    return errors.new(what, "ENOTFOUND")
  end
  return errors.new(what, code, message:match "^[%u%d_]+: ([^:]+)")
end

--- `assert`, for the results of a call of luv's.
---@generic T
---@param what string
---@param result T?
---@param message string?
---@return T result
function failures.check(what, result, message)
  return result or error(failures.fromLuv(what, message or ""))
end

--- The same for a call of the POSIX module's.
---@generic T
---@param what string
---@param result T?
---@param errno any
---@return T result
function failures.checkErrno(what, result, errno)
  return result or error(failures.fromErrno(what, errno))
end

--- For a call that starts a new handle, which is closed if that has failed.
---@param what string
---@param handle any
---@param ok any
---@param message string?
function failures.checkStart(what, handle, ok, message)
  if not ok then
    handles.close(handle)
    error(failures.fromLuv(what, message or ""))
  end
end

return failures
