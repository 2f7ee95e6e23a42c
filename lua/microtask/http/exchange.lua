-- A connection's current request and its response, in a scope of their own.
--
-- This is the path of every request, so one async call runs the handler and sends its response, and
-- a connection has one Exchange for all its requests. Only a request that fails or is cancelled
-- pays for hearing that its scope has ended.

local Acceptor = require "microtask.io.net.acceptor"
local debug = require "debug"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local responses = require "microtask.http.responses"
local sending = require "microtask.http.sending"
local upgrade = require "microtask.http.websocket.upgrade"

local await, labelScope = microtask.await, lowlevel.labelScope
local sendString, spawnInScope = sending.sendString, lowlevel.spawnInScope
local type, UPGRADE = type, upgrade.HANDLER

---@class microtask.ServerExchange
---@field connection microtask.Connection
---@field request microtask.HttpRequest|false
---@field hasBegun boolean some of the response has been written
---@field isEnding boolean only a string is left to write, which a FIN does not stop
---@field needsReset boolean? the response ends with the connection, and is not yet whole
---@field package scope microtask.CancelScope|false
---@field package ended microtask.Promise|false the scope's, from when its call has first suspended
---@field package isSent boolean
---@field package hasEndedEarly boolean it has failed before it first suspended
local Exchange = {}
local exchangeMeta = { __index = Exchange }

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
    hasEndedEarly = false,
  }, exchangeMeta)
end

---@param reason any
function Exchange:cancel(reason)
  return self.scope and self.scope:cancel(reason)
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

---@param self microtask.ServerExchange
---@param handler microtask.HttpHandler
---@param request microtask.HttpRequest
local function serve(self, handler, request)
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

--- Answers for a handler or a response that has failed, if it is not too late for that.
---@param self microtask.ServerExchange
local function recover(self)
  local connection, ended = self.connection, self.ended --[[@as microtask.Promise]]
  local state, reason = ended:status()
  local faults = self.request._faults
  local status = faults and faults[reason]
  if state == "rejected" and not status then
    self:report(ended)
  end
  self.scope, self.ended = false, false
  if connection.phase == "busy" and not self.hasBegun then
    return self:begin(self.request, function()
      return responses.forStatus(status or 500)
    end)
  elseif connection.phase ~= "closing" then
    connection:close(reason)
  end
  connection:endExchange()
end

---@param self microtask.ServerExchange
local function recoverOnceEnded(self)
  local onEnded = lowlevel.essential(function()
    self.connection.service.acceptor.callInContext(recover, self)
  end)
  self.ended:andThen(onEnded, onEnded)
end

--- The call of `serve` has ended, in whatever way.
---@param self microtask.ServerExchange
function exchangeMeta.__close(self)
  local connection = self.connection
  if self.isSent and connection.phase == "busy" then
    self.request, self.scope, self.ended = false, false, false
    self.isSent, self.hasBegun, self.isEnding = false, false, false
    return connection:endExchange()
  elseif self.ended then
    return recoverOnceEnded(self)
  end
  self.hasEndedEarly = true
end

---@param request microtask.HttpRequest
---@param handler microtask.HttpHandler
function Exchange:begin(request, handler)
  self.request = request
  local ended = spawnInScope(serve, self, handler, request)
  if not self.request then
    return
  end
  self.ended = ended
  if self.hasEndedEarly then
    self.hasEndedEarly = false
    recoverOnceEnded(self)
  end
end

return Exchange
