-- A connection of HTTP/1.1, which carries its exchanges one after another.
--
-- The next request is read only when the response before it has been written. So responses are in
-- order, and a client that pipelines without reading is held back by TCP itself.
--
-- What every request goes through is in csrc/http/h1/cycle.c. That calls the methods here for the
-- rest: bodies, output that has to wait, and the ways that a connection ends.

local Body = require "microtask.http.body"
local Exchange = require "microtask.http.exchange"
local Output = require "microtask.http.h1.output"
local Tally = require "microtask.http.h1.tally"
local Upgraded = require "microtask.http.h1.upgraded"
local errors = require("microtask.io.transport").errors
local heads = require "microtask.http.h1.head"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local responses = require "microtask.http.responses"
local wire = require "microtask.http.wire"

local realClock = lowlevel.realClock

local CONTINUE = "HTTP/1.1 100 Continue\r\n\r\n"
-- How long after a connection or a head has begun a shutdown still waits for the request.
local ARRIVING_MS = 250
-- How long a client has to read its last response, and to stop sending.
local CLOSING_MS = 2000

---@class microtask.H1Connection: microtask.Carrier, microtask.Served, microtask.Receiver
---@field package cycle microtask.Cycle which is also its first item
---@field package exchange microtask.ServerExchange the one that every request uses
---@field package wake fun() has the cycle go on in a completion, where it may run a handler
---@field package body microtask.RequestBody? until its last byte has arrived
---@field package isBodyRefused boolean?
---@field tally microtask.H1Tally? of the response, if it has an outcome
---@field package output microtask.H1Output? made when a write has to wait
---@field package owedBytes number? once the server is stopping, how much more input may be answered
---@field package graceEndMs number? until when it may send a last request, as the server hands over
---@field package seenStamp integer? the cycle's, at the last look
---@field package quietMs number for how long it has had that stamp
local Connection = {
  what = "read a request",
  readHeaders = heads.readHeaders,
  readVersion = heads.readVersion,
  receive = wire.receive,
  release = wire.release,
  writeHead = wire.writeHead,
}
local connectionMeta = { __index = Connection }

---@param service microtask.Service
---@param transport microtask.Connected
---@return microtask.H1Connection
function Connection.new(service, transport)
  local self = { false, service = service, transport = transport, isFlowing = false, quietMs = 0 }
  return setmetatable(self, connectionMeta)
end

function Connection:start()
  local service, transport = self.service, self.transport
  self.wake, self.exchange = lowlevel.newCompletion(wire.advance, self), Exchange.new(self)
  self.cycle = wire.newCycle(
    service.limits.maxHeaderBytes,
    service.limits.maxBodyBytes,
    transport.shareDescriptor and transport:shareDescriptor(),
    self.wake,
    self.exchange,
    Exchange.begin,
    service.acceptor.listener.isShared
  )
  self[1], self.cycle.takesPreface = self.cycle, service.servePreface ~= nil
  self.cycle.isWatched = service.onResponse ~= nil
  service:startTicking()
  transport:resume(self)
end

-- The outcome, if the server has `onResponse`

---@package
---@param head string
function Connection:noteRequest(head)
  self.outcome = self.service:newOutcome(self.transport, heads.readRequestLine(head))
end

---@package
---@param status integer
---@param headBytes integer
---@param sentBytes integer of the head, and then of the body
---@param length integer? of the body
function Connection:noteResponse(status, headBytes, sentBytes, length)
  if self.outcome then
    self.tally = Tally.new(self.outcome, status, headBytes, length)
    self.tally:add(sentBytes, 0, math.huge)
  end
end

--- It follows `release`, or else the end of a request that no handler has.
---@package
function Connection:reportOutcome()
  local outcome = self.outcome
  self.outcome, self.tally = nil, nil
  if outcome then
    outcome:report()
  end
end

-- Input

---@package
function Connection:pauseInput()
  self.transport:pause(self)
end

---@package
function Connection:resumeInput()
  self.transport:resume(self)
end

--- If `receive` has raised, it is not known how much of the input was taken, so none is used.
function Connection:finish(failure)
  self.cycle.hasInputEnded = true
  if self.service.isOwnFailure(failure) then
    wire.takeInput(self)
    lowlevel.queueCompletion(self.fail, self, failure)
  end
  self.wake()
