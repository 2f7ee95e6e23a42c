-- Streams over luv's sockets, pipes and terminals.

local errors = require "microtask.io.errors"
local handles = require "microtask.io.handles"
local streams = require "microtask.io.stream"
local uv = require("microtask.poller").uv

---@class (private) microtask.Socket: microtask.Transport
---@field handle any
---@field isFlowing boolean
---@field isShut boolean
---@field onRead function?
local Socket = {}
local socketMeta = { __index = Socket }

---@param reader microtask.Reader
function Socket:resume(reader)
  if self.isFlowing then
    return
  end
  self.onRead = self.onRead
    or function(message, chunk)
      if chunk then
        return reader:receive(chunk)
      end
      self:pause()
      reader:finish(message and errors.fromLuv(reader.what, message))
    end
  local ok, message = self.handle:read_start(self.onRead)
  self.isFlowing = ok ~= nil
  if not ok then
    reader:finish(errors.fromLuv(reader.what, message))
  end
end

function Socket:pause()
  self.isFlowing = false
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
  local written, message, code = self.handle:try_write(data)
  if written == #data or data == "" then
    return true
  elseif written or code == "EAGAIN" then
    failUnless(done, self.handle:write(written and data:sub(written + 1) or data, done))
  else
    done(message)
  end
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
  local transport =
    { handle = handle, isReadable = isReadable, isWritable = isWritable, isFlowing = false }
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
