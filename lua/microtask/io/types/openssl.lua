---@meta microtask.io.openssl
-- TLS from bytes to bytes, for the type checker. It serves the I/O rock, and may change.

local openssl = {}

---@param name string in UTF-8
---@return string? name as DNS and certificates have it
---@return string problem
function openssl.toAscii(name) end

---@param number integer of an error of OpenSSL's
---@return "ECERT"|"ECONNRESET"|"EPROTO"
function openssl.findCode(number) end

---@return string file, string folder that hold the system's authorities
function openssl.findDefaultPaths() end

---@class microtask.TlsAuthorities
local Authorities = {}

--- The contexts that have them keep them.
function Authorities:close() end

---@param text string certificates, in PEM
---@param folders string? to look for others in, by their hashes; ":" separates them
---@return microtask.TlsAuthorities? authorities
---@return string option whose file is at fault
---@return string cause
function openssl.newAuthorities(text, folders) end

---@class microtask.TlsParsedContext
local Context = {}

--- Has another library's client judge and show certificates as this context does.
---@param foreign lightuserdata its SSL_CTX
---@param serverName string? to check
function Context:imposeOn(foreign, serverName) end

--- Its sessions go on.
function Context:close() end

---@param foreign lightuserdata an SSL_CTX of libcurl's
---@return boolean
function Context:isForProxy(foreign) end

---@class microtask.TlsSettings
---@field server boolean
---@field protocols string for ALPN: each name follows a byte with its length
---@field authorities microtask.TlsAuthorities? the peer must have a certificate of theirs
---@field chain string? our certificates, in PEM
---@field key string? needed with `chain`

---@param settings microtask.TlsSettings
---@return microtask.TlsParsedContext? context
---@return string option whose file is at fault
---@return string cause
function openssl.newContext(settings) end

---@class microtask.TlsSession
local Session = {}

---@param context microtask.TlsParsedContext
---@param serverName string? that a client asks for, and checks
---@return microtask.TlsSession
function openssl.newSession(context, serverName) end

--- Uses all of the bytes, for the handshake first. A client begins that with "".
---@param bytes string
---@return string plain
---@return string? reply for the peer
---@return string? stop "end" at the peer's closing message, "handshake" while part of that is
--- missing, or else the code of a failure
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
