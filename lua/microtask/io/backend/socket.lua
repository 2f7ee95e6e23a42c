-- The transport over luv's sockets and pipes.

local errors = require "microtask.io.errors"
local failures = require "microtask.io.backend.failures"
local handles = require "microtask.io.backend.handles"
local linger = require "microtask.io.backend.linger"
local lowlevel = require "microtask.lowlevel"
local posix = require "microtask.io.posix"
local signals = require "microtask.io.backend.signals"

local uv = handles.uv
local send = posix.send

local BREAKS = {
  ECONNRESET = true,
  ECONNABORTED = true,
  ETIMEDOUT = true,
  EHOSTUNREACH = true,
  ENETUNREACH = true,
}
local CHUNK_BYTES = 64 * 1024
local CURRENT_POSITION = -1
local ENDS_WITH_STATE = { endsWith = "state" }

---@class microtask.Socket: microtask.Connected
---@field handle any
---@field socket integer|false its descriptor, while it is open and is no pipe or terminal
---@field isClosed boolean
---@field hasWritten boolean
---@field isWriting boolean libuv holds part of a write
---@field lastBytes string? what is left to send of those that `closeAfter` was given
---@field reset string? luv's message, if a write has been told that the connection broke
local Socket = { isReadable = true, isWritable = true }
local socketMeta = { __index = Socket }

--- Before version 1.52, libuv takes a hang-up after a short read for the end, without reading on to
--- learn of a reset. And the system tells of a reset only once, which may have been to a write.
---@param self microtask.Socket
---@param reader microtask.Receiver
---@return string? message
local function confirmEnd(self, reader)
  local chunk, message, code = uv.fs_read(self.handle:fileno(), CHUNK_BYTES, CURRENT_POSITION)
  if chunk and chunk ~= "" then
    reader:receive(chunk)
    return confirmEnd(self, reader)
  elseif message and self.socket and code ~= "EAGAIN" then
    return message
  end
  return self.reset
end

---@param self microtask.Socket
---@param reader microtask.Receiver
---@param message string? luv's, unless the input has simply ended
local function endInput(self, reader, message)
  self:pause(reader)
  message = message or confirmEnd(self, reader)
  reader:finish(message and failures.fromLuv(reader.what, message))
end

---@param self microtask.Socket
---@param reader microtask.Receiver
---@param raised any
local function failInput(self, reader, raised)
  self:pause(reader)
  reader:finish(errors.fromRaised(reader.what, raised))
end

--- The callback is in C, and does the work of `lowlevel.protect`, since every chunk meets it.
---@param reader microtask.Receiver
function Socket:resume(reader)
  if reader.isFlowing then
    return
  end
  local onRead = posix.newReadCallback(self, reader, reader.receive, endInput, failInput)
  local ok, problem = self.handle:read_start(onRead)
  reader.isFlowing = ok ~= nil
  if not ok then
    reader:finish(failures.fromLuv(reader.what, self.reset or problem))
  end
end

---@param reader microtask.Receiver
function Socket:pause(reader)
  reader.isFlowing = false
  if not self.isClosed then
    self.handle:read_stop()
  end
end

--- Which code a closed peer causes is only a matter of timing, so a writer is always told EPIPE.
---@param self microtask.Socket
---@param message string
---@return microtask.Error
local function failToWrite(self, message)
  if not self.reset and BREAKS[message:match "^%u*"] then
    self.reset = message
  end
  local isGone = message:find "^ECONNRESET" or message:find "^ENOTCONN"
  return failures.fromLuv("write " .. self.name, isGone and "EPIPE" or message)
end

function Socket:tryWrite(data)
  self.hasWritten = true
  local descriptor = self.socket
  if descriptor then
    local count, errno = send(descriptor --[[@as integer]], data)
    if count then
      return count
    end
    return 0, failToWrite(self, (uv.translate_sys_error(errno)))
  end
  local count, message, code = self.handle:try_write(data)
  if count or code == "EAGAIN" then
    return count or 0
  end
  return 0, failToWrite(self, message)
end

