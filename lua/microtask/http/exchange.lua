-- A connection's current request and its response, in a scope of their own.
--
-- This is the path of every request, so one async call runs the handler and sends its response, and
-- a connection has one Exchange for all its requests. A request begins, is served, and is concluded
-- once its scope has ended.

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
local getStatus = microtask.Promise.resolve().status

---@class microtask.ServerExchange
---@field connection microtask.Connection
---@field request microtask.HttpRequest|false
---@field hasBegun boolean some of the response has been written
---@field isEnding boolean only a string is left to write, which a FIN does not stop
---@field needsReset boolean? the response ends with the connection, and is not yet whole
---@field package scope microtask.CancelScope|false
---@field package ended microtask.Promise|false the scope's
---@field package onEnded function? from the first request that has had to wait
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
end

---@param self microtask.ServerExchange
local function finish(self)
  self.request, self.scope, self.ended = false, false, false
  self.hasBegun, self.isEnding = false, false
  return self.connection:endExchange()
end

--- A request that has failed still gets an answer, unless some of one has been written.
---@param self microtask.ServerExchange
local function conclude(self)
  local connection, request, ended = self.connection, self.request, self.ended
  local state, reason = ended:status()
  if state == "fulfilled" and connection.phase == "busy" then
    return finish(self)
  end
  local status = request._faults and request._faults[reason]
  if state == "rejected" and not status then
    self:report(ended)
  end
  self.scope = false
  if connection.phase == "busy" and not self.hasBegun then
    -- If this answer fails too, there is no third.
    self.hasBegun = true
    return self:begin(request, function()
      return responses.forStatus(status or 500)
    end)
  elseif connection.phase ~= "closing" then
    connection:close(reason)
  end
  return finish(self)
end

--- The connection must end even if the server's realm has closed, or `conclude` has raised.
---@param self microtask.ServerExchange
---@return function
local function newOnEnded(self)
  return lowlevel.essential(function()
    local ok, raised = pcall(conclude, self)
    if not ok then
      self.connection:fail(raised)
      finish(self)
    end
  end)
end

---@param request microtask.HttpRequest
---@param handler microtask.HttpHandler
function Exchange:begin(request, handler)
  self.request = request
  local ended = spawnInScope(serve, self, handler, request)
  if getStatus(ended) == "fulfilled" and self.connection.phase == "busy" then
    return finish(self)
  end
  self.ended, self.onEnded = ended, self.onEnded or newOnEnded(self)
  ended:andThen(self.onEnded, self.onEnded)
end

return Exchange
