-- One request and its response, in a scope of their own.

require("microtask.lowlevel").hideFrames()
local Acceptor = require "microtask.io.net.acceptor"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local newRequest = require "microtask.http.request"
local responses = require "microtask.http.responses"
local sending = require "microtask.http.sending"
local upgrade = require "microtask.http.websocket.upgrade"

local await, newScope, format = microtask.await, microtask.CancelScope.new, responses.format

---@class microtask.Exchange
---@field connection microtask.Connection
---@field request microtask.Request
---@field head string
---@field body microtask.RequestBody|false
---@field since integer the tick at which it began
---@field faults table<any, integer>? the statuses of failures that are the client's doing
---@field hasBegun boolean? some of the response has been written
---@field isEnding boolean? only a string is left to write, which a FIN does not stop
---@field needsReset boolean? the response ends with the connection, and is not yet whole
---@field private scope microtask.CancelScope|false until the response has been sent
local Exchange = {}
local exchangeMeta = { __index = Exchange }

--- Raises for a response that cannot be sent. A client that still waits for "100 Continue" may or
--- may not send its body, so no request can follow.
---@param response any
---@return string bytes, microtask.LaterBody? later
function Exchange:format(response)
  local connection, body = self.connection, self.body
  local mustClose = connection.isLast or body and body.owesContinue
  local bytes, closes, later = format(connection.parser, response, mustClose)
  connection.isLast = closes
  return bytes, later
end

---@param reason any
function Exchange:cancel(reason)
  return self.scope and self.scope:cancel(reason)
end

--- A failure that has none of the user's frames is shown with the line that made the server.
---@param failed microtask.Promise
function Exchange:report(failed)
  local scope = self.scope --[[@as microtask.CancelScope]]
  Acceptor.report(lowlevel.noteSite(failed, self.connection.service.site), scope)
end

---@private
---@param response any
function Exchange:send(response)
  if upgrade.is(response) then
    return upgrade.serve(self, response)
  end
  sending.respond(self, response)
end

--- Answers for a handler or a response that has failed, if it is not too late for that.
---@private
---@param failed microtask.Promise
function Exchange:recover(failed)
  local state, reason = failed:status()
  local status = self.faults and self.faults[reason]
  if state == "rejected" and not status then
    self:report(failed)
  end
  if self.hasBegun then
    return self.connection:close(reason)
  end
  sending.respond(self, responses.forStatus(status or 500))
end

--- Most responses are short, and the system takes them whole, so they need no async call.
---@private
---@param response any
---@return microtask.Promise? sending nil if the response has been sent
function Exchange:sendQuickly(response)
  local connection = self.connection
  if connection.writer or connection.phase ~= "busy" or not sending.isPlain(response) then
    return self.scope:spawn(self.send, self, response)
  end
  local ok, bytes, later = pcall(self.format, self, response)
  if not ok then
    return self.scope:spawn(sending.refuse, self, bytes)
  elseif later then
    return self.scope:spawn(sending.send, self, bytes, later)
  end
  self.hasBegun = true
  local offset, failure = connection.transport:tryWrite(bytes)
  if offset < #bytes then
    return self.scope:spawn(sending.sendRest, self, bytes, offset, failure)
  end
end

---@private
---@param work microtask.Promise the handler's, or that of sending its response
---@param isHandler boolean
function Exchange:finishAfter(work, isHandler)
  pcall(await, work)
  local state, response = work:status()
  if state ~= "fulfilled" then
    return self:recover(work)
  end
  local sent = isHandler and self:sendQuickly(response)
  return sent and self:finishAfter(sent, false)
end

---@private
---@param ended microtask.Promise
function Exchange:onEnded(ended)
  if ended:status() == "rejected" then
    self:report(ended)
    self.connection:close()
  end
  self.scope = false
  self.connection:endExchange()
end

---@param connection microtask.Connection
---@param head string
---@param method string
---@param url string
---@param path string
---@param body microtask.RequestBody|false
function Exchange.begin(connection, head, method, url, path, body)
  local scope, ended = newScope()
  local service = connection.service
  local self = setmetatable({
    connection = connection,
    request = false,
    head = head,
    body = body,
    since = service.tick,
    scope = scope,
    hasBegun = false,
  }, exchangeMeta)
  self.request, connection.exchange = newRequest(self, method, url, path), self
  local result = scope:spawn(service.handler, self.request)
  local state, response = result:status()
  local work = result ---@type microtask.Promise?
  if state == "fulfilled" then
    work = self:sendQuickly(response)
  end
  if not work then
    scope:finish(result)
    self.scope = false
    return connection:endExchange()
  end
  scope:finish(scope:spawn(self.finishAfter, self, work, work == result))
  local onEnded = lowlevel.essential(function()
    self:onEnded(ended)
  end)
  ended:andThen(onEnded, onEnded)
end

return Exchange
