-- The names and numbers of signals.

require "microtask.claim"()
local uv = require("microtask.poller").uv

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

return signals
