-- One HTTP request and its response, with no redirect followed.

require("microtask.lowlevel").hideFrames()
local Body = require "microtask.io.fetch.body"
local Decoding = require "microtask.io.fetch.decoding"
local Upload = require "microtask.io.fetch.upload"
local client = require "microtask.io.fetch.client"
local errors = require "microtask.io.errors"
local failures = require "microtask.io.backend.failures"
local handles = require "microtask.io.backend.handles"
local headers = require "microtask.io.fetch.headers"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local streams = require "microtask.io.stream"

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
  [58] = "ECERT",
  [60] = "ECERT",
  [77] = "ECERT",
}

---@class microtask.Request: microtask.CurlRequest
---@field shown string its URL, fit for a message
---@field body any
---@field site string?

---@class microtask.Head
---@field status integer
---@field values table<string, string[]> of each header, by lower-case name
---@field body microtask.Stream

---@class (private) microtask.HttpExchange: microtask.Exchange, microtask.BodySource
---@field body microtask.Body
---@field stream microtask.Stream? over the body, until the response has it
---@field isDecodedByCurl boolean
---@field upload microtask.Upload
---@field pumpScope microtask.CancelScope?
---@field isStarved boolean? libcurl is waiting for more of the request's body
---@field resolve function?
---@field reject function?
---@field leaveScope function?
local Exchange = { resume = client.resume }
local exchangeMeta = { __index = Exchange }

function Exchange:close()
  if handles.isStateClosing then
    return
  end
  client.close(self)
  lowlevel.endWait(self)
  if self.pumpScope then
    self.pumpScope:cancel(microtask.newError("AbortError", self.what .. ": the request has ended"))
  end
  return self.leaveScope and self.leaveScope()
end

--- Before the headers a failure is the fetch's, and after them it is the body's.
---@param self microtask.HttpExchange
---@param reason any
local function fail(self, reason)
  self.body:finish(reason or errors.closed(self.what))
  self:close()
  if self.stream then
    lowlevel.queueCompletion(self.reject, reason)
  end
end

-- What libcurl tells of, from inside the poller.

---@param status integer
---@param block string
function Exchange:response(status, block)
  local head = { status = status, values = headers.fromBlock(block), body = self.stream }
  local encodings = not self.isDecodedByCurl and head.values["content-encoding"]
  local decoding, problem = Decoding.new(encodings and table.concat(encodings, ",") or nil)
  self.body.decoding = decoding
  if problem then
    return fail(self, errors.new(self.what, "EPROTO", problem))
  end
  -- After such a status libcurl sends no more, but it ends no transfer whose sending is paused.
  if status >= 300 and self.isStarved then
    lowlevel.queueCompletion(client.resume, self)
  end
  lowlevel.endWait(self)
  lowlevel.queueCompletion(self.resolve, head)
  -- The client keeps us, so none of these may keep a dropped response from being collected.
  self.stream, self.resolve, self.reject, self.promise = nil, nil, nil, nil
end

---@param bytes string
---@return boolean isTaken
function Exchange:received(_, bytes)
  return self.body.reader.hasEnded or self.body:offer(bytes)
end

---@param most integer
function Exchange:send(most)
  local bytes = self.upload:take(most)
  self.isStarved = not bytes
  return bytes
end

---@param result integer
function Exchange:ended(result)
  if result == 0 and not self.stream then
    self.body:endInput()
    return self:close()
  elseif result == 0 then
    return fail(self, errors.new(self.what, "ECONNRESET", "the headers were cut short"))
  end
  local description, errno = self.transfer:explain(result)
  -- libcurl quotes a proxy's URL that it refuses, with its password.
  description = description and description:gsub("[^%s'/]*@", "")
  local reason = errno ~= 0 and failures.fromErrno(self.what, errno, description)
  fail(self, reason or errors.new(self.what, CODES[result] or "EPROTO", description))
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
  ended:catch(lowlevel.essential(function(reason)
    return scope:isCancelled() or fail(self, reason)
  end))
end

---@param request microtask.Request
---@return microtask.Promise head a `microtask.Head`
return function(request)
  local self = setmetatable({ what = "fetch " .. request.shown, site = request.site }, exchangeMeta)
  self.promise = microtask.cancellable(function(resolve, reject)
    self.resolve, self.reject, self.isDecodedByCurl = resolve, reject, request.encodings ~= nil
    self.upload = Upload.new(self.what, request.body, request.bodySize)
    self.body = Body.new(request.shown, self)
    self.stream = streams.new(self.body, request.site)
    self.body.reader = assert(self.stream.reader)
    client.start(self, request)
    lowlevel.beginWait(self)
    -- As a signal does on the web, cancelling the scope ends the body too, however late.
    self.leaveScope = lowlevel.joinScope(function(reason)
      fail(self, reason)
    end)
    if request.body and type(request.body) ~= "string" then
      startPump(self, request.body)
    end
  end)
  return self.promise --[[@as microtask.Promise]]
end
