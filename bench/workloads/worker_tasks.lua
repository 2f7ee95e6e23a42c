-- The module of the workers in workers.lua.
local tasks = {}

function tasks.echo(...)
  return ...
end

function tasks.measure(text)
  return #text
end

function tasks.produce(channel, count)
  local await = require("microtask").await
  for id = 1, count do
    await(channel:send { id = id, name = "user" })
  end
  channel:close()
end

function tasks.compute()
  local hash = 0
  for number = 1, 10000000 do
    hash = (hash * 31 + number) % 1000003
  end
  return hash
end

return tasks
