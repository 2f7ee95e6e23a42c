local microtask = require "microtask"
local worker = require "microtask.worker"

local await = microtask.await

local function receiveFromWorker(channel, use)
  local sender <close> = worker.spawn "spec.endings.member"
  use:track("the sender's end", sender:wait())
  use:track("the sends", sender:call("sendForEver", channel))
  repeat
  until not await(use:track("a receive", channel:receive()))
end

return {
  -- No realm owns a channel, since other threads may have it too.
  belongsToState = true,
  mayBeDropped = true,
  open = function()
    return worker.channel()
  end,
  close = function(channel)
    channel:close()
  end,
  probe = function(channel)
    local received = channel:receive()
    return channel:trySend(true) and await(received)
  end,
  works = {
    ["waiting for a message"] = function(channel, use)
      use:track("the receive", channel:receive())
    end,
    ["waiting to send"] = function(channel, use)
      use:track("the send", channel:send { channel })
    end,
    ["messages from a worker"] = function(channel, use)
      use:track("the messages", microtask.spawn(receiveFromWorker, channel, use))
    end,
  },
}
