-- A connection of `net.listen`: one call of the handler, in a scope of its own.

local Acceptor = require "microtask.io.net.acceptor"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local socketStream = require "microtask.io.net.socket_stream"
local streams = require "microtask.io.stream"

local await = microtask.await

---@class microtask.Handled: microtask.Accepted
---@field private acceptor microtask.Acceptor
---@field private transport microtask.Connected
---@field private handler fun(stream: microtask.Stream)
---@field private scope microtask.CancelScope
local Handled = {}
local handledMeta = { __index = Handled }

--- Writes that the handler did not await still reach the client.
---@param handler function
---@param stream microtask.Stream
local function serve(handler, stream)
  local _ <close> = stream
  await(microtask.spawn(handler, stream))
  await(streams.flushed(stream))
end

function Handled:start()
  local stream = socketStream.new(self.transport, self.acceptor.site)
  local scope, ended = microtask.CancelScope.new()
  self.scope = scope
  scope:finish(scope:spawn(serve, self.handler, stream))
  local onEnded = lowlevel.essential(function()
    self.acceptor:remove(self)
    if ended:status() == "rejected" then
      Acceptor.report(ended, scope)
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
  return function(acceptor, transport)
    return setmetatable(
      { acceptor = acceptor, transport = transport, handler = handler },
      handledMeta
    )
  end
end
