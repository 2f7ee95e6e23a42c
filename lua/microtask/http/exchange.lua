-- One request and its response, in a scope of their own, whatever carries them.
--
-- `begin` starts one async call, `serve`, which runs the handler and sends its response. If that
-- raises or is cancelled, `recover` follows once the scope has ended. This is the path of every
-- request, so only one that fails pays for hearing of that, and an Exchange can be used again.

local debug = require "debug"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local requestMeta = require "microtask.http.request"
local responses = require "microtask.http.responses"
local sending = require "microtask.http.sending"

local await, essential, labelScope = microtask.await, lowlevel.essential, lowlevel.labelScope
local send, setmetatable, spawnLast = sending.send, setmetatable, lowlevel.spawnLast
local type = type

---@class microtask.ServerExchange
---@field carrier microtask.Carrier
---@field request microtask.HttpRequest|false
---@field package handler microtask.HttpHandler
---@field package scope microtask.CancelScope|false
---@field package ended microtask.Promise|false the newest scope's
---@field package isSent boolean
---@field package isTakenOver boolean? another protocol has its scope, and will abort the carrier
---@field package hasFailed boolean `serve` has raised, or has been cancelled
local Exchange = {}
local exchangeMeta = { __index = Exchange }

local recoverLater

---@param carrier microtask.Carrier
---@return microtask.ServerExchange
function Exchange.new(carrier)
  return setmetatable({
    carrier = carrier,
    handler = carrier.service.handler,
    request = false,
    scope = false,
    ended = false,
    isSent = false,
    hasFailed = false,
  }, exchangeMeta)
end

---@param self microtask.ServerExchange
---@param handler microtask.HttpHandler
---@param request microtask.HttpRequest
local function serve(self, handler, request)
  local _ <close> = self
  self.scope = labelScope(request)
  local response = handler(request)
  local kind = type(response)
  if kind ~= "string" and (kind == "userdata" or kind == "table" and response.andThen) then
    response = await(response)
    kind = type(response)
  end
  local rest = send(self, response, kind)
  if rest then
    self.isTakenOver = true
    return rest
  end
  self.isSent = true
end

---@param head any what the carrier needs for `readHeaders` and `readVersion`
---@param method string
---@param url string
---@param path string
---@param body microtask.RequestBody?
function Exchange:begin(head, method, url, path, body)
  local carrier = self.carrier
  local request = setmetatable(
    { method = method, url = url, path = path, _head = head, _carrier = carrier, _body = body },
    requestMeta
  )
  self.request = request
  self.ended = spawnLast(serve, self, self.handler, request)
end

--- The call of `serve` has ended, in whatever way.
---@param self microtask.ServerExchange
function exchangeMeta.__close(self)
  if self.hasFailed or not self.isSent then
    if not self.isTakenOver then
      recoverLater(self)
    end
    return
  end
  self.request, self.scope, self.isSent = false, false, false
  return self.carrier:release()
end

---@return boolean isUnderWay it has begun, and will release its carrier
function Exchange:isUnderWay()
  return self.scope ~= false
end

--- Calls back outside every scope, once the request's scope has ended.
---@param request microtask.HttpRequest
---@param callback fun()
function Exchange:afterRequest(request, callback)
  lowlevel.callOutside(function()
    -- The scope's promise is known only when `begin` has returned, as it has by the next job.
    microtask.Promise.resolve():andThen(function()
      local ended = self.request == request and self.ended or microtask.Promise.resolve()
      ended:andThen(callback, callback)
    end)
  end)
end

--- A closed realm drops a call that will not unwind, so this cannot count on `__close`.
---@param reason any
function Exchange:cancel(reason)
  if self.scope then
    recoverLater(self)
    self.scope:cancel(reason)
  end
end

--- A bad response has none of the user's frames, so it is shown with its handler's line.
---@param failed microtask.Promise
function Exchange:report(failed)
  local scope = self.scope --[[@as microtask.CancelScope]]
  local request = self.request --[[@as microtask.HttpRequest]]
  local service = self.carrier.service
  local handler = lowlevel.unwrapAsync(request._handler or self.handler)
  local info = type(handler) == "function" and debug.getinfo(handler, "S")
  local line = info and info.what == "Lua" and info.short_src .. ":" .. info.linedefined
  service.acceptor:report(lowlevel.noteSite(failed, line or service.site), scope)
end

--- A request that has failed still gets an answer, unless some of one has been written.
---@param self microtask.ServerExchange
local function recover(self)
  local carrier, ended = self.carrier, self.ended --[[@as microtask.Promise]]
  local request = self.request --[[@as microtask.HttpRequest]]
  local state, reason = ended:status()
  local status = request._faults and request._faults[reason]
  if state == "rejected" and not status then
    self:report(ended)
  end
  if state == "rejected" and carrier.outcome then
    carrier.outcome:noteFailure(reason)
  end
  self.scope, self.hasFailed, self.isSent = false, false, false
  if carrier:mayAnswer() and not request._hasFailed then
    -- If this answer fails too, there is no third.
    request._hasFailed = true
    self.ended = lowlevel.spawnInScope(serve, self, function()
      return responses.forStatus(status or 500)
    end, request)
    return
  end
  carrier:abort(reason)
  carrier:release()
end

--- Has `recover` called once the scope has ended, even if the server's realm has closed.
---@param self microtask.ServerExchange
function recoverLater(self)
  if self.hasFailed then
    return
  end
  self.hasFailed = true
  local carrier = self.carrier
  local onEnded = essential(lowlevel.protect(function()
    recover(self)
  end, function(raised)
    carrier:fail(raised)
    carrier:release()
  end))
  -- The scope's promise is known only when `begin` has returned, as it has by the next job.
  local listen = essential(function()
    self.ended:andThen(onEnded, onEnded)
  end)
  carrier.service.acceptor.callInContext(function()
    microtask.Promise.resolve():andThen(listen)
  end)
end

return Exchange
