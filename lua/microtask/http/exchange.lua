-- A connection's current request and its response, in a scope of their own.
--
-- `begin` starts one async call, `serve`, which runs the handler and sends its response. If that
-- raises or is cancelled, `recover` follows once the scope has ended. This is the path of every
-- request, so only one that fails pays for hearing of that, and a connection has one Exchange for
-- all its requests.

local Acceptor = require "microtask.io.transport.acceptor"
local debug = require "debug"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local responses = require "microtask.http.responses"
local sending = require "microtask.http.sending"
local upgrade = require "microtask.http.websocket.upgrade"

local await, essential, labelScope = microtask.await, lowlevel.essential, lowlevel.labelScope
local sendString, spawnInScope = sending.sendString, lowlevel.spawnInScope
local type, UPGRADE = type, upgrade.HANDLER

---@class microtask.ServerExchange
---@field connection microtask.Connection
---@field request microtask.HttpRequest|false
---@field hasBegun boolean some of the response has been written
---@field isEnding boolean only a string is left to write, which a FIN does not stop
---@field needsReset boolean? the response ends with the connection, and is not yet whole
---@field package scope microtask.CancelScope|false
---@field package ended microtask.Promise|false the newest scope's
---@field package isSent boolean
---@field package hasFailed boolean `serve` has raised, or has been cancelled
local Exchange = {}
local exchangeMeta = { __index = Exchange }

local serve, recoverLater

---@param connection microtask.Connection
---@return microtask.ServerExchange
function Exchange.new(connection)
  return setmetatable({
    connection = connection,
    request = false,
    hasBegun = false,
    isEnding = false,
    scope = false,
    ended = false,
    isSent = false,
    hasFailed = false,
  }, exchangeMeta)
end

---@param request microtask.HttpRequest
---@param handler microtask.HttpHandler
function Exchange:begin(request, handler)
  self.request = request
  self.ended = spawnInScope(serve, self, handler, request)
end

---@param self microtask.ServerExchange
---@param handler microtask.HttpHandler
---@param request microtask.HttpRequest
function serve(self, handler, request)
  local _ <close> = self
  self.scope = labelScope(request)
  local response = handler(request)
  local kind = type(response)
  if kind == "userdata" or kind == "table" and response.andThen then
    response = await(response)
    kind = type(response)
  end
  if kind == "table" and response[UPGRADE] then
    upgrade.serve(self, response)
  elseif kind == "table" and response.body and type(response.body) ~= "string" then
    sending.sendSource(self, response)
  else
    sendString(self, response, kind)
  end
  self.isSent = true
end

--- The call of `serve` has ended, in whatever way.
---@param self microtask.ServerExchange
function exchangeMeta.__close(self)
  if self.hasFailed or not self.isSent then
    return recoverLater(self)
  end
  self.request, self.scope = false, false
  self.isSent, self.hasBegun, self.isEnding = false, false, false
  return self.connection:endExchange()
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
  local service = self.connection.service
  local handler = lowlevel.unwrapAsync(request._handler or service.handler)
  local info = type(handler) == "function" and debug.getinfo(handler, "S")
  local line = info and info.what == "Lua" and info.short_src .. ":" .. info.linedefined
  Acceptor.report(lowlevel.noteSite(failed, line or service.site), scope)
end

--- A request that has failed still gets an answer, unless some of one has been written.
---@param self microtask.ServerExchange
local function recover(self)
  local connection, ended = self.connection, self.ended --[[@as microtask.Promise]]
  local state, reason = ended:status()
  local faults = self.request._faults
  local status = faults and faults[reason]
  if state == "rejected" and not status then
    self:report(ended)
  end
  self.scope, self.hasFailed = false, false
  if connection.phase == "busy" and not self.hasBegun then
    -- If this answer fails too, there is no third.
    self.hasBegun = true
    return self:begin(self.request, function()
      return responses.forStatus(status or 500)
    end)
  elseif connection.phase ~= "closing" then
    connection:close(reason)
  end
  connection:endExchange()
end

--- Has `recover` called once the scope has ended, even if the server's realm has closed.
---@param self microtask.ServerExchange
function recoverLater(self)
  if self.hasFailed then
    return
  end
  self.hasFailed = true
  local connection = self.connection
  local onEnded = essential(lowlevel.protect(function()
    recover(self)
  end, function(raised)
    connection:fail(raised)
    connection:endExchange()
  end))
  -- The scope's promise is known only when `begin` has returned, as it has by the next job.
  local listen = essential(function()
    self.ended:andThen(onEnded, onEnded)
  end)
  connection.service.acceptor.callInContext(function()
    microtask.Promise.resolve():andThen(listen)
  end)
end

return Exchange
