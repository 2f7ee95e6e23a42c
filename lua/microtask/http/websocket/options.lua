-- The options that a WebSocket has on either side.

local TOKEN = require("microtask.io.message").headers.TOKEN
local rules = require("microtask.lowlevel").check.rules

---@class microtask.WebSocketOptions
---@field protocols string[]? the subprotocols that we speak, best first
---@field maxMessageBytes number?
---@field pingIntervalMs number? 30,000 by default; `math.huge` for no pings

return {
  protocols = rules.list("a list of words", function(word)
    return type(word) == "string" and word:find(TOKEN)
  end),
  maxMessageBytes = rules.count(0),
  pingIntervalMs = { rules.positive, default = 30000 },
}
