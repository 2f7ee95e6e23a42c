-- The IOError for a transfer that has failed.

local errors = require "microtask.io.errors"
local failures = require "microtask.io.backend.failures"
local openssl = require "microtask.io.openssl"

-- The codes for libcurl's failures, by their number in libcurl-errors(3). The rest are EPROTO.
local CODES = {
  [5] = "ENOTFOUND",
  [6] = "ENOTFOUND",
  [7] = "ECONNREFUSED",
  [18] = "ECONNRESET",
  [27] = "ENOMEM",
  [28] = "ETIMEDOUT",
  [52] = "ECONNRESET",
  [55] = "EPIPE",
  [56] = "ECONNRESET",
  [60] = "ECERT",
}
-- libcurl's number does not tell these from other failures, but its words do.
local CODES_BY_WORDS = {
  ["^Unsupported proxy scheme"] = "EPROTONOSUPPORT",
  ["^Unsupported proxy syntax"] = "EINVAL",
  ["SSL_ERROR_SYSCALL"] = "ECONNRESET",
  ["^Recv failure"] = "ECONNRESET",
  ["SSL_connect: Connection reset"] = "ECONNRESET",
}
local RECEIVE_ERROR = 56
local DENIALS = { [401] = true, [403] = true, [407] = true }

---@param result integer
---@param description string
---@return string
local function findCode(result, description)
  local ofOpenssl = description:match "error:(%x%x%x%x%x%x%x%x):SSL routines"
  if ofOpenssl then
    return openssl.findCode(tonumber(ofOpenssl, 16))
  elseif result == RECEIVE_ERROR and description:find "chunk" then
    return "EPROTO"
  end
  for words, code in pairs(CODES_BY_WORDS) do
    if description:find(words) then
      return code
    end
  end
  return CODES[result] or "EPROTO"
end

---@param what string
---@param transfer microtask.CurlTransfer
---@param result integer a CURLcode
---@return microtask.Error
return function(what, transfer, result)
  local description, errno, proxyStatus = transfer:explain(result)
  if proxyStatus >= 300 then
    local code = DENIALS[proxyStatus] and "EACCES" or "ECONNREFUSED"
    return errors.new(what, code, ("the proxy answered %d"):format(proxyStatus))
  end
  -- libcurl quotes a proxy's URL that it refuses, with its password.
  description = description and description:gsub("[^%s'/]*@", "")
  if errno ~= 0 then
    return failures.fromErrno(what, errno, description)
  end
  return errors.new(what, findCode(result, description or ""), description)
end
