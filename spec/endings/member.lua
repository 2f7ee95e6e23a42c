-- The module of the matrix's clusters, and of the workers at the far end of its channels.
local microtask = require "microtask"

local member = {}

function member.start()
  microtask.await(microtask.nextTurn())
end

member.stop = member.start

function member.echo(...)
  return ...
end

function member.waitForEver()
  microtask.await((microtask.Promise.withResolvers()))
end

function member.sendForEver(channel)
  while true do
    microtask.await(channel:send(true))
  end
end

return member
