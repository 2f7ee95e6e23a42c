-- The transports over standard input, output and error. Other processes share those descriptors, so
-- they are never made non-blocking or closed, and no input is taken before a read asks for it.

local Readiness = require "microtask.io.backend.readiness"
local failures = require "microtask.io.backend.failures"
local handles = require "microtask.io.backend.handles"
local lowlevel = require "microtask.lowlevel"
local newFile = require "microtask.io.backend.file"
local posix = require "microtask.io.posix"
local signals = require "microtask.io.backend.signals"

local uv = handles.uv

local CAN_BE_POLLED = { tty = true, pipe = true, tcp = true, udp = true }
local NUMBERS = { stdin = 0, stdout = 1, stderr = 2 }

---@class (private) microtask.Standard: microtask.Transport
---@field number 0|1|2
---@field descriptor integer
---@field readiness microtask.Readiness? absent for a file, which is always ready
---@field writing {offset: integer}? the write that is in progress
local Standard = {}
local standardMeta = { __index = Standard }

---@param reader microtask.Reader
function Standard:resume(reader)
  handles.checkOpen()
  self.readiness:start(function()
    if not reader:isWaiting() then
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
  end)
end

function Standard.pause() end

function Standard:tryWrite(data, offset)
  local reached, errno =
    posix.writeReady(self.descriptor, self.number --[[@as 1|2]], data, offset or 0)
  return reached or 0, not reached and failures.fromErrno("write " .. self.name, errno) or nil
end

function Standard:close()
  self.writing = nil
  if self.readiness and not handles.isStateClosing then
    self.readiness:stop()
  end
end

function Standard:abandon()
  local offset = self.writing.offset
  self:close()
  return offset
end

function Standard:write(done, data, offset)
  handles.checkOpen()
  local writing, failure = { offset = offset }, nil
  local function writeMore()
    if self.writing ~= writing then
      return
    end
    writing.offset, failure = self:tryWrite(data, writing.offset)
    if failure or writing.offset == #data then
      self:close()
      done(failure)
    elseif not self.readiness then
      lowlevel.queueCompletion(writeMore)
    end
  end
  self.writing = writing
  if self.readiness then
    return self.readiness:start(writeMore)
  end
  writeMore()
end

function Standard.shutdown(_, done)
  done()
end

function Standard:lend()
  return self.number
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
  handles.checkOpen()
  local number, isOutput = NUMBERS[name], name ~= "stdin"
  local kind = uv.guess_handle(number)
  if not CAN_BE_POLLED[kind] and not isOutput then
    return newFile(number, name, "r")
  end
  local self = { name = name, number = number, isReadable = not isOutput, isWritable = isOutput }
  self.descriptor = isOutput and kind == "tty" and reopenTerminal(number) or number
  self.finishesWrites = isOutput
  if CAN_BE_POLLED[kind] then
    local watcher, errno = posix.newWatcher { [self.descriptor] = isOutput and "w" or "r" }
    self.readiness =
      Readiness.new("open " .. name, watcher or error(failures.fromErrno("open " .. name, errno)))
  end
  if isOutput then
    signals.surviveBrokenPipes()
  end
  return setmetatable(self, standardMeta)
end
