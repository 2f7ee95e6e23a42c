-- A stream of HTTP/2, which carries one exchange.
--
-- It has two lives, which may end in either order: the protocol's, until the response has been sent
-- or there has been a reset, and its handler's. After both, its connection uses it again.

local Body = require "microtask.http.body"
local Exchange = require "microtask.http.exchange"
local Stall = require("microtask.io.transport").Stall
local hasHeadroom = require("microtask.io.transport").hasHeadroom
local headers = require("microtask.io.message").headers
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local nghttp2 = require "microtask.http.nghttp2"
local responses = require "microtask.http.responses"

local await, writeHead = microtask.await, nghttp2.writeHead

-- How long a client that has had its response may pause in sending the rest of its request.
local DISCARDING_MS = 1000
-- About how much of a response the session copies at a time, and how much is too little to count.
local COPIED_BYTES, FEW_BYTES = 64 * 1024, 1024

---@class microtask.H2Stream: microtask.Carrier, microtask.SessionStream, microtask.FifoEntry
---@field isOpen boolean for the protocol
---@field hasTurn boolean it counts as a handler, until its exchange releases it
---@field queueBegin fun() has its exchange begun in a completion
---@field package connection microtask.H2Connection
---@field package exchange microtask.ServerExchange
---@field package isDropped boolean the exchange has no more say in the response
---@field package hasBegun boolean some of the response is on its way
---@field package head string
---@field package method string
---@field package url string
---@field package path string
---@field package body microtask.RequestBody?
---@field package heldBytes integer? given to the body, for which the window has not been opened
---@field package owesContinue boolean?
---@field package onSent fun()? ends the wait of a write
---@field package discardingMs number? since the last bytes, once the response has been sent
---@field package stall microtask.Stall?
local Stream = {}
local streamMeta = { __index = Stream }

---@param bytes integer that are about to be held
local function checkHeadroom(bytes)
  if bytes > FEW_BYTES and not hasHeadroom(bytes) then
    error("not enough memory", 0)
  end
end

---@param self microtask.H2Stream
local function begin(self)
  if self.isDropped then
    return self:release()
  end
  self.exchange:begin(self.head, self.method, self.url, self.path, self.body)
end

---@param self microtask.H2Stream
local function beginOrFail(self)
  local ok, raised = pcall(begin, self)
  if not ok then
    self:fail(raised)
    if self.hasTurn and not self.exchange:isUnderWay() then
      self:release()
    end
  end
end

---@param connection microtask.H2Connection
---@return microtask.H2Stream
function Stream.new(connection)
  local self = setmetatable({
    connection.session,
    0,
    connection = connection,
    service = connection.service,
    transport = connection.transport,
    isOpen = false,
    hasTurn = false,
    isDropped = false,
    hasBegun = false,
  }, streamMeta)
  self.exchange, self.queueBegin = Exchange.new(self), lowlevel.newCompletion(beginOrFail, self)
  return self
end

---@param id integer
function Stream:open(id)
  self[2], self.isOpen, self.isDropped, self.hasBegun = id, true, false, false
  self.stall, self.discardingMs = nil, nil
end

-- The request

---@param url string
---@param path string
---@param method string
---@param head string
---@param statedLength integer? if it has a body
---@param expectsContinue boolean?
function Stream:setRequest(url, path, method, head, statedLength, expectsContinue)
  self.url, self.path, self.method, self.head = url, path, method, head
  if statedLength then
    self.body, self.heldBytes, self.owesContinue = Body.new(self, statedLength), 0, expectsContinue
  end
end

function Stream.readHeaders(_, head)
  return headers.parse(head)
end

function Stream.readVersion()
  return "2"
end

--- The client may send more only as the body is read, so its window bounds what that holds.
---@param self microtask.H2Stream
local function openWindow(self)
  nghttp2.openWindow(self, self.heldBytes)
  self.heldBytes = 0
  self.connection.wake()
end

