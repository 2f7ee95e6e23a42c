-- The module of the matrix's clusters.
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

return member