end

--- The input has ended, and holds no request that can be read now.
---@package
function Connection:noticeEnd()
  local cycle = self.cycle
  if not (cycle.isAnswering and cycle.isEnding) then
    self:abandon()
  end
end

---@param self microtask.H1Connection
---@return string input that has not been read
local function handOver(self)
  self.transport:pause(self)
  self.cycle.phase, self.cycle.isLast = "closed", true
  return wire.takeInput(self)
end

function Connection:upgrade(successor)
  self:reportOutcome()
  Upgraded.replace(self.exchange, successor)
  return handOver(self)
end

---@package
function Connection:switchToHttp2()
  self.service.servePreface(self.transport, handOver(self))
  self.service.acceptor:remove(self)
end

-- The request

---@param self microtask.H1Connection
---@param fn fun(self: microtask.H1Connection, ...)
---@param ... any
local function queue(self, fn, ...)
  local protected = lowlevel.protect(fn, function(raised)
    self:fail(raised)
  end)
  self.service.acceptor.callInContext(lowlevel.queueCompletion, protected, self, ...)
end

--- Hands the body what has arrived of it.
---@param self microtask.H1Connection
local function feed(self)
  local body, cycle = self.body, self.cycle
  if not body or self.isBodyRefused or cycle.waitingBytes == 0 then
    return
  end
  local bytes, isWhole = wire.takeBody(self)
  if not bytes then
    self.isBodyRefused = true
    return queue(self, self.refuse, isWhole)
  end
  self.body = not isWhole and body or nil
  body:add(bytes, isWhole)
  wire.readOn(self)
  if isWhole and not cycle.isAnswering then
    self.wake()
  end
end

--- A fault in what has arrived of the body is found before any handler runs.
---@package
---@param statedLength integer
---@return microtask.RequestBody? body unless it is refused
function Connection:beginBody(statedLength)
  local body = Body.new(self, statedLength)
  self.body = body
  feed(self)
  return not self.isBodyRefused and body or nil
end

---@package
function Connection:feedBody()
  if self.body and self.body.isWanted then
    feed(self)
  end
end

function Connection:readBody()
  self:sendContinue()
  feed(self)
end

--- The next request is behind the rest of this body, so that must be read, though nobody wants it.
--- And a client that sends its whole body before it reads must not be left waiting for us.
---@param self microtask.H1Connection
local function discardBody(self)
  feed(self)
  if self.body then
    self.body:discard()
  end
end

--- A server that is stopping answers the requests that have arrived behind the current one. The
--- count only ever falls, so a client that goes on pipelining cannot keep it from ending.
---@package
---@param headBytes integer of the request that has just been read
function Connection:decideIfLast(headBytes)
  local cycle = self.cycle
  self.owedBytes = math.min(self.owedBytes - headBytes, cycle.waitingBytes)
  cycle.isLast = cycle.isLast or self.owedBytes <= 0 or cycle.hasBody
end

-- The response

---@package
---@param bytes string
---@return integer count
function Connection:tryWrite(bytes)
  return (self.transport:tryWrite(bytes))
end

---@param self microtask.H1Connection
---@return microtask.H1Output
local function getOutput(self)
  self.output, self.cycle.hasOutput = self.output or Output.new(self), true
  return self.output
end

--- Its results are those of `writeHead`.
---@package
---@param bytes string what could not be sent at once
---@param framing "length"|"chunked"|"close"|nil of a body that is still to come
---@param length integer
---@return "body"|"end" left, integer? length
function Connection:holdOutput(bytes, framing, length)
  getOutput(self):hold(bytes, framing)
  return framing and "body" or "end", framing == "length" and length or nil
end

--- A "100 Continue" that is still on its way must stay ahead of the next response.
---@package
function Connection:dropOutput()
  if not self.output:isWriting() then
    self.output, self.cycle.hasOutput = nil, false
  end
end

function Connection:sendContinue()
  if self.cycle.owesContinue then
    self.cycle.owesContinue = false
    getOutput(self):writeAside(CONTINUE)
  end
end

function Connection:flushHead()
  if self.cycle.phase == "busy" then
    self.cycle.hasBegun = true
    self.output:flush()
  end
