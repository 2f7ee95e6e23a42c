-- A listener for SIGWINCH, which does no harm when it comes after the listener has gone.
local census = require "spec.endings.census"
local microtask = require "microtask"
local process = require "microtask.process"
local uv = require "luv"

local function raise()
  uv.kill(uv.os_getpid(), "sigwinch")
end

return {
  open = function()
    local listener = { heard = microtask.Channel.new(1) }
    listener.remove = process.onSignal("SIGWINCH", function()
      listener.heard:trySend(true)
    end)
    return listener
  end,
  close = function(listener)
    listener.remove()
  end,
  probe = function(listener)
    if not census.isCaught(uv.constants.SIGWINCH) then
      return false
    end
    listener.heard:tryReceive()
    raise()
    return microtask.await(listener.heard:receive())
  end,
  works = {
    ["waiting for a signal"] = function() end,
    ["waiting with signals on their way"] = function()
      for _ = 1, 3 do
        raise()
        microtask.await(microtask.nextTurn())
      end
    end,
  },
}
