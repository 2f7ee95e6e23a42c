-- Scripts that have their worker `w` evaluate some work, and then end.
local support = require "spec.support.init"

local START = [[package.path = [=[%s/?.lua;]=] .. package.path
  local w = require("microtask.worker").spawn "spec.support.service"
  require("microtask").await(w:call("eval", %q)) ]]

local script = {}

function script.source(work, ending)
  return START:format(support.root, work) .. ending
end

--- Runs one in a folder that has a FIFO named "fifo". `rest` ends the shell's line.
function script.run(runner, work, ending, rest)
  local directory <close> = support.directory()
  directory.write("s.lua", script.source(work, ending))
  local line = "mkfifo fifo && timeout -s KILL 30 %s s.lua %s"
  return directory.shell(line:format(runner, rest or ""))
end

return script
