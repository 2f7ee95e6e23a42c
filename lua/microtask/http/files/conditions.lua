-- What a request's conditions and its range ask for, by sections 13 and 14 of RFC 9110.

local dates = require "microtask.http.files.dates"

local conditions = {}

---@param list string of If-Match or If-None-Match
---@param etag string which is strong
---@param takesWeak boolean
---@return boolean
local function listsTag(list, etag, takesWeak)
  for prefix, tag in list:gmatch '(W?/?)("[^"]*")' do
    if tag == etag and (takesWeak or prefix == "") then
      return true
    end
  end
  return list == "*"
end

---@param asked table<string, string> the request's headers
---@param method string
---@param etag string
---@param modified integer? in seconds
---@return 304|412|nil status nil if the request may go ahead
function conditions.judge(asked, method, etag, modified)
  local isRead = method == "GET" or method == "HEAD"
  local wanted, unwanted = asked["if-match"], asked["if-none-match"]
  local latest = modified and not wanted and dates.parse(asked["if-unmodified-since"])
  if wanted and not listsTag(wanted, etag, false) or latest and modified > latest then
    return 412
  elseif unwanted and listsTag(unwanted, etag, true) then
    return isRead and 304 or 412
  elseif unwanted then
    return nil
  end
  local known = modified and isRead and dates.parse(asked["if-modified-since"])
  return known and modified <= known and 304 or nil
end

--- A number too large for an integer is past the end of any file.
---@param digits string
---@return integer
local function readPosition(digits)
  local significant = digits:match "^0*(.*)"
  return #significant > 18 and math.maxinteger or tonumber("0" .. significant) --[[@as integer]]
end

---@param range string
---@param size integer
---@return integer|false|nil first, integer? last
local function readRange(range, size)
  local from, to = range:lower():match "^bytes=[ \t,]*(%d*)%-(%d*)[ \t,]*$"
  if not from or from .. to == "" then
    return nil
  elseif to ~= "" and readPosition(from) > readPosition(to) then
    return nil
  end
  local first, last = math.max(size - readPosition(to), 0), size - 1
  if from ~= "" then
    first, last = readPosition(from), to == "" and last or math.min(readPosition(to), last)
  end
  return first <= last and first, last
end

--- A server may always send the whole. We do for several ranges, for a header that we cannot read,
--- and for an empty file, of which no range can be written.
---@param asked table<string, string>
---@param size integer
---@param etag string
---@param modified integer?
---@return integer|false|nil first counted from 0; nil for the whole, and false if it has no bytes
---@return integer? last
function conditions.findRange(asked, size, etag, modified)
  local range, version = asked.range, asked["if-range"]
  if not range or size == 0 then
    return nil
  elseif version and version ~= etag and not (modified and dates.parse(version) == modified) then
    return nil
  end
  return readRange(range, size)
end

return conditions
