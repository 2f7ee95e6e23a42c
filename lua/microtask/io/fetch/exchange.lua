-- One HTTP request and its response, with no redirect followed. It is the transport of the body.

require "microtask.claim"()
local Upload = require "microtask.io.fetch.upload"
local client = require "microtask.io.fetch.client"
local driver = require("microtask.core").driver
local errors = require "microtask.io.errors"
local handles = require "microtask.io.backend.handles"
local microtask = require "microtask"
local poller = require "microtask.poller"
local streams = require "microtask.io.stream"

local uv = poller.uv

-- The codes for libcurl's failures, by their number in libcurl-errors(3). The rest are EPROTO.
local CODES = {
  [5] = "ENOTFOUND",
  [6] = "ENOTFOUND",
  [7] = "ECONNREFUSED",
  [18] = "ECONNRESET",
  [27] = "ENOMEM",
  [28] = "ETIMEDOUT",
  [52] = "ECONNRESET",
  [55] = "EPIPE",
  [56] = "ECONNRESET",
  [60] = "ECERT",
  [77] = "ECERT",
}
local COULD_NOT_CONNECT = 7

---@class microtask.Request: microtask.CurlRequest
---@field shown string its URL, fit for a message
---@field body any
---@field site string?

---@class microtask.Head
---@field status integer
---@field headers string[] each name, and then its value
---@field body microtask.Stream

---@class (private) microtask.HttpExchange: microtask.Exchange, microtask.Transport
---@field reader microtask.Reader
---@field upload microtask.Upload
---@field pumpScope microtask.CancelScope?
---@field body microtask.Stream? until the response has it
---@field isFull boolean the reader wants no more for now
---@field isPaused boolean libcurl has been told so
---@field isStarved boolean? libcurl is waiting for more of the request's body
---@field resolve function?
---@field reject function?
---@field leaveScope function?
local Exchange = { isReadable = true, isWritable = false }
local exchangeMeta = { __index = Exchange }

function Exchange:resume()
  local wasPaused = self.isPaused
  self.isFull, self.isPaused = false, false
  if wasPaused then
    client.resume(self)
  end
end

function Exchange:pause()
  self.isFull = true
end

function Exchange:close()
  if handles.isStateClosing then
    return
  end
  client.close(self)
  poller.endWait(self)
  if self.pumpScope then
    self.pumpScope:cancel(microtask.newError("AbortError", self.what .. ": the request has ended"))
  end
  return self.leaveScope and self.leaveScope()
end

--- Before the headers a failure is the fetch's, and after them it is the body's.
---@param self microtask.HttpExchange
---@param reason any
local function fail(self, reason)
  self.reader:finish(reason or errors.closed(self.what))
  self:close()
  if self.body then
    driver.queueCompletion(self.reject, reason)
  end
end

-- What libcurl tells of, from inside the poller.

---@param status integer
function Exchange:response(status)
  local head = { status = status, headers = self.transfer:headers(), body = self.body }
  self.body = nil
  poller.endWait(self)
  driver.queueCompletion(self.resolve, head)
  self.resolve, self.reject = nil, nil
end

---@param bytes string
---@return boolean isTaken
function Exchange:received(bytes)
  self.isPaused = self.isFull
  if not self.isPaused then
    self.reader:receive(bytes)
  end
  return not self.isPaused
end

---@param most integer
function Exchange:send(most)
  local bytes = self.upload:take(most)
  self.isStarved = not bytes
  return bytes
end

function Exchange:rewind()
  return self.upload:rewind()
end

---@param result integer
function Exchange:ended(result)
  if result == 0 and not self.body then
    self.reader:finish()
    return self:close()
  end
  local description, errno = self.transfer:explain(result)
  local code = result == 0 and "ECONNRESET" or CODES[result] or "EPROTO"
  if result == COULD_NOT_CONNECT and errno ~= 0 then
    code = uv.translate_sys_error(errno):match "^%u+"
  end
  fail(
    self,
    errors.new(self.what, code, result ~= 0 and description or "the headers were cut short")
  )
end

--- The pump has a scope of its own, since a server may answer before it has read the whole body.
---@param self microtask.HttpExchange
---@param body any
local function startPump(self, body)
  local scope, ended = microtask.CancelScope.new()
  self.pumpScope = scope
  scope:finish(scope:spawn(self.upload.pump, self.upload, body, function()
    local wasStarved = self.isStarved
    self.isStarved = false
    return wasStarved and client.resume(self)
  end))
  ended:catch(driver.essential(function(reason)
    return scope:isCancelled() or fail(self, reason)
  end))
end

--- As a signal does on the web, cancelling the scope ends the body too, however late.
---@param self microtask.HttpExchange
local function joinScope(self)
  microtask.cancellable(function(resolve)
    self.leaveScope = resolve
    return function(reason)
      fail(self, reason)
    end
  end)
end

---@param request microtask.Request
---@return microtask.Promise head a `microtask.Head`
return function(request)
  return microtask.cancellable(function(resolve, reject)
    local self = setmetatable({ resolve = resolve, reject = reject }, exchangeMeta)
    self.what, self.site = "fetch " .. request.shown, request.site
    self.isFull, self.isPaused, self.upload = false, false, Upload.new(request.body)
    self.body = streams.new(self, request.shown, request.site)
    self.reader = assert(self.body.reader)
    client.start(self, request)
    poller.beginWait(self)
    joinScope(self)
    if request.body and type(request.body) ~= "string" then
      startPump(self, request.body)
    end
  end)
end
