-- Reading the text of a head of HTTP/1.1, for its carriers.

local headers = require("microtask.io.message").headers

local heads = {}

--- RFC 9112 has the host of an absolute target take the place of the header.
---@param head string
---@param url string
---@return table<string, string> headers
function heads.readHeaders(_, head, url)
  local byName = headers.parse(head)
  byName.host = url:match "^%a+://([^/?#]+)" or byName.host
  return byName
end

---@param head string
---@return "1.0"|"1.1" version
function heads.readVersion(_, head)
  return head:match "^[^ ]+ +[^ ]+ HTTP/(%d%.%d)"
end

---@param head string which may be malformed, or only the start of one
---@return string? method, string? url
function heads.readRequestLine(head)
  return head:match "^([%u_-]+) +([^ \r\n]+) "
end

return heads
