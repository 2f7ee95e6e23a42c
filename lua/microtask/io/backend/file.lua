-- The transport over a file, which is read and written on libuv's thread pool.

local errors = require "microtask.io.errors"
local failures = require "microtask.io.backend.failures"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local posix = require "microtask.io.posix"
local uv = require("microtask.io.backend.handles").uv

local CHUNK_BYTES = 256 * 1024
local CURRENT_POSITION = -1
local STANDARD_INPUT = 0
local ENDS_WITH_STATE = { endsWith = "state" }

---@class microtask.File: microtask.Transport
---@field descriptor integer?
---@field steps microtask.Fifo of tables with `run`, which wait for the one in progress
---@field isBusy boolean a step is in progress, and a thread may be using the descriptor for it
---@field read {isUnwanted: boolean?}? the one that is among the steps
---@field readAhead integer how far the descriptor's position is past that of the stream
---@field onIdle fun()? set once it is closing, and called in the place of the next step
---@field advice string? is added to the failure of a write
local File = { finishesWrites = true, mayGrow = true, close = lowlevel.close }
local fileMeta = { __index = File }

---@param self microtask.File
local function endStep(self)
  if self.onIdle then
    return self.onIdle()
  end
  local step = self.steps:take()
  self.isBusy = step ~= nil
  if step then
    step.run()
  end
end

--- The step must lead to `endStep`. It is given a function that protects its callbacks.
---@param self microtask.File
---@param verb string
---@param fail fun(failure: any) hears if the step or one of those raises
---@param step fun(protect: fun(callback: function): function)
local function addStep(self, verb, fail, step)
  local function onError(raised)
    fail(errors.fromRaised(verb .. " " .. self.name, raised))
    endStep(self)
  end
  local function protect(callback)
    return lowlevel.protect(callback, onError)
  end
  local run = protect(step)
  if self.isBusy then
    return self.steps:push {
      run = function()
        run(protect)
      end,
    }
  end
  self.isBusy = true
  run(protect)
end

---@param self microtask.File
local function rewind(self)
  if self.readAhead > 0 then
    posix.seek(self.descriptor, "cur", -self.readAhead)
    self.readAhead = 0
  end
end

--- Reads one chunk for each time that it is asked, so it never needs pausing.
---@param reader microtask.Receiver
function File:resume(reader)
  if self.read then
    return
  end
  local read = {}
  local function finish(failure)
    self.read = nil
    reader:finish(failure)
  end
  local function onRead(message, chunk)
    if read.isUnwanted or self.onIdle then
      self.readAhead = self.readAhead + #(chunk or "")
    elseif message or chunk == "" then
      finish(message and failures.fromLuv(reader.what, message))
    else
      self.read = nil
      reader:receive(chunk)
    end
    endStep(self)
  end
  self.read = read
  addStep(self, "read", finish, function(protect)
    -- Standard input has not been opened by the pool, so this may be its first request.
    failures.checkErrno(reader.what, posix.checkPool())
    rewind(self)
    assert(uv.fs_read(self.descriptor, CHUNK_BYTES, CURRENT_POSITION, protect(onRead)))
  end)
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
function File:write(done, data, offset)
  local function writeChunk(protect)
    local function onWritten(message, count)
      offset, self.isFinishingWrite = offset + (count or 0), false
      if not message and offset < #data and not self.onIdle then
        return writeChunk(protect)
      end
      done(message and newWriteFailure(self, message))
      endStep(self)
    end
    rewind(self)
    local chunk = data:sub(offset + 1, offset + CHUNK_BYTES)
    assert(uv.fs_write(self.descriptor, chunk, CURRENT_POSITION, protect(onWritten)))
    self.isFinishingWrite = offset + #chunk == #data
  end
  addStep(self, "write", done, writeChunk)
end

--- Inside a callback, libuv may hold the end of the job on the C stack, where no run would find it.
function File:finishWrite()
  while self.isBusy and not uv.loop_mode() do
    uv.run "once"
  end
end

function File:seek(done, whence, offset)
  addStep(self, "seek", done, function()
    rewind(self)
    local position, errno = posix.seek(self.descriptor, whence, offset)
    done(not position and failures.fromErrno("seek " .. self.name, errno) or nil, position)
    endStep(self)
  end)
end

function File:sync(done)
  local function onSynced(message)
    done(message and failures.fromLuv("sync " .. self.name, message))
    endStep(self)
  end
  addStep(self, "sync", done, function(protect)
    assert(uv.fs_fsync(self.descriptor, protect(onSynced)))
  end)
end

function File.shutdown(_, done)
  done()
end

function File:lend()
  if self.isBusy then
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

--- The descriptor stays open for as long as a thread may be using it.
---@param self microtask.File
---@return microtask.Promise? closed
local function close(self)
  if not self.isBusy then
    local failure = release(self)
    return failure and microtask.Promise.reject(failure)
  end
  return lowlevel.operation("close " .. self.name, function(resolve, reject)
    function self.onIdle()
      local failure = release(self)
      if failure then
        return reject(failure)
      end
      resolve()
    end
  end)
end

---@param descriptor integer which it owns from here on
---@param name string
---@param direction "r"|"w"|"rw"
---@return microtask.File
return function(descriptor, name, direction)
  local self = { descriptor = descriptor, name = name, readAhead = 0, isBusy = false }
  self.steps = lowlevel.newFifo()
  self.isReadable, self.isWritable = direction ~= "w", direction ~= "r"
  return lowlevel.own(setmetatable(self, fileMeta), close, ENDS_WITH_STATE)
end
