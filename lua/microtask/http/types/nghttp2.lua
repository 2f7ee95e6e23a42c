---@meta microtask.http.nghttp2
-- The C module in csrc/http/h2/. It does no I/O. A function that raises for lack of memory may have
-- closed the session, and all of them do nothing for a session or a stream that has closed.

local nghttp2 = {}

---@class microtask.Session: userdata

--- The session is its first item, and the stream's id its second.
---@class microtask.SessionStream

---@param maxStreams number
---@param maxHeaderBytes number
---@param maxBodyBytes number
---@param isWatched boolean it tells what became of every request
---@return microtask.Session
function nghttp2.newSession(maxStreams, maxHeaderBytes, maxBodyBytes, isWatched) end

---@param session microtask.Session
---@param bytes string
---@return boolean? mayGoOn unless the client floods us, or does not speak HTTP/2
function nghttp2.receive(session, bytes) end

--- A stream begins with "request" or "refusal", and ends with "sent" or "reset". A reset for a
--- broken rule of the protocol is named "malformed".
---
--- - "request": the url, the path, the method, and a head for `headers.parse`. If a body follows,
---   also its stated length or 0, and whether the client waits for "100 Continue".
--- - "refusal", and "fault" for a request that has gone wrong later: the status. The first also
---   has the method and the url, which may be empty.
--- - "body": bytes, and whether they are the last.
--- - "room": `write` will take more.
--- - "answered": the whole response has been sent, but the request has not ended.
---
--- If the session is watched, "answered", "sent" and "reset" have the status that was sent or 0,
--- the bytes of the body that were, and whether that is all. And a stream that has closed before
--- its first event has only "unheard", with the method and the url.
---@param session microtask.Session
---@return string? name, integer id, any ...
function nghttp2.takeEvent(session) end

---@param session microtask.Session
---@return string? bytes the next frames, up to about 64 KiB
function nghttp2.takeOutput(session) end

--- The output that was taken last will never be sent, and nor will any more.
---@param session microtask.Session
function nghttp2.loseOutput(session) end

--- For a watched session that is about to be closed.
---@param session microtask.Session
---@return any[][] streams for each, its id and then the details of "reset", or else of "unheard"
function nghttp2.listLeftovers(session) end

---@param session microtask.Session
---@return boolean isOver there is nothing left to read or to write
function nghttp2.isOver(session) end

--- Time lets a client send more frames that bring no progress.
---@param session microtask.Session
---@param elapsedMs integer
function nghttp2.noteTime(session, elapsedMs) end

---@param session microtask.Session
---@return integer? id of the stream whose head has arrived in part, or 0 until the preface has
function nghttp2.findUnfinishedHead(session) end

--- Makes that stream a "refusal" with 408.
---@param session microtask.Session
function nghttp2.giveUpHead(session) end

--- Sends a GOAWAY that refuses no request yet, and then a ping.
---@param session microtask.Session
function nghttp2.warn(session) end

---@param session microtask.Session
---@return boolean
function nghttp2.hasHeardWarning(session) end

--- Sends a GOAWAY, after which no stream begins.
---@param session microtask.Session
function nghttp2.goAway(session) end

---@param session microtask.Session
function nghttp2.close(session) end

--- Lets the client send more of the body.
---@param stream microtask.SessionStream
---@param takenBytes integer since the last call
function nghttp2.openWindow(stream, takenBytes) end

--- Lets it send all the rest, which must then be discarded.
---@param stream microtask.SessionStream
function nghttp2.openWindowFully(stream) end

---@param stream microtask.SessionStream
function nghttp2.sendContinue(stream) end

--- As a carrier's. A head whose body is left waits for `write` or `finish`.
---@param stream microtask.SessionStream
---@param status integer
---@param headers table?
---@param defaultType string?
---@param body string|true|nil
---@return "body"|false|nil left, any length, any name
function nghttp2.writeHead(stream, status, headers, defaultType, body) end

--- If it takes less than all, "room" will follow.
---@param stream microtask.SessionStream
---@param bytes string
---@param offset integer how much of them has been taken
---@return integer offset
function nghttp2.write(stream, bytes, offset) end

---@param stream microtask.SessionStream
function nghttp2.finish(stream) end

---@param stream microtask.SessionStream
---@param isOurFault boolean
function nghttp2.reset(stream, isOurFault) end

---@param stream microtask.SessionStream
---@return integer? progress a number that changes as it is sent, if anything waits for that
---@return boolean? goesByConnection its own window is open
function nghttp2.measureProgress(stream) end

return nghttp2
