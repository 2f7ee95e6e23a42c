-- One HTTP request and its response, with no redirect followed.

local Body = require "microtask.io.fetch.body"
local Race = require "microtask.io.fetch.race"
local Upload = require "microtask.io.fetch.upload"
local client = require "microtask.io.fetch.client"
local errors = require "microtask.io.errors"
local explainFailure = require "microtask.io.fetch.failure"
local framing = require "microtask.io.fetch.framing"
local headers = require "microtask.io.message.headers"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local security = require "microtask.io.fetch.security"
local streams = require "microtask.io.stream"

-- CURLE_COULDNT_CONNECT and CURLE_OPERATION_TIMEDOUT.
local UNANSWERED = { [7] = true, [28] = true }
local ENDS_WITH_SCOPE = { endsWith = "scope" }

---@class microtask.Request: microtask.CurlRequest
---@field method string
---@field shown string its URL, fit for a message
---@field body any
---@field security microtask.Security?
---@field site string?

---@class microtask.Head
---@field status integer
---@field headers table<string, string> by lower-case name
---@field repeats table<string, string[]> all the values of each header that has several
---@field body microtask.Stream

---@class (private) microtask.HttpExchange: microtask.BodySource
---@field request microtask.Request
---@field attempt microtask.Attempt the first, or else the one that has won the race
---@field race microtask.Race|false|nil false once it is over
---@field body microtask.Body
---@field stream microtask.Stream? over the body, until the response has it
---@field upload microtask.Upload
---@field pumpScope microtask.CancelScope?
---@field isStarved boolean? libcurl is waiting for more of the request's body
---@field resolve function?
---@field reject function?
local Exchange = { close = lowlevel.close }
local exchangeMeta = { __index = Exchange }

function Exchange:resume()
  client.resume(self.attempt)
end

---@param self microtask.HttpExchange
---@param winner microtask.Attempt
local function endRace(self, winner)
  if self.race then
    self.race:finish(winner)
  end
  self.attempt, self.race = winner, false
end

--- Before the headers a failure is the fetch's, and after them it is the body's.
---@param reason any
function Exchange:fail(reason)
  reason = errors.fromRaised(self.what, reason)
  self.body:finish(reason or errors.closed(self.what))
  self:close()
  if self.reject then
    self.reject(reason)
  end
end

--- As a signal does on the web, cancelling the scope ends the body too, however late.
---@param self microtask.HttpExchange
---@param reason any
local function close(self, reason)
  if reason ~= nil then
    self.body:finish(reason or errors.closed(self.what))
  end
  endRace(self, self.attempt)
  client.close(self.attempt)
  if self.pumpScope then
    self.pumpScope:cancel(microtask.newError("AbortError", self.what .. ": the request has ended"))
  end
end

-- What libcurl tells of, from inside its callbacks. If one of these raises, the exchange fails.

---@param address string
---@param attempt microtask.Attempt
---@return boolean mayGoOn
function Exchange:connecting(_, address, attempt)
  if self.race == nil then
    self.race = Race.new(attempt, self.request)
  end
  return not self.race or self.race:claim(attempt, address)
end

---@param attempt microtask.Attempt
---@return boolean mayGoOn
function Exchange:connected(_, _, attempt)
  endRace(self, attempt)
  return true
end

---@param foreign lightuserdata
---@param attempt microtask.Attempt
---@return boolean mayGoOn
function Exchange:secure(_, foreign, attempt)
  endRace(self, attempt)
  security.impose(self.request.security, foreign)
  return true
end

---@param status integer
---@param block string
---@return boolean mayGoOn
function Exchange:response(status, block)
  -- A line that begins with a space goes on from the one before. A plain search is far the quicker.
  if block:find("\n ", 1, true) or block:find("\n\t", 1, true) then
    block = block:gsub("\r?\n[ \t]+", " ")
  end
  local head = { status = status, body = self.stream }
  head.headers, head.repeats = headers.parse(block)
  local decoding, problem = framing.read(head, self.request.method)
  self.body.decoding = decoding
  if problem then
    error(errors.new(self.what, "EPROTO", problem))
  end
  -- After such a status libcurl sends no more, but it ends no transfer whose sending is paused.
  if status >= 300 and self.isStarved then
    lowlevel.queueCompletion(self.resume, self)
  end
  self.resolve(head)
  -- The client keeps us, so none of these may keep a dropped response from being collected.
  self.stream, self.resolve, self.reject = nil, nil, nil
  return true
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
---@param attempt microtask.Attempt
function Exchange:ended(result, _, attempt)
  if self.race and UNANSWERED[result] and self.race:eliminate(attempt) then
    return
  elseif result == 0 and not self.stream then
    self.body:endInput()
    return self:close()
  elseif result == 0 then
    return self:fail(errors.new(self.what, "ECONNRESET", "the headers were cut short"))
  end
  self:fail(explainFailure(self.what, attempt.transfer, result))
end

--- The pump has a scope of its own, since a server may answer before it has read the whole body.
---@param self microtask.HttpExchange
---@param body any
local function startPump(self, body)
  local scope, ended = microtask.CancelScope.new()
  self.pumpScope = scope
  scope:finish(scope:spawn(self.upload.pump, self.upload, body, function()
    if self.isStarved then
      self.isStarved = false
      self:resume()
    end
  end))
  ended:catch(lowlevel.essential(function(reason)
    if not scope:isCancelled() then
      self:fail(reason)
    end
  end))
end

local DISCARDS_HEAD = {
  discard = function(head)
    head.body:close()
  end,
}

---@param request microtask.Request
---@return microtask.Promise head a `microtask.Head`
return function(request)
  local self = setmetatable({ what = "fetch " .. request.shown, request = request }, exchangeMeta)
  local what = ("fetch %s %s"):format(request.method, request.shown)
  return lowlevel.operation(what, function(resolve, reject)
    self.resolve, self.reject = resolve, reject
    self.upload = Upload.new(self.what, request.body, request.bodySize)
    self.body = Body.new(request.shown, self)
    self.stream = streams.new(self.body, request.site)
    self.body.reader = assert(self.stream.reader)
    self.attempt = client.start(self, request)
    lowlevel.own(self, close, ENDS_WITH_SCOPE)
    if request.body and type(request.body) ~= "string" then
      startPump(self, request.body)
    end
  end, DISCARDS_HEAD)
end
