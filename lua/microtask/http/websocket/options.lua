-- The options that a WebSocket has on either side.

local TOKEN = require("microtask.io.fetch.headers").TOKEN
local listLength = require("microtask.lowlevel").listLength

---@class microtask.WebSocketOptions
---@field protocols string[]? the subprotocols that we speak, best first
---@field maxMessageBytes number?

local options = {}

---@param value any
---@return boolean
local function isListOfTokens(value)
  local length = type(value) == "table" and listLength(value)
  for index = 1, length or 0 do
    if not (type(value[index]) == "string" and value[index]:find(TOKEN)) then
      return false
    end
  end
  return length and true or false
end

---@param given table
---@return string? problem
function options.findProblem(given)
  local most = given.maxMessageBytes
  if given.protocols ~= nil and not isListOfTokens(given.protocols) then
    return "'protocols' must be a list of words"
  elseif most ~= nil and not (math.type(most) and most >= 0 and most == math.floor(most)) then
    return "'maxMessageBytes' must be a whole number from 0"
  end
end

return options
