---@meta microtask.http.wire
-- HTTP and WebSocket as bytes, for the type checker. It serves the HTTP rock, and may change.
-- An offset counts the bytes of the input that have been taken.

local wire = {}

---@class microtask.Parser

---@class microtask.Framer

---@param maxHeaderBytes number
---@param maxBodyBytes number
---@param isForResponses? boolean
---@return microtask.Parser
function wire.newParser(maxHeaderBytes, maxBodyBytes, isForResponses) end

--- Gives nil and a status for a head that is refused, after which the parser is of no more use.
--- While the head is not whole, it gives the offset, and whether the head has begun.
---@param parser microtask.Parser
---@param input string
---@param offset integer
---@return integer? offset
---@return any head its text
---@return any method or a response's status
---@return string url, string path
---@return integer? statedLength nil if there is no body, and 0 for one in chunks
---@return boolean? expectsContinue
function wire.readHead(parser, input, offset) end

--- Gives nil and a status for a body that is refused.
---@param parser microtask.Parser
---@param input string
---@param offset integer
---@return integer? offset, any bytes, boolean isWhole
function wire.readBody(parser, input, offset) end

---@param head string
---@param isResponse? boolean
---@return table<string, string> firstValues by lower-case name
---@return table<string, string[]> laterValues
function wire.parseHeaders(head, isResponse) end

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

--- Answers the parser's newest request. For a bad header it gives nil, a format, and the name.
---@param parser microtask.Parser
---@param status integer
---@param headers table?
---@param defaultType string?
---@param body any a string, nil, or anything else for one that is streamed
---@param mustClose boolean?
---@return string? bytes, any mustClose
---@return "length"|"chunked"|"close"|nil framing of a body that is still to be sent
---@return integer length
function wire.formatResponse(parser, status, headers, defaultType, body, mustClose) end

---@param status integer
---@return string
function wire.findReason(status) end

---@param maxMessageBytes number
---@param isClient boolean
---@return microtask.Framer
function wire.newFramer(maxMessageBytes, isClient) end

--- Gives the next whole message or control frame. It gives nothing once it has taken all of the
--- input, and nil and a closing code for a frame that is refused.
---@param framer microtask.Framer
---@param input string
---@param offset integer
---@return integer? offset, integer opcode, string payload
function wire.readMessage(framer, input, offset) end

---@param framer microtask.Framer
---@param opcode integer
---@param payload string
---@return string
function wire.formatFrame(framer, opcode, payload) end

---@param text string
---@return boolean
function wire.isAscii(text) end

---@return string key for `sec-websocket-key`
function wire.newKey() end

---@param key string
---@return string answer for `sec-websocket-accept`
function wire.answerKey(key) end

return wire
