-- Servers: accepting connections, and running a handler for each.

require("microtask.lowlevel").hideFrames()
local connections = require "microtask.io.backend.connections"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local streams = require "microtask.io.stream"

local await, check = microtask.await, lowlevel.check

---@class microtask.Server: microtask.Wait
---@field port integer?
---@field host string?
---@field path string?
---@field package stop fun()
---@field package leaveScope fun()?
local Server = {}
local serverMeta = { __name = "Server", __index = Server }

--- Stops accepting. Handlers that are running go on.
function Server:close()
  check.self("close", self, serverMeta)
  self.stop()
  lowlevel.endWait(self)
  if self.leaveScope then
    self.leaveScope()
  end
end

serverMeta.__close = Server.close

--- Writes that the handler did not await still reach the client.
---@param handler function
---@param stream microtask.Stream
local function serve(handler, stream)
  local _ <close> = stream
  await(microtask.spawn(handler, stream))
  await(streams.flushed(stream))
end

---@param handler function
---@param stream microtask.Stream
local function startHandler(handler, stream)
  if microtask.isCancelled() then
    stream:close()
    return
  end
  local served = microtask.spawn(serve, handler, stream)
  served:catch(lowlevel.essential(function(reason)
    local isCancelled, cancellation = microtask.isCancelled()
    if not (isCancelled and rawequal(reason, cancellation)) then
      microtask.reportSuppressed(served)
    end
  end))
end

--- No client may end the process, so a rejection that a handler leaves unhandled is contained.
---@param where microtask.Address
---@param handler fun(stream: microtask.Stream)
---@return microtask.Server
return function(where, handler)
  local site, callInContext = lowlevel.callSite(), lowlevel.captureContext(true)
  local bound, stop = connections.listen(where, function(transport)
    lowlevel.queueCompletion(callInContext, startHandler, handler, streams.new(transport, site))
  end)
  local self = setmetatable({ host = bound.host, port = bound.port, path = bound.path }, serverMeta)
  self.what, self.site, self.stop = "listen " .. connections.name(bound), site, stop
  lowlevel.beginWait(self)
  self.leaveScope = lowlevel.joinScope(function()
    self:close()
  end)
  return self
end
