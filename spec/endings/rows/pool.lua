local echoes = require "spec.endings.echoes"
local microtask = require "microtask"
local net = require "microtask.net"

local await = microtask.await

local function trip(stream)
  local mark = echoes.newMark()
  await(stream:write(mark))
  assert(await(stream:read(#mark)) == mark, "it has read another user's reply")
  return true
end

local function answers(pool)
  return await(pool:use(trip))
end

return {
  mayBeDropped = true,
  open = function(use)
    local port = use.setting.peers.echo
    return microtask.Pool.new {
      size = 2,
      open = function()
        return net.connect { port = port }
      end,
      check = use.cell.seed % 2 == 0 and trip or nil,
    }
  end,
  close = function(pool)
    return pool:close()
  end,
  probe = answers,
  works = {
    ["waiting for a turn"] = function(pool, use)
      for _ = 1, 5 do
        use:track("the use", pool:use(trip))
      end
    end,
    ["uses"] = function(pool, use)
      for _ = 1, 3 do
        use:loop("the uses", function()
          return answers(pool)
        end)
      end
    end,
  },
}
