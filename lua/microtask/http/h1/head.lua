-- The `readHead` of a carrier of HTTP/1.1.

local headers = require("microtask.io.message").headers

--- RFC 9112 has the host of an absolute target take the place of the header.
---@param head string
---@param url string
---@return table<string, string> headers, "1.0"|"1.1" version
return function(_, head, url)
  local byName = headers.parse(head)
  byName.host = url:match "^%a+://([^/?#]+)" or byName.host
  return byName, head:match "^[^ ]+ +[^ ]+ HTTP/(%d%.%d)"
end