---@param bytes string
---@param isWhole boolean
function Stream:addBody(bytes, isWhole)
  local body = self.body
  if self.discardingMs and self.service.acceptor.stage == "open" then
    self.discardingMs = 0
  end
  if not body then
    return
  end
  checkHeadroom(#bytes)
  self.heldBytes, self.owesContinue = self.heldBytes + #bytes, nil
  body:add(bytes, isWhole)
  if body.isWanted and not isWhole then
    openWindow(self)
  end
end

--- The response is about to end. The protocol would allow a reset then, but curl 7 takes that for a
--- failure. It also reads nothing after the response, and so needs its whole window before that.
---@param self microtask.H2Stream
local function discardBody(self)
  local body = assert(self.body)
  self.body, self.owesContinue = nil, nil
  body:discard()
  nghttp2.openWindowFully(self)
end

function Stream:readBody()
  self:sendContinue()
  openWindow(self)
end

-- The response

function Stream:sendContinue()
  if self.owesContinue and self:mayAnswer() then
    self.owesContinue = nil
    nghttp2.sendContinue(self)
    self.connection.wake()
  end
end

function Stream:writeHead(status, given, defaultType, body)
  if self.isDropped then
    return
  elseif body and body ~= true and #body > FEW_BYTES then
    checkHeadroom(math.min(#body, COPIED_BYTES))
  end
  local left, length, name = writeHead(self, status, given, defaultType, body)
  if left == nil then
    self.hasBegun = true
    self.connection.wake()
    if self.body then
      discardBody(self)
    end
    return
  end
  return left, length, name
end

---@param self microtask.H2Stream
---@param bytes string
---@param offset integer
---@return integer offset
local function offer(self, bytes, offset)
  checkHeadroom(math.min(#bytes - offset, COPIED_BYTES))
  self.hasBegun = true
  self.connection.wake()
  return nghttp2.write(self, bytes, offset)
end

function Stream:flushHead()
  if self:mayAnswer() then
    offer(self, "", 0)
  end
end

---@param self microtask.H2Stream
local function waitUntilSent(self)
  await(lowlevel.operation("write " .. self.transport.name, function(resolve)
    self.onSent = resolve
  end))
end

--- All that it held of the response has gone to the connection.
function Stream:noteSent()
  local onSent = self.onSent
  if onSent then
    self.onSent = nil
    onSent()
  end
end

--- The whole response has been sent, but the request has not ended.
function Stream:noteAnswered()
  self.discardingMs = 0
  self:noteSent()
end

function Stream:write(bytes)
  local offset = 0
  repeat
    lowlevel.checkpoint()
    offset = offer(self, bytes, offset)
    if offset < #bytes then
      waitUntilSent(self)
    end
  until offset == #bytes
end

function Stream:finishResponse()
  lowlevel.checkpoint()
  self.hasBegun = true
  if self.body then
    discardBody(self)
  end
  nghttp2.finish(self)
  self.connection.wake()
  waitUntilSent(self)
end

function Stream:mayAnswer()
  return not (self.isDropped or self.hasBegun)
end

-- The end

--- Takes the response away from the handler, which is cancelled or never begins.
---@param reason any
function Stream:drop(reason)
  if self.isDropped then
    return
  end
  local body = self.body
  self.isDropped, self.body, self.owesContinue, self.onSent = true, nil, nil, nil
  self.connection:withdraw(self)
  if self.outcome then
    self.outcome:noteLoss(reason)
  end
  self.exchange:cancel(reason)
  if body then
    body:fail(reason)
  end
end

---@param why? string
function Stream:abandon(why)
  why = why or "the client has gone away"
  self:drop((self.hasTurn or self.outcome) and microtask.newError("AbortError", why) or nil)
end

--- No more of the response will be sent.
---@param status integer or 0
---@param bytes integer
---@param isWhole boolean
function Stream:noteTotal(status, bytes, isWhole)
  local outcome = self.outcome
  if outcome then
    outcome.status, outcome.bytes, outcome.isWhole = status > 0 and status or nil, bytes, isWhole
  end
end

--- A request is over once no more of its response will be sent, and its handler has ended.
function Stream:reportIfOver()
  local outcome = self.outcome
  if outcome and not self.hasTurn and (outcome.isWhole or not self.isOpen) then
    self.outcome = nil
    outcome:report()
  end
end

--- What has been written goes first, as far as it can without waiting.
---@param self microtask.H2Stream
---@param isOurFault boolean
local function reset(self, isOurFault)
  self.connection:flush()
  nghttp2.reset(self, isOurFault)
  self.connection.wake()
end

function Stream:abort(reason)
  if not self.isDropped then
    self:drop(reason)
    reset(self, true)
  end
end

--- Answers a request that breaks a rule or a limit. Its client may read only once it has sent all.
---@param status integer
function Stream:refuse(status)
  if self.isDropped then
    return
  end
  local hasBegun = self.hasBegun
  self:drop(self.body and Body.describeFault(status))
  if hasBegun then
    if not self.discardingMs then
      reset(self, false)
    end
    return
  end
  nghttp2.openWindowFully(self)
  writeHead(self, status, nil, responses.TEXT, responses.forStatus(status).body)
  self.connection.wake()
end

function Stream:release()
  return self.connection:endTurn(self)
end

function Stream:fail(raised)
  self.connection:fail(raised)
end

---@param self microtask.H2Stream
---@param elapsedMs number
---@param limitMs number
---@return boolean
local function hasResponseStalled(self, elapsedMs, limitMs)
  local progress, goesByConnection = nghttp2.measureProgress(self)
  self.stall = progress and (self.stall or Stall.new(limitMs))
  local unacknowledged = goesByConnection and self.transport:countUnacknowledged()
  return progress ~= nil and self.stall:look(elapsedMs, progress, unacknowledged)
end

---@param elapsedMs number
---@param limitMs number
function Stream:look(elapsedMs, limitMs)
  if self.discardingMs then
    self.discardingMs = self.discardingMs + elapsedMs
    if self.discardingMs > DISCARDING_MS then
      reset(self, false)
    end
  elseif self.body and self.body:look(elapsedMs, limitMs) then
    self:abandon "the client has stopped sending the request's body"
    reset(self, false)
  elseif hasResponseStalled(self, elapsedMs, limitMs) then
    self:abandon "the client has stopped reading the response"
    reset(self, false)
  end
end

return Stream
