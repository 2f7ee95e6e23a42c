-- Percent-encoding, as URLs, cookies and forms have it.

local percent = {}

---@param byte string
---@return string
local function escape(byte)
  return ("%%%02X"):format(byte:byte())
end

---@param digits string
---@return string
local function unescape(digits)
  return string.char(tonumber(digits, 16))
end

---@param text string
---@param unsafe string a pattern for one byte
---@return string
function percent.encode(text, unsafe)
  return (text:gsub(unsafe, escape))
end

--- A `%` without two digits stays as it is.
---@param text string
---@return string
function percent.decode(text)
  return (text:gsub("%%(%x%x)", unescape))
end

return percent
