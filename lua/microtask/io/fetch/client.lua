-- The one libcurl client: waking it from luv, and passing on its events.

require "microtask.claim"()
local curl = require "microtask.io.curl"
local errors = require "microtask.io.errors"
local handles = require "microtask.io.backend.handles"
local uv = require("microtask.poller").uv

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
local curlTimer, idleTimer = handles.adopt(uv.new_timer()), handles.adopt(uv.new_timer())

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
  return ok and result or not ok and error(result, 0)
end

local function act()
  return multi and callCurl(multi.act, multi)
end

---@param event string
---@param subject integer
---@param value any
---@return any
local function listen(event, subject, value)
  if event == "timer" then
    uv.update_time()
    return value < 0 and curlTimer:stop() or curlTimer:start(value, 0, act)
  end
  local exchange = exchanges[subject]
  return exchange and exchange[event](exchange, value)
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
    handles.close(watcher)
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
    error(errors.fromLuv(what, uv.translate_sys_error(errno)))
  end
  handles.surviveBrokenPipes()
  watcher = handles.adopt(assert(uv.new_poll(descriptor)))
  watcher:start("r", act)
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
      idleTimer:start(KEEP_ALIVE_MS, 0, client.disconnect)
    end
  end
end

return client