--- The peer must not take half of a write for all of it. So while one is under way, any kind of
--- close resets the connection, even the death of this process.
---@param self microtask.Socket
---@param isWriting boolean
local function noteWriting(self, isWriting)
  self.isWriting = isWriting
  if self.socket then
    posix.resetOnClose(self.socket --[[@as integer]], isWriting)
  end
end

---@param self microtask.Socket
---@param done microtask.Done
---@param begin function luv's
---@param ... any
local function submit(self, done, begin, ...)
  local function onEnded(message)
    noteWriting(self, false)
    done(message and failToWrite(self, message))
  end
  local arguments = { ... }
  arguments[#arguments + 1] = lowlevel.protect(onEnded, done)
  local request, message = begin(self.handle, table.unpack(arguments))
  if not request then
    onEnded(message)
  end
end

function Socket:write(done, data, offset)
  noteWriting(self, true)
  submit(self, done, uv.write, offset == 0 and data or data:sub(offset + 1))
end

--- A pipe has one direction, and only closing it tells the other end.
function Socket:shutdown(done)
  if self.socket then
    return submit(self, done, uv.shutdown)
  elseif not self.isReadable then
    self:close()
  end
  done()
end

function Socket:findOwnAddress()
  local own = not self.peer.path and self.handle:getsockname()
  return own and { host = own.ip, port = own.port } or { path = self.peer.path }
end

--- The system's buffer is filled again as it drains, so what libuv still holds counts too.
function Socket:countUnacknowledged()
  local socket = self.socket --[[@as integer]]
  return socket and posix.countOutput(socket) + self.handle:get_write_queue_size() or 0
end

function Socket:hasInput()
  return self.socket and posix.isReadable(self.socket --[[@as integer]])
end

function Socket:findHangUp()
  return self.socket and posix.findHangUp(self.socket --[[@as integer]]) or nil
end

function Socket:shareDescriptor()
  self.hasWritten = true
  return self.socket or nil
end

function Socket:lend()
  return self.handle:fileno()
end

--- A child makes the descriptor blocking, for us too, even if its program then fails to start.
function Socket:endLoan(hasStarted)
  if hasStarted then
    self.hasWritten = false
  else
    posix.stopBlocking(self.handle:fileno())
  end
  return hasStarted
end

--- After half of a write there is nothing whole left to deliver.
---@param self microtask.Socket
local function close(self)
  local mustLinger = self.socket and (self.hasWritten or self.lastBytes) and not self.isWriting
  self.socket, self.isClosed = false, true
  if mustLinger then
    linger(self)
  else
    handles.close(self.handle)
  end
end

function Socket:close()
  lowlevel.close(self)
end

function Socket:closeAfter(bytes)
  if not self.isClosed then
    self.lastBytes = bytes
  end
  lowlevel.close(self)
end

--- A close in the middle of a write resets the connection, so this one is made to count as that.
function Socket:cut()
  noteWriting(self, true)
  self:close()
end

local socket = {}

---@param handle any from `handles.new`
---@param name string
---@param peer microtask.Address? a pipe has none
---@param direction? "r"|"w"|"rw" of a pipe
---@return microtask.Connected
function socket.new(handle, name, peer, direction)
  local self = {
    handle = handle,
    name = name,
    peer = peer,
    socket = not direction and handle:fileno(),
    hasWritten = false,
    isWriting = false,
    isClosed = false,
  }
  if direction then
    self.isReadable, self.isWritable = direction ~= "w", direction ~= "r"
  end
  if direction ~= "r" then
    signals.surviveBrokenPipes()
  end
  return lowlevel.own(setmetatable(self, socketMeta), close, ENDS_WITH_STATE)
end

---@param descriptor integer which no other process shares, and which it owns from here on
---@param name string
---@param direction "r"|"w"|"rw"
---@return microtask.Transport
function socket.fromPipe(descriptor, name, direction)
  local pipe = handles.new "pipe"
  failures.check("open " .. name, pipe:open(descriptor))
  return socket.new(pipe, name, nil, direction)
end

return socket
