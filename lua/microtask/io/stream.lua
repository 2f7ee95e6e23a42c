-- A stream of bytes: the one interface of files, sockets, pipes and bodies. What differs between
-- them is the transport, which `lua/microtask/io/types/transport.lua` describes.

local Reader = require "microtask.io.stream.reader"
local Writer = require "microtask.io.transport.writer"
local errors = require "microtask.io.errors"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local pipe = require "microtask.io.stream.pipe"
local start = require "microtask.io.start"
local takes = require "microtask.io.stream.takes"

local Promise, await, check, takeSome =
  microtask.Promise, microtask.await, lowlevel.check, takes.some
local readFrom, writeTo, select, type = Reader.read, Writer.write, select, type

local CLOSED, ENDS_WITH_STATE = Promise.resolve(), { endsWith = "state" }
local MAX_LINE_BYTES = 16 * 1024 * 1024
local NOT_A_FILE = { seek = "ESPIPE", sync = "EINVAL" }
local ORIGINS = { set = true, cur = true, ["end"] = true }
local LATER_NUMBER = "string expected, got number; use tostring, "
  .. "or if it is gsub's second result, put that call in parentheses"

---@class microtask.Stream
---@field name string
---@field transport microtask.Transport
---@field reader microtask.Reader?
---@field writer microtask.Writer?
---@field sharesPosition boolean it is a file, and may have read ahead of a write or a seek
---@field closing microtask.Promise|false
local Stream = {}
local streamMeta = { __name = "Stream", __index = Stream }

-- Looking here is quicker than calling `getmetatable`.
local isStream = setmetatable({}, { __mode = "k" })

local streams = { MAX_BYTES = 128 * 1024 * 1024 }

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

--- Closes without waiting for any write.
---@param self microtask.Stream
---@return microtask.Promise? closed if that takes time
local function abort(self)
  lowlevel.disown(self)
  if self.sharesPosition then
    -- Whoever shares the file's position goes on from where the stream's reads have come to.
    self.transport:giveBack(self.reader.buffer.size)
  end
  for _, half in pairs { self.reader, self.writer } do
    half:close()
  end
  -- Whoever closes the stream later waits for this too, so it must belong to no realm.
  local closed = lowlevel.callOutside(self.transport.close, self.transport)
  self.closing = self.closing or closed or CLOSED
  return closed
end

---@param self microtask.Stream
---@return microtask.Promise? closed
local function close(self)
  local flushed = self.transport.finishesWrites and streams.flushed(self)
  if not flushed then
    return abort(self)
  end
  self.closing = lowlevel.noteSite(microtask.spawn(function()
    await(flushed)
    await(abort(self))
  end))
  return self.closing --[[@as microtask.Promise]]
end

---@param transport microtask.Transport
---@param site string? the "file:line" that opened it
---@param isShared? boolean it outlives the current realm
---@return microtask.Stream
function streams.new(transport, site, isShared)
  local self = {
    name = transport.name,
    transport = transport,
    closing = false,
    sharesPosition = transport.isReadable and transport.seek ~= nil,
    reader = transport.isReadable and Reader.new(transport, site) or nil,
    writer = (transport.isWritable or transport.seek) and Writer.new(transport, abort) or nil,
  }
  lowlevel.setShared(isStream, self, true)
  return lowlevel.own(setmetatable(self, streamMeta), close, isShared and ENDS_WITH_STATE or nil)
end

---@param value any
---@return boolean
function streams.is(value)
  return isStream[value] or false
end

--- Gives the transport to a protocol, which reads, writes and closes it from now on.
---@param self microtask.Stream with no read waiting
---@return string unread
function streams.handOver(self)
  local reader = assert(self.reader)
  lowlevel.disown(self)
  self.transport:pause(reader)
  return reader.buffer.size > 0 and reader.buffer:take(reader.buffer.size) or ""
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
  local promise = reader:read(self, take, amount, delimiter)
  if not promise then
    error(("%s: another read is waiting; a stream has one reader at a time"):format(reader.what), 3)
  end
  return promise
end

---@param count? integer
---@param extra? nil
---@return microtask.Promise<string?> bytes what has arrived, or else exactly `count` until the end
---@nodiscard
function Stream:read(count, extra)
  if extra then
    check.noOptions("read", 2, extra)
  end
  local reader = count == nil and isStream[self] and self.reader
  local promise = reader and readFrom(reader, self, takeSome, 0)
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
---@param extra? nil
---@return microtask.Promise<string?> line without its LF or CRLF
---@nodiscard
function Stream:readLine(options, extra)
  check.self("readLine", self, streamMeta)
  if extra then
    check.noOptions("readLine", 2, extra)
  end
  return (read(self, takes.line, check.maxBytes("readLine", 1, options, MAX_LINE_BYTES)))
end

---@param delimiter string
---@param options? {maxBytes: number?}
---@return microtask.Promise<string?> bytes those before the delimiter, which is consumed
---@nodiscard
function Stream:readUntil(delimiter, options, ...)
  check.self("readUntil", self, streamMeta)
  check.noOptions("readUntil", 3, ...)
  check.type("readUntil", 1, delimiter, "string")
  check.that("readUntil", 1, delimiter ~= "", "the delimiter is empty")
  local maxBytes = check.maxBytes("readUntil", 2, options, MAX_LINE_BYTES)
  return (read(self, takes.delimited, maxBytes, delimiter))
