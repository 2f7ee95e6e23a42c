-- The module of the matrix's workers.
local Use = require "spec.endings.use"
local microtask = require "microtask"

local await = microtask.await

local guest = {}

local FATES = {
  spin = function()
    repeat
    until false
  end,
  fail = function()
    error(microtask.newError("PlannedError", "the worker fails"))
  end,
}

--- Returns at the cell's moment, with the work going on. A `fate` follows in the next turn.
function guest.start(cell, setting, fate)
  guest.use = Use.new(cell, setting)
  guest.use:hearFailures()
  guest.use:start()
  guest.use:reachMoment()
  if fate then
    microtask.setImmediate(FATES[fate])
  end
end

function guest.echo(...)
  return ...
end

--- The cancellation may come before the turn in which the worker was to spin.
function guest.waitForEver(spinsIfCancelled)
  local _ <close> = spinsIfCancelled and setmetatable({}, { __close = FATES.spin })
  await((microtask.Promise.withResolvers()))
end

return guest
