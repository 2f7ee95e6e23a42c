-- A client's connection: its input, its requests one after another, and its end.
--
-- The next request is read only when the response before it has been written. So responses are in
-- order, and a client that pipelines without reading is held back by TCP itself.

require("microtask.lowlevel").hideFrames()
local Body = require "microtask.http.body"
local Exchange = require "microtask.http.exchange"
local Writer = require "microtask.io.stream.writer"
local errors = require "microtask.io.errors"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local requestMeta = require "microtask.http.request"
local responses = require "microtask.http.responses"
local wire = require "microtask.http.wire"

local readHead, setmetatable = wire.readHead, setmetatable

-- Input is paused once this much is waiting for its turn.
local MAX_WAITING_BYTES = 64 * 1024

---@alias microtask.ConnectionPhase
---| "new" no byte has come
---| "head" part of a head has
---| "busy" a request is being answered, or the rest of its body discarded
---| "idle" between requests
---| "upgraded" a WebSocket has the transport
---| "closing" we have said all, and wait for the client to end
---| "closed"

--- Fields that each request tests are false and not nil, which would send Lua on to the metatable.
---@class microtask.Connection: microtask.Accepted, microtask.Receiver
---@field service microtask.Service
---@field transport microtask.Connected
---@field parser microtask.Parser
---@field phase microtask.ConnectionPhase
---@field since integer the tick at which the wait for the client began
---@field exchange microtask.ServerExchange|false until its scope has ended
---@field body microtask.RequestBody|false until its last byte has arrived
---@field writer microtask.Writer|false made when a write has to wait
---@field watchedWrite table|false|nil
---@field watchedRequest microtask.HttpRequest|false|nil
---@field link microtask.Link
---@field isLast boolean no request will be read after this one
---@field package wake fun() has `advance` called in a completion, where it may run a handler
---@field package spare microtask.ServerExchange the one that every request uses
---@field package input string
---@field package offset integer how much of that has been taken
---@field package hasInputEnded boolean
---@field package refusal integer|false the status of a fault that was found in the body
local Connection = { what = "read a request" }
local connectionMeta = { __index = Connection }

local function ignore() end

---@param service microtask.Service
---@param transport microtask.Connected
---@return microtask.Connection
function Connection.new(service, transport)
  return setmetatable({
    service = service,
    transport = transport,
    parser = wire.newParser(service.limits.maxHeaderBytes, service.limits.maxBodyBytes),
    phase = "new",
    since = service.tick,
    exchange = false,
    spare = false,
    body = false,
    writer = false,
    isLast = false,
    wake = ignore,
    isFlowing = false,
    input = "",
    offset = 0,
    hasInputEnded = false,
    refusal = false,
  }, connectionMeta)
end

function Connection:start()
  self.wake, self.spare = lowlevel.newCompletion(self.advance, self), Exchange.new(self)
  self.service:add(self)
  self.transport:resume(self)
end

-- Input

--- Notes how much of the input has been taken.
---@param self microtask.Connection
---@param offset integer
local function consume(self, offset)
  local left = #self.input - offset
  if left == 0 then
    self.input, self.offset = "", 0
  else
    self.offset = offset
  end
  if not (self.isFlowing or self.hasInputEnded) and left < MAX_WAITING_BYTES then
    self.transport:resume(self)
  end
end

--- Hands the body what has arrived of it.
function Connection:feedBody()
  local body = self.body
  if not body or self.refusal or self.input == "" then
    return
  end
  local offset, bytes, isWhole = wire.readBody(self.parser, self.input, self.offset)
  if not offset then
    self.refusal = bytes
    return self.wake()
  end
  self.since, self.body = self.service.tick, not isWhole and body
  body:add(bytes, isWhole)
  consume(self, offset)
  return isWhole and not self.exchange and self.wake()
end

function Connection:receive(chunk)
  local input, body = self.input, self.body
  if self.phase == "closing" then
    return
  elseif #input > 0 then
    chunk, self.offset = input:sub(self.offset + 1) .. chunk, 0
  end
  self.input = chunk
  if body and body.isWanted then
    self:feedBody()
  elseif not self.exchange then
    self.wake()
  end
  if #chunk >= MAX_WAITING_BYTES and #self.input - self.offset >= MAX_WAITING_BYTES then
    self.transport:pause(self)
  end
end

function Connection:finish()
  self.hasInputEnded = true
  self.wake()
end

--- Gives the transport to a WebSocket.
---@param link microtask.Link
---@return string input that came after the request
function Connection:handOver(link)
  local rest = self.input:sub(self.offset + 1)
  self.transport:pause(self)
  self.phase, self.link, self.input, self.offset = "upgraded", link, "", 0
  return rest
end

-- Requests

