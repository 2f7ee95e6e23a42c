-- The transport over a file, which is read and written on libuv's thread pool.

local failures = require "microtask.io.backend.failures"
local handles = require "microtask.io.backend.handles"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local posix = require "microtask.io.posix"

local uv = handles.uv

local CHUNK_BYTES = 256 * 1024
local CURRENT_POSITION = -1
local STANDARD_INPUT = 0

---@class microtask.File: microtask.Transport
---@field descriptor integer?
---@field steps fun()[] the first is in progress, and a thread may be using the descriptor for it
---@field read {isUnwanted: boolean?}? the one that is among the steps
---@field readAhead integer how far the descriptor's position is past that of the stream
---@field closing microtask.Promise?
---@field onIdle fun()?
---@field advice string? is added to the failure of a write
local File = { finishesWrites = true, mayGrow = true }
local fileMeta = { __index = File }

---@param self microtask.File
---@param step fun() must lead to `endStep`
local function addStep(self, step)
  handles.checkOpen()
  table.insert(self.steps, step)
  if #self.steps == 1 then
    step()
  end
end

---@param self microtask.File
local function endStep(self)
  if self.onIdle then
    return self.onIdle()
  end
  table.remove(self.steps, 1)
  return self.steps[1] and self.steps[1]()
end

---@param self microtask.File
local function rewind(self)
  if self.readAhead > 0 then
    posix.seek(self.descriptor, "cur", -self.readAhead)
    self.readAhead = 0
  end
end

---@param self microtask.File
---@param reader microtask.Reader
---@param read {isUnwanted: boolean?}
local function readChunk(self, reader, read)
  rewind(self)
  handles.guard(uv.fs_read(self.descriptor, CHUNK_BYTES, CURRENT_POSITION, function(message, chunk)
    if read.isUnwanted or self.onIdle then
      self.readAhead = self.readAhead + #(chunk or "")
    elseif message or chunk == "" then
      self.read = nil
      reader:finish(message and failures.fromLuv(reader.what, message))
    else
      self.read = nil
      reader:receive(chunk)
    end
    endStep(self)
  end))
end

--- Reads one chunk for each time that it is asked, so it never needs pausing.
---@param reader microtask.Reader
function File:resume(reader)
  if not self.read then
    local read = {}
    self.read = read
    addStep(self, function()
      readChunk(self, reader, read)
    end)
  end
end

function File.pause() end

function File:giveBack(count)
  self.readAhead = self.readAhead + count
  if self.read then
    self.read.isUnwanted, self.read = true, nil
  end
end

---@param self microtask.File
---@param message string luv's
---@return microtask.Error
local function newWriteFailure(self, message)
  local failure = failures.fromLuv("write " .. self.name, message)
  failure.message = failure.message .. (self.advice and "; " .. self.advice or "")
  return failure
end

--- A chunk at a time, so that a long write can be cancelled.
function File:write(done, data, start)
  local function writeFrom(offset)
    rewind(self)
    local chunk = data:sub(offset + 1, offset + CHUNK_BYTES)
    self.isFinishingWrite = offset + #chunk == #data
    handles.guard(uv.fs_write(self.descriptor, chunk, CURRENT_POSITION, function(message, count)
      if not message and offset + count < #data and not self.onIdle then
        return writeFrom(offset + count)
      end
      self.isFinishingWrite = false
      done(message and newWriteFailure(self, message))
      endStep(self)
    end))
  end
  addStep(self, function()
    writeFrom(start)
  end)
end

function File:seek(done, whence, offset)
  addStep(self, function()
    rewind(self)
    local position, errno = posix.seek(self.descriptor, whence, offset)
    done(not position and failures.fromErrno("seek " .. self.name, errno) or nil, position)
    endStep(self)
  end)
end

function File:sync(done)
  addStep(self, function()
    handles.guard(uv.fs_fsync(self.descriptor, function(message)
      done(message and failures.fromLuv("sync " .. self.name, message))
      endStep(self)
    end))
  end)
end

function File.shutdown(_, done)
  done()
end

function File:lend()
  if self.steps[1] then
    return nil
  end
  rewind(self)
  return self.descriptor
end

--- Some file systems report a failed write only now.
---@param self microtask.File
---@return microtask.Error? failure
local function release(self)
  local descriptor = self.descriptor
  if descriptor == STANDARD_INPUT then
    rewind(self)
  end
  self.descriptor = nil
  if descriptor and descriptor ~= STANDARD_INPUT then
    local _, message = uv.fs_close(descriptor)
    return message and failures.fromLuv("close " .. self.name, message)
  end
end

function File:close()
  if not self.steps[1] then
    local failure = release(self)
    return failure and microtask.Promise.reject(failure)
  end
  self.closing = self.closing
    or microtask.Promise.new(function(resolve, reject)
      local wait = { what = "close " .. self.name }
      lowlevel.beginWait(wait)
      function self.onIdle()
        local failure = release(self)
        lowlevel.endWait(wait)
        lowlevel.queueCompletion(failure and reject or resolve, failure)
      end
    end)
  return self.closing
end

---@param descriptor integer which it owns from here on
---@param name string
---@param direction "r"|"w"|"rw"
---@return microtask.File
return function(descriptor, name, direction)
  local self = { descriptor = descriptor, name = name, steps = {}, readAhead = 0 }
  self.isReadable, self.isWritable = direction ~= "w", direction ~= "r"
  return setmetatable(self, fileMeta)
end