end

function Connection:write(bytes)
  self.cycle.hasBegun = true
  if self.cycle.isEnding then
    discardBody(self)
  end
  self.output:write(bytes)
end

function Connection:finishResponse()
  self.cycle.hasBegun, self.cycle.isEnding = true, true
  discardBody(self)
  self.output:finish()
end

function Connection:mayAnswer()
  return self.cycle.phase == "busy" and not self.cycle.hasBegun
end

-- The end

---@param self microtask.H1Connection
---@param phase "closing"|"closed"
---@param reason any for a handler that is still at work
local function dropRequest(self, phase, reason)
  local cycle, body = self.cycle, self.body
  cycle.phase, cycle.isLast, cycle.hasBody, cycle.owesContinue = phase, true, false, false
  self.body = nil
  wire.takeInput(self)
  if self.outcome then
    self.outcome:noteLoss(reason)
  end
  if cycle.isAnswering then
    self.exchange:cancel(reason)
  else
    self:reportOutcome()
  end
  if body then
    body:fail(reason)
  end
end

--- The server goes on counting the connection until its request's scope has ended.
---@param reason? any
function Connection:close(reason)
  if self.cycle.phase == "closed" then
    return
  end
  dropRequest(self, "closed", reason)
  local needsReset = self.output and self.output:close()
  if needsReset then
    self.transport:cut()
  else
    self.transport:close()
  end
  if not self.cycle.isAnswering then
    self.service.acceptor:remove(self)
  end
end

function Connection:abort(reason)
  if self.cycle.phase ~= "closing" then
    self:close(reason)
  end
end

---@param why? string
function Connection:abandon(why)
  why = why or "the client has gone away"
  self:close(self.cycle.isAnswering and microtask.newError("AbortError", why) or nil)
end

function Connection:fail(raised)
  -- What raised may have been the very start of the exchange.
  self.cycle.isAnswering = self.cycle.isAnswering and self.exchange:isUnderWay()
  self.service:closeFailed(self, raised)
end

--- Input that reaches a closed socket causes a reset, which may destroy the response before the
--- client has read it. So we end our side first, and discard input for a while.
---@param self microtask.H1Connection
---@param reason? any
local function closeInStages(self, reason)
  if self.cycle.hasInputEnded or self.service.acceptor.stage ~= "open" then
    return self:close(reason)
  end
  dropRequest(self, "closing", reason)
  if self.cycle.phase == "closing" then
    self.transport:shutdown(errors.ignore)
    self.transport:resume(self)
  end
end

--- An exchange is over, but its body has not all arrived, or no request may follow it.
---@package
function Connection:endIrregularly()
  local cycle = self.cycle
  if not cycle.isLast then
    discardBody(self)
    self.wake()
  elseif cycle.phase == "closed" then
    self.service.acceptor:remove(self)
  elseif cycle.phase == "busy" and (cycle.hasBody or cycle.waitingBytes > 0) then
    closeInStages(self)
  elseif cycle.phase ~= "closing" then
    self:close()
  end
end

--- Answers a request that breaks the protocol or a limit. Nothing after it can be trusted.
---@package
---@param status integer
function Connection:refuse(status)
  local cycle, body = self.cycle, self.body
  local reason = body and Body.describeFault(status)
  if self.outcome then
    self.outcome:noteLoss(reason)
  end
  if cycle.phase == "closing" or cycle.phase == "closed" then
    return
  elseif cycle.isAnswering and cycle.hasBegun or self.output and self.output:isWriting() then
    return self:close(reason)
  elseif cycle.isAnswering or not (body and body.isDiscarded) then
    self.output, cycle.hasOutput, cycle.isLast = nil, false, true
    if self:writeHead(status, nil, responses.TEXT, wire.findReason(status)) then
      return self:close(reason)
    end
  end
  closeInStages(self, reason)
end

-- Stopping, and timeouts

---@param self microtask.H1Connection
local function refuseLateHead(self)
  if self.cycle.isWatched then
    wire.noteLateRequest(self)
  end
  self:refuse(408)
end

--- Whether bytes have arrived that may be a request, and that nothing has looked at.
---@param self microtask.H1Connection
---@return boolean
local function hasUnread(self)
  return self.cycle.waitingBytes > 0 or self.transport:hasInput()
