-- What both sides of an opening handshake say.

local headers = require("microtask.io.message").headers

local handshake = { VERSION = "13" }

---@param byName table<string, string>
---@return boolean
function handshake.upgrades(byName)
  return headers.lists((byName.connection or ""):lower(), "upgrade")
    and headers.lists((byName.upgrade or ""):lower(), "websocket")
end

return handshake
