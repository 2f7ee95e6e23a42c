-- The reasons that I/O rejects with.

local microtask = require "microtask"

--- For the failures that come with only a code, as those of sockets do.
---@type table<string, string>
local DESCRIPTIONS = {
  EACCES = "permission denied",
  EADDRINUSE = "address already in use",
  EADDRNOTAVAIL = "address not available",
  ECONNABORTED = "connection aborted",
  ECONNREFUSED = "connection refused",
  ECONNRESET = "connection reset by peer",
  EHOSTUNREACH = "host is unreachable",
  EISDIR = "illegal operation on a directory",
  EMFILE = "too many open files",
  ENAMETOOLONG = "name too long",
  ENETUNREACH = "network is unreachable",
  ENOENT = "no such file or directory",
  ENOSPC = "no space left on device",
  ENOTCONN = "socket is not connected",
  ENOTFOUND = "no such host",
  EPIPE = "broken pipe",
  ETIMEDOUT = "connection timed out",
}

local errors = {}

---@param what string the operation and its subject, such as "open /etc/hosts"
---@param code string
---@param description? string
---@return microtask.Error
function errors.new(what, code, description)
  description = description or DESCRIPTIONS[code] or "it failed"
  local reason = microtask.newError("IOError", ("%s: %s (%s)"):format(what, description, code))
  reason.code = code
  return reason
end

--- For an error that our own code has raised in the middle of an operation.
---@param what string
---@param raised any
---@return any reason ENOMEM if memory has run out, and otherwise the error itself
function errors.fromRaised(what, raised)
  if raised == "not enough memory" then
    return errors.new(what, "ENOMEM", raised)
  end
  return raised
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

--- A callback for an outcome that nobody needs, such as a failure that is told of elsewhere.
function errors.ignore() end

---@param what string
---@param hint? string at the likely cause
---@return microtask.Error
function errors.closed(what, hint)
  local message = what .. ": the stream is closed"
  return microtask.newError("ClosedError", hint and message .. "; " .. hint or message)
end

return errors
