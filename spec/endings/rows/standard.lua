-- Standard output and input. The spec gives the one back as the other.
local echoes = require "spec.endings.echoes"
local microtask = require "microtask"
local process = require "microtask.process"

return echoes.complete {
  belongsToState = true,
  mayBeDropped = true,
  large = ("x"):rep(1 << 20),
  open = function()
    return { input = process.stdin, output = process.stdout }
  end,
  close = function(streams)
    return microtask.Promise.all { streams.input:close(), streams.output:close() }
  end,
  write = function(streams, bytes)
    return streams.output:write(bytes)
  end,
  read = function(streams)
    return streams.input:read()
  end,
}
