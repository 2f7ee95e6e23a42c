local microtask = require "microtask"
local worker = require "microtask.worker"

local function answers(guest)
  return microtask.await(guest:call("echo", true))
end

return {
  endsWithScope = true,
  mayBeDropped = true,
  open = function()
    return worker.spawn "spec.endings.guest"
  end,
  close = function(guest)
    return guest:close()
  end,
  probe = answers,
  works = {
    ["waiting for a call"] = function(guest, use)
      use:track("the call", guest:call "waitForEver")
      answers(guest)
    end,
    ["waiting for its end"] = function(guest, use)
      use:track("the wait", guest:wait())
    end,
    ["calls"] = function(guest, use)
      answers(guest)
      use:loop("the calls", function()
        return answers(guest)
      end)
    end,
  },
}
