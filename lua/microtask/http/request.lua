-- The metatable of the request that a handler is given. Most of it is made when it is first read.

local Body = require "microtask.http.body"
local bodies = require("microtask.io.message").bodies
local errors = require("microtask.io.transport").errors
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local start = require("microtask.io.transport").start
local wire = require "microtask.http.wire"

local check = lowlevel.check

-- Any client can send this much, and decoding may take 50 times its size in memory.
local MAX_BYTES = 2 * 1024 * 1024
local JSON_OPTIONS = { maxBytes = { check.rules.count(0), default = MAX_BYTES }, null = true }
-- Very short names collide in Lua's tables, and a form of nothing else would take near a second.
local BYTES_FOR_A_NAME = 8

-- In `json.encode(await(request:form()))` a plain second table would be refused as options.
local NOT_OPTIONS = {}

---@class microtask.HttpRequest
---@field method string
---@field url string the target, as it was sent
---@field path string decoded
---@field version "1.0"|"1.1"|"2"
---@field query table<string, string> decoded; the first of repeats
---@field queryAll table<string, string[]> every value of each name
---@field params table<string, string> from the router
---@field headers table<string, string> by lower-case name; repeats are joined with ", "
---@field cookies table<string, string> decoded; the first of repeats
---@field remoteAddress microtask.Address
---@field body microtask.Stream
---@field _head any the fields with a `_` are the server's own
---@field _carrier microtask.Carrier
---@field _hasFailed boolean?
---@field _handler microtask.HttpHandler? that the router has chosen
---@field _noteFile fun(contentType: string, size: integer)? tells `compress` of a file
---@field _body microtask.RequestBody?
---@field _faults table<any, integer>? the statuses of failures that are the client's doing
local Request = {}
local requestMeta = { __name = "Request" }

---@param self microtask.HttpRequest
---@return microtask.RequestBody
local function getBody(self)
  self._body = rawget(self, "_body") or Body.new(false, 0)
  return self._body --[[@as microtask.RequestBody]]
end

--- Notes a failure that is the client's doing. If the handler lets it pass, it has that status.
---@param self microtask.HttpRequest
---@param reason any
---@param status integer
local function noteFault(self, reason, status)
  self._faults = self._faults or {}
  self._faults[reason] = status
end

---@type table<string, fun(request: microtask.HttpRequest): any>
local makers = {}

function makers.headers(request)
  return request._carrier:readHeaders(request._head, request.url)
end

function makers.version(request)
  return request._carrier:readVersion(request._head)
end

---@param request microtask.HttpRequest
---@return table<string, string> firstValues, table<string, string[]> allValues
local function parseQuery(request)
  return wire.parseForm(request.url:match "^[^?#]*%?([^#]*)" or "")
end

function makers.query(request)
  return (parseQuery(request))
end

function makers.queryAll(request)
  return (select(2, parseQuery(request)))
end

function makers.cookies(request)
  return require("microtask.http.cookies").parse(request.headers.cookie or "")
end

function makers.params()
  return {}
end

function makers.remoteAddress(request)
  local peer = request._carrier.transport.peer
  return { host = peer.host, port = peer.port, path = peer.path }
end

function makers.body(request)
  local body = getBody(request)
  function body.onTooLarge(reason)
    noteFault(request, reason, 413)
  end
  return body:toStream(request._carrier.service.site)
end

--- The name of the request's work, in reports, dumps and traces. It leaves out the query, and the
--- authority of a whole URL, since either may hold a secret.
---@param self microtask.HttpRequest
---@return string
function requestMeta.__tostring(self)
  local path = self.url:match("^[^?#]*"):gsub("^%a[%w+.-]*://[^/]*/?", "/")
  return ("%s %s"):format(self.method, path)
end

--- `longTask` blames this if the request has blocked the loop without using the CPU.
---@param self microtask.HttpRequest
---@return microtask.HttpHandler
function requestMeta.__source(self)
  return self._handler or self._carrier.service.handler
end

---@param self microtask.HttpRequest
---@param key any
---@return any
function requestMeta.__index(self, key)
  local make = makers[key]
  if not make then
    return Request[key]
  end
  local value = make(self)
  self[key] = value
  return value
end

--- Raises a failure that is the client's doing.
---@param self microtask.HttpRequest
---@param reason any
---@param status integer
local function blameClient(self, reason, status)
  noteFault(self, reason, status)
  error(reason, 0)
end

---@param self microtask.HttpRequest
---@return microtask.MultipartParser? parser if the body is multipart
local function newMultipartParser(self)
  local contentType = self.headers["content-type"] or ""
  if contentType:lower():find "^multipart/" then
    return require("microtask.http.multipart.parser").new(contentType)
  end
end

