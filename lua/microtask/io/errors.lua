-- The reasons that I/O rejects with.

local core = require "microtask.core"
local uv = require("microtask.poller").uv

local LAST_ERRNO = 133

--- Some of luv's callbacks give only a code. These are the system's words for each.
---@type table<string, string>
local descriptions = {
  ENOTFOUND = "no such host",
}
for errno = 1, LAST_ERRNO do
  local code, text = uv.translate_sys_error(errno):match "^(%u[%u%d]+): (.*)"
  if code then
    descriptions[code] = text
  end
end

local errors = {}

---@param what string the operation and its subject, such as "open /etc/hosts"
---@param code string
---@param description? string
---@return microtask.Error
function errors.new(what, code, description)
  description = description or descriptions[code] or "it failed"
  local reason = core.newError("IOError", ("%s: %s (%s)"):format(what, description, code))
  reason.code = code
  return reason
end

---@param what string
---@param message string luv's, which begins with the code
---@return microtask.Error
function errors.fromLuv(what, message)
  local code = message:match "^[%u%d_]+" or "EIO"
  local isUnknownHost = code == "EAI_NONAME" or code == "EAI_NODATA"
  return errors.new(what, isUnknownHost and "ENOTFOUND" or code)
end

---@param what string
---@param maxBytes number
---@return microtask.Error
function errors.tooLarge(what, maxBytes)
  local description = ("more than %.0f bytes; the maxBytes option raises this limit"):format(
    maxBytes
  )
  return errors.new(what, "EFBIG", description)
end

---@param what string
---@return microtask.Error
function errors.closed(what)
  return core.newError("ClosedError", what .. ": the stream is closed")
end

return errors
