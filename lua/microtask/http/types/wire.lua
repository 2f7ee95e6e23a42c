---@meta microtask.http.wire
-- HTTP and WebSocket as bytes, for the type checker. It serves the HTTP rock, and may change.

local wire = {}

--- The part of an open WebSocket that is in C.
---@class microtask.Flow
---@field isClient boolean
---@field pingIntervalMs number
---@field inbox microtask.Inbox
---@field descriptor integer? which it may send to; it cannot be read
---@field isEmpty boolean no message is in its queue
---@field isFull boolean so many are that reading must pause
---@field hasPosted boolean the newest `receive` has been posted a message
---@field receiveCount integer how often a message has been asked for
---@field hasEnded boolean no more messages are queued
---@field isUnwanted boolean the program has closed it
---@field isPeerGone boolean input is dropped

---@alias microtask.Phase
---| "new" no request has begun
---| "head" part of a head has come
---| "busy" a request is being answered, or the rest of its body discarded
---| "idle" between requests
---| "closing" we have said all, and wait for the client to end
---| "closed"

--- Where a connection of HTTP/1.1 is. All but the three numbers may be set.
---@class microtask.Cycle
---@field phase microtask.Phase
---@field stamp integer it grows with each change of phase, in the order of all connections' changes
---@field ageMs integer how long ago the phase began, if it keeps time
---@field waitingBytes integer of input that has not been taken
---@field isAnswering boolean from `begin` until `release`
---@field hasBody boolean the request's body has not all been taken
---@field owesContinue boolean the client waits for our word before it sends that
---@field hasBegun boolean some of the response has been written
---@field hasOutput boolean the response goes through the connection's `holdOutput`
---@field isEnding boolean only a string is left to write, which a FIN does not stop
---@field isLast boolean no request will be read after this one
---@field isStopping boolean the server is, so each request goes through `decideIfLast`
---@field hasInputEnded boolean
---@field takesPreface boolean a client may begin with that of HTTP/2
---@field isWatched boolean the connection hears of each request, response and release

---@param maxHead number of bytes
---@param maxBody number
---@param descriptor integer? that responses may be sent to
---@param wake fun() has `advance` called in a completion
---@param exchange microtask.ServerExchange
---@param begin function its method
---@param keepsTime boolean
---@return microtask.Cycle
function wire.newCycle(maxHead, maxBody, descriptor, wake, exchange, begin, keepsTime) end

-- The next eight take a connection whose first item is a cycle.

---@param connection microtask.H1Connection
---@param chunk string
function wire.receive(connection, chunk) end

--- Reads the next request, if it is its turn, and begins its exchange.
---@param connection microtask.H1Connection
function wire.advance(connection) end

--- Gives nil and a status for a body that is refused.
---@param connection microtask.H1Connection
---@return string? bytes, any isWhole
function wire.takeBody(connection) end

--- Resumes the input, if it was paused and enough has been taken.
---@param connection microtask.H1Connection
function wire.readOn(connection) end

---@param connection microtask.H1Connection
---@return string input all that was waiting
function wire.takeInput(connection) end

--- Calls `noteRequest` with what has arrived of a head that will never be whole.
---@param connection microtask.H1Connection
function wire.noteLateRequest(connection) end

--- This and the next are as for any carrier.
---@param connection microtask.H1Connection
---@param ... any
---@return any ...
function wire.writeHead(connection, ...) end

---@param connection microtask.H1Connection
function wire.release(connection) end

--- Gives nothing if the text has more names than that.
---@param text string a query, or the body of a form
---@param mostNames? number
---@return table<string, string> firstValues
---@return table<string, string[]> allValues
function wire.parseForm(text, mostNames) end

---@param root microtask.RouteNode
---@param method string
---@param path string
---@param isTarget? any the path is a target as it was sent, whose segments are to be decoded
---@return microtask.Route?, table<string, string> params
function wire.findRoute(root, method, path, isTarget) end

---@param status integer
---@return string
function wire.findReason(status) end

--- Those that llhttp knows. No other reaches a handler, in any version of HTTP.
---@type table<string, true>
wire.METHODS = {}

---@param maxMessageBytes number
---@param pingIntervalMs number
---@param isClient boolean
---@param link microtask.Link
---@param transport microtask.Connected
---@param inbox microtask.Inbox
---@return microtask.Flow
function wire.newFlow(maxMessageBytes, pingIntervalMs, isClient, link, transport, inbox) end

--- A link's `receive`.
---@param link microtask.Link
---@param chunk string
function wire.readFrames(link, chunk) end

--- Adds to the time for which nothing has come, or reading has been paused.
---@param link microtask.Link
---@param elapsedMs number since the last call
---@return boolean isQuiet that time has reached `pingIntervalMs`
function wire.countQuiet(link, elapsedMs) end

--- A link's `onCancel`, which makes a message the oldest again.
---@param link microtask.Link
---@param message string?
---@param kind "text"|"binary"|nil
function wire.putBack(link, message, kind) end

--- A link's `onRejoin`, which serves a `receive` that the program has come back to.
---@param link microtask.Link
function wire.rejoin(link) end

--- Gives nothing if it is no socket, or if another `receive` is waiting.
---@param socket any
---@return microtask.Promise? message
function wire.takeMessage(socket) end

--- The sender gives nothing for a bad argument.
---@param opcode integer
---@param isCancelled fun(): boolean
---@param spendBudget fun(): boolean
---@param waitForTurn fun(): microtask.Promise gives the promise of a send that has spent the budget
---@param written microtask.Promise that of any other that need not wait
---@return fun(socket: any, payload: any): microtask.Promise?
function wire.newSender(opcode, isCancelled, spendBudget, waitForTurn, written) end

---@param opcode integer
---@param payload string
---@param isMasked boolean
---@return string
function wire.formatFrame(opcode, payload, isMasked) end

---@return string key for `sec-websocket-key`
function wire.newKey() end

---@param key string
---@return string answer for `sec-websocket-accept`
function wire.answerKey(key) end

--- Gives 24 characters of base 64 that depend on all of the bytes, and on nothing else.
---@param bytes string
---@return string
function wire.digest(bytes) end

---@param seconds integer since 1970
---@return string date as HTTP writes it
function wire.formatDate(seconds) end

return wire
