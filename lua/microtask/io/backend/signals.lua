-- Signals: their names, listening for them, and SIGPIPE.

local errors = require "microtask.io.errors"
local failures = require "microtask.io.backend.failures"
local handles = require "microtask.io.backend.handles"
local lowlevel = require "microtask.lowlevel"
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

---@param listening {handle: any, number: integer, isClosed: boolean?}
local function stopListening(listening)
  listening.isClosed = true
  handles.close(listening.handle)
  posix.giveBackSignal(listening.number)
end

--- The listener is called in a task, with the signal's name and in the context of now.
---@param number integer
---@param listener fun(signal: string)
---@return table listening for `lowlevel.close`
function signals.listen(number, listener)
  local name, callInContext = signals.names[number], lowlevel.captureContext()
  local what = "listen for " .. name
  local handle = failures.check(what, handles.new "signal")
  local listening = { handle = handle, number = number }
  local function tell()
    if not listening.isClosed then
      callInContext(listener, name)
    end
  end
  -- A signal that finds no memory for its task is lost. No promise waits for it, so none can fail.
  local onSignal = lowlevel.protect(function()
    lowlevel.queueCompletion(tell)
  end, errors.ignore)
  failures.checkStart(
    what,
    handle,
    posix.takeSignal(number, handle.start, handle, number, onSignal)
  )
  return lowlevel.own(listening, stopListening, { listener = listener })
end

return signals
