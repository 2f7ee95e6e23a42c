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

--- libuv replaces a signal's action, and leaves the default one when its last listener goes. So the
--- action from before the first listener is kept here, to be put back then.
---@type table<integer, {listeners: table<fun(), true>, restore: fun()}>
local takenOver = {}

---@param number integer
---@param remove fun()
local function giveBack(number, remove)
  local record = takenOver[number]
  record.listeners[remove] = nil
  if not next(record.listeners) then
    takenOver[number] = nil
    record.restore()
    if survivesBrokenPipes then
      posix.surviveBrokenPipes()
    end
  end
end

---@param number integer
---@param callback fun() called from the poller
---@return fun() remove
function signals.listen(number, callback)
  local what = "listen for " .. signals.names[number]
  local handle = failures.check(what, handles.new "signal")
  local function remove()
    if handles.releasesAtExit[remove] then
      handles.releasesAtExit[remove] = nil
      handles.close(handle)
      giveBack(number, remove)
    end
  end
  takenOver[number] = takenOver[number] or { listeners = {}, restore = posix.saveAction(number) }
  takenOver[number].listeners[remove], handles.releasesAtExit[remove] = true, true
  local ok, message = handle:start(number, callback)
  if not ok then
    remove()
    error(failures.fromLuv(what, message))
  end
  return remove
end

return signals
