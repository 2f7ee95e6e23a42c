-- What `request:parts()` gives: the parts of a multipart body as they arrive, each with a stream.
--
-- Nothing is read until `next` or a part's stream asks, which is the back-pressure. The request's
-- body is read outside every scope, so that cancelling either of those loses no bytes.

local Body = require "microtask.http.body"
local errors = require("microtask.io.transport").errors
local lowlevel = require "microtask.lowlevel"
local streams = require("microtask.io.transport").streams

local check = lowlevel.check

local WHAT = "read " .. Body.name

---@class microtask.Parts
---@field package parser microtask.MultipartParser
---@field package source microtask.Stream
---@field package blame fun(reason: any, status: integer) is told of a fault of the client's
---@field package site string?
---@field package stream microtask.Stream? the newest part's, until the next is asked for
---@field package inbox microtask.Inbox holds the call of `next` that waits
---@field package wantsBytes boolean? a read of that stream is waiting
---@field package isReading boolean? from the source
---@field package isDone boolean? it gives no more parts
---@field package failure {reason: any}?
local Parts = {}
local partsMeta = { __name = "Parts", __index = Parts }

--- The transport of one part's stream.
---@class (private) microtask.PartBody: microtask.Transport
---@field parts microtask.Parts
local PartBody = { name = "a part of " .. Body.name, isReadable = true, isWritable = false }
PartBody.closedHint = "a part can be read only until the next one is asked for"
local partBodyMeta = { __index = PartBody }

---@param self microtask.Parts
---@param part microtask.Part?
local function answer(self, part)
  self.inbox:resolve { value = part, done = part == nil }
end

--- Gives the reader of the part that is arriving, unless its bytes are being skipped.
---@param self microtask.Parts
---@return microtask.Reader?
local function findReader(self)
  local reader = self.stream and self.stream.reader
  return reader and not reader.hasEnded and reader or nil
end

---@param self microtask.Parts
---@param reason any
local function fail(self, reason)
  reason = errors.fromRaised(WHAT, reason)
  local reader = findReader(self)
  self.failure, self.wantsBytes = { reason = reason }, false
  if reader then
    reader:finish(reason or errors.closed(WHAT))
  end
  self.inbox:reject(reason)
end

--- What is done with each of the parser's events.
local on = {}

---@param self microtask.Parts
---@param part microtask.Part
function on.part(self, part)
  local transport = setmetatable({ parts = self }, partBodyMeta)
  function transport.onTooLarge(reason)
    self.blame(reason, 413)
  end
  self.stream = streams.new(transport, self.site)
  part.body = self.stream
  answer(self, part)
end

---@param self microtask.Parts
---@param bytes string
function on.bytes(self, bytes)
  local reader = findReader(self)
  self.wantsBytes = false
  if reader then
    reader:receive(bytes)
  end
end

---@param self microtask.Parts
function on.partEnd(self)
  local reader = findReader(self)
  self.wantsBytes = false
  if reader then
    reader:finish()
  end
end

---@param self microtask.Parts
---@param reason microtask.Error
---@param status integer
function on.failure(self, reason, status)
  self.blame(reason, status)
  fail(self, reason)
end

---@param self microtask.Parts
on["end"] = function(self)
  self.isDone = true
  answer(self, nil)
end

local readSource

---@param self microtask.Parts
local function advance(self)
  while not self.isReading and (self.wantsBytes or self.inbox:isWanted()) do
    local event, value, status = self.parser:pull()
    if event then
      on[event](self, value, status)
    else
      readSource(self)
    end
  end
end

--- If memory runs out the parser may have lost bytes, so that fails all that is left.
---@param step fun(self: microtask.Parts, chunk: string?)
---@param self microtask.Parts
---@param chunk string?
local function run(step, self, chunk)
  local ok, raised = pcall(lowlevel.callOutside, step, self, chunk)
  if not ok then
    fail(self, raised)
  end
end

---@param self microtask.Parts
---@param chunk string?
local function receive(self, chunk)
  self.isReading = false
  self.parser:feed(chunk)
  advance(self)
end

---@param self microtask.Parts
function readSource(self)
  self.isReading = true
  self.source:read():andThen(function(chunk)
    run(receive, self, chunk)
  end, function(reason)
    fail(self, reason)
  end)
end

function PartBody:resume()
  self.parts.wantsBytes = true
  run(advance, self.parts)
end

--- Each `resume` gives one piece, and the reader itself knows when it has been closed.
function PartBody.pause() end
PartBody.close = PartBody.pause

--- Serves a `next` that has just begun, or begun again.
---@param self microtask.Parts
local function seekPart(self)
  if self.isDone then
    return answer(self, nil)
  elseif self.failure then
    return fail(self, self.failure.reason)
  elseif self.stream then
    self.stream:close()
    self.stream, self.wantsBytes = nil, false
  end
  run(advance, self)
end

--- Closes the stream of the part before, and skips what is unread of it. Cancelling loses no part.
---@return microtask.Promise<{value: microtask.Part?, done: boolean}>
---@nodiscard
function Parts:next(...)
  check.self("next", self, partsMeta)
  check.noOptions("next", 1, ...)
  local promise = self.inbox:expect()
  if not promise then
    error(WHAT .. ": another call of 'next' is waiting; parts come one at a time", 2)
  end
  lowlevel.noteSite(promise)
  if self.inbox:peek() then
    seekPart(self)
  end
  return promise
end

--- It gives no more parts. The newest stays readable, so a loop may end once it has found one.
function Parts:close(...)
  check.self("close", self, partsMeta)
  check.noOptions("close", 1, ...)
  self.isDone = true
  answer(self, nil)
end

---@param self microtask.Parts
function partsMeta.__close(self)
  self:close()
end

---@param parser microtask.MultipartParser
---@param source microtask.Stream which nothing else reads
---@param blame fun(reason: any, status: integer)
---@param site string?
---@return microtask.Parts
return function(parser, source, blame, site)
  local self = { parser = parser, source = source, blame = blame, site = site }
  self.inbox = lowlevel.newInbox {
    what = WHAT,
    site = site,
    onCancel = errors.ignore,
    onRejoin = function()
      seekPart(self)
    end,
  }
  return setmetatable(self, partsMeta)
end
