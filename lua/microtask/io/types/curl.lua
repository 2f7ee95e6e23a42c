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
---@return microtask.Url? url, string? problem
function curl.parseUrl(text, base) end

---@class microtask.CurlRequest
---@field url string
---@field method string
---@field lines string[] its headers
---@field bodySize integer? -1 if it is not known
---@field caFile string?
---@field certFile string?
---@field keyFile string?
---@field proxy string? "" for none, and absent for the environment's
---@field encodings string? present if libcurl is to decode the body
---@field mayRepeat boolean whether it may be sent again when a kept connection closes

---@class microtask.CurlTransfer
local Transfer = {}

---@param code integer a CURLcode
---@return string? description absent if the errno says it all
---@return integer errno or 0
function Transfer:explain(code) end

function Transfer:resume() end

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
---   "response", id, status, the block of headers
---   "received", id, 0, bytes; returns false to pause, and is given them again later
---   "send", id, most; returns bytes, "" at the end, or false to pause
---   "ended", id, CURLcode
---@param listener fun(event: string, subject: integer, number: integer, bytes: string): any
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
