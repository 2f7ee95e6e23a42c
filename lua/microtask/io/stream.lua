-- A stream of bytes: the one interface of files, sockets, pipes and bodies. What differs between them
-- is the transport, which `lua/meta/transport.lua` describes.

require("microtask.lowlevel").hideFrames()
local Reader = require "microtask.io.stream.reader"
local Writer = require "microtask.io.stream.writer"
local errors = require "microtask.io.errors"
local handles = require "microtask.io.backend.handles"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local start = require "microtask.io.start"
local takes = require "microtask.io.stream.takes"

local Promise, await, check, takeSome =
  microtask.Promise, microtask.await, lowlevel.check, takes.some
local select, type = select, type

local MAX_LINE_BYTES = 16 * 1024 * 1024
local ORIGINS = { set = true, cur = true, ["end"] = true }

---@class microtask.Stream
---@field name string
---@field transport microtask.Transport
---@field reader microtask.Reader?
---@field package writer microtask.Writer?
---@field package sharesPosition boolean it is a file, and may have read ahead of a write or a seek
---@field package closing microtask.Promise|false
local Stream = {}
local streamMeta = { __name = "Stream", __index = Stream }

-- Looking here is quicker than calling `getmetatable`.
local isStream = setmetatable({}, { __mode = "k" })

local streams = { MAX_BYTES = 128 * 1024 * 1024 }

--- Closes without waiting for any write.
---@param self microtask.Stream
---@return microtask.Promise? closed if that takes time
local function abort(self)
  for _, half in pairs { self.reader, self.writer } do
    half:close()
  end
  local closed = self.transport:close()
  self.closing = self.closing or closed or Promise.resolve()
  return closed
end

---@param transport microtask.Transport
---@param site string? the "file:line" that opened it
---@return microtask.Stream
function streams.new(transport, site)
  local self = {
    name = transport.name,
    transport = transport,
    closing = false,
    sharesPosition = transport.isReadable and transport.seek ~= nil,
    reader = transport.isReadable and Reader.new(transport, site) or nil,
    writer = (transport.isWritable or transport.seek) and Writer.new(transport, site, abort) or nil,
  }
  isStream[self] = true
  return handles.guard(setmetatable(self, streamMeta))
end

---@param value any
---@return boolean
function streams.is(value)
  return isStream[value] or false
end

-- Reading

---@param self microtask.Stream
---@param take microtask.Take
---@param amount number
---@param delimiter string?
---@return microtask.Promise
local function read(self, take, amount, delimiter)
  local reader = self.reader
  if not reader then
    return Promise.reject(errors.new("read " .. self.name, "EBADF", "it is not open for reading"))
  end
  return reader:read(self, take, amount, delimiter)
    or error(
      ("%s: another read is waiting; a stream has one reader at a time"):format(reader.what),
      3
    )
end

---@param count? integer
---@return microtask.Promise bytes what has arrived, or else exactly `count` until the end
function Stream:read(count)
  local reader = count == nil and isStream[self] and self.reader
  local promise = reader and reader:read(self, takeSome, 0)
  if promise then
    return promise
  end
  check.self("read", self, streamMeta)
  if count == nil then
    return (read(self, takeSome, 0))
  end
  check.count("read", 1, count, 0)
  return (read(self, takes.count, math.tointeger(count) or math.huge))
end

---@param options? {maxBytes: number?}
---@return microtask.Promise line without its LF or CRLF
function Stream:readLine(options)
  check.self("readLine", self, streamMeta)
  return (read(self, takes.line, check.maxBytes("readLine", 1, options, MAX_LINE_BYTES)))
end

---@param delimiter string
---@param options? {maxBytes: number?}
---@return microtask.Promise bytes those before the delimiter, which is consumed
function Stream:readUntil(delimiter, options)
  check.self("readUntil", self, streamMeta)
  check.type("readUntil", 1, delimiter, "string")
  check.that("readUntil", 1, delimiter ~= "", "the delimiter is empty")
  local maxBytes = check.maxBytes("readUntil", 2, options, MAX_LINE_BYTES)
  return (read(self, takes.delimited, maxBytes, delimiter))
end

---@param options? {maxBytes: number?}
---@return microtask.Promise bytes
function Stream:readAll(options)
  check.self("readAll", self, streamMeta)
  return (read(self, takes.all, check.maxBytes("readAll", 1, options, streams.MAX_BYTES)))
end

---@param options? {maxBytes: number?}
---@return fun(): string? iterator
function Stream:lines(options)
  check.self("lines", self, streamMeta)
  local maxBytes = check.maxBytes("lines", 1, options, MAX_LINE_BYTES)
  local function awaitLine()
    return await(read(self, takes.line, maxBytes))
  end
  return self.reader and self.reader:lines(maxBytes, awaitLine) or awaitLine
end

-- Writing

---@param self microtask.Stream
---@param verb string
---@return microtask.Error? refusal
local function findRefusal(self, verb)
  local what = verb .. " " .. self.name
  if self.closing then
    return errors.closed(what)
  elseif verb == "seek" or verb == "sync" then
    return not self.transport[verb]
        and errors.new(what, verb == "seek" and "ESPIPE" or "EINVAL", "it is not a file")
      or nil
  end
  return not self.transport.isWritable and errors.new(what, "EBADF", "it is not open for writing")
    or nil
end

--- Reads and writes share a file's position, so they take turns in the order that they were made.
---@param self microtask.Stream
---@param job microtask.WriterJob
---@return microtask.Promise
local function addJob(self, job)
  local refusal, reader, writer = findRefusal(self, job.verb), self.reader, self.writer
  if refusal or not writer then
    return Promise.reject(refusal)
  elseif not (reader and self.sharesPosition and job.data) then
    return writer:add(job)
  elseif reader:isWaiting() then
    error(("%s %s: a read is waiting, and a file has one position"):format(job.verb, self.name), 3)
  end
  local wasHeld = reader.isHeld
  reader:hold()
  local promise = writer:add(job)
  if not wasHeld then
    writer:whenIdle(function()
      reader:release()
    end)
  end
  return promise
