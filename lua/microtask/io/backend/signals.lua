-- Signals: their names, listening for them, and SIGPIPE.

local failures = require "microtask.io.backend.failures"
local handles = require "microtask.io.backend.handles"
local posix = require "microtask.io.posix"

local uv = handles.uv

local ALIASES = { SIGIOT = true, SIGPOLL = true }

local signals = {
  EXPECTED = "the name of a signal expected, such as 'SIGTERM'",
  ---@type table<string, integer>
  numbers = {},
  ---@type table<integer, string>
  names = {},
}

for name, number in pairs(uv.constants) do
  if name:find "^SIG" then
    signals.numbers[name], signals.numbers[name:lower()] = number, number
    signals.names[number] = not ALIASES[name] and name or signals.names[number]
  end
end

local survivesBrokenPipes = false

--- Call this before writing to a peer that may have left.
function signals.surviveBrokenPipes()
  if not survivesBrokenPipes then
    survivesBrokenPipes = true
    posix.surviveBrokenPipes()
  end
end

---@param number integer
---@param callback fun() called from the poller
---@return fun() remove
function signals.listen(number, callback)
  local what = "listen for " .. signals.names[number]
  local handle = failures.check(what, handles.new "signal")
  local ok, message = posix.takeSignal(number, handle.start, handle, number, callback)
  if not ok then
    handles.close(handle)
    error(failures.fromLuv(what, message))
  end
  local function remove()
    if handles.releasesAtExit[remove] then
      handles.releasesAtExit[remove] = nil
      handles.close(handle)
      posix.giveBackSignal(number)
    end
  end
  handles.releasesAtExit[remove] = true
  return remove
end

return signals