---@param self microtask.HttpRequest
---@param maxBytes number
---@return string
local function readText(self, maxBytes)
  local isOwn = rawget(self, "body") == nil and not microtask.isCancelled()
  local whole = isOwn and getBody(self):takeWhole(maxBytes)
  if whole then
    return whole
  elseif isOwn and getBody(self).statedLength > maxBytes then
    blameClient(self, errors.tooLarge("read " .. Body.name, maxBytes), 413)
  end
  local ok, result = pcall(bodies.readText, self.body, maxBytes)
  if ok then
    return result
  elseif type(result) == "table" and result.code == "EFBIG" then
    blameClient(self, result, 413)
  end
  error(result, 0)
end

---@param self microtask.HttpRequest
---@param maxBytes number
---@param null any
---@return any
local function readJson(self, maxBytes, null)
  local ok, value = bodies.decodeJson(readText(self, maxBytes), null, Body.name)
  if not ok then
    blameClient(self, value, 400)
  end
  return value
end

---@param self microtask.HttpRequest
---@param maxBytes number
---@return table<string, string> firstValues, table<string, string[]> allValues
local function readUrlEncoded(self, maxBytes)
  -- Clients label a form in many ways, so only a type that is clearly something else is refused.
  local format = (self.headers["content-type"] or ""):lower():match "^[^;]*[/+](%a+)%f[; \t\0]"
  if format == "json" or format == "xml" then
    local problem = ("this body's content-type is %s, which is no form"):format(format:upper())
    blameClient(self, microtask.newError("TypeError", problem), 415)
  end
  local mostNames = math.max(maxBytes, MAX_BYTES) / BYTES_FOR_A_NAME
  local firstValues, allValues = wire.parseForm(readText(self, maxBytes), mostNames)
  if not firstValues then
    local problem = ("more than %.0f names; the maxBytes option raises this limit"):format(
      mostNames
    )
    blameClient(self, errors.new("read " .. Body.name, "EFBIG", problem), 413)
  end
  return firstValues, allValues
end

---@param self microtask.HttpRequest
---@param maxBytes number
---@param parser microtask.MultipartParser
---@return table firstValues, table allValues
local function readMultipart(self, maxBytes, parser)
  if not parser.isForm then
    local problem = "this multipart body is not multipart/form-data; read it with parts"
    blameClient(self, microtask.newError("TypeError", problem), 415)
  end
  local gather = require "microtask.http.multipart.form"
  return gather(parser, readText(self, maxBytes), function(reason, status)
    blameClient(self, reason, status)
  end)
end

---@param self microtask.HttpRequest
---@param maxBytes number
---@return table firstValues, table allValues
local function readForm(self, maxBytes)
  local parser = newMultipartParser(self)
  local firstValues, allValues
  if parser then
    firstValues, allValues = readMultipart(self, maxBytes, parser)
  else
    firstValues, allValues = readUrlEncoded(self, maxBytes)
  end
  return firstValues, setmetatable(allValues, NOT_OPTIONS)
end

---@param options? {maxBytes: number?}
---@return microtask.Promise<string> bytes
---@nodiscard
function Request:text(options, ...)
  check.self("text", self, requestMeta)
  check.noOptions("text", 2, ...)
  return start(readText, self, check.maxBytes("text", 1, options, MAX_BYTES))
end

---@param options? {maxBytes: number?, null: any}
---@return microtask.Promise value
---@nodiscard
function Request:json(options, ...)
  check.self("json", self, requestMeta)
  check.noOptions("json", 2, ...)
  options = check.options("json", 1, options, JSON_OPTIONS)
  return start(readJson, self, options.maxBytes, options.null)
end

---@param options? {maxBytes: number?}
---@return microtask.Promise<{[string]: any}> fields as in `query`, and then as in `queryAll`
---@nodiscard
function Request:form(options, ...)
  check.self("form", self, requestMeta)
  check.noOptions("form", 2, ...)
  return start(readForm, self, check.maxBytes("form", 1, options, MAX_BYTES))
end

---@return microtask.Parts parts for `each`
function Request:parts(...)
  check.self("parts", self, requestMeta)
  check.noOptions("parts", 1, ...)
  local parser = newMultipartParser(self)
  if not parser then
    local problem = "parts reads a multipart body, and this one's content-type is not multipart"
    blameClient(self, microtask.newError("TypeError", problem), 415)
  end
  ---@cast parser -nil
  -- The body can be read once, so whoever comes later finds a closed stream.
  local source, site = self.body, self._carrier.service.site
  self.body = Body.new(false, 0):toStream(site)
  self.body:close()
  return require "microtask.http.multipart.parts"(parser, source, function(reason, status)
    noteFault(self, reason, status)
  end, site)
end

return requestMeta
