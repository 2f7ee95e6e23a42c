-- Racing the addresses of a host, as in RFC 8305.
--
-- libcurl 7.88 races one address of each family, and gives it minutes before it tries the next. So
-- while a request has no connection, a rival transfer begins from time to time, which may use only
-- an address that no other has tried. The first to connect carries the request. No other sends any.

local client = require "microtask.io.fetch.client"
local lowlevel = require "microtask.lowlevel"
local timers = require "microtask.io.backend.timers"

local ATTEMPT_DELAY_MS = 250

---@class microtask.Race
---@field private exchange microtask.Wait
---@field private request microtask.CurlRequest
---@field private attempts table<microtask.Attempt, true> those that are still in it
---@field private claims table<string, microtask.Attempt> by address
---@field private timer microtask.RealTimer
local Race = {}
local raceMeta = { __index = Race }

---@param first microtask.Attempt
---@param request microtask.CurlRequest
---@return microtask.Race
function Race.new(first, request)
  local self = { exchange = first.exchange, request = request, timer = timers.new() }
  self.attempts, self.claims = { [first] = true }, {}
  return setmetatable(self, raceMeta)
end

--- Once an address has failed, libcurl 7.88 goes on to the next only when it is run again.
---@private
---@param needsRival boolean
function Race:tick(needsRival)
  self.timer:start(ATTEMPT_DELAY_MS, function()
    self:tick(false)
    for attempt in pairs(self.attempts) do
      client.wake(attempt)
    end
    if needsRival then
      self.request.isRival = true
      self.attempts[client.start(self.exchange, self.request)] = true
    end
  end)
end

---@param attempt microtask.Attempt
---@param address string
---@return boolean mayConnect
function Race:claim(attempt, address)
  if not self.claims[address] then
    self.claims[address] = attempt
    self:tick(true)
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
  self.timer:close()
  for attempt in pairs(self.attempts) do
    if attempt ~= winner then
      client.close(attempt)
    end
  end
end

return Race
