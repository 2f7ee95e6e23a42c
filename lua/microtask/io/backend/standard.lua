-- The transports over standard input, output and error. Other processes share those descriptors, so
-- they are never made non-blocking or closed, and no input is taken before a read asks for it.

local Stall = require "microtask.io.transport.stall"
local descriptors = require "microtask.io.backend.descriptors"
local errors = require "microtask.io.errors"
local failures = require "microtask.io.backend.failures"
local lowlevel = require "microtask.lowlevel"
local newFile = require "microtask.io.backend.file"
local posix = require "microtask.io.posix"
local signals = require "microtask.io.backend.signals"
local uv = require("microtask.io.backend.handles").uv

local CAN_BE_POLLED = { tty = true, pipe = true, tcp = true, udp = true }
local ENDS_WITH_STATE = { endsWith = "state" }
local MAX_STALLED_MS_AT_EXIT = 2000
local NUMBERS = { stdin = 0, stdout = 1, stderr = 2 }

---@class (private) microtask.Standard: microtask.Transport
---@field number 0|1|2
---@field descriptor integer
---@field readiness microtask.Readiness? absent for a file, which is always ready
---@field writing {offset: integer, writeMore: fun()}? the write that is in progress
local Standard = {}
local standardMeta = { __index = Standard }

---@param reader microtask.Reader
function Standard:resume(reader)
  local function onReadable()
    if not reader:isWanted() then
      return self.readiness:stop()
    end
    local chunk, errno = posix.readReady(self.descriptor)
    if not (chunk or errno) then
      return
    end
    self.readiness:stop()
    if chunk and chunk ~= "" then
      return reader:receive(chunk)
    end
    reader:finish(errno and failures.fromErrno(reader.what, errno))
  end
  self.readiness:start(onReadable, function(raised)
    self.readiness:stop()
    reader:finish(errors.fromRaised(reader.what, raised))
  end)
end

function Standard.pause() end

function Standard:tryWrite(data, offset)
  local reached, errno =
    posix.writeReady(self.descriptor, self.number --[[@as 1|2]], data, offset or 0)
  lowlevel.noteOutput(self.name, data, (offset or 0) + 1, reached or 0)
  return reached or 0, not reached and failures.fromErrno("write " .. self.name, errno) or nil
end

function Standard:abandon()
  local offset = self.writing.offset
  self.writing = nil
  if self.readiness then
    self.readiness:stop()
  end
  return offset
end

function Standard:write(done, data, offset)
  local writing = { offset = offset }
  local function finish(failure)
    self:abandon()
    done(failure)
  end
  local function writeMore()
    if self.writing ~= writing then
      return
    end
    local failure
    writing.offset, failure = self:tryWrite(data, writing.offset)
    if failure or writing.offset == #data then
      finish(failure)
    elseif not self.readiness then
      lowlevel.queueCompletion(writeMore)
    end
  end
  self.writing, writing.writeMore = writing, writeMore
  if self.readiness then
    return self.readiness:start(writeMore, finish)
  end
  writeMore()
end

function Standard:finishWrite()
  local writing, stall = assert(self.writing), Stall.new(MAX_STALLED_MS_AT_EXIT)
  writing.writeMore()
  while self.writing == writing and not stall:look(1, writing.offset) do
    uv.sleep(1)
    writing.writeMore()
  end
end

function Standard.shutdown(_, done)
  done()
end

function Standard:lend()
  return self.number
end

function Standard:close()
  lowlevel.close(self)
end

---@param self microtask.Standard
local function release(self)
  self.writing = nil
  lowlevel.close(self.readiness)
  if self.descriptor ~= self.number then
    uv.fs_close(self.descriptor)
  end
end

--- A terminal that is ready may still have no room for a whole write. Opening it again gives a
--- descriptor that is ours alone, and so may be non-blocking.
---@param number integer
---@return integer descriptor
local function reopenTerminal(number)
  local flags = uv.constants.O_WRONLY | uv.constants.O_NONBLOCK | uv.constants.O_NOCTTY
  return uv.fs_open("/proc/self/fd/" .. number, flags, 0) or number
end

---@param name "stdin"|"stdout"|"stderr"
---@return microtask.Transport
return function(name)
  lowlevel.checkOpen()
  local number, isOutput = NUMBERS[name], name ~= "stdin"
  local kind = uv.guess_handle(number)
  if not CAN_BE_POLLED[kind] and not isOutput then
    return newFile(number, name, "r")
  end
  local self = { name = name, number = number, isReadable = not isOutput, isWritable = isOutput }
  self.descriptor = isOutput and kind == "tty" and reopenTerminal(number) or number
  self.finishesWrites = isOutput
  lowlevel.own(setmetatable(self, standardMeta), release, ENDS_WITH_STATE)
  if CAN_BE_POLLED[kind] then
    local interests = { [self.descriptor] = isOutput and "w" or "r" }
    self.readiness = descriptors.newReadiness("open " .. name, interests)
  end
  if isOutput then
    signals.surviveBrokenPipes()
  end
  return self --[[@as microtask.Standard]]
end
