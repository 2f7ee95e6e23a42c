-- A client's connection: its input, its requests one after another, and the ways that it ends.
--
-- The next request is read only when the response before it has been written. So responses are in
-- order, and a client that pipelines without reading is held back by TCP itself.

local Body = require "microtask.http.body"
local Exchange = require "microtask.http.exchange"
local Writer = require "microtask.io.transport.writer"
local errors = require "microtask.io.errors"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local requestMeta = require "microtask.http.request"
local responses = require "microtask.http.responses"
local wire = require "microtask.http.wire"

local pcall, readHead, setmetatable = pcall, wire.readHead, setmetatable

-- Input is paused once this much is waiting for its turn.
local MAX_WAITING_BYTES = 64 * 1024
-- How long after a connection or a head has begun a shutdown still waits for the request.
local ARRIVING_MS = 250

---@alias microtask.ConnectionPhase
---| "new" no byte has come
---| "head" part of a head has
---| "busy" a request is being answered, or the rest of its body discarded
---| "idle" between requests
---| "upgraded" a WebSocket has the transport
---| "closing" we have said all, and wait for the client to end
---| "closed"

--- Fields that each request tests are false and not nil, which would send Lua on to the metatable.
--- But a connection begins with only 16, since one more would double the size of its table.
---@class microtask.Connection: microtask.Accepted, microtask.Receiver
---@field service microtask.Service
---@field transport microtask.Connected
---@field parser microtask.Parser
---@field phase microtask.ConnectionPhase
---@field since integer the tick at which the wait for the client began
---@field lastAnswer integer the server's count of answers as of its latest
---@field exchange microtask.ServerExchange|false until its scope has ended
---@field body microtask.RequestBody|false until its last byte has arrived
---@field writer microtask.Writer|false made when a write has to wait
---@field link microtask.Link
---@field isLast boolean no request will be read after this one
---@field owedBytes number? once the server is stopping, how much more input may be answered
---@field package wake fun() has `advance` called in a completion, where it may run a handler
---@field package spare microtask.ServerExchange the one that every request uses
---@field package input string
---@field package offset integer how much of that has been taken
---@field package hasInputEnded boolean
---@field package refusal integer? the status of a fault that was found in the body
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
    lastAnswer = 0,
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
  }, connectionMeta)
end

function Connection:start()
  self.wake, self.spare = lowlevel.newCompletion(self.advance, self), Exchange.new(self)
  self.service:startTicking()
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
  if isWhole and not self.exchange then
    self.wake()
  end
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

--- If `receive` has raised, it is not known how much of the input was taken, so none is used.
function Connection:finish(failure)
  self.hasInputEnded = true
  if failure and (type(failure) ~= "table" or failure.code == "ENOMEM") then
    self.input, self.offset = "", 0
    lowlevel.queueCompletion(self.fail, self, failure)
  end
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