end

---@param ... string an integer that is second and last is ignored, since `gsub` gives one
---@return microtask.Promise
function Stream:write(...)
  local data, count = ..., select("#", ...)
  if count ~= 1 or type(data) ~= "string" or not isStream[self] then
    check.self("write", self, streamMeta)
    local pieces = { ... }
    count = count == 2 and math.type(pieces[2]) == "integer" and 1 or math.max(count, 1)
    for index = 1, count do
      check.type("write", index, pieces[index], "string")
    end
    data = count == 1 and data or table.concat(pieces, "", 1, count)
  end
  local writer = not (self.closing or self.sharesPosition) and self.writer
  if writer then
    return writer:write(self, data)
  end
  return (addJob(self, { verb = "write", data = data, offset = 0, owner = self }))
end

--- Tells the peer that nothing more will be written, once the writes so far have ended.
---@return microtask.Promise
function Stream:shutdown()
  check.self("shutdown", self, streamMeta)
  return (addJob(self, { verb = "shutdown", owner = self }))
end

---@param whence? "set"|"cur"|"end" "cur" by default
---@param offset? integer
---@return microtask.Promise position
function Stream:seek(whence, offset)
  check.self("seek", self, streamMeta)
  whence, offset = check.default(whence, "cur"), check.default(offset, 0)
  check.that("seek", 1, ORIGINS[whence], "'set', 'cur' or 'end' expected")
  check.that("seek", 2, math.type(offset) and math.tointeger(offset), "whole number expected")
  return (
    addJob(self, { verb = "seek", data = whence, offset = math.tointeger(offset), owner = self })
  )
end

---@return microtask.Promise synced fulfilled once the writes so far are on the disk
function Stream:sync()
  check.self("sync", self, streamMeta)
  return (addJob(self, { verb = "sync", owner = self }))
end

--- A chunk whose write was withdrawn goes back, so that cancelling loses no byte of the source.
---@param source microtask.Stream
---@param target microtask.Stream
---@return integer count
local function pipe(source, target)
  local count = 0
  for chunk in
    function()
      return await(source:read())
    end
  do
    local isUntouched = microtask.isCancelled() or target.writer and target.writer.current
    local written = target:write(chunk)
    local ok, reason = pcall(await, written)
    if not ok then
      if
        isUntouched
        and microtask.isCancelled()
        and written:status() ~= "fulfilled"
        and not (source.closing or target.closing)
      then
        source.reader.buffer:putBack(chunk)
      end
      error(reason, 0)
    end
    count = count + #chunk
  end
  return count
end

---@param target microtask.Stream
---@return microtask.Promise count
function Stream:pipeTo(target)
  check.self("pipeTo", self, streamMeta)
  check.instance("pipeTo", 1, target, streamMeta)
  return start(pipe, self, target)
end

--- Gives a stream's descriptor for a child process. Bytes that we hold could not go with it.
---@param self microtask.Stream
---@param isInput boolean the child will read it
---@return integer? descriptor
---@return string|boolean|nil problem or else whether to close the stream once the child has it
function streams.lend(self, isInput)
  local transport, reader = self.transport, self.reader
  if self.closing or not transport.lend or self.writer and self.writer.isShut then
    return nil, "the stream is closed, or has no descriptor"
  elseif not transport[isInput and "isReadable" or "isWritable"] then
    return nil, "the stream is not open for " .. (isInput and "reading" or "writing")
  elseif reader and reader:isWaiting() or self.writer and self.writer.current then
    return nil, "a read or a write is waiting on the stream"
  elseif reader and self.sharesPosition then
    reader:hold()
    reader:release()
  elseif reader and reader.buffer.size > 0 then
    return nil, "the stream holds bytes that the child would miss; use pipeTo"
  end
  local descriptor, mustClose = transport:lend()
  return descriptor, not descriptor and "a read that was cancelled has yet to end" or mustClose
end

-- Closing

---@param self microtask.Stream
---@return microtask.Promise? flushed fulfilled when the writes so far have ended, if any has not
function streams.flushed(self)
  local writer = self.writer
  if writer and writer.current then
    return Promise.new(function(resolve)
      writer:whenIdle(resolve)
    end)
  end
end

---@param self microtask.Stream
---@param flushed microtask.Promise
local function closeAfter(self, flushed)
  await(flushed)
  await(abort(self))
end

---@return microtask.Promise closed
function Stream:close()
  check.self("close", self, streamMeta)
  local flushed = not self.closing and self.transport.finishesWrites and streams.flushed(self)
  if flushed then
    self.closing = lowlevel.noteSite(microtask.shield(closeAfter, self, flushed))
  elseif not self.closing then
    abort(self)
  end
  return self.closing --[[@as microtask.Promise]]
end

--- Only a file with work in progress has to wait, so this works where `await` does not.
---@param self microtask.Stream
function streamMeta.__close(self)
  local closing = self:close()
  if closing:status() ~= "fulfilled" then
    await(microtask.shield(await, closing))
  end
end

local COLLECTED = Promise.resolve()

--- An older finalizer may still have the stream, and must find it closed.
---@param self microtask.Stream
function streamMeta.__gc(self)
  if not self.closing then
    self.closing = COLLECTED
    self.transport:close()
    if self.reader then
      self.reader:finish(errors.closed(self.reader.what))
    end
  end
end

return streams
