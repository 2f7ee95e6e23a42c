-- What became of one request, for `onResponse`. Only a server with that option loads this file.
--
-- A carrier makes an Outcome when a head has arrived, notes on it what the system has taken of the
-- response, and calls `report` once the request is over.

local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"

local realClock = lowlevel.realClock

---@class microtask.ResponseInfo
---@field method string?
---@field url string?
---@field status integer? nil if none was sent
---@field bytes integer of the body
---@field durationMs number
---@field remoteAddress microtask.Address
---@field request microtask.HttpRequest? nil unless it reached the handler
---@field reason any why it failed, or was cut short

---@class microtask.RequestOutcome
---@field status integer? once it has been sent
---@field bytes integer of the body that have been
---@field isWhole boolean? all of the response has been
---@field package request microtask.HttpRequest?
---@field package service microtask.Service
---@field private peer microtask.Address
---@field private method string?
---@field private url string?
---@field private startMs number
---@field private reason any
---@field private lateReason any of a loss that came after the whole response
local Outcome = {}
local outcomeMeta = { __index = Outcome }

--- A refused request may have any bytes in these two, and those must not reach a log.
---@param text string?
---@return string?
local function ifPrintable(text)
  return text and text:match "^[!-~]+$"
end

---@param service microtask.Service
---@param transport microtask.Connected
---@param method string?
---@param url string?
---@return microtask.RequestOutcome
function Outcome.new(service, transport, method, url)
  return setmetatable({
    service = service,
    peer = transport.peer,
    method = ifPrintable(method),
    url = ifPrintable(url),
    bytes = 0,
    startMs = realClock:now(),
  }, outcomeMeta)
end

--- Gives a handler that also shows each request to its outcome.
---@param handler microtask.HttpHandler
---@return microtask.HttpHandler
function Outcome.watch(handler)
  return function(request)
    request._carrier.outcome.request, request._handler = request, handler
    return handler(request)
  end
end

--- The first failure is the cause, and the others follow from it.
---@param reason any
function Outcome:noteFailure(reason)
  if self.reason == nil and not rawequal(reason, self.lateReason) then
    self.reason = reason
  end
end

--- The request is being cancelled. A client may leave as soon as it has the whole response, even
--- before its source has been closed, and nothing has then gone wrong.
---@param reason any
function Outcome:noteLoss(reason)
  if self.isWhole then
    self.lateReason = reason
  else
    self:noteFailure(reason)
  end
end

--- The carrier is in the middle of a change, so the listener runs only in the next job.
---@param listener fun(info: microtask.ResponseInfo)
---@param info microtask.ResponseInfo
local function tell(listener, info)
  microtask.await(nil)
  microtask.await(listener(info))
end

---@param self microtask.RequestOutcome
local function startTelling(self)
  local service, acceptor = self.service, self.service.acceptor
  local told = microtask.shield(tell, service.onResponse, self:describe())
  local onEnded = lowlevel.essential(function()
    acceptor:endChore()
    -- A realm that closes cancels even a shield, and that is no failure of the listener's.
    local state, reason = told:status()
    local isCancelled, cancellation = microtask.isCancelled()
    if state == "rejected" and not (isCancelled and rawequal(reason, cancellation)) then
      microtask.reportSuppressed(lowlevel.noteSite(told, service.site))
    end
  end)
  told:andThen(onEnded, onEnded)
  acceptor:beginChore()
end

---@package
---@return microtask.ResponseInfo
function Outcome:describe()
  local peer, reason = self.peer, self.reason
  if reason == nil and not self.isWhole then
    reason = microtask.newError("AbortError", "the request has ended before its whole response")
  end
  return {
    method = self.method,
    url = self.url,
    status = self.status,
    bytes = self.bytes,
    durationMs = realClock:now() - self.startMs,
    remoteAddress = { host = peer.host, port = peer.port, path = peer.path },
    request = self.request,
    reason = reason,
  }
end

--- It must come before the server stops counting the connection, so that a shutdown waits for it.
--- It never raises: a lack of memory loses the report, and must not keep the request from ending.
function Outcome:report()
  pcall(self.service.acceptor.callInContext, startTelling, self)
end

return Outcome
