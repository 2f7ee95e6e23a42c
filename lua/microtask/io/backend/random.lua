-- Names that nobody can guess, from the system's random bytes.

local uv = require("microtask.io.backend.handles").uv

---@return string digits 16, in hexadecimal
return function()
  return ("%016x"):format(string.unpack("j", assert(uv.random(8))))
end
