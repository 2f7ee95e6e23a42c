-- Text as a string of JSON.

local json = require "dkjson"
local words = require "microtask.trace.words"

--- A trace has millions of strings, and nearly all need no escape, for which dkjson is slow.
---@param text string
---@return string
return function(text)
  if text:find "^[ !#-Z^-~]*$" then
    return '"' .. text .. '"'
  end
  return json.quotestring(words.validUtf8(text))
end
