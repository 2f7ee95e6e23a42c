-- The headers of a head that has arrived.

local wire = require "microtask.http.wire"

local headers = {}

---@param head string
---@param isResponse? boolean
---@return table<string, string> byName in lower case, with repeats joined
function headers.parse(head, isResponse)
  local byName, repeats = wire.parseHeaders(head, isResponse)
  for name, later in pairs(repeats) do
    later[0] = byName[name]
    byName[name] = table.concat(later, name == "cookie" and "; " or ", ", 0)
  end
  return byName
end

--- Whether a list with commas holds a word.
---@param value string?
---@param word string
---@return boolean
function headers.lists(value, word)
  for item in (value or ""):gmatch "[^, \t]+" do
    if item == word then
      return true
    end
  end
  return false
end

---@param byName table<string, string>
---@return boolean
function headers.upgradeToWebSocket(byName)
  return headers.lists((byName.connection or ""):lower(), "upgrade")
    and headers.lists((byName.upgrade or ""):lower(), "websocket")
end

return headers