--- A fault in what has arrived of the body is found before any handler runs.
---@param self microtask.Connection
local function readRequest(self)
  local offset, head, method, url, path, hasBody, expectsContinue =
    readHead(self.parser, self.input, self.offset)
  if not offset then
    return self:refuse(head)
  end
  consume(self, offset)
  local service, body = self.service, false ---@type microtask.Service, microtask.RequestBody|false
  if not method then
    if head and self.phase ~= "head" then
      self.phase, self.since = "head", service.tick
    end
    return
  end
  self.phase = "busy"
  if hasBody then
    body = Body.new(self, expectsContinue)
    self.body, self.since = body, service.tick
    self:feedBody()
    if self.refusal then
      return
    end
  end
  local request =
    { method = method, url = url, path = path, _head = head, _connection = self, _body = body }
  local exchange = self.spare
  self.exchange = exchange
  return exchange:begin(setmetatable(request, requestMeta), service.handler)
end

--- Requests that came before the end of the input are still answered, unless a handler waits.
---@private
function Connection:advance()
  local phase, exchange = self.phase, self.exchange
  if phase == "busy" and self.refusal then
    return self:refuse(self.refusal)
  elseif phase == "busy" and not (exchange or self.body) then
    phase, self.phase, self.since = "idle", "idle", self.service.tick
  end
  if phase ~= "busy" and #self.input > 0 then
    readRequest(self)
    return (self.hasInputEnded or self.isLast) and self.wake()
  elseif phase == "closed" or phase == "upgraded" then
    return
  elseif self.hasInputEnded and not (exchange and exchange.isEnding) then
    self:abandon()
  elseif self.isLast and not exchange and phase ~= "closing" then
    self:close()
  end
end

--- Called once the response has been sent, or given up, and the request's scope has ended.
function Connection:endExchange()
  self.exchange, self.writer = false, false
  if not (self.isLast or self.body) then
    self.phase, self.since = "idle", self.service.tick
    return (#self.input > 0 or self.hasInputEnded) and self.wake()
  elseif not self.isLast then
    self.body:discard()
  elseif self.phase == "closed" then
    self.service:remove(self)
  elseif self.phase == "busy" and (self.body or #self.input > 0) then
    self:closeInStages()
  elseif self.phase ~= "closing" then
    self:close()
  end
end

-- Output

--- Cancelling one of its writes closes the connection.
---@return microtask.Writer
function Connection:getWriter()
  self.writer = self.writer or Writer.new(self.transport, self.service.site, self.close)
  return self.writer --[[@as microtask.Writer]]
end

--- Writes in the server's own scope, where nobody waits for the outcome.
---@param bytes string
function Connection:writeAside(bytes)
  local callInContext, writer = self.service.acceptor.callInContext, self:getWriter()
  callInContext(function()
    writer:write(self, bytes):catch(ignore)
  end)
end

-- The end

--- Answers a request that breaks the protocol or a limit. Nothing after it can be trusted.
---@param status integer
function Connection:refuse(status)
  local exchange, body = self.exchange, self.body
  local reason = status == 413
      and errors.new(self.what, "EFBIG", "its body is larger than maxBodyBytes")
    or errors.new(self.what, "EPROTO", "its body is malformed")
  local isAnswered = exchange and exchange.hasBegun or not exchange and body and body.isDiscarded
  if exchange and (isAnswered or self.writer and self.writer.current) then
    return self:close(reason)
  elseif not isAnswered then
    local bytes = responses.formatRefusal(self.parser, status)
    if self.transport:tryWrite(bytes) < #bytes then
      return self:close(reason)
    end
  end
  self:closeInStages(reason)
end

---@private
---@param phase "closing"|"closed"
---@param reason any for a handler that is still at work
function Connection:dropRequest(phase, reason)
  local exchange, body = self.exchange, self.body
  self.phase, self.since, self.input, self.offset = phase, self.service.tick, "", 0
  self.body, self.isLast = false, true
  if exchange then
    exchange:cancel(reason)
  end
  return body and body:fail(reason)
end

--- Input that reaches a closed socket causes a reset, which may destroy the response before the
--- client has read it. So we end our side first, and discard input for a while.
---@private
---@param reason? any
function Connection:closeInStages(reason)
  if self.hasInputEnded or self.service.acceptor.stage ~= "open" then
    return self:close(reason)
  end
  self:dropRequest("closing", reason)
  if self.phase == "closing" then
    self.transport:shutdown(ignore)
    self.transport:resume(self)
  end
end

---@param reason? any
function Connection:close(reason)
  if self.phase == "closed" then
    return
  end
  local exchange, writer = self.exchange, self.writer
  self:dropRequest("closed", reason)
  if writer then
    writer:close()
  end
  if self.link then
    self.link:cut()
  elseif exchange and exchange.needsReset then
    self.transport:cut()
  else
    self.transport:close()
  end
  return not self.exchange and self.service:remove(self)
end

---@param why? string
function Connection:abandon(why)
  self:close(
    self.exchange and microtask.newError("AbortError", why or "the client has gone away") or nil
  )
end

--- Whether input has come that the next completion will look at.
---@return boolean
function Connection:hasUnread()
  return self.phase ~= "busy" and self.input ~= ""
end

--- A request that has arrived whole is still answered.
function Connection:stop(stage, reason)
  self.isLast = true
  if self.link and stage ~= "closed" then
    self.link:goAway()
  end
  if stage == "cancelled" or not (self.exchange or self:hasUnread()) then
    self:close(reason)
  end
end

return Connection
