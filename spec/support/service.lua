-- A module for the workers of the specs.
local microtask = require "microtask"

local await = microtask.await

local service, log = {}, {}

function service.echo(...)
  return ...
end

function service.note(text, ms)
  log[#log + 1] = text
  if ms then
    local _ <close> = setmetatable({}, {
      __close = function(_, reason)
        await(microtask.shield(microtask.sleep, 2))
        log[#log + 1] = reason and ("%s stopped by %s"):format(text, reason.name or reason)
          or text .. " ended"
      end,
    })
    await(microtask.sleep(ms))
  end
end

function service.log()
  return log
end

function service.spin(ms)
  local deadline = microtask.now() + ms
  repeat
  until microtask.now() >= deadline
  return "spun"
end

function service.eval(source, ...)
  return assert(load(source, "=eval"))(...)
end

return service
