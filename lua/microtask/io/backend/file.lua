-- Streams over files, which are read and written on libuv's thread pool.

require "microtask.claim"()
local driver = require("microtask.core").driver
local errors = require "microtask.io.errors"
local handles = require "microtask.io.backend.handles"
local microtask = require "microtask"
local streams = require "microtask.io.stream"
local uv = require("microtask.poller").uv

local CHUNK_BYTES = 256 * 1024
local CURRENT_POSITION = -1
local STANDARD_INPUT = 0

---@class (private) microtask.File: microtask.Transport
---@field descriptor integer?
---@field name string
---@field isBusy boolean a thread is using the descriptor, so it must stay open
---@field closing microtask.Promise?
---@field onIdle fun()?
local File = { finishesWrites = true }
local fileMeta = { __index = File }

---@param self microtask.File
---@param call function
---@param argument integer|string
---@param callback fun(message: string?, result: any)
local function work(self, call, argument, callback)
  self.isBusy = true
  handles.guard(call(self.descriptor, argument, CURRENT_POSITION, function(message, result)
    self.isBusy = false
    if self.onIdle then
      return self.onIdle()
    end
    callback(message, result)
  end))
end

--- Reads one chunk for each time that it is asked, so it never needs pausing.
---@param reader microtask.Reader
function File:resume(reader)
  if not self.isBusy then
    work(self, uv.fs_read, CHUNK_BYTES, function(message, chunk)
      if message or chunk == "" then
        reader:finish(message and errors.fromLuv(reader.what, message))
      else
        reader:receive(chunk)
      end
    end)
  end
end

function File.pause() end

--- A chunk at a time, so that a long write can be cancelled.
function File:write(data, done)
  local function writeFrom(offset)
    work(self, uv.fs_write, data:sub(offset + 1, offset + CHUNK_BYTES), function(message, count)
      if message or offset + count == #data then
        return done(message)
      end
      writeFrom(offset + count)
    end)
  end
  return data == "" or writeFrom(0)
end

function File.shutdown()
  return true
end

--- Some file systems report a failed write only now.
---@param self microtask.File
---@return microtask.Error? failure
local function release(self)
  local descriptor = self.descriptor
  self.descriptor = nil
  if descriptor and descriptor ~= STANDARD_INPUT then
    local _, message = uv.fs_close(descriptor)
    return message and errors.fromLuv("close " .. self.name, message)
  end
end

function File:close()
  if not self.isBusy then
    local failure = release(self)
    return failure and microtask.Promise.reject(failure)
  end
  self.closing = self.closing
    or microtask.Promise.new(function(resolve, reject)
      function self.onIdle()
        local failure = release(self)
        driver.queueCompletion(failure and reject or resolve, failure)
      end
    end)
  return self.closing
end

---@param descriptor integer which the stream owns from here on
---@param direction "r"|"w"
---@param name string
---@param site string?
---@return microtask.Stream
return function(descriptor, direction, name, site)
  local transport = { descriptor = descriptor, name = name, isBusy = false }
  transport.isReadable, transport.isWritable = direction == "r", direction == "w"
  return streams.new(setmetatable(transport, fileMeta), name, site)
end
