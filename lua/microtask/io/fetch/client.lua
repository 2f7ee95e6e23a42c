-- The one libcurl client: waking it from the loop, and passing on its events.

local Readiness = require "microtask.io.backend.readiness"
local curl = require "microtask.io.curl"
local failures = require "microtask.io.backend.failures"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local signals = require "microtask.io.backend.signals"

local realClock = lowlevel.realClock

-- Connections are kept for this long after the last transfer. Node's servers keep theirs for 5 s.
local KEEP_ALIVE_MS = 4000
-- While other transfers go on, libcurl closes connections that have been idle for that long only as
-- a transfer begins, and at most once a second. So for a while after each has ended, we begin one
-- that nobody listens to, and that therefore is given no socket.
local SWEEP_MS, SWEEPS = 1050, 6
local SWEEP = { url = "http://127.0.0.1:1", proxy = "", isRival = true }
local NO_ID = 0
local ENDS_WITH_STATE = { endsWith = "state" }

--- One transfer for an exchange, which hears each of its events by a method of that name.
---@class microtask.Attempt
---@field id integer
---@field exchange {what: string, fail: fun(self, reason: any)}
---@field transfer microtask.CurlTransfer

--- What exists from the first transfer until the connections have been idle for a while.
---@class (private) microtask.Pool
---@field multi microtask.CurlClient
---@field readiness microtask.Readiness
---@field laterTimer microtask.Handle? libcurl's own
---@field soonTimer microtask.Handle the same when it has no delay, as for each new transfer
---@field idleTimer microtask.Handle
---@field sweepTimer microtask.Handle
---@field sweepsLeft integer

---@type microtask.Pool?
local pool
---@type table<integer, microtask.Attempt>
local attempts = {}
local lastId, openCount = NO_ID, 0

--- What a callback or a finalizer has closed while libcurl was running, which is not reentrant.
---@type microtask.CurlTransfer[]
local leftToClose = {}
local isInsideCurl = false

local client = {}

---@param method function
---@param ... any
---@return any
local function callCurl(method, ...)
  isInsideCurl = true
  local ok, result = pcall(method, ...)
  isInsideCurl = false
  while #leftToClose > 0 do
    local transfer = table.remove(leftToClose)
    callCurl(transfer.close, transfer)
  end
  if not ok then
    error(result, 0)
  end
  return result
end

--- For an error that is no one transfer's. Any of them may have lost an event by it.
---@param raised any
local function failAll(raised)
  for _, attempt in pairs(attempts) do
    attempt.exchange:fail(raised)
  end
end

local act = lowlevel.protect(function()
  if pool then
    callCurl(pool.multi.act, pool.multi)
  end
end, failAll)

---@param self microtask.Pool
---@param ms integer negative to stop it
local function setCurlTimer(self, ms)
  microtask.clearTimeout(self.laterTimer)
  self.laterTimer = ms > 0 and realClock:setTimeout(act, ms):unref() or nil
  if ms == 0 then
    self.soonTimer:refresh()
  end
end

---@param event string
---@param subject integer
---@param number integer
---@param detail any
---@return any answer
local function listen(event, subject, number, detail)
  if event == "timer" then
    if pool then
      setCurlTimer(pool, number)
    end
    return
  end
  local attempt = attempts[subject]
  if not attempt then
    return nil
  end
  local exchange = attempt.exchange
  local ok, result = pcall(exchange[event] --[[@as function]], exchange, number, detail, attempt)
  if not ok then
    return exchange:fail(result)
  end
  return result
end

---@return integer
function client.countTransfers()
  return openCount
end

--- Closes every connection, with any transfer that is on it.
function client.disconnect()
  lowlevel.close(pool)
end

---@param self microtask.Pool
local function closePool(self)
  pool = nil
  microtask.clearTimeout(self.laterTimer)
  self.soonTimer:cancel()
  self.idleTimer:cancel()
  self.sweepTimer:cancel()
  self.readiness:close()
  self.multi:close()
end

local function disconnectIfIdle()
  if openCount == 0 then
    client.disconnect()
  end
end

local sweep = lowlevel.protect(function()
  local self = assert(pool)
  self.sweepsLeft = self.sweepsLeft - 1
  if self.sweepsLeft > 0 then
    self.sweepTimer:refresh()
  end
  if openCount > 0 then
    local transfer = callCurl(self.multi.start, self.multi, NO_ID, SWEEP)
    act()
    callCurl(transfer.close, transfer)
  end
end, failAll)

---@param what string
---@return microtask.Pool
local function newPool(what)
  local multi, descriptor, errno = curl.newClient(listen)
  if not multi then
    error(failures.fromErrno(what, errno --[[@as integer]]))
  end
  signals.surviveBrokenPipes()
  local self = { multi = multi, readiness = Readiness.new(what, descriptor), sweepsLeft = SWEEPS }
  self.soonTimer = realClock:setTimeout(act, 0):unref()
  self.idleTimer = realClock:setTimeout(disconnectIfIdle, KEEP_ALIVE_MS):unref()
  self.sweepTimer = realClock:setTimeout(sweep, SWEEP_MS):unref()
  self.readiness:start(act, failAll)
  return lowlevel.own(self, closePool, ENDS_WITH_STATE)
end

---@param self microtask.Pool
local function closeIdleConnectionsLater(self)
  if self.sweepsLeft == 0 then
    self.sweepTimer:refresh()
  end
  self.sweepsLeft = SWEEPS
  if openCount == 0 then
    self.idleTimer:refresh()
  end
end

--- No more is heard of it. A transfer that has not ended takes its connection with it.
---@param attempt microtask.Attempt
function client.close(attempt)
  if not attempts[attempt.id] then
    return
  end
  attempts[attempt.id], openCount = nil, openCount - 1
  if isInsideCurl then
    leftToClose[#leftToClose + 1] = attempt.transfer
  else
    callCurl(attempt.transfer.close, attempt.transfer)
  end
  if pool then
    closeIdleConnectionsLater(pool)
  end
end

--- The caller must then own something that closes the attempt.
---@param exchange {what: string, fail: fun(self, reason: any)}
---@param request microtask.CurlRequest
---@return microtask.Attempt
function client.start(exchange, request)
  pool = pool or newPool(exchange.what)
  lastId = lastId + 1
  local attempt = { id = lastId, exchange = exchange }
  attempt.transfer = callCurl(pool.multi.start, pool.multi, attempt.id, request)
  lowlevel.setShared(attempts, attempt.id, attempt)
  openCount = openCount + 1
  return attempt
end

---@param attempt microtask.Attempt
function client.resume(attempt)
  callCurl(attempt.transfer.resume, attempt.transfer)
end

---@param attempt microtask.Attempt
function client.wake(attempt)
  callCurl(attempt.transfer.wake, attempt.transfer)
end

return client
