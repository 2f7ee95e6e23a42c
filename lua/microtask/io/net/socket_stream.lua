-- What the stream of a connection has beyond other streams.

require("microtask.lowlevel").hideFrames()
local streams = require "microtask.io.stream"

---@class microtask.SocketStream: microtask.Stream
---@field transport microtask.Connected
---@field remoteAddress microtask.Address
---@field localAddress microtask.Address

---@param transport microtask.Connected
---@param site string?
---@return microtask.SocketStream
return function(transport, site)
  local stream = streams.new(transport, site) --[[@as microtask.SocketStream]]
  stream.remoteAddress, stream.localAddress = transport.peer, transport:findOwnAddress()
  return stream
end
