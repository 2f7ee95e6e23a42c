-- The one libcurl client: waking it from the loop, and passing on its events.

require("microtask.lowlevel").hideFrames()
local Readiness = require "microtask.io.backend.readiness"
local curl = require "microtask.io.curl"
local failures = require "microtask.io.backend.failures"
local handles = require "microtask.io.backend.handles"
local signals = require "microtask.io.backend.signals"
local timers = require "microtask.io.backend.timers"

-- Connections are kept for this long after the last transfer. Node's servers keep theirs for 5 s.
local KEEP_ALIVE_MS = 4000

--- What hears one transfer's events, each by a method of its name.
---@class microtask.Exchange: microtask.Wait
---@field id integer
---@field transfer microtask.CurlTransfer

---@type microtask.CurlClient?
local multi
---@type table<integer, microtask.Exchange>
local exchanges = {}
local lastId, openCount = 0, 0
local watcher
local curlTimer, idleTimer = timers.new(), timers.new()

--- What a callback or a finalizer asked for while libcurl was running, which is not reentrant.
---@type microtask.Exchange[]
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
    client.close(table.remove(leftToClose))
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
---@param bytes string
---@return any
local function listen(event, subject, number, bytes)
  if event ~= "timer" then
    local exchange = exchanges[subject]
    return exchange and exchange[event](exchange, number, bytes)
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
  if multi then
    watcher:close()
    multi:close()
  end
  multi = nil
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

---@param exchange microtask.Exchange
---@param request microtask.CurlRequest
function client.start(exchange, request)
  multi = multi or connect(exchange.what)
  lastId = lastId + 1
  exchange.id = lastId
  exchange.transfer = handles.guard(callCurl(multi.start, multi, exchange.id, request))
  exchanges[exchange.id], openCount = exchange, openCount + 1
  idleTimer:stop()
end

---@param exchange microtask.Exchange
function client.resume(exchange)
  callCurl(exchange.transfer.resume, exchange.transfer)
end

--- A transfer that has not ended takes its connection with it.
---@param exchange microtask.Exchange
function client.close(exchange)
  if isInsideCurl then
    leftToClose[#leftToClose + 1] = exchange
  elseif exchanges[exchange.id] and not handles.isStateClosing then
    exchanges[exchange.id], openCount = nil, openCount - 1
    callCurl(exchange.transfer.close, exchange.transfer)
    if openCount == 0 then
      idleTimer:start(KEEP_ALIVE_MS, client.disconnect)
    end
  end
end

return client
