-- A stream of bytes, over a socket, a pipe, a file or the body of a response.

require "microtask.claim"()
local Reader = require "microtask.io.stream.reader"
local Writer = require "microtask.io.stream.writer"
local check = require "microtask.check"
local driver = require("microtask.core").driver
local errors = require "microtask.io.errors"
local handles = require "microtask.io.backend.handles"
local microtask = require "microtask"

local Promise, await, takeSome = microtask.Promise, microtask.await, Reader.takeSome
local getmetatable, type = getmetatable, type

local MAX_LINE_BYTES = 16 * 1024 * 1024
local LIMIT_OPTIONS = { maxBytes = true }

--- What a stream runs on. It must not refer to the stream, or a dropped one could not be collected.
---@class microtask.Transport: microtask.Source, microtask.Sink
---@field isReadable boolean
---@field isWritable boolean
---@field finishesWrites boolean? whether closing waits for writes, which cannot stall here
---@field close fun(self): microtask.Promise? a promise if it is not closed at once

---@class microtask.Stream
---@field name string
---@field package transport microtask.Transport
---@field reader microtask.Reader?
---@field package writer microtask.Writer?
---@field package closing microtask.Promise|false
local Stream = {}
local streamMeta = { __name = "Stream", __index = Stream }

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
---@param name string its path, address or URL
---@param site string? the "file:line" that opened it
---@return microtask.Stream
function streams.new(transport, name, site)
  local self = {
    name = name,
    transport = transport,
    closing = false,
    reader = transport.isReadable and Reader.new(transport, name, site) or nil,
    writer = transport.isWritable and Writer.new(transport, name, site, abort) or nil,
  }
  return handles.guard(setmetatable(self, streamMeta))
end

---@param self microtask.Stream
---@param take microtask.Take
---@param amount number
---@return microtask.Promise
local function read(self, take, amount)
  local reader = self.reader
  if not reader then
    return Promise.reject(errors.new("read " .. self.name, "EBADF", "it is not open for reading"))
  elseif reader.resolve then
    error(("%s: another read is waiting; a stream has one reader at a time"):format(reader.what), 3)
  end
  return reader:read(self, take, amount)
end

---@param self microtask.Stream
---@param data string?
---@return microtask.Promise
local function write(self, data)
  if self.closing then
    return Promise.reject(errors.closed("write " .. self.name))
  elseif not self.writer then
    return Promise.reject(errors.new("write " .. self.name, "EBADF", "it is not open for writing"))
  end
  return self.writer:write(self, data)
end

---@param count? integer
---@return microtask.Promise bytes what has arrived, or else exactly `count` until the end
function Stream:read(count)
  local reader = getmetatable(self) == streamMeta and self.reader
  if reader and count == nil and not reader.resolve then
    return reader:read(self, takeSome, 0)
  end
  check.self("read", self, streamMeta)
  if count == nil then
    return (read(self, takeSome, 0))
  end
  check.count("read", 1, count, 0)
  return (read(self, Reader.takeCount, math.tointeger(count) or math.huge))
end

---@param options? {maxBytes: number?}
---@return microtask.Promise line without its LF or CRLF
function Stream:readLine(options)
  check.self("readLine", self, streamMeta)
  local maxBytes = check.maxBytes("readLine", 1, options, MAX_LINE_BYTES)
  return (read(self, Reader.takeLine, maxBytes))
end

---@param options? {maxBytes: number?}
---@return microtask.Promise bytes
function Stream:readAll(options)
  check.self("readAll", self, streamMeta)
  local maxBytes = check.maxBytes("readAll", 1, options, streams.MAX_BYTES)
  return (read(self, Reader.takeAll, maxBytes))
end

---@param options? {maxBytes: number?}
---@return fun(): string? iterator
function Stream:lines(options)
  check.self("lines", self, streamMeta)
  check.options("lines", 1, options, LIMIT_OPTIONS)
  return function()
    return await(self:readLine(options))
  end
end

---@param data string
---@return microtask.Promise
function Stream:write(data)
  local writer = getmetatable(self) == streamMeta and not self.closing and self.writer
  if writer and type(data) == "string" then
    return writer:write(self, data)
  end
  check.self("write", self, streamMeta)
  check.type("write", 1, data, "string")
  return write(self, data)
end

--- Tells the peer that nothing more will be written, once the writes so far have ended.
---@return microtask.Promise
function Stream:shutdown()
  check.self("shutdown", self, streamMeta)
  return write(self, nil)
end

---@param self microtask.Stream
---@return microtask.Promise? flushed fulfilled when the writes so far have ended, if any has not
function streams.flushed(self)
  local writer = self.writer
  if writer and writer.current then
    return Promise.new(function(resolve)
      writer.onIdle = resolve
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
    self.closing = driver.noteSite(microtask.shield(closeAfter, self, flushed))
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

---@param self microtask.Stream
function streamMeta.__gc(self)
  if not self.closing then
    self.transport:close()
  end
end

return streams
