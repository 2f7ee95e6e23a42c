-- Streams over luv's sockets, pipes and terminals.

require "microtask.claim"()
local errors = require "microtask.io.errors"
local handles = require "microtask.io.backend.handles"
local streams = require "microtask.io.stream"
local uv = require("microtask.poller").uv

---@class (private) microtask.Socket: microtask.Transport
---@field handle any
---@field isShut boolean?
local Socket = {}
local socketMeta = { __index = Socket }

---@param reader microtask.Reader
function Socket:resume(reader)
  if reader.isFlowing then
    return
  end
  local receive = reader.receive
  local ok, problem = self.handle:read_start(function(message, chunk)
    if chunk then
      return receive(reader, chunk)
    end
    self:pause(reader)
    reader:finish(message and errors.fromLuv(reader.what, message))
  end)
  reader.isFlowing = ok ~= nil
  if not ok then
    reader:finish(errors.fromLuv(reader.what, problem))
  end
end

---@param reader microtask.Reader
function Socket:pause(reader)
  reader.isFlowing = false
  self.handle:read_stop()
end

---@param done fun(message: string?)
---@param request any
---@param message string?
local function failUnless(done, request, message)
  if not request then
    done(message)
  end
end

function Socket:write(data, done)
  return data == "" or failUnless(done, self.handle:write(data, done))
end

--- A pipe has one direction, and only closing it tells the other end.
function Socket:shutdown(done)
  if not self.isReadable then
    self:close()
  elseif not self.isShut then
    self.isShut = true
    return failUnless(done, self.handle:shutdown(done))
  end
  return true
end

function Socket:close()
  handles.close(self.handle)
end

local socket = {}

---@param handle any a luv stream that `handles.adopt` has had
---@param directions "r"|"w"|"rw"
---@param name string
---@param site string?
---@return microtask.Stream
function socket.stream(handle, directions, name, site)
  local isReadable, isWritable = directions ~= "w", directions ~= "r"
  if isWritable then
    handles.surviveBrokenPipes()
  end
  local transport = { handle = handle, isReadable = isReadable, isWritable = isWritable }
  return streams.new(setmetatable(transport, socketMeta), name, site)
end

--- The stream owns the descriptor from here on.
---@param descriptor integer
---@param direction "r"|"w"
---@param name string
---@param site string?
---@return microtask.Stream
function socket.pipeStream(descriptor, direction, name, site)
  local pipe = handles.adopt(uv.new_pipe())
  assert(pipe:open(descriptor))
  return socket.stream(pipe, direction, name, site)
end

return socket
