-- Cookies: reading a request's header, and writing a response's lines.
--
-- A value is percent-encoded, but only in the bytes that a cookie may not hold, and in `%` itself.
-- So any text comes back, and base64 or a token looks the same to us as to any other program.

local TOKEN = require("microtask.io.message").headers.TOKEN
local percent = require("microtask.io.message").percent
local rules = require("microtask.lowlevel").check.rules

local UNSAFE_BYTE = '[%%",;\\\0- \127-\255]'
-- Other programs set names such as `cart[1]`, so more is read than we would write.
local READABLE_NAME = "^[^\0- ]+$"
local SAME_SITE = { strict = "Strict", lax = "Lax", none = "None" }

---@class microtask.Cookie
---@field value (string|number|false)? false deletes it
---@field maxAge integer? in seconds; without it, the cookie lasts for the browser's session
---@field path string? "/" by default
---@field domain string?
---@field secure boolean? true by default over TLS
---@field httpOnly boolean? true by default
---@field sameSite ("Strict"|"Lax"|"None"|false)? "Lax" by default

local cookies = {}

---@param text string
---@return string
local function trim(text)
  return text:match("^.*[^ \t]", text:find "[^ \t]" or 1) or ""
end

--- A browser sends the cookie with the longest path first, so the first of a name wins.
---@param header string
---@return table<string, string> values by name
function cookies.parse(header)
  local values = {}
  for pair in header:gmatch "[^;]+" do
    local name, value = pair:match "^([^=]*)=(.*)"
    name = name and trim(name)
    if name and name:find(READABLE_NAME) and not values[name] then
      value = trim(value)
      values[name] = percent.decode(value:match '^"(.*)"$' or value)
    end
  end
  return values
end

---@type microtask.Rule
local function readSameSite(value)
  local word = type(value) == "string" and SAME_SITE[value:lower()]
  if not word and value ~= false then
    return "'sameSite' must be 'Strict', 'Lax', 'None' or false"
  end
  return nil, word
end

---@param pattern string
---@return fun(value: any): any
local function matching(pattern)
  return function(value)
    return type(value) == "string" and value:find(pattern)
  end
end

local readCookie = rules.nested("a cookie", {
  value = rules.mustBe("a string, a finite number or false", function(value)
    local isFinite = math.type(value) and math.abs(value) < math.huge
    return type(value) == "string" or isFinite or value == false
  end),
  maxAge = rules.mustBe("a whole number of seconds", function(value)
    return math.type(value) and math.tointeger(value)
  end),
  path = {
    rules.mustBe(
      "ASCII that begins with '/', with no ';' or control byte",
      matching "^/[ -:<-~]*$"
    ),
    default = "/",
  },
  domain = rules.mustBe("a host's name, in ASCII", matching "^[A-Za-z0-9._-]+$"),
  secure = rules.type "boolean",
  httpOnly = { rules.type "boolean", default = true },
  sameSite = { readSameSite, default = "Lax" },
  function(cookie)
    if cookie.value == nil and not (cookie.maxAge and cookie.maxAge <= 0) then
      return "it has no 'value'"
    end
  end,
})

--- A browser drops such a cookie without a word unless it is `Secure`.
---@param name string
---@param cookie microtask.Cookie
---@return boolean
local function needsSecure(name, cookie)
  local prefix = name:lower():match "^__(%a+)%-"
  return prefix == "host" or prefix == "secure" or cookie.sameSite == "None"
end

---@param name any
---@param given any
---@return string? problem, microtask.Cookie? cookie with its defaults
local function read(name, given)
  if type(name) ~= "string" or not name:find(TOKEN) then
    return "its name must be a word of letters, digits and !#$%&'*+-.^_`|~"
  end
  local problem, cookie = readCookie(type(given) == "table" and given or { value = given }, name)
  if problem then
    return problem
  elseif cookie.secure == false and needsSecure(name, cookie) then
    return "browsers take it only if it is 'secure'"
  elseif name:lower():find "^__host%-" and (cookie.domain or cookie.path ~= "/") then
    return "browsers take it only with no 'domain', and the 'path' \"/\""
  end
  return nil, cookie
end

---@param name string
---@param cookie microtask.Cookie
---@param isOverTls boolean
---@return string line
local function format(name, cookie, isOverTls)
  local value, maxAge, secure = cookie.value, cookie.maxAge, cookie.secure
  if not value then
    value, maxAge = "", 0
  elseif math.type(value) then
    value = math.tointeger(value) or value
  end
  if secure == nil then
    secure = isOverTls or needsSecure(name, cookie)
  end
  return table.concat {
    name .. "=" .. percent.encode(tostring(value), UNSAFE_BYTE),
    maxAge and ("; Max-Age=%d"):format(math.max(maxAge, 0)) or "",
    cookie.domain and "; Domain=" .. cookie.domain or "",
    "; Path=" .. cookie.path,
    secure and "; Secure" or "",
    cookie.httpOnly and "; HttpOnly" or "",
    cookie.sameSite and "; SameSite=" .. cookie.sameSite or "",
  }
end

--- Copies the headers, with whatever they have for `set-cookie` in a new list.
---@param headers table
---@return table copy, any[] lines
local function copyHeaders(headers)
  local copy, lines = {}, {}
  for name, value in next, headers do
    if type(name) ~= "string" or name:lower() ~= "set-cookie" then
      copy[name] = value
    elseif type(value) == "table" and value[1] ~= nil then
      table.move(value, 1, #value, #lines + 1, lines)
    elseif type(value) ~= "table" or next(value) then
      lines[#lines + 1] = value
    end
  end
  copy["set-cookie"] = lines
  return copy, lines
end

--- A handler may give the same tables to every request, so none of them is changed.
---@param headers table
---@param byName table<string, microtask.Cookie|string|number|false>
---@param isOverTls boolean
---@return table? headers a copy, with a line for each cookie
---@return string? problem
function cookies.addTo(headers, byName, isOverTls)
  local added = {}
  for name, given in pairs(byName) do
    local problem, cookie = read(name, given)
    if not cookie then
      return nil, ("bad cookie %q: %s"):format(tostring(name), problem)
    end
    added[#added + 1] = format(name, cookie, isOverTls)
  end
  table.sort(added)
  local copy, lines = copyHeaders(headers)
  table.move(added, 1, #added, #lines + 1, lines)
  return copy
end

return cookies
