-- A connection of HTTP/2: its bytes, its streams' turns, and its end.
--
-- Input goes to the session as it arrives. All else happens in `advance`, a completion that takes
-- the session's events and then its output. A handler's response only queues that, so the responses
-- of one turn of the loop go in one write.

local METHODS = require("microtask.http.wire").METHODS
local Stall = require("microtask.io.transport").Stall
local Stream = require "microtask.http.h2.stream"
local errors = require("microtask.io.transport").errors
local hasHeadroom = require("microtask.io.transport").hasHeadroom
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local nghttp2 = require "microtask.http.nghttp2"

local realClock = lowlevel.realClock
local takeEvent, takeOutput = nghttp2.takeEvent, nghttp2.takeOutput

-- How long after a warning of the end we take requests from a client that does not confirm it.
local WARNING_MS = 1000
-- How long a client has to read its last response, and to stop sending.
local CLOSING_MS = 1000

--- "warned" still takes requests, "finishing" answers those that it has, and "closing" waits for
--- the client to close.
---@alias microtask.H2Phase "open"|"warned"|"finishing"|"closing"|"closed"

---@class microtask.H2Connection: microtask.Served, microtask.Receiver, microtask.Borrower
---@field service microtask.Service
---@field transport microtask.Connected
---@field session microtask.Session
---@field wake fun() has `advance` called in a completion
---@field package input string? what HTTP/1.1 had read, until it starts
---@field package isWatched boolean its streams have outcomes
---@field package phase microtask.H2Phase
---@field package phaseMs number
---@field package made table<microtask.H2Stream, true> all its streams, in whatever state
---@field package streams table<integer, microtask.H2Stream> those that are open, by id
---@field package spare microtask.H2Stream[] to be used again
---@field package waiting microtask.Fifo of the streams whose handlers have yet to get a turn
---@field package runningCount integer of those that have one
---@field package wasBusy boolean it has had a stream since the last look
---@field package isLost boolean? the client has gone, or is to be dropped
---@field package writeStall microtask.Stall|false while the system has yet to take some output
---@field package activeMs number|false when a stream last ended, if the server shares its socket
---@field package graceEndMs number? until when it has no warning, as the server hands over
---@field package headId integer? of the head that was unfinished at the last look
---@field package headMs number? for how long it has been
local Connection = { what = "read a request" }
local connectionMeta = { __index = Connection }

---@param service microtask.Service
---@param transport microtask.Connected
---@param input? string that has been read from it already
---@return microtask.H2Connection
function Connection.new(service, transport, input)
  local limits, isWatched = service.limits, service.onResponse ~= nil
  return setmetatable({
    service = service,
    transport = transport,
    input = input,
    session = nghttp2.newSession(
      limits.maxStreams,
      limits.maxHeaderBytes,
      limits.maxBodyBytes,
      isWatched
    ),
    isWatched = isWatched,
    phase = "open",
    phaseMs = 0,
    quietMs = 0,
    made = {},
    streams = {},
    spare = {},
    waiting = lowlevel.newFifo(),
    runningCount = 0,
    wasBusy = true,
    activeMs = service.acceptor.listener.isShared and realClock:now(),
    writeStall = false,
    isFlowing = false,
  }, connectionMeta)
end

---@param self microtask.H2Connection
---@param phase microtask.H2Phase
local function enter(self, phase)
  self.phase, self.phaseMs = phase, 0
end

-- Turns. The connection's own room in the server is good for one handler, and it borrows the rest.

---@param self microtask.H2Connection
---@param stream microtask.H2Stream
local function giveTurn(self, stream)
  stream.queueBegin()
  stream.hasTurn, self.runningCount = true, self.runningCount + 1
end

---@param self microtask.H2Connection
---@return boolean
local function takeRoom(self)
  local count, service = self.runningCount, self.service
  return count == 0 or count < service.limits.maxStreams and service.acceptor:borrow(self)
end

---@param self microtask.H2Connection
local function admitWaiting(self)
  while self.waiting.count > 0 and takeRoom(self) do
    giveTurn(self, self.waiting:take())
  end
  if self.waiting.count == 0 then
    self.service.acceptor:stopAsking(self)
  end
