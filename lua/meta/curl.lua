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
---@field proxy string?

---@class microtask.CurlTransfer
local Transfer = {}

---@return string[] headers each name, and then its value
function Transfer:headers() end

---@param code integer a CURLcode
---@return string description, integer errno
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
---   "response", id, status
---   "received", id, bytes; returns false to pause, and is given them again later
---   "send", id, most; returns bytes, "" at the end, or false to pause
---   "rewind", id; returns whether it could
---   "ended", id, CURLcode
---@param listener fun(event: string, subject: integer, value: any): any
---@return microtask.CurlClient? client
---@return any descriptor readable when there is work for `act`
---@return integer? errno if there is no client
function curl.newClient(listener) end

return curl
