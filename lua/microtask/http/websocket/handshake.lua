-- What both sides of an opening handshake say.

local handshake = { VERSION = "13" }

-- Each finds a word in a list with commas. `gmatch` would leave 600 bytes of garbage for each list.
local UPGRADE, WEBSOCKET = "%f[^\0, \t]upgrade%f[\0, \t]", "%f[^\0, \t]websocket%f[\0, \t]"

---@param byName table<string, string>
---@return boolean
function handshake.upgrades(byName)
  return (byName.connection or ""):lower():find(UPGRADE) ~= nil
    and (byName.upgrade or ""):lower():find(WEBSOCKET) ~= nil
end

return handshake