end

---@param self microtask.H1Connection
---@return number ms that have surely passed in the current phase
local function countQuietMs(self)
  return self.cycle.stamp == self.seenStamp and self.quietMs or 0
end

--- A client that has only just connected, or begun a head, is about to send the rest.
---@param self microtask.H1Connection
---@return boolean
local function expectsRequest(self)
  local phase = self.cycle.phase
  if phase == "busy" and self.body or phase == "closing" then
    return false
  elseif (phase == "new" or phase == "head") and self.service.acceptor.stage == "draining" then
    return countQuietMs(self) < ARRIVING_MS or phase == "new" and hasUnread(self)
  end
  return hasUnread(self)
end

--- A response that ends after the shutdown has begun starts the time anew, unless it was the last.
---@param self microtask.H1Connection
---@return boolean
local function isInGrace(self)
  local cycle = self.cycle
  if not self.service.acceptor:isHandingOver() or cycle.isLast then
    return false
  end
  return cycle.ageMs < self.service.HANDOVER_MS or realClock:now() < (self.graceEndMs or 0)
end

---@param self microtask.H1Connection
local function beginGrace(self)
  local cycle, graceMs = self.cycle, self.service.HANDOVER_MS
  if cycle.ageMs < graceMs or cycle.phase == "head" or cycle.phase == "busy" then
    self.graceEndMs = realClock:now() + graceMs
  end
end

--- Whether the response has a head already, which is too late to say "connection: close".
---@param self microtask.H1Connection
---@return boolean?
local function hasHead(self)
  return self.cycle.hasBegun or self.output and self.output:holdsHead()
end

---@param self microtask.H1Connection
local function closeIfQuiet(self)
  if not (self.cycle.isAnswering or isInGrace(self) or expectsRequest(self)) then
    self:close()
  end
end

--- A request that has arrived is still answered, even one that the system has yet to hand over.
function Connection:stop(stage, reason)
  self.owedBytes, self.cycle.isStopping = self.owedBytes or math.huge, true
  local isHandingOver = self.service.acceptor:isHandingOver()
  if isHandingOver then
    beginGrace(self)
  end
  if stage == "cancelled" then
    self:close(reason)
  elseif not self.cycle.isAnswering then
    closeIfQuiet(self)
  elseif isHandingOver and hasHead(self) then
    return
  elseif self.body or not self.transport:hasInput() then
    self:decideIfLast(0)
  end
end

function Connection:rankIfSpare(idleMs)
  local hasRested = self.cycle.phase == "idle" and countQuietMs(self) >= idleMs
  return hasRested and not hasUnread(self) and self.cycle.stamp or nil
end

--- While input is paused, its end is not read. A request that ends within a tick is left alone.
---@param self microtask.H1Connection
---@param elapsedMs number
local function lookAtExchange(self, elapsedMs)
  local cycle, limitMs = self.cycle, self.service.limits.idleTimeoutMs
  if self.body and self.body:look(elapsedMs, limitMs) then
    self:abandon "the client has stopped sending the request's body"
  elseif self.output and self.output.writer:look(elapsedMs, limitMs) then
    self:abandon "the client has stopped reading the response"
  elseif cycle.isAnswering and not (cycle.isEnding or self.isFlowing) and self.quietMs > 0 then
    if self.transport:findHangUp() then
      self:abandon()
    end
  end
end

function Connection:look(elapsedMs)
  local cycle, limits = self.cycle, self.service.limits
  local stamp = cycle.stamp
  self.seenStamp, self.quietMs = stamp, stamp == self.seenStamp and self.quietMs + elapsedMs or 0
  if self.owedBytes then
    closeIfQuiet(self)
  end
  local phase, quietMs = cycle.phase, self.quietMs
  if phase == "busy" then
    lookAtExchange(self, elapsedMs)
  elseif (phase == "new" or phase == "head") and quietMs >= limits.headerTimeoutMs then
    refuseLateHead(self)
  elseif (phase == "new" or phase == "idle") and quietMs >= limits.idleTimeoutMs then
    self:close()
  elseif phase == "closing" and quietMs >= CLOSING_MS then
    self:close()
  end
end

return Connection
