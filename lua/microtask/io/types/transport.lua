---@meta
-- What a stream runs on. Files, sockets, pipes, the standard descriptors and bodies each have one.

--- The end of a write, a shutdown, a seek or a sync. It may be called at once, or from the poller.
---@alias microtask.Done fun(failure: microtask.Error?, result: any)

--- What a transport hands its bytes to: a stream's reader, or a protocol's.
---@class microtask.Receiver
---@field what string for messages
---@field isFlowing boolean set by a source that needs no `resume` for now
---@field receive fun(self, chunk: string)
---@field finish fun(self, failure: microtask.Error?)

--- It must not refer to its stream, or a dropped one could not be collected.
---@class microtask.Transport
---@field name string its path, address or URL
---@field isReadable boolean
---@field isWritable boolean
---@field peer microtask.Address? only a connection has one
---@field holdsBytes boolean? it has read some that the stream has not been given
---@field mayGrow boolean? a read after the end tries again
---@field closedHint string? tells a late read why it may be closed
---@field onTooLarge fun(reason: microtask.Error)? hears of a read that has passed its `maxBytes`
---@field finishesWrites boolean? closing and exiting wait for the writes so far
---@field isFinishingWrite boolean? the write in progress is about to end, and cannot be stopped
local Transport = {}

--- Hands bytes to `reader:receive`, and at last calls `reader:finish`. It is called whenever a read
--- lacks bytes, unless the transport has set `reader.isFlowing`.
---@param reader microtask.Receiver
function Transport:resume(reader) end

---@param reader microtask.Receiver
function Transport:pause(reader) end

--- Optional. Writes what it can without waiting.
---@param data string
---@param offset? integer
---@return integer offset how much of the data has been written
---@return microtask.Error? failure
function Transport:tryWrite(data, offset) end

---@param done microtask.Done
---@param data string
---@param offset integer how much of it has been written
function Transport:write(done, data, offset) end

---@param done microtask.Done
function Transport:shutdown(done) end

--- Optional. Gives up the write in progress. Without this, cancelling that closes the stream.
---@return integer offset how much of it was written
function Transport:abandon() end

--- A transport with `finishesWrites` has this, for when the state ends. It blocks until the job in
--- progress is done, or gives up.
function Transport:finishWrite() end

--- Only a file has this and the next two.
---@param done microtask.Done
---@param whence "set"|"cur"|"end"
---@param offset integer
function Transport:seek(done, whence, offset) end

---@param done microtask.Done
function Transport:sync(done) end

--- Takes back bytes that were read ahead, and any that are on their way.
---@param count integer
function Transport:giveBack(count) end

--- Optional. Gives the descriptor for a child process, or nil if it is busy.
---@return integer? descriptor
function Transport:lend() end

--- Optional. Hears whether that child has started.
---@param hasStarted boolean
---@return boolean mustClose the descriptor is the child's from now on
function Transport:endLoan(hasStarted) end

---@return microtask.Promise? closed if that takes time, or has failed
function Transport:close() end

--- The transport of a connection, with or without TLS.
---@class microtask.Connected: microtask.Transport
---@field peer microtask.Address
---@field isSecure boolean? it is over TLS
---@field alpn string? the protocol that TLS has agreed on
---@field isClosed boolean? one that shares its descriptor has this
local Connected = {}

---@return microtask.Address
function Connected:findOwnAddress() end

--- The number changes as the peer takes bytes, even while one write is waiting.
---@return integer
function Connected:countUnacknowledged() end

--- Whether something has arrived, if only the end, that no reader has been given.
---@return boolean
function Connected:hasInput() end

--- Tells whether the peer has gone, even if bytes that it sent first are unread.
---@return "end"|"reset"|nil
function Connected:findHangUp() end

--- Optional. Gives a descriptor that may be sent to without waiting, in the place of `tryWrite`,
--- until the transport is closed.
---@return integer? descriptor
function Connected:shareDescriptor() end

--- Closes it, and still delivers these few bytes, even if the loop never turns again.
---@param bytes string?
function Connected:closeAfter(bytes) end

--- Closes it with a reset, so that the peer cannot take this for the end of what was written.
function Connected:cut() end
