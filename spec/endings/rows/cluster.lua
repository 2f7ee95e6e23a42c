local microtask = require "microtask"
local worker = require "microtask.worker"

local function answers(cluster)
  return microtask.await(cluster:call("echo", true))[1]
end

return {
  endsWithScope = true,
  open = function()
    return worker.cluster("spec.endings.member", { size = 2 })
  end,
  close = function(cluster)
    return cluster:close()
  end,
  probe = answers,
  works = {
    ["waiting for a call"] = function(cluster, use)
      use:track("the call", cluster:call "waitForEver")
      use:track("the wait", cluster:wait())
    end,
    ["restarts"] = function(cluster, use)
      use:loop("the restarts", function()
        microtask.await(cluster:restart())
        return answers(cluster)
      end)
    end,
  },
}
