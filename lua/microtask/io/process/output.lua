-- A child's stdout or stderr, as a transport over its pipe. A child stops when a pipe is full. So
-- while the program waits for something else of the child's, an output that nothing has begun to
-- read is kept here, for a later read.

local errors = require "microtask.io.errors"
local mayGrow = require "microtask.io.transport.headroom"
local streams = require "microtask.io.stream"

local TOO_MUCH = "over 128 MiB of it is unread; read it, or give that option as 'ignore'"

---@class microtask.ChildOutput: microtask.Transport, microtask.Receiver
---@field onFirstRead fun(reader: microtask.Receiver)?
---@field private pipe microtask.Transport
---@field private kept string[]|false until a read has begun, or it has been closed
---@field private keptBytes integer
---@field private keepers table<fun(failure: microtask.Error), true>
---@field private hasEnded boolean?
---@field private failure microtask.Error?
local Output = { isReadable = true, isWritable = false }
local outputMeta = { __index = Output }

---@param pipe microtask.Transport
---@return microtask.ChildOutput
function Output.new(pipe)
  local self = { pipe = pipe, name = pipe.name, what = "read " .. pipe.name, isFlowing = false }
  self.kept, self.keptBytes, self.keepers = {}, 0, {}
  return setmetatable(self, outputMeta)
end

--- Fails those that wait for the child. The pipe is then left unread, so nothing is lost.
---@private
---@param code string
---@param description string
function Output:refuse(code, description)
  for onFull in pairs(self.keepers) do
    self.keepers[onFull] = nil
    onFull(errors.new("keep the " .. self.name, code, description))
  end
end

--- Reads the pipe for as long as that is wanted, and there is room.
---@private
function Output:regulate()
  if not self.kept or self.hasEnded then
    return
  elseif self.keptBytes > streams.MAX_BYTES then
    self:refuse("EFBIG", TOO_MUCH)
  end
  if next(self.keepers) then
    self.pipe:resume(self)
  else
    self.pipe:pause(self)
  end
end

--- Keeps what the child writes, until the result is closed or a read begins.
---@param onFull fun(failure: microtask.Error) may be called from the poller
---@return table guard for a `<close>` variable
function Output:keep(onFull)
  self.keepers[onFull] = true
  self:regulate()
  return setmetatable({}, {
    __close = function()
      self.keepers[onFull] = nil
      self:regulate()
    end,
  })
end

function Output:receive(chunk)
  table.insert(self.kept --[[@as table]], chunk)
  self.keptBytes, self.holdsBytes = self.keptBytes + #chunk, true
  if not mayGrow(#chunk) then
    self:refuse("ENOMEM", "not enough memory")
  end
  self:regulate()
end

function Output:finish(failure)
  self.hasEnded, self.failure = true, failure
end

function Output:resume(reader)
  local kept = self.kept
  if kept then
    self.kept, self.holdsBytes = false, false
    self.pipe:pause(self)
    for _, chunk in ipairs(kept) do
      reader:receive(chunk)
    end
  end
  if self.hasEnded then
    reader:finish(self.failure)
  else
    self.pipe:resume(reader)
  end
  if kept and self.onFirstRead then
    self.onFirstRead(reader)
  end
end

function Output:pause(reader)
  self.pipe:pause(reader)
end

function Output:lend()
  return self.pipe:lend()
end

function Output:endLoan(hasStarted)
  return self.pipe:endLoan(hasStarted)
end

function Output:close()
  self.kept = false
  return self.pipe:close()
end

return Output