end

function Connection:useLoan()
  giveTurn(self, self.waiting:take())
  admitWaiting(self)
end

---@param stream microtask.H2Stream which needs no turn after all
function Connection:withdraw(stream)
  if self.waiting:remove(stream) and self.waiting.count == 0 then
    self.service.acceptor:stopAsking(self)
  end
end

--- The server goes on counting the connection until its last request's scope has ended.
---@param stream microtask.H2Stream
function Connection:endTurn(stream)
  local count, acceptor = self.runningCount - 1, self.service.acceptor
  stream.hasTurn, self.runningCount = false, count
  if self.isWatched then
    stream:reportIfOver()
  end
  if count > 0 then
    acceptor:giveBack()
  elseif self.phase == "closed" then
    acceptor:remove(self)
  end
  if self.waiting.count > 0 then
    admitWaiting(self)
  end
  if not stream.isOpen then
    self.spare[#self.spare + 1] = stream
  end
end

-- Events

---@param self microtask.H2Connection
---@param id integer
---@param method string
---@param url string
---@return microtask.H2Stream
local function openStream(self, id, method, url)
  local spare = self.spare
  local stream = spare[#spare]
  if not stream then
    stream = Stream.new(self)
    self.made[stream] = true
  end
  spare[#spare], self.streams[id], self.wasBusy = nil, stream, true
  stream:open(id)
  if self.isWatched then
    stream.outcome = self.service:newOutcome(self.transport, method, url)
  end
  return stream
end

---@param self microtask.H2Connection
---@param id integer
---@return microtask.H2Stream
local function closeStream(self, id)
  local stream = self.streams[id]
  stream.isOpen, self.streams[id], self.wasBusy = false, nil, true
  self.activeMs = self.activeMs and realClock:now()
  if not stream.hasTurn then
    self.spare[#self.spare + 1] = stream
  end
  return stream
end

---@type table<string, fun(self: microtask.H2Connection, id: integer, ...)>
local events = {}

---@param self microtask.H2Connection
function events.request(self, id, url, path, method, ...)
  local stream = openStream(self, id, method, url)
  if not METHODS[method] then
    return stream:refuse(400)
  end
  stream:setRequest(url, path, method, ...)
  if self.waiting.count == 0 and takeRoom(self) then
    return giveTurn(self, stream)
  end
  self.waiting:push(stream)
end

function events.refusal(self, id, status, method, url)
  openStream(self, id, method, url):refuse(status)
end

---@param self microtask.H2Connection
---@param method string
---@param url string
---@param reason? any
local function reportUnheard(self, method, url, reason)
  local outcome = self.service:newOutcome(self.transport, method, url)
  outcome:noteFailure(reason)
  outcome:report()
end

function events.unheard(self, _, method, url)
  reportUnheard(self, method, url)
end

function events.fault(self, id, status)
  self.streams[id]:refuse(status)
end

function events.body(self, id, bytes, isWhole)
  self.streams[id]:addBody(bytes, isWhole)
end

function events.room(self, id)
  self.streams[id]:noteSent()
end

function events.answered(self, id, ...)
  local stream = self.streams[id]
  stream:noteAnswered()
  stream:noteTotal(...)
  stream:reportIfOver()
end

function events.sent(self, id, status, bytes, isWhole)
  local stream = closeStream(self, id)
  stream:noteSent()
  if status then
    stream:noteTotal(status, bytes, isWhole)
    if not isWhole then
      stream:abandon()
    end
    stream:reportIfOver()
  end
end

---@param why string?
---@return function event
local function newResetEvent(why)
  return function(self, id, ...)
    local stream = closeStream(self, id)
    stream:noteTotal(...)
    stream:abandon(why)
    stream:reportIfOver()
  end
end

events.reset = newResetEvent()
events.malformed =
  newResetEvent "a rule of HTTP/2 was broken, as by a body that does not match its content-length"

---@param self microtask.H2Connection
local function takeEvents(self)
  for name, id, a, b, c, d, e, f in takeEvent, self.session do
    events[name](self, id, a, b, c, d, e, f)
  end
end

-- Input and output

--- Output stays in the session while a write waits, so a client that does not read holds little.
function Connection:flush()
  local transport = self.transport
  while not (self.writeStall or self.isLost) do
    local bytes = takeOutput(self.session)
    if not bytes then
      return
    end
    local offset, failure = transport:tryWrite(bytes)
    if failure then
      nghttp2.loseOutput(self.session)
      self:finish(failure)
    elseif offset < #bytes then
      self.writeStall = Stall.new(self.service.limits.idleTimeoutMs)
      transport:write(function(writeFailure)
        self.writeStall = false
        if writeFailure then
          self:finish(writeFailure)
        end
        self.wake()
      end, bytes, offset)
    end
  end
end

--- One turn can bring megabytes of bodies, which the session holds until `advance` takes them.
function Connection:receive(chunk)
  if not hasHeadroom(#chunk) then
    error("not enough memory", 0)
  elseif self.phase ~= "closing" and not nghttp2.receive(self.session, chunk) then
    self.isLost = true
    self.transport:pause(self)
  end
  self.wake()
end

function Connection:finish(failure)
  self.isLost = true
  if self.service.isOwnFailure(failure) then
    lowlevel.queueCompletion(self.fail, self, failure)
  end
  self.wake()
end

--- The session is about to close, and will give no more events.
---@param self microtask.H2Connection
---@param reason? any
local function noteLeftovers(self, reason)
  for _, leftover in ipairs(nghttp2.listLeftovers(self.session)) do
    local stream = self.streams[leftover[1]]
    if stream then
      stream:noteTotal(table.unpack(leftover, 2))
    elseif type(leftover[2]) == "string" then
      reportUnheard(self, leftover[2], leftover[3], reason)
    end
  end
end

---@param self microtask.H2Connection
---@param reason? any
local function dropStreams(self, reason)
  local streams = self.streams
  if self.isWatched then
    -- A lack of memory here must not keep the streams from ending.
    pcall(noteLeftovers, self, reason)
  end
  self.streams = {}
  nghttp2.close(self.session)
  for _, stream in pairs(streams) do
    stream.isOpen = false
    if reason == nil then
      stream:abandon()
    else
      stream:drop(reason)
    end
    stream:reportIfOver()
  end
end

--- A client answers what it reads, and input that reaches a closed socket causes a reset, which may
--- destroy the last response. So after recent streams we end our side first.
---@param self microtask.H2Connection
local function closeInStages(self)
  if not self.wasBusy and self.quietMs >= CLOSING_MS then
    return self:close()
  end
  enter(self, "closing")
  dropStreams(self)
  self.transport:shutdown(errors.ignore)
end

--- Requests may be on their way, so the client is warned first, and a ping shows when it has heard.
---@param self microtask.H2Connection
local function warn(self)
  enter(self, "warned")
  nghttp2.warn(self.session)
  self.wake()
end

---@param self microtask.H2Connection
local function stopTakingRequests(self)
  enter(self, "finishing")
  nghttp2.goAway(self.session)
  self.wake()
end

---@param self microtask.H2Connection
local function advance(self)
  local phase, session = self.phase, self.session
  if self.isLost then
    return self:close()
  elseif phase == "closing" or phase == "closed" then
    return
  elseif phase == "warned" and nghttp2.hasHeardWarning(session) then
    stopTakingRequests(self)
  end
  takeEvents(self)
  if self.graceEndMs and self.phase == "open" and next(self.streams) then
    warn(self)
  end
  self:flush()
  takeEvents(self)
  if not self.writeStall and self.phase ~= "closed" and nghttp2.isOver(session) then
    closeInStages(self)
  end
end

function Connection:start()
  local input = self.input
  self.input = nil
  self.wake = lowlevel.newCompletion(
    lowlevel.protect(advance, function(raised)
      self:fail(raised)
    end),
    self
  )
  self.service:startTicking()
  self:receive(input or "")
  if not self.isLost then
    self.transport:resume(self)
  end
end

-- The end

---@param session microtask.Session
---@return string? bytes
local function takeLastOutput(session)
  nghttp2.goAway(session)
  return takeOutput(session)
end

---@param reason? any for the handlers that are still at work
function Connection:close(reason)
  if self.phase == "closed" then
    return
  end
  enter(self, "closed")
  local isMade, lastBytes = pcall(takeLastOutput, self.session)
  if self.writeStall or self.isLost then
    nghttp2.loseOutput(self.session)
  end
  self.transport:closeAfter(isMade and not self.writeStall and lastBytes or nil)
  dropStreams(self, reason)
  if self.runningCount == 0 then
    self.service.acceptor:remove(self)
  end
end

function Connection:fail(raised)
  self.service:closeFailed(self, raised)
end

--- A client that has been warned sends no more here, and some fail a request that they were about
--- to send. So as the server hands over, the warning waits for the last request of an active one.
---@param self microtask.H2Connection
---@return boolean
local function deservesGrace(self)
  local service = self.service
  return service.acceptor:isHandingOver()
    and not next(self.streams)
    and realClock:now() - self.activeMs < service.HANDOVER_MS
end

function Connection:stop(stage, reason)
  if stage == "cancelled" then
    self:close(reason)
    for stream in pairs(self.made) do
      stream:drop(reason)
    end
  elseif self.phase == "open" and deservesGrace(self) then
    self.graceEndMs = realClock:now() + self.service.HANDOVER_MS
  elseif self.phase == "open" then
    warn(self)
  end
end

-- Timeouts

function Connection:rankIfSpare(idleMs)
  local hasRested = self.phase == "open" and not self.wasBusy and self.quietMs >= idleMs
  return hasRested and not self.transport:hasInput() and 0 or nil
end

--- No other frame can come in the middle of a head, so a connection with a late one is of no use.
---@param self microtask.H2Connection
---@param elapsedMs number
local function lookAtHead(self, elapsedMs)
  local id = nghttp2.findUnfinishedHead(self.session)
  local isSameHead = id ~= nil and id == self.headId
  self.headMs, self.headId = isSameHead and self.headMs + elapsedMs or 0, id
  if self.headMs < self.service.limits.headerTimeoutMs then
    return
  elseif id == 0 then
    return self:close()
  end
  nghttp2.giveUpHead(self.session)
  stopTakingRequests(self)
end

---@param self microtask.H2Connection
---@param elapsedMs number
local function lookAtOutput(self, elapsedMs)
  if not self.writeStall then
    nghttp2.noteTime(self.session, elapsedMs)
  elseif self.writeStall:look(elapsedMs, self.transport:countUnacknowledged()) then
    self:close(microtask.newError("AbortError", "the client has stopped reading the response"))
  end
end

function Connection:look(elapsedMs)
  local phase, limitMs = self.phase, self.service.limits.idleTimeoutMs
  local isBusy = self.runningCount > 0 or self.writeStall ~= false or next(self.streams) ~= nil
  self.quietMs = (isBusy or self.wasBusy) and 0 or self.quietMs + elapsedMs
  self.wasBusy, self.phaseMs = isBusy, self.phaseMs + elapsedMs
  if phase == "closing" or phase == "closed" then
    if self.phaseMs > CLOSING_MS then
      self:close()
    end
    return
  elseif self.quietMs >= limitMs and (self.headId or 0) == 0 then
    return self:close()
  elseif phase == "open" and self.graceEndMs and realClock:now() >= self.graceEndMs then
    warn(self)
  elseif phase == "warned" and self.phaseMs > WARNING_MS then
    stopTakingRequests(self)
  elseif self.quietMs > 0 and self.spare[1] then
    self.made, self.spare = {}, {}
  end
  for _, stream in pairs(self.streams) do
    stream:look(elapsedMs, limitMs)
  end
  lookAtHead(self, elapsedMs)
  lookAtOutput(self, elapsedMs)
end

return Connection
