-- Finding a peer that has gone without a word. A quiet link is pinged, and is cut if nothing comes
-- back within as long again.
--
-- The flow counts the quiet time, and a ping needs no `output`, so an idle link holds nothing for
-- this but a probe while its answer is due. A server's tick does the looking. A client has a timer.

local Stall = require("microtask.io.transport").Stall
local aside = require "microtask.http.websocket.aside"
local errors = require("microtask.io.transport").errors
local lowlevel = require "microtask.lowlevel"
local pings = require "microtask.http.websocket.pings"
local wire = require "microtask.http.wire"

local LOOKS_PER_INTERVAL, MIN_LOOK_MS = 10, 10
local NO_ANSWER = "the peer has not answered a ping within pingIntervalMs"

--- A ping after which nothing has come.
---@class (private) microtask.Probe
---@field sent microtask.Promise fulfilled once the system has the ping
---@field stall microtask.Stall
---@field unacknowledged number bytes of ours, at the last look
---@field ahead number at most so many of those come before the ping's end
---@field spareMs number what is left of the time that it has waited behind them

---@type table<microtask.Link, microtask.Probe>
local probes = setmetatable({}, { __mode = "k" })

local heartbeat = {}

---@param link microtask.Link
---@return microtask.Probe
local function newProbe(link)
  return {
    sent = pings.send(link),
    stall = Stall.new(link.flow.pingIntervalMs),
    unacknowledged = 0,
    ahead = math.huge,
    spareMs = 0,
  }
end

--- A peer cannot answer before it has taken what we sent first, so taking that is a sign of life.
--- What we have sent since does not count, since the system takes it even for a frozen process.
---@param link microtask.Link
---@param probe microtask.Probe
---@return any, any progress for a `microtask.Stall`
local function measureProgress(link, probe)
  if probe.sent:status() == "pending" then
    return link:getOutput().writer:measureProgress()
  end
  local unacknowledged = link.transport:countUnacknowledged()
  local taken = math.max(probe.unacknowledged - unacknowledged, 0)
  probe.ahead = math.max(math.min(probe.ahead - taken, unacknowledged), 0)
  probe.unacknowledged = unacknowledged
  return probe.ahead, nil
end

--- The peer's system may hold much that its program has yet to read, which we cannot see. So a ping
--- that was slow to arrive there is given as long again to be read.
---@param link microtask.Link
---@param probe microtask.Probe
---@param elapsedMs number
---@return boolean
local function isOverdue(link, probe, elapsedMs)
  local hasStalled = probe.stall:look(elapsedMs, measureProgress(link, probe))
  if probe.ahead > 0 then
    probe.spareMs = probe.spareMs + elapsedMs
  elseif hasStalled and probe.spareMs > 0 and link.isFlowing then
    probe.spareMs = probe.spareMs - elapsedMs
    return false
  end
  return hasStalled
end

--- While reading is paused we could not hear an answer, nor answer the peer's own pings. Ours then
--- go on, whatever has come, to tell the peer that we are still here.
---@param link microtask.Link
---@param elapsedMs number since the last look
function heartbeat.look(link, elapsedMs)
  if not wire.countQuiet(link, elapsedMs) or link:isClosing() then
    probes[link] = nil
    return
  end
  local probe = probes[link]
  if not probe then
    lowlevel.setShared(probes, link, newProbe(link))
  elseif isOverdue(link, probe, elapsedMs) then
    if link.isFlowing then
      link:cut(errors.new(link.what, "ETIMEDOUT", NO_ANSWER))
    elseif probe.sent:status() ~= "pending" then
      probes[link] = newProbe(link)
    end
  end
end

--- For a link that no server looks at.
---@param link microtask.Link
---@return microtask.Handle? timer which keeps no loop alive
function heartbeat.startTimer(link)
  local intervalMs = link.flow.pingIntervalMs
  if intervalMs == math.huge then
    return nil
  end
  local lookMs = math.max(intervalMs / LOOKS_PER_INTERVAL, MIN_LOOK_MS)
  local look = aside.protect(link, heartbeat.look)
  local timer = lowlevel.realClock:setInterval(look, lookMs, link, lookMs)
  timer:unref()
  return timer
end

return heartbeat
