---@meta microtask.worker.threads
-- Threads and the copier, for the type checker. They serve `microtask.worker`, and may change.

local threads = {}

--- Values as bytes. Sending or unpacking it uses it up.
---@class microtask.Packed

---@class microtask.ThreadHandle

---@param ... any
---@return microtask.Packed? packed
---@return string problem what cannot be copied
---@return any[] path the keys that lead to it, innermost first, and last the value's position
function threads.pack(...) end

---@param packed microtask.Packed
---@param lookUp fun(name: microtask.Name): any finds what a metatable's `__restore` names
---@param isKept? boolean it is not used up
---@return any ...
function threads.unpack(packed, lookUp, isKept) end

--- Frees it now, unless it is used up. The collector does not know how large it is.
---@param packed microtask.Packed
function threads.discard(packed) end

--- The listener hears what `reply` sends, with a call's id, but "failed" and "ended" with a
--- worker's. With "ended" comes the text of a failure that the worker could not send.
---@param listener fun(kind: string, id: integer, contents: any)
function threads.listenAsMaker(listener) end

---@param id integer
---@param path string
---@param cpath string
---@param moduleName string empty for a worker of the pool
---@param isCovered? boolean it is to count its lines for luacov
---@return microtask.ThreadHandle
function threads.start(id, path, cpath, moduleName, isCovered) end

---@param handle microtask.ThreadHandle
---@param kind "call"|"cancel"|"dropped"
---@param id integer
---@param packed microtask.Packed
function threads.send(handle, kind, id, packed) end

---@param handle microtask.ThreadHandle
---@param id integer
---@return microtask.Packed? packed if the worker had not taken that message
function threads.withdraw(handle, id) end

--- The worker hears "close", and takes no more messages.
---@param handle microtask.ThreadHandle
function threads.close(handle) end

--- In a worker that is closing: it has writes to finish, and so is given more time.
function threads.noteWrites() end

---@param handle microtask.ThreadHandle
---@return boolean hasWrites whether it has said so
function threads.hasWrites(handle) end

--- Terminates the Lua code that the worker is running, or else the next that it runs.
---@param handle microtask.ThreadHandle
function threads.stop(handle) end

---@param handle microtask.ThreadHandle
---@param isGivenUp? boolean the exit will not wait for it
function threads.release(handle, isGivenUp) end

---@param listener fun(kind: "call"|"cancel"|"dropped"|"close", id: integer, packed: any)
function threads.listenAsWorker(listener) end

--- A call that has only unwound is "cancel". One that has left work behind is first "retiring".
---@param kind "fulfilled"|"rejected"|"cancel"|"retiring"|"covered"|"failed"
---@param id integer
---@param packed microtask.Packed
---@param isIdle? boolean no other call is running
function threads.reply(kind, id, packed, isIdle) end

---@return integer count of those that the process may use
function threads.countCores() end

--- What this state's workers, and theirs, print while it is open.
---@class microtask.Transcript

---@return microtask.Transcript
function threads.openTranscript() end

---@param transcript microtask.Transcript
---@return string[]? texts that have come since the last read
function threads.readTranscript(transcript) end

---@param transcript microtask.Transcript
function threads.closeTranscript(transcript) end

--- In a worker, whether a transcript would take what it prints.
---@return boolean
function threads.isTranscribed() end

---@param text string
function threads.transcribe(text) end

--- A state's hold on a channel between threads. It can be packed, and a state has one for each.
---@class microtask.Port

---@param capacity number
---@return microtask.Port
function threads.openChannel(capacity) end

--- Drops the messages of the senders that wait.
---@param port microtask.Port
function threads.closeChannel(port) end

--- The listener hears that `look` may have news, unless a call on that very port has caused it.
---@param listener fun(port: microtask.Port)
function threads.listenToPorts(listener) end

--- Has the listener hear of the port in a later turn.
---@param port microtask.Port
function threads.ring(port) end

---@param port microtask.Port
---@return boolean hasMail a message has been lent to it
---@return boolean hasEnded the channel is closed, and no message is left or can come back
---@return boolean isClosed
---@return integer sentId of its last waiting sender whose message has been taken
---@return integer count of the messages in the queue
function threads.look(port) end

---@param port microtask.Port
---@param message any
---@return boolean? isTaken nil if it cannot be copied
---@return microtask.Packed packed if it was copied and not taken
function threads.tryPut(port, message) end

--- Joins the line of senders.
---@param port microtask.Port
---@param packed microtask.Packed
---@param id integer the port's greatest yet
---@return boolean isTaken false if the channel is closed
function threads.put(port, packed, id) end

---@param port microtask.Port
---@param id integer
---@return boolean wasWaiting
function threads.unput(port, id) end

---@param port microtask.Port
---@param lookUp fun(name: microtask.Name): any as for `unpack`
---@return any oldest nil if there is none
function threads.take(port, lookUp) end

--- Joins the line of receivers. When its turn comes, a message is lent to the port.
---@param port microtask.Port
---@param id integer greater than those of its others that wait
function threads.wait(port, id) end

--- Leaves that line, or gives back a message that no other receiver of the port needs.
---@param port microtask.Port
---@param id integer
function threads.unwait(port, id) end

---@param port microtask.Port
---@return microtask.Packed? oldest of those lent to it, for `endLoan`
function threads.borrow(port) end

---@param port microtask.Port
---@param packed microtask.Packed
---@param isTaken boolean otherwise it goes back into the channel
function threads.endLoan(port, packed, isTaken) end

---@return integer bytes of the messages in all channels of the process
function threads.countQueuedBytes() end

return threads
