-- Reading a line from the terminal while the loop goes on running.

local command = require("microtask.core").command
local microtask = require "microtask"
local session = require "microtask.cli.session"
local stops = require "microtask.cli.stops"

local hasReadline, readline = pcall(require, "readline")
local home = os.getenv "HOME"
if hasReadline then
  readline.set_options { histfile = home and home .. "/.microtask_history" or "", auto_add = false }
end

local terminal = {}

---@type microtask.Stop?
local stop

--- Runs the loop until a key is pressed, or with no line editor, until a line is complete.
---@return boolean hasInput false after a stop
local function waitForInput()
  repeat
    local ok, ms, traceback = command.protect(microtask.step)
    if not ok and not (stop and not stop.isInterruption) then
      io.stderr:write(session.describeFailure(ms, traceback).report, "\n")
    end
    io.stdout:flush()
  until stop or command.waitForInput(not ok and 0 or ms or math.huge)
  return not stop
end

--- The handler of a line that Ctrl-C abandons stays, and the next one replaces it, at the price of
--- a descriptor. Removing it in mid-line makes lua-readline 3.2 write to a stream it has freed.
---@param prompt string
---@return string|false|nil
local function readEdited(prompt)
  local isDone, line = false, nil
  readline.handler_install(prompt, function(text)
    isDone, line = true, text
    readline.handler_remove()
  end)
  while not isDone and waitForInput() do
    readline.read_char()
  end
  if not isDone and readline.sigcleanup then
    -- Leaves a search of the history. readline has this from version 7.
    readline.sigcleanup()
  elseif line and line:find "%S" then
    readline.add_history(line)
  end
  return isDone and line
end

---@param prompt string
---@return string|false|nil line false after a stop, and nil at the end of input
---@return microtask.Stop? stop
function terminal.readLine(prompt)
  -- Before the prompt shows, since a second Ctrl-C ends the process.
  stop = nil
  stops.listen(function(first)
    stop = first
  end)
  if hasReadline then
    return readEdited(prompt), stop
  end
  io.stdout:write(prompt)
  return waitForInput() and io.stdin:read "l", stop
end

function terminal.close()
  if hasReadline and home then
    readline.save_history()
  end
end

return terminal
