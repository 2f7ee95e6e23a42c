---@meta microtask.io.openssl
-- TLS from bytes to bytes, for the type checker. It serves the I/O rock, and may change.

local openssl = {}

---@class microtask.TlsContext

---@class microtask.TlsSettings
---@field server boolean
---@field verify boolean the peer must have a certificate that is trusted
---@field protocols string for ALPN: each name follows a byte with its length
---@field caFile string? without it, the system's authorities are trusted
---@field certFile string?
---@field keyFile string? needed with `certFile`

---@param settings microtask.TlsSettings
---@return microtask.TlsContext? context
---@return string setting whose file is at fault
---@return integer|string cause an errno, or OpenSSL's words
function openssl.newContext(settings) end

---@class microtask.TlsSession
local Session = {}

---@param context microtask.TlsContext
---@param serverName string? that a client asks for, and checks
---@return microtask.TlsSession
function openssl.newSession(context, serverName) end

--- Uses all of the bytes, for the handshake first. A client begins that with "".
---@param bytes string
---@return string plain
---@return string? reply for the peer
---@return "end"|"ECERT"|"EPROTO"|nil ending the first is the peer's closing message
---@return string description of a failure
function Session:decrypt(bytes) end

---@param data string
---@param from integer how many of its bytes to skip
---@param to integer the last one to take
---@return string? bytes, string code, string description
function Session:encrypt(data, from, to) end

---@return string? bytes
function Session:closingMessage() end

---@return boolean isSecure the handshake has ended well
---@return string? protocol that ALPN chose
function Session:isSecure() end

function Session:close() end

return openssl
