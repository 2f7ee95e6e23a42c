-- Browsers escape the spaces and the other alphabets in a URL, and libcurl would refuse them.

require("microtask.lowlevel").hideFrames()

---@param text string
---@return string
return function(text)
  return (text:gsub("[ \128-\255]", function(byte)
    return ("%%%02X"):format(byte:byte())
  end))
end
