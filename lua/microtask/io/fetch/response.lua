-- What `fetch` gives.

require "microtask.claim"()
local check = require "microtask.check"
local driver = require("microtask.core").driver
local json = require "dkjson"
local microtask = require "microtask"
local streams = require "microtask.io.stream"

local await = microtask.await

---@class microtask.Response
---@field status integer
---@field ok boolean
---@field url string after any redirects
---@field redirected boolean
---@field headers table<string, string> by lower-case name; repeats are joined with ", "
---@field body microtask.Stream
---@field package cookies string[]
local Response = {}
local responseMeta = { __name = "Response", __index = Response }

---@param self microtask.Response
---@param maxBytes number
---@return string
local function readText(self, maxBytes)
  local body <close> = self.body
  return await(body:readAll { maxBytes = maxBytes })
end

---@param self microtask.Response
---@param maxBytes number
---@return any
local function readJson(self, maxBytes)
  local text = readText(self, maxBytes)
  local ok, value, stop, problem = pcall(json.decode, text)
  if not ok then
    problem = "it is nested too deeply"
  elseif not problem and text:find("[^ \t\r\n]", stop) then
    problem = "more follows the value, from byte " .. stop
  end
  if problem then
    error(microtask.newError("SyntaxError", ("%s is not JSON: %s"):format(self.url, problem)))
  end
  return value
end

---@param options? {maxBytes: number?}
---@return microtask.Promise bytes
function Response:text(options)
  check.self("text", self, responseMeta)
  local maxBytes = check.maxBytes("text", 1, options, streams.MAX_BYTES)
  return driver.noteSite(microtask.spawn(readText, self, maxBytes))
end

---@param options? {maxBytes: number?}
---@return microtask.Promise value with nil for null
function Response:json(options)
  check.self("json", self, responseMeta)
  local maxBytes = check.maxBytes("json", 1, options, streams.MAX_BYTES)
  return driver.noteSite(microtask.spawn(readJson, self, maxBytes))
end

--- A cookie may hold a comma, so `headers["set-cookie"]` cannot be split.
---@return string[]
function Response:getSetCookie()
  check.self("getSetCookie", self, responseMeta)
  return table.move(self.cookies, 1, #self.cookies, 1, {})
end

---@param self microtask.Response
function responseMeta.__close(self)
  self.body:close()
end

---@param head microtask.Head
---@param url string
---@param redirected boolean
---@return microtask.Response
return function(head, url, redirected)
  local headers, cookies = {}, {}
  for index = 1, #head.headers, 2 do
    -- libcurl 7.88 gives a carriage return for a value that is empty.
    local name, value = head.headers[index]:lower(), head.headers[index + 1]:match "^[^\r\n]*"
    headers[name] = headers[name] and headers[name] .. ", " .. value or value
    cookies[#cookies + 1] = name == "set-cookie" and value or nil
  end
  return setmetatable({
    status = head.status,
    ok = head.status >= 200 and head.status <= 299,
    url = url,
    redirected = redirected,
    headers = headers,
    cookies = cookies,
    body = head.body,
  }, responseMeta)
end