--- A server that is stopping answers the requests that have arrived behind the current one. The
--- count only ever falls, so a client that goes on pipelining cannot keep it from ending.
---@param self microtask.Connection
---@param headBytes integer of the request that has just been read
local function decideIfLast(self, headBytes)
  self.owedBytes = math.min(self.owedBytes - headBytes, #self.input - self.offset)
  self.isLast = self.isLast or self.owedBytes <= 0 or self.body ~= false
end

--- A fault in what has arrived of the body is found before any handler runs.
---@param self microtask.Connection
local function readRequest(self)
  local input = self.input
  local offset, head, method, url, path, statedLength, expectsContinue =
    readHead(self.parser, input, self.offset)
  if not offset then
    return self:refuse(head)
  end
  if offset == #input and self.isFlowing then
    -- Most requests are the whole input, and are spared a call.
    self.input, self.offset = "", 0
  else
    consume(self, offset)
  end
  local service, body = self.service, nil ---@type microtask.Service, microtask.RequestBody?
  if not method then
    if head and self.phase ~= "head" then
      self.phase, self.since = "head", service.tick
    end
    return
  end
  self.phase = "busy"
  if statedLength then
    body = Body.new(self, statedLength, expectsContinue)
    self.body, self.since = body, service.tick
    self:feedBody()
    if self.refusal then
      return
    end
  end
  if self.owedBytes then
    decideIfLast(self, #head)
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
    local ok, raised = pcall(readRequest, self)
    if not ok then
      self:fail(raised)
    elseif self.hasInputEnded then
      self.wake()
    end
  elseif phase == "closed" or phase == "upgraded" then
    return
  elseif self.hasInputEnded and not (exchange and exchange.isEnding) then
    self:abandon()
  end
end

--- Called once the response has been sent, or given up, and the request's scope has ended.
function Connection:endExchange()
  local service = self.service
  local count = service.answerCount + 1
  self.exchange, self.writer, self.lastAnswer, service.answerCount = false, false, count, count
  if not (self.isLast or self.body) then
    self.phase, self.since = "idle", service.tick
    if #self.input > 0 or self.hasInputEnded then
      self.wake()
    end
  elseif not self.isLast then
    self.body:discard()
    self.wake()
  elseif self.phase == "closed" then
    service.acceptor:remove(self)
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
  self.writer = self.writer or Writer.new(self.transport, self.close)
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

---@param self microtask.Connection
---@param phase "closing"|"closed"
---@param reason any for a handler that is still at work
local function dropRequest(self, phase, reason)
  local exchange, body = self.exchange, self.body
  self.phase, self.since = phase, self.service.tick
  self.input, self.offset, self.body, self.isLast = "", 0, false, true
  if exchange then
    exchange:cancel(reason)
  end
  if body then
    body:fail(reason)
  end
end

--- The server goes on counting the connection until its request's scope has ended.
---@param reason? any
function Connection:close(reason)
  if self.phase == "closed" then
    return
  end
  local exchange, writer = self.exchange, self.writer
  dropRequest(self, "closed", reason)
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
  if not self.exchange then
    self.service.acceptor:remove(self)
  end
end

---@param why? string
function Connection:abandon(why)
  why = why or "the client has gone away"
  self:close(self.exchange and microtask.newError("AbortError", why) or nil)
end

--- Our own code has raised, perhaps for lack of memory. Only this client suffers by that.
---@param raised any
function Connection:fail(raised)
  local reason = errors.fromRaised("serve " .. self.transport.name, raised)
  self:close(reason)
  self.service.acceptor:reportOwn(reason)
end

--- Input that reaches a closed socket causes a reset, which may destroy the response before the
--- client has read it. So we end our side first, and discard input for a while.
---@package
---@param reason? any
function Connection:closeInStages(reason)
  if self.hasInputEnded or self.service.acceptor.stage ~= "open" then
    return self:close(reason)
  end
  dropRequest(self, "closing", reason)
  if self.phase == "closing" then
    self.transport:shutdown(ignore)
    self.transport:resume(self)
  end
end

---@param status integer
---@return microtask.Error reason for the handler of a body that has gone wrong
local function describeFault(status)
  if status == 413 then
    return errors.new("read the request's body", "EFBIG", "it is larger than maxBodyBytes")
  end
  return errors.new("read the request's body", "EPROTO", "its chunks or trailers are malformed")
end

--- Answers a request that breaks the protocol or a limit. Nothing after it can be trusted.
---@param status integer
function Connection:refuse(status)
  local exchange, body, writer = self.exchange, self.body, self.writer
  local reason = body and describeFault(status) or nil
  if exchange and (exchange.hasBegun or writer and writer.current) then
    return self:close(reason)
  elseif exchange or not (body and body.isDiscarded) then
    local bytes = responses.formatRefusal(self.parser, status)
    if self.transport:tryWrite(bytes) < #bytes then
      return self:close(reason)
    end
  end
  self:closeInStages(reason)
end

--- Whether bytes have arrived that may be a request, and that nothing has looked at.
---@return boolean
function Connection:hasUnread()
  return #self.input > 0 or self.transport:hasInput()
end

--- A client that has only just connected, or begun a head, is about to send the rest.
---@param self microtask.Connection
---@return boolean
local function expectsRequest(self)
  local phase, service = self.phase, self.service
  if phase == "busy" and self.body or phase == "closing" then
    return false
  end
  local isArriving = phase == "new" or phase == "head"
  if isArriving and service.acceptor.stage == "draining" then
    return service:msSince(self.since) < ARRIVING_MS or phase == "new" and self:hasUnread()
  end
  return self:hasUnread()
end

--- For a server that is stopping.
function Connection:closeIfQuiet()
  if not (self.exchange or expectsRequest(self)) then
    self:close()
  end
end

--- A request that has arrived is still answered, even one that the system has yet to hand over.
function Connection:stop(stage, reason)
  self.owedBytes = self.owedBytes or math.huge
  if self.link and stage ~= "closed" then
    self.link:goAway()
  end
  if stage == "cancelled" then
    self:close(reason)
  elseif not self.exchange then
    self:closeIfQuiet()
  elseif self.body or self.link or not self.transport:hasInput() then
    decideIfLast(self, 0)
  end
end

return Connection
