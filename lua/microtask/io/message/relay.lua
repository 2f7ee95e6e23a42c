-- Passing a response of `fetch` on to a client of our own. Its `headers` are plain text by name,
-- which is not quite what upstream meant: cookies are joined, and some headers were about the
-- connection to us.

local setShared = require("microtask.lowlevel").setShared

-- RFC 9110 forbids passing these on, and any that `connection` names.
local HOP_BY_HOP = {
  "connection",
  "keep-alive",
  "proxy-authenticate",
  "proxy-connection",
  "te",
  "trailer",
  "upgrade",
}

local relay = {}

--- The cookies of each response, by its table of headers.
---@type table<table, string[]>
local cookiesOf = setmetatable({}, { __mode = "k" })

--- The headers of each response, by its body.
---@type table<microtask.Stream, table>
local headersOf = setmetatable({}, { __mode = "k" })

--- The lists of cookies by their joined text, which cannot be split since a cookie may hold a
--- comma. So a copy of the headers keeps its cookies apart too, while the response is in use.
---@type table<string, string[]>
local cookiesByText = setmetatable({}, { __mode = "v" })

---@param response microtask.Response
---@param cookies string[]
function relay.note(response, cookies)
  setShared(cookiesOf, response.headers, cookies)
  setShared(headersOf, response.body, response.headers)
  if cookies[2] then
    setShared(cookiesByText, response.headers["set-cookie"], cookies)
  end
end

---@param headers table<string, any>
local function dropHopByHop(headers)
  for name in tostring(headers.connection or ""):lower():gmatch "[^, \t]+" do
    headers[name] = nil
  end
  for _, name in ipairs(HOP_BY_HOP) do
    headers[name] = nil
  end
end

--- Gives the headers to send, which are the same table unless they came from `fetch`.
---@param headers table
---@param body any what is sent with them
---@param isHeadOnly boolean no body will be sent, so a length is that of one that might have been
---@return table
function relay.translateHeaders(headers, body, isHeadOnly)
  local own, joined = cookiesOf[headers], headers["set-cookie"]
  local cookies = joined and cookiesByText[joined]
  if own and own[2] and joined == table.concat(own, ", ") then
    cookies = own
  end
  if not (own or cookies) then
    return headers
  end
  local copy = {}
  for name, value in pairs(headers) do
    copy[name] = value
  end
  copy["set-cookie"] = cookies or joined
  if own then
    dropHopByHop(copy)
  end
  if own and headersOf[body] ~= headers and not (isHeadOnly and (body or "") == "") then
    -- The length is that of upstream's body, and the handler sends another.
    copy["content-length"] = nil
  end
  return copy
end

---@param value table
---@return boolean
function relay.isResponse(value)
  local metatable = getmetatable(value)
  return type(metatable) == "table" and metatable.__name == "Response"
end

return relay