end

---@param options? {maxBytes: number?}
---@return microtask.Promise<string> bytes
---@nodiscard
function Stream:readAll(options, ...)
  check.self("readAll", self, streamMeta)
  check.noOptions("readAll", 2, ...)
  return (read(self, takes.all, check.maxBytes("readAll", 1, options, streams.MAX_BYTES)))
end

---@param options? {maxBytes: number?}
---@return (fun(): string?) iterator, table state
function Stream:lines(options, ...)
  check.self("lines", self, streamMeta)
  check.noOptions("lines", 2, ...)
  local maxBytes = check.maxBytes("lines", 1, options, MAX_LINE_BYTES)
  local function awaitLine()
    return await(read(self, takes.line, maxBytes))
  end
  return self.reader and self.reader:lines(maxBytes, awaitLine) or awaitLine, {}
end

-- Writing

---@param self microtask.Stream
---@param verb string
---@return microtask.Error? refusal
local function findRefusal(self, verb)
  local what = verb .. " " .. self.name
  if self.closing then
    return errors.closed(what)
  elseif not self.transport[verb] and NOT_A_FILE[verb] then
    return errors.new(what, NOT_A_FILE[verb], "it is not a file")
  elseif not self.transport.isWritable and not NOT_A_FILE[verb] then
    return errors.new(what, "EBADF", "it is not open for writing")
  end
end

--- Reads and writes share a file's position, so they take turns in the order that they were made.
---@param self microtask.Stream
---@param job microtask.WriterJob
---@return microtask.Promise
local function addJob(self, job)
  local refusal, reader, writer = findRefusal(self, job.verb), self.reader, self.writer
  if refusal or not writer then
    return Promise.reject(refusal)
  elseif not (reader and self.sharesPosition and job.subject) then
    return writer:add(job)
  elseif reader:isWanted() then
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

---@param ... string
---@return microtask.Promise
---@nodiscard
function Stream:write(...)
  local data, count = ..., select("#", ...)
  if count ~= 1 or type(data) ~= "string" or not isStream[self] then
    check.self("write", self, streamMeta)
    local pieces = { ... }
    for index = 1, math.max(count, 1) do
      check.that("write", index, index == 1 or not math.type(pieces[index]), LATER_NUMBER)
      check.type("write", index, pieces[index], "string")
    end
    data = table.concat(pieces)
  end
  local writer = not (self.closing or self.sharesPosition) and self.writer
  if writer then
    return writeTo(writer, self, data)
  end
  return (addJob(self, { verb = "write", subject = data, offset = 0, owner = self }))
end

--- Tells the peer that nothing more will be written, once the writes so far have ended.
---@return microtask.Promise
function Stream:shutdown(...)
  check.self("shutdown", self, streamMeta)
  check.noOptions("shutdown", 1, ...)
  return (addJob(self, { verb = "shutdown", owner = self }))
end

---@param whence? "set"|"cur"|"end" "cur" by default
---@param offset? integer
---@return microtask.Promise<integer> position
---@nodiscard
function Stream:seek(whence, offset, ...)
  check.self("seek", self, streamMeta)
  check.noOptions("seek", 3, ...)
  whence, offset = check.default(whence, "cur"), check.default(offset, 0)
  check.that("seek", 1, ORIGINS[whence], "'set', 'cur' or 'end' expected")
  check.that("seek", 2, math.type(offset) and math.tointeger(offset), "whole number expected")
  offset = math.tointeger(offset)
  return (addJob(self, { verb = "seek", subject = whence, offset = offset, owner = self }))
end

---@return microtask.Promise synced fulfilled once the writes so far are on the disk
---@nodiscard
function Stream:sync(...)
  check.self("sync", self, streamMeta)
  check.noOptions("sync", 1, ...)
  return (addJob(self, { verb = "sync", owner = self }))
end

---@param target microtask.Stream
---@return microtask.Promise<integer> count
---@nodiscard
function Stream:pipeTo(target, ...)
  check.self("pipeTo", self, streamMeta)
  check.instance("pipeTo", 1, target, streamMeta)
  check.noOptions("pipeTo", 2, ...)
  return start(pipe, self, target)
end

-- Closing

---@return microtask.Promise closed
function Stream:close(...)
  check.self("close", self, streamMeta)
  check.noOptions("close", 1, ...)
  return lowlevel.close(self) or self.closing --[[@as microtask.Promise]]
end

--- Only a file with work in progress has to wait, so this works where `await` does not. Even then a
--- refused await must not hide the error that is unwinding, as in a coroutine that `wrap` closes.
---@param self microtask.Stream
---@param reason any
function streamMeta.__close(self, reason)
  local closing = self:close()
  if closing:status() ~= "fulfilled" and (reason == nil or lowlevel.canAwait()) then
    await(microtask.shield(await, closing))
  end
end

return streams
