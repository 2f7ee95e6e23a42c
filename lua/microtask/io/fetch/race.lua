-- Racing the addresses of a host, as in RFC 8305.
--
-- libcurl 7.88 races one address of each family, and gives it minutes before it tries the next. So
-- while a request has no connection, a rival transfer begins from time to time, which may use only
-- an address that no other has tried. The first to connect carries the request. No other sends any.

local client = require "microtask.io.fetch.client"
local lowlevel = require "microtask.lowlevel"

local ATTEMPT_DELAY_MS = 250
local ENDS_WITH_STATE = { endsWith = "state" }

---@class microtask.Race
---@field package attempts table<microtask.Attempt, true> those that are still in it
---@field private claims table<string, microtask.Attempt> by address
---@field private timer microtask.Handle
---@field package needsRival boolean? an address has been claimed since the last tick
local Race = {}
local raceMeta = { __index = Race }

--- Once an address has failed, libcurl 7.88 goes on to the next only when it is run again.
---@param self microtask.Race
---@param exchange table
---@param request microtask.CurlRequest
local function tick(self, exchange, request)
  for attempt in pairs(self.attempts) do
    client.wake(attempt)
  end
  if self.needsRival then
    self.needsRival, request.isRival = false, true
    local rival = lowlevel.own(client.start(exchange, request), client.close, ENDS_WITH_STATE)
    self.attempts[rival] = true
  end
end

---@param first microtask.Attempt
---@param request microtask.CurlRequest
---@return microtask.Race
function Race.new(first, request)
  local self, exchange = { attempts = { [first] = true }, claims = {} }, first.exchange
  local onTick = lowlevel.protect(tick, function(raised)
    exchange:fail(raised)
  end)
  self.timer = lowlevel.realClock:setInterval(onTick, ATTEMPT_DELAY_MS, self, exchange, request)
  return setmetatable(self, raceMeta)
end

---@param attempt microtask.Attempt
---@param address string
---@return boolean mayConnect
function Race:claim(attempt, address)
  if not self.claims[address] then
    self.claims[address], self.needsRival = attempt, true
    self.timer:refresh()
  elseif self.claims[address] ~= attempt then
    lowlevel.queueCompletion(client.wake, attempt)
  end
  return self.claims[address] == attempt
end

--- Takes out an attempt that has found no address that answers, unless it is the last.
---@param attempt microtask.Attempt
---@return boolean isOut
function Race:eliminate(attempt)
  if next(self.attempts, (next(self.attempts))) == nil then
    return false
  end
  self.attempts[attempt] = nil
  client.close(attempt)
  return true
end

--- Closes every other attempt.
---@param winner microtask.Attempt?
function Race:finish(winner)
  self.timer:cancel()
  for attempt in pairs(self.attempts) do
    if attempt ~= winner then
      client.close(attempt)
    end
  end
end

return Race
