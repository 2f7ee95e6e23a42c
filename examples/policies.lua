-- One script under each of the three policies. The policy decides when its job runs.
local microtask = require "microtask"

local SCRIPT = [[
  queueMicrotask(function() print "  the job runs" end)
  print "  the script ends"
]]

for _, policy in ipairs { "auto", "scoped", "explicit" } do
  print(policy)
  local queue = microtask.Queue.new { policy = policy }
  local realm = microtask.Realm.new { queue = queue }
  if policy == "scoped" then
    local _ <close> = queue:scope()
    realm:eval(SCRIPT)
    print "  the host closes its scope"
  else
    realm:eval(SCRIPT)
  end
  print "  the host asks for a checkpoint"
  queue:checkpoint()
end

--> auto
-->   the script ends
-->   the job runs
-->   the host asks for a checkpoint
--> scoped
-->   the script ends
-->   the host closes its scope
-->   the job runs
-->   the host asks for a checkpoint
--> explicit
-->   the script ends
-->   the host asks for a checkpoint
-->   the job runs
