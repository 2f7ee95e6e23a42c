-- What the connections of one server share: its handler, its limits, and one clock for timeouts.
--
-- A timer for each connection would have to be moved twice for each request. Instead a connection
-- is looked at on every tick. Ticks are counted and not measured, so a handler that blocks the loop
-- makes no client seem slow.

local errors = require("microtask.io.transport").errors
local lowlevel = require "microtask.lowlevel"

local realClock = lowlevel.realClock

local TICKS_PER_TIMEOUT, MIN_TICK_MS, MAX_TICK_MS = 10, 10, 250
-- A client that was answered less than this long ago is likely to be sending its next request.
local SPARE_MS = 1000

---@alias microtask.Connect
---| fun(service: microtask.Service, client: microtask.Connected, input: string?): microtask.Served

---@class microtask.Service
---@field handler microtask.HttpHandler
---@field limits table<string, number> every one of `microtask.HttpLimits`
---@field acceptor microtask.Acceptor
---@field onResponse fun(info: microtask.ResponseInfo)?
---@field newOutcome function? `Outcome.new`, only if it has `onResponse`
---@field site string? the "file:line" that started it
---@field servePreface fun(transport: microtask.Connected, input: string)? if a client may begin
--- with the preface of HTTP/2
---@field hasReportedOrigin boolean? it has refused a WebSocket for its origin, and said so
---@field package tickMs integer
---@field package timer microtask.Handle|false until a tick finds no client, or the server has ended
local Service = {
  --- As a server hands over, a client that was active this recently has this long for a last
  --- request. It may be sending one already, and could not tell whether that had been acted on.
  HANDOVER_MS = 1000,
}
local serviceMeta = { __index = Service }

---@private
---@return microtask.Served[] spare that may be closed for a new client, longest idle first
function Service:listSpare()
  local spare, ranks = {}, {}
  for connection in pairs(self.acceptor.connections) do
    ---@cast connection microtask.Served
    ranks[connection] = connection.look and connection:rankIfSpare(SPARE_MS)
    spare[#spare + 1] = ranks[connection] and connection
  end
  table.sort(spare, function(a, b)
    return a.quietMs > b.quietMs or a.quietMs == b.quietMs and ranks[a] < ranks[b]
  end)
  return spare
end

---@package
function Service:stopTicking()
  lowlevel.close(self.timer)
  self.timer = false
end

---@private
function Service:onTick()
  local acceptor = self.acceptor
  for connection in pairs(acceptor.connections) do
    ---@cast connection microtask.Served
    -- A client that is still in its TLS handshake has a time limit of its own.
    if connection.look then
      local ok, raised = pcall(connection.look, connection, self.tickMs)
      if not ok then
        connection:fail(raised)
      end
    end
  end
  if acceptor:lacksRoom() then
    acceptor:makeRoom(self:listSpare())
  elseif not next(acceptor.connections) then
    self:stopTicking()
  end
end

--- Whether a transport has ended by our own fault, and not because its client has gone.
---@param failure any
---@return boolean?
function Service.isOwnFailure(failure)
  return failure and (type(failure) ~= "table" or failure.code == "ENOMEM")
end

--- Closes a connection for which our own code has raised, and reports that.
---@param connection {transport: microtask.Connected, close: fun(self, reason: any)}
---@param raised any
function Service:closeFailed(connection, raised)
  local reason = errors.fromRaised("serve " .. connection.transport.name, raised)
  connection:close(reason)
  self.acceptor:reportOwn(reason)
end

--- The timer is what keeps the loop alive for the clients of a server that has been closed.
function Service:startTicking()
  if not self.timer then
    local acceptor = self.acceptor
    local what = acceptor.what:gsub("^listen", "serve the clients of")
    local onTick = lowlevel.protect(self.onTick, function(raised)
      acceptor:reportOwn(raised)
    end)
    local timer = realClock:setInterval(acceptor.callInContext, self.tickMs, onTick, self)
    self.timer = lowlevel.own(timer, timer.cancel, { what = what, endsWith = "state" })
  end
end

---@param timeoutMs number
---@return integer tickMs
local function chooseTick(timeoutMs)
  return math.ceil(math.max(MIN_TICK_MS, math.min(timeoutMs / TICKS_PER_TIMEOUT, MAX_TICK_MS)))
end

--- For a connection with a time of its own to keep, which may be shorter than the server's limits.
---@param timeoutMs number
function Service:tickOftenEnoughFor(timeoutMs)
  local tickMs = chooseTick(timeoutMs)
  if tickMs < self.tickMs then
    self.tickMs = tickMs
    self:stopTicking()
    self:startTicking()
  end
end

---@param handler microtask.HttpHandler
---@param limits table the options of `serve`
---@param connect microtask.Connect
---@param connectHttp2 microtask.Connect for a client that has chosen that by ALPN or by its preface
---@return microtask.Protocol
function Service.newProtocol(handler, limits, connect, connectHttp2)
  local self = setmetatable({
    handler = handler,
    limits = limits,
    tickMs = chooseTick(math.min(limits.headerTimeoutMs, limits.idleTimeoutMs)),
    timer = false,
  }, serviceMeta)
  if limits.onResponse then
    local Outcome = require "microtask.http.outcome"
    self.handler, self.newOutcome = Outcome.watch(handler), Outcome.new
    self.onResponse = lowlevel.inOwnRealm(limits.onResponse)
  end
  if limits.http2 then
    function self.servePreface(transport, input)
      self.acceptor:add(function()
        return connectHttp2(self, transport, input)
      end, transport)
    end
  end
  return function(acceptor, transport)
    if not self.acceptor then
      self.acceptor, self.site = acceptor, acceptor.site
      function acceptor.onEnded()
        self:stopTicking()
      end
    end
    return (transport.alpn == "h2" and connectHttp2 or connect)(self, transport)
  end
end

return Service
