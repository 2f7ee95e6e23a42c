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
---@return any ...
function threads.unpack(packed, lookUp) end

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
---@return microtask.ThreadHandle
function threads.start(id, path, cpath, moduleName) end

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

--- Terminates the Lua code that the worker is running, or else the next that it runs.
---@param handle microtask.ThreadHandle
function threads.stop(handle) end

---@param handle microtask.ThreadHandle
---@param isGivenUp? boolean the exit will not wait for it
function threads.release(handle, isGivenUp) end

---@param listener fun(kind: "call"|"cancel"|"dropped"|"close", id: integer, packed: any)
function threads.listenAsWorker(listener) end

--- A call that has only unwound is "cancel". One that has left work behind is first "retiring".
---@param kind "fulfilled"|"rejected"|"cancel"|"retiring"|"failed"
---@param id integer
---@param packed microtask.Packed
---@param isIdle? boolean no other call is running
function threads.reply(kind, id, packed, isIdle) end

---@return integer count of those that the process may use
function threads.countCores() end

return threads
