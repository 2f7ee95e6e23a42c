-- What the fuzzer does with an input. It is one client's life, which a real server goes through,
-- and then one that has `onResponse`. If its first step is to send, its bytes also go to two more
-- servers, whole and in pieces of that size, and those must see the same requests.
local advanceClock = ...

local Transport = require "spec.fuzz.transport"
local findProblem = require "spec.fuzz.output"
local handlers = require "spec.fuzz.handlers"
local http = require "microtask.http"
local input = require "spec.fuzz.input"
local microtask = require "microtask"

local TICK_MS, PATIENCE_MS, MOST_TURNS = 100, 60000, 10000
-- More than a connection holds before it stops reading.
local FLOOD = ("x"):rep(70000)
-- Nobody connects to the socket, but a server must have one.
local OPTIONS = {
  path = os.getenv "FUZZ_SOCKET",
  http2 = true,
  maxStreams = 4,
  maxConnections = 3,
  maxHeaderBytes = 300,
  maxBodyBytes = 100000,
  maxMessageBytes = 300,
  headerTimeoutMs = 1000,
  idleTimeoutMs = 1000,
}

local complaints = {}

local function complain(text)
  complaints[#complaints + 1] = tostring(text)
end

microtask.on("uncaughtError", complain)
microtask.on("unhandledRejection", complain)
microtask.on("suppressedError", function(reason, traceback)
  return handlers.isExpected(reason) or complain(traceback)
end)

--- A server and its one client. Each action of an input is a method.
local Run = {}
local runMeta = { __index = Run }

--- Has the server tell `run.infos` of each response, and counts the requests that it has handled.
local function serveWatched(run, handler)
  local options = {}
  for name, value in pairs(OPTIONS) do
    options[name] = value
  end
  run.infos, run.handledCount = {}, 0
  function options.onResponse(info)
    table.insert(run.infos, info)
  end
  return http.serve(options, function(request)
    run.handledCount = run.handledCount + 1
    return handler(request)
  end)
end

local function newRun(newHandler, bytes, isWatched)
  local self = { transport = Transport.new(complain), bytes = bytes, sentCount = 0 }
  self.callCount, self.seen, self.scope = 0, {}, microtask.CancelScope.new()
  local handler = newHandler(self)
  self.server = isWatched and serveWatched(self, handler) or http.serve(OPTIONS, handler)
  self.server.acceptor:add(self.server.acceptor.protocol, self.transport)
  return setmetatable(self, runMeta)
end

function Run:check(condition, problem)
  if complaints[1] or not condition then
    local output = table.concat(self.transport.output)
    error(("%s\nThe server has sent %q"):format(complaints[1] or problem, output:sub(1, 2000)), 0)
  end
end

function Run:turn()
  local hasNews = self.transport:poll()
  return microtask.step() == 0 or hasNews
end

function Run:settle()
  for _ = 1, MOST_TURNS do
    if not (self:turn() or self:turn()) then
      return
    end
  end
  self:check(false, "the server never rests")
end

function Run:wait(tickCount)
  for _ = 1, tickCount do
    advanceClock(TICK_MS)
    self:settle()
  end
end

--- The server hears of it at the next turn.
function Run:send(count)
  self.transport:send(self.bytes:sub(self.sentCount + 1, self.sentCount + count))
  self.sentCount = self.sentCount + count
end

function Run:sendMore(amount)
  self:send(4 * amount)
  self:settle()
end

function Run:sendMuch(amount)
  self:sendMore(8 * amount)
end

function Run:drip(count)
  for _ = 1, count do
    self:send(1)
    self:settle()
  end
end

function Run:flood()
  self.transport:send(not self.hasFlooded and FLOOD or "")
  self.hasFlooded = true
end

function Run:stall(amount)
  self.transport.room = (amount - 1) * (amount - 1)
end

function Run:readSome(amount)
  self.transport.room = self.transport.room + (1 << amount)
  self:settle()
end

function Run:readAll()
  self.transport.room = math.huge
end

function Run:halfClose()
  self.transport:leave "end"
end

function Run:reset()
  self.transport:leave "reset"
end

function Run:close()
  self.server:close()
end

function Run:shutdown()
  self.scope:spawn(self.server.shutdown, self.server):catch(type)
end

function Run:cancel()
  self:shutdown()
  self.scope:cancel()
end

function Run:isOver()
  return self.transport.isClosed
    and self.callCount == 0
    and not next(self.server.acceptor.connections)
end

--- A silent client must be dropped too, unless its handler has the right to go on.
function Run:finish(ending)
  self:settle()
  for _ = 1, PATIENCE_MS // TICK_MS do
    if self:isOver() then
      break
    elseif ending ~= "silence" or self.mayLast then
      self.transport:leave(ending == "silence" and "reset" or ending)
    end
    self:wait(1)
  end
  self:check(self.transport.isClosed, "the connection is never closed")
  self:check(self.callCount == 0, "a handler never ends")
  self:check(self:isOver(), "the connection is never removed")
  local ended = self.server:shutdown()
  self.scope:finish(ended)
  self:settle()
  self:wait(1)
  self:check(ended:status() == "fulfilled", "the server never ends")
  local waiting = microtask.inspect()[1]
  self:check(not waiting, waiting and "something still waits:\n" .. microtask.dump())
end

function Run:checkOutput()
  local problem = findProblem(table.concat(self.transport.output), {
    isHttp2 = self.bytes:sub(1, #input.PREFACE) == input.PREFACE,
    mayHaveHead = self.bytes:find "HEAD",
    mayBeCut = self.transport.hasHeldBack or self.transport.hangUp == "reset",
  })
  self:check(not problem, ("the output is wrong: %s"):format(problem))
end

function Run:checkInfos()
  local toldCount, bytes = 0, 0
  for _, info in ipairs(self.infos) do
    toldCount, bytes = toldCount + (info.request and 1 or 0), bytes + info.bytes
    self:check(info.status or info.bytes == 0, "a body is told of with no status")
    self:check(info.status or info.reason, "no reason is told for a missing response")
  end
  self:check(toldCount == self.handledCount, "a request is not told of exactly once")
  -- The write that a cut has met may be counted though it was not taken.
  local isCountable = not self.transport.hasHeldBack
  self:check(not isCountable or bytes <= #table.concat(self.transport.output), "too many bytes")
end

local function live(plan, isWatched)
  local run = newRun(handlers.newVaried, plan.bytes, isWatched)
  for _, step in ipairs(plan) do
    run[step.action](run, step.amount)
  end
  run:send(#plan.bytes)
  run:finish(plan.ending)
  run:checkOutput()
  return isWatched and run:checkInfos()
end

--- In HTTP/2 a later frame may take back a request that has not begun. So the loop must not turn
--- between its pieces.
local function listRequests(bytes, pieceSize)
  local run = newRun(handlers.newRecorder, bytes)
  local isHttp2 = bytes:sub(1, #input.PREFACE) == input.PREFACE
  run:drip(isHttp2 and #input.PREFACE or 0)
  while run.sentCount < #bytes and not run.transport.isClosed do
    run:send(pieceSize)
    if not isHttp2 then
      run:settle()
    end
  end
  run:finish "reset"
  return ("%d %q"):format(#run.seen, table.concat(run.seen, "\n--\n"))
end

return function(text)
  local plan = input.decode(text)
  live(plan, false)
  live(plan, true)
  if plan[1] and plan[1].action == "send" then
    local whole, cut = listRequests(plan.bytes, #text), listRequests(plan.bytes, plan[1].amount)
    assert(whole == cut, ("the pieces matter:\n%s\n%s"):format(whole, cut))
  end
end
