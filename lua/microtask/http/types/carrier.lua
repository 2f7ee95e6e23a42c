---@meta
-- What the layer of meaning, in this folder, asks of a version of HTTP.

--- A connection, as its server sees it.
---@class microtask.Served: microtask.Accepted
---@field quietMs number how long it has been idle, by the ticks, if it is spare
local Served = {}

--- Called on each tick of the server, to find a client that is too slow or has gone unnoticed.
---@param elapsedMs number
function Served:look(elapsedMs) end

--- Tells whether it may be closed to make room for a new client.
---@param idleMs number how long it must have had nothing to do
---@return number? rank among those of one `quietMs`: the lower, the longer it has been idle
function Served:rankIfSpare(idleMs) end

function Served:close() end

--- Our own code has raised, perhaps for lack of memory. Only this client suffers by that.
---@param raised any
function Served:fail(raised) end

--- What carries one exchange: a connection of HTTP/1.1, or a stream of HTTP/2. It calls `begin` on
--- an Exchange, as the last step of a completion in the server's context, and `cancel` if the
--- client goes. It adds the bytes of a request's body to a RequestBody.
---@class microtask.Carrier
---@field service microtask.Service
---@field transport microtask.Connected
---@field outcome microtask.RequestOutcome? of its request, if the server has `onResponse`
local Carrier = {}

---@param head any as it gave that to `begin`
---@param url string
---@return table<string, string> headers
function Carrier:readHeaders(head, url) end

---@param head any
---@return "1.0"|"1.1"|"2" version
function Carrier:readVersion(head) end

--- Has the body's bytes added as they arrive, and tells a client that waits for our word to send.
function Carrier:readBody() end

--- Tells such a client to send, although nothing reads yet.
function Carrier:sendContinue() end

--- Begins the response, or replaces one of which nothing has been sent. It never waits.
---@param status integer
---@param headers table?
---@param defaultType string?
---@param body string|true|nil true stands for pieces that come later
---@return "body"|"end"|false|nil left nil if all is sent; "end" if only `finish` is left; "body" if
--- the body must first be given to `write`; and false for a bad header
---@return any length the stated one, for "body"; or the format of the header's problem
---@return any name the bad header's
function Carrier:writeHead(status, headers, defaultType, body) end

--- Sends the head, which otherwise waits for the first `write`. It never waits.
function Carrier:flushHead() end

--- Awaits until the client has room for more. If the client goes, the scope is cancelled.
---@param bytes string not empty
function Carrier:write(bytes) end

--- Ends the response, and awaits as `write` does.
function Carrier:finishResponse() end

---@return boolean mayAnswer the client is there, and has been sent no part of a response
function Carrier:mayAnswer() end

--- Gives up the response, so that the client can tell that it is not whole.
---@param reason any
function Carrier:abort(reason) end

--- The exchange is over, and its scope has ended. This is always its last call.
function Carrier:release() end

--- As for a connection.
---@param raised any
function Carrier:fail(raised) end

--- Only HTTP/1.1 has this. After `writeHead` with 101 and `finishResponse`, it gives the transport
--- to another protocol, and the exchange another carrier.
---@param successor microtask.Successor
---@return string input that came after the request
function Carrier:upgrade(successor) end

--- What has a connection's transport after an upgrade.
---@class microtask.Successor
---@field look fun(self, elapsedMs: number, idleTimeoutMs: number) on each tick
---@field goAway fun(self) the server is stopping
---@field cut fun(self) closes the transport now
