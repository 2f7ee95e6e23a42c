-- What `fetch` gives.

local bodies = require "microtask.io.message.bodies"
local check = require("microtask.lowlevel").check
local relay = require "microtask.io.message.relay"
local start = require "microtask.io.start"
local streams = require "microtask.io.stream"

local JSON_OPTIONS =
  { maxBytes = { check.rules.count(0), default = streams.MAX_BYTES }, null = true }

---@class microtask.Response
---@field status integer
---@field ok boolean
---@field url string after any redirects
---@field redirected boolean
---@field headers table<string, string> by lower-case name; repeats are joined with ", "
---@field body microtask.Stream
---@field package cookieLines string[]
local Response = {}
local responseMeta = { __name = "Response", __index = Response }

---@param self microtask.Response
---@param maxBytes number
---@param null any
---@return any
local function readJson(self, maxBytes, null)
  local ok, value = bodies.decodeJson(bodies.readText(self.body, maxBytes), null, self.url)
  if not ok then
    error(value, 0)
  end
  return value
end

---@param options? {maxBytes: number?}
---@return microtask.Promise<string> bytes
---@nodiscard
function Response:text(options, ...)
  check.self("text", self, responseMeta)
  check.noOptions("text", 2, ...)
  local maxBytes = check.maxBytes("text", 1, options, streams.MAX_BYTES)
  return start(bodies.readText, self.body, maxBytes)
end

---@param options? {maxBytes: number?, null: any}
---@return microtask.Promise value
---@nodiscard
function Response:json(options, ...)
  check.self("json", self, responseMeta)
  check.noOptions("json", 2, ...)
  options = check.options("json", 1, options, JSON_OPTIONS)
  return start(readJson, self, options.maxBytes, options.null)
end

--- A cookie may hold a comma, so `headers["set-cookie"]` cannot be split.
---@return string[]
function Response:getSetCookie()
  check.self("getSetCookie", self, responseMeta)
  return table.move(self.cookieLines, 1, #self.cookieLines, 1, {})
end

--- Drops the rest of the body.
---@return microtask.Promise closed
function Response:close(...)
  check.self("close", self, responseMeta)
  return self.body:close(...)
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
  local response = setmetatable({
    status = head.status,
    ok = head.status >= 200 and head.status <= 299,
    url = url,
    redirected = redirected,
    headers = head.headers,
    cookieLines = head.repeats["set-cookie"] or { head.headers["set-cookie"] },
    body = head.body,
  }, responseMeta)
  relay.note(response, response.cookieLines)
  return response
end
