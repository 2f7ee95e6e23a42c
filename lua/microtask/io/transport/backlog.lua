-- The jobs that wait behind the one that a writer is doing, and the bound on them. Writes that
-- nobody awaits would pile up without end behind a peer that has stopped reading.

local Stall = require "microtask.io.transport.stall"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"

-- A connection is cut once its writes hold this much, and the peer has taken nothing for this long.
local MAX_WAITING_BYTES, MAX_STALLED_MS = 16 * 1024 * 1024, 5000
local STALLED = "over 16 MiB waits to be sent, and the peer has taken nothing for 5 seconds"
-- A peer that reads, but too slowly, is cut when a write is added to this much after as long.
local MAX_BEHIND_BYTES = 128 * 1024 * 1024
local BEHIND = "over 128 MiB waits to be sent, and the peer has been behind for 5 seconds"
-- The least that a waiting job takes beside its bytes, so that short ones count too.
local OVERHEAD_BYTES = 256

---@class microtask.Backlog
---@field private jobs microtask.Fifo
---@field private weight integer about how much memory their writes take
---@field private hasGrown boolean? since the last look at the peer
---@field private isWatched boolean?
local Backlog = {}
local backlogMeta = { __index = Backlog }

---@param job microtask.WriterJob|false|nil
---@return integer
local function weigh(job)
  return job and job.verb == "write" and #job.subject + OVERHEAD_BYTES or 0
end

---@return microtask.Backlog
function Backlog.new()
  return setmetatable({ jobs = lowlevel.newFifo(), weight = 0 }, backlogMeta)
end

--- One write cannot grow, however long it is, so it may wait alone for as long as it takes.
---@private
---@param writer microtask.Writer
---@return boolean
function Backlog:isOverloaded(writer)
  return self.weight > 0 and self.weight + weigh(writer.current) > MAX_WAITING_BYTES
end

---@private
---@param writer microtask.Writer
function Backlog:watchPeer(writer)
  local stall, overloadedMs = Stall.new(MAX_STALLED_MS), 0
  while self:isOverloaded(writer) do
    if stall:look(Stall.MS_BETWEEN_LOOKS, writer:measureProgress()) then
      writer:giveUp(STALLED)
    elseif self.hasGrown and self.weight > MAX_BEHIND_BYTES and overloadedMs >= MAX_STALLED_MS then
      writer:giveUp(BEHIND)
    end
    self.hasGrown, overloadedMs = false, overloadedMs + Stall.MS_BETWEEN_LOOKS
    microtask.await(lowlevel.realClock:sleep(Stall.MS_BETWEEN_LOOKS))
  end
  self.isWatched = false
end

---@param job microtask.WriterJob
---@param writer microtask.Writer
function Backlog:add(job, writer)
  self.jobs:push(job)
  self.weight, self.hasGrown = self.weight + weigh(job), true
  if writer.sink.peer and not self.isWatched and self:isOverloaded(writer) then
    self.isWatched = true
    lowlevel.callOutside(microtask.spawn, self.watchPeer, self, writer)
  end
end

---@param job microtask.WriterJob
function Backlog:remove(job)
  if self.jobs:remove(job) then
    self.weight = self.weight - weigh(job)
  end
end

---@return microtask.WriterJob? oldest
function Backlog:take()
  local job = self.jobs:take()
  self.weight = self.weight - weigh(job)
  return job
end

return Backlog
