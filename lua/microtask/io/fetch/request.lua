-- What libcurl is asked to do for one URL.

local Decoding = require "microtask.io.fetch.decoding"
local errors = require "microtask.io.errors"
local percent = require "microtask.io.message.percent"
local security = require "microtask.io.fetch.security"

local SAFE_METHODS = { GET = true, HEAD = true, OPTIONS = true }
-- libcurl takes a head of a mebibyte, with the lines that it adds, for a lack of memory.
local MAX_HEAD_BYTES = 1000 * 1000

--- In libcurl's notation "name;" is a header with no value, and "name:" turns one of its own off.
---@param byName table<string, string>
---@return string[]
local function toLines(byName)
  local lines = { not byName.expect and "expect:" or nil }
  for name, value in pairs(byName) do
    if name ~= "content-length" then
      lines[#lines + 1] = value:find "[^ \t]" and name .. ": " .. value or name .. ";"
    end
  end
  table.sort(lines)
  return lines
end

--- A request that is on its way through redirects.
---@class microtask.Plan
---@field method string
---@field headers table<string, string>
---@field body any
---@field form microtask.FormField[]? from which the body is made
---@field followsRedirects boolean
---@field proxy string?
---@field caFile string?
---@field certFile string?
---@field keyFile string?
---@field site string?

---@param plan microtask.Plan
---@return integer? size -1 if it is not known
local function bodySize(plan)
  if type(plan.body) == "string" then
    return #plan.body
  elseif plan.body then
    return math.tointeger(tonumber(plan.headers["content-length"] or -1))
  end
  return (plan.method == "POST" or plan.method == "PUT") and 0 or nil
end

---@param url microtask.Url
---@return boolean
local function isLoopback(url)
  local host = (url.host or ""):lower()
  return host == "[::1]"
    or (host:find "^127%.[%d.]+$" or ("." .. host):find "%.localhost%.?$") ~= nil
end

--- As in a browser, a range is asked for uncompressed, since part of a compressed body cannot be
--- decoded. A header that is passed on from a browser asks for zstd, for which we have no decoder.
---@param byName table<string, string>
---@return string
local function chooseCodings(byName)
  local given = byName["accept-encoding"]
  if not given then
    return byName.range and "identity" or Decoding.ACCEPTED
  end
  local others, count = ("," .. given):gsub(",%s*[Zz][Ss][Tt][Dd][^,]*", "")
  if count == 0 then
    return given
  end
  return others:match "^,%s*(.+)" or "identity"
end

---@param plan microtask.Plan
---@return string[] lines, string[]? proxyLines
local function formatHeaders(plan)
  local byName = plan.headers
  local credentials = byName["proxy-authorization"]
  byName["accept-encoding"], byName["proxy-authorization"] = chooseCodings(byName), nil
  local lines = toLines(byName)
  byName["proxy-authorization"] = credentials
  return lines, credentials and { "proxy-authorization: " .. credentials }
end

---@param url microtask.Url
---@param lines string[]
local function checkSize(url, lines)
  local size = #url.full
  for _, line in ipairs(lines) do
    size = size + #line + #"\r\n"
  end
  if size > MAX_HEAD_BYTES then
    local description = ("the URL and the headers have more than %d bytes"):format(MAX_HEAD_BYTES)
    error(errors.new("fetch " .. url.shown:sub(1, 200), "EMSGSIZE", description))
  end
end

--- A kept connection was judged by one context, and its tunnel was opened with one password.
---@param context microtask.TlsContext
---@param plan microtask.Plan
---@return string
local function namePool(context, plan)
  local credentials = percent.encode(plan.headers["proxy-authorization"] or "", "%W")
  return ("/dev/null/%d/%s"):format(context.id, credentials)
end

--- As in a browser, the environment's proxy is never used to reach this machine.
---@param plan microtask.Plan
---@param url microtask.Url
---@return microtask.Request
return function(plan, url)
  local lines, proxyLines = formatHeaders(plan)
  checkSize(url, lines)
  local secured = url.scheme == "https"
      and security.load(
        { caFile = plan.caFile, certFile = plan.certFile, keyFile = plan.keyFile },
        url
      )
    or nil
  return {
    url = url.full,
    shown = url.shown,
    method = plan.method,
    lines = lines,
    proxyLines = proxyLines,
    body = plan.body,
    bodySize = bodySize(plan),
    mayRepeat = SAFE_METHODS[plan.method] and not plan.body or false,
    proxy = plan.proxy or isLoopback(url) and "" or nil,
    security = secured,
    pool = secured and namePool(secured.context, plan),
    site = plan.site,
  }
end
