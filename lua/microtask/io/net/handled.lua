-- A connection of `net.listen`: one call of the handler, in a scope of its own.

local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local socketStream = require "microtask.io.net.socket_stream"
local streams = require "microtask.io.stream"

local await = microtask.await

---@class microtask.Handled: microtask.Accepted
---@field private acceptor microtask.Acceptor
---@field private stream microtask.Stream
---@field private handler fun(stream: microtask.Stream)
---@field private scope microtask.CancelScope
local Handled = {}
local handledMeta = { __index = Handled }

--- Writes that the handler did not await still reach the client.
---@private
function Handled:serve()
  self.scope = microtask.CancelScope.current() --[[@as microtask.CancelScope]]
  local _ <close> = self.stream
  await(self.handler(self.stream))
  await(streams.flushed(self.stream))
end

function Handled:start()
  local ended = lowlevel.spawnInScope(self.serve, self)
  local onEnded = lowlevel.essential(function()
    self.acceptor:remove(self)
    if ended:status() == "rejected" then
      self.acceptor:report(ended, self.scope)
    end
  end)
  ended:andThen(onEnded, onEnded)
end

function Handled:stop(stage, reason)
  if stage == "cancelled" then
    self.scope:cancel(reason)
  end
end

---@param handler fun(stream: microtask.Stream)
---@return microtask.Protocol
return function(handler)
  handler = lowlevel.inOwnRealm(handler)
  return function(acceptor, transport)
    local stream = socketStream.new(transport, acceptor.site)
    return setmetatable({ acceptor = acceptor, stream = stream, handler = handler }, handledMeta)
  end
end
