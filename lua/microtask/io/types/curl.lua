---@meta microtask.io.curl
-- The libcurl module, for the type checker. It serves `microtask.fetch` alone, and may change.

local curl = {}

---@class microtask.Url
---@field full string without the fragment
---@field shown string without the user and password too
---@field scheme string
---@field host string?
---@field port string?

---@param text string
---@param base? string
---@param host? string to put in the place of its own
---@return microtask.Url? url, string? problem
function curl.parseUrl(text, base, host) end

---@class microtask.CurlRequest
---@field url string
---@field method string?
---@field lines string[]? its headers
---@field bodySize integer? -1 if it is not known
---@field proxyLines string[]? the headers that only a proxy is sent
---@field pool string? a path that leads nowhere. Only requests with the same share a TLS connection
---@field proxy string? "" for none, and absent for the environment's
---@field isRival boolean? "connected" is heard even if it takes a kept connection
---@field mayRepeat boolean? whether it may be sent again when a kept connection closes

---@class microtask.CurlTransfer
local Transfer = {}

---@param code integer a CURLcode
---@return string? description absent if the errno says it all
---@return integer errno or 0
---@return integer proxyStatus its answer when it was asked for a tunnel, or 0
function Transfer:explain(code) end

function Transfer:resume() end

--- Has libcurl run it soon. It does nothing once the request has begun.
function Transfer:wake() end

function Transfer:close() end

---@class microtask.CurlClient
local Client = {}

---@param id integer
---@param request microtask.CurlRequest
---@return microtask.CurlTransfer
function Client:start(id, request) end

--- Lets libcurl work on the sockets that are ready, and on what its timer was for.
function Client:act() end

function Client:close() end

--- The listener must not make libcurl work. It hears:
---   "timer", 0, ms or -1
---   "connecting", id, 0, the bytes of an address; returns false to pass it over
---   "connected", id; returns false to end the transfer before it has sent anything
---   "secure", id, 0, an SSL_CTX that is about to be used; returns false to end the transfer
---   "response", id, status, the block of headers; returns false to end the transfer
---   "received", id, 0, bytes; returns false to pause, and is given them again later
---   "send", id, most; returns bytes, "" at the end, or false to pause
---   "ended", id, CURLcode
---@param listener fun(event: string, subject: integer, number: integer, bytes: any): any
---@return microtask.CurlClient? client
---@return any descriptor readable when there is work for `act`
---@return integer? errno if there is no client
function curl.newClient(listener) end

---@class microtask.Decoder
local Decoder = {}

--- Call this only once `pull` has given nil.
---@param bytes string
function Decoder:feed(bytes) end

---@return string? piece nil if it needs more input
---@return string? problem
function Decoder:pull() end

--- Whether the input may end here.
---@return boolean
function Decoder:isWhole() end

function Decoder:close() end

---@param format "gzip"|"deflate"|"br"
---@return microtask.Decoder
function curl.newDecoder(format) end

return curl
