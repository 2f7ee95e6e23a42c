-- The one libcurl client: waking it from the loop, and passing on its events.

local Readiness = require "microtask.io.backend.readiness"
local curl = require "microtask.io.curl"
local failures = require "microtask.io.backend.failures"
local handles = require "microtask.io.backend.handles"
local signals = require "microtask.io.backend.signals"
local timers = require "microtask.io.backend.timers"

-- Connections are kept for this long after the last transfer. Node's servers keep theirs for 5 s.
local KEEP_ALIVE_MS = 4000
-- While other transfers go on, libcurl closes connections that have been idle for that long only as
-- a transfer begins, and at most once a second. So for a while after each has ended, we begin one
-- that nobody listens to, and that therefore is given no socket.
local SWEEP_MS, SWEEPS = 1050, 6
local SWEEP = { url = "http://127.0.0.1:1", proxy = "", isRival = true }
local NO_ID = 0

--- One transfer for an exchange, which hears each of its events by a method of that name.
---@class microtask.Attempt
---@field id integer
---@field exchange table
---@field transfer microtask.CurlTransfer

---@type microtask.CurlClient?
local multi
---@type table<integer, microtask.Attempt>
local attempts = {}
local lastId, openCount, sweepsLeft = NO_ID, 0, 0
local watcher
local curlTimer, idleTimer, sweepTimer = timers.new(), timers.new(), timers.new()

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

local function act()
  return multi and callCurl(multi.act, multi)
end

---@param event string
---@param subject integer
---@param number integer
---@param detail any
---@return any
local function listen(event, subject, number, detail)
  if event ~= "timer" then
    local attempt = attempts[subject]
    return attempt and attempt.exchange[event](attempt.exchange, number, detail, attempt)
  elseif number < 0 then
    return curlTimer:stop()
  end
  curlTimer:start(number, act)
end

---@return integer
function client.countTransfers()
  return openCount
end

--- Closes every connection, with any transfer that is on it.
function client.disconnect()
  curlTimer:stop()
  idleTimer:stop()
  sweepTimer:stop()
  if multi then
    watcher:close()
    multi:close()
  end
  multi, sweepsLeft = nil, 0
end

handles.releasesAtExit[client.disconnect] = true

---@param what string
---@return microtask.CurlClient
local function connect(what)
  local made, descriptor, errno = curl.newClient(listen)
  if not made then
    error(failures.fromErrno(what, errno --[[@as integer]]))
  end
  signals.surviveBrokenPipes()
  watcher = Readiness.new(what, descriptor)
  watcher:start(act)
  return made
end

local function sweep()
  if multi and openCount > 0 then
    local transfer = callCurl(multi.start, multi, NO_ID, SWEEP)
    act()
    callCurl(transfer.close, transfer)
  end
  sweepsLeft = sweepsLeft - 1
  if sweepsLeft > 0 then
    sweepTimer:start(SWEEP_MS, sweep)
  end
end

local function closeIdleConnectionsLater()
  if sweepsLeft == 0 then
    sweepTimer:start(SWEEP_MS, sweep)
  end
  sweepsLeft = SWEEPS
  if openCount == 0 then
    idleTimer:start(KEEP_ALIVE_MS, client.disconnect)
  end
end

---@param exchange microtask.Wait
---@param request microtask.CurlRequest
---@return microtask.Attempt
function client.start(exchange, request)
  multi = multi or connect(exchange.what)
  lastId = lastId + 1
  local attempt = { id = lastId, exchange = exchange }
  attempt.transfer = handles.guard(callCurl(multi.start, multi, attempt.id, request))
  attempts[attempt.id], openCount = attempt, openCount + 1
  idleTimer:stop()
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

--- No more is heard of it. A transfer that has not ended takes its connection with it.
---@param attempt microtask.Attempt
function client.close(attempt)
  if not attempts[attempt.id] or handles.isStateClosing then
    return
  end
  attempts[attempt.id], openCount = nil, openCount - 1
  closeIdleConnectionsLater()
  if isInsideCurl then
    leftToClose[#leftToClose + 1] = attempt.transfer
  else
    callCurl(attempt.transfer.close, attempt.transfer)
  end
end

return client
